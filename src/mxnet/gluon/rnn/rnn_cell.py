"""All the recurrent cells, at the path that programs import them from."""

# ruff: noqa: F401

from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from mxnet.gluon.rnn._composite import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from mxnet.gluon.rnn._dense import GRUCell, LSTMCell, RNNCell
from mxnet.gluon.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell

__all__ = [name for name in dir() if name.endswith("Cell")]
