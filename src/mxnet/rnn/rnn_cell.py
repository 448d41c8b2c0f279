"""All the symbolic cells, at the path that programs import them from."""

from mxnet import symbol
from mxnet._recurrent import sequences
from mxnet.rnn._base import *  # noqa: F403
from mxnet.rnn._cells import *  # noqa: F403
from mxnet.rnn._fused import FusedRNNCell as FusedRNNCell
from mxnet.rnn._wrappers import *  # noqa: F403


def _normalize_sequence(
    length: int | None, inputs: sequences.Steps, layout: str, merge: bool | None, in_layout: str | None = None
) -> tuple[sequences.Steps, int]:
    """The sequence as one symbol in `layout` or as a list, and the time axis. Cells with their own `unroll` use it."""
    axis, given_axis = sequences.time_axis(layout), sequences.time_axis(in_layout or layout)
    if sequences.is_merged(inputs) and axis != given_axis:
        inputs = symbol.swapaxes(inputs, dim1=axis, dim2=given_axis)
    return sequences.in_form(inputs, length, axis, merge), axis
