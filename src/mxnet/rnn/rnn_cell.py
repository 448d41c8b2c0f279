"""All the symbolic cells, at the path that programs import them from."""

from mxnet.rnn._base import *  # noqa: F403
from mxnet.rnn._cells import *  # noqa: F403
from mxnet.rnn._fused import FusedRNNCell as FusedRNNCell
from mxnet.rnn._wrappers import *  # noqa: F403
