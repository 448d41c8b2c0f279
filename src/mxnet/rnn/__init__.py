"""The symbolic recurrent cells that came before Gluon's, with their bucketing iterator and checkpoints."""

from mxnet.rnn.io import *  # noqa: F403
from mxnet.rnn.rnn import *  # noqa: F403
from mxnet.rnn.rnn_cell import *  # noqa: F403
