"""Less common layers."""

from mxnet.gluon.contrib.nn.basic_layers import *  # noqa: F403
from mxnet.gluon.contrib.nn.basic_layers import __all__ as __all__
