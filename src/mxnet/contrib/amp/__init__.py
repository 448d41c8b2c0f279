"""Automatic mixed precision: products in float16 or bfloat16, and float32 wherever precision matters."""

from mxnet.contrib.amp import amp, lists, loss_scaler  # noqa: F401
from mxnet.contrib.amp.amp import *  # noqa: F403
from mxnet.contrib.amp.loss_scaler import LossScaler  # noqa: F401
