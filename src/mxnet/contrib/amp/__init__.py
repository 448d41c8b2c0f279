"""Automatic mixed precision, which is not supported."""

from mxnet._support.absent import NO_AMP, refuse_names
from mxnet.contrib.amp import amp, loss_scaler  # noqa: F401
from mxnet.contrib.amp.amp import *  # noqa: F403
from mxnet.contrib.amp.loss_scaler import *  # noqa: F403

__getattr__ = refuse_names(__name__, NO_AMP)
