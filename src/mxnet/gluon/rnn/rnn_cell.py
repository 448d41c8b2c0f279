"""All the recurrent cells, at the path that programs import them from."""

# ruff: noqa: F401

import importlib

from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from mxnet.gluon.rnn._composite import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from mxnet.gluon.rnn._dense import GRUCell, LSTMCell, RNNCell
from mxnet.gluon.rnn._helpers import (
    _cells_begin_state,
    _cells_state_info,
    _format_sequence,
    _get_begin_state,
    _mask_sequence_variable_length,
    _reverse_sequences,
)
from mxnet.gluon.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell

__all__ = [name for name in dir() if name.endswith("Cell")]


def __getattr__(name: str) -> object:
    """MXNet 2.0 moved the contributed cells here. They build on this package, so they load on use."""
    if name == "dynamic_unroll":
        return importlib.import_module("mxnet.gluon.contrib.rnn.rnn_cell").dynamic_unroll
    if name.endswith("Cell") and hasattr(contributed := importlib.import_module("mxnet.gluon.contrib.rnn"), name):
        return getattr(contributed, name)
    raise AttributeError(f"mxnet.gluon.rnn has no attribute {name!r}")
