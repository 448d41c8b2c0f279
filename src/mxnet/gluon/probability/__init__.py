"""Probability distributions on `mx.np` arrays, transformations of them, and blocks that collect losses."""

# ruff: noqa: F401, F403
from mxnet.gluon.probability.block import StochasticBlock, StochasticSequential
from mxnet.gluon.probability.distributions import *
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.domains import biject_to, domain_map, transform_to
from mxnet.gluon.probability.transformation import *
