"""Another path to `mx.symbol.contrib`."""

from mxnet.symbol.contrib import *  # noqa: F403
