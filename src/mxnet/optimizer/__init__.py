"""Optimizers, and the updater that keeps their states."""

from mxnet.optimizer import contrib as contrib
from mxnet.optimizer.optimizer import *  # noqa: F403
