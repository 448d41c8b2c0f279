"""The distributions. Their parameters are numbers or arrays, which broadcast against each other."""

# ruff: noqa: F403
from mxnet.gluon.probability.distributions.categorical import *
from mxnet.gluon.probability.distributions.composite import *
from mxnet.gluon.probability.distributions.counts import *
from mxnet.gluon.probability.distributions.distribution import *
from mxnet.gluon.probability.distributions.divergence import *
from mxnet.gluon.probability.distributions.gamma import *
from mxnet.gluon.probability.distributions.location_scale import *
from mxnet.gluon.probability.distributions.multivariate_normal import *
from mxnet.gluon.probability.distributions.positive import *
from mxnet.gluon.probability.distributions.utils import *
