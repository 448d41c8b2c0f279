"""Recurrent cells, which compute one step, and fused layers, which run a whole sequence."""

import importlib

from mxnet.gluon.rnn import rnn_cell, rnn_layer
from mxnet.gluon.rnn.rnn_cell import *  # noqa: F403
from mxnet.gluon.rnn.rnn_layer import *  # noqa: F403

__all__ = [*rnn_cell.__all__, *rnn_layer.__all__]


def __getattr__(name: str) -> type:
    """MXNet 2.0 moved the convolutional, projected and variational cells here. They build on this package."""
    if name.endswith("Cell") and hasattr(contributed := importlib.import_module("mxnet.gluon.contrib.rnn"), name):
        return getattr(contributed, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
