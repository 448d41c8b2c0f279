"""All the recurrent cells, at the path that programs import them from."""

# ruff: noqa: F401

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
