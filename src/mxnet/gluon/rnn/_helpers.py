"""MXNet's private functions for sequences, which cells that write their own `unroll` import from `rnn_cell`."""

from __future__ import annotations

from collections.abc import Iterable
from types import ModuleType
from typing import Any

from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.sequences import States, Steps, Tensor
from mxnet.context import current_context
from mxnet.gluon.rnn._base import RecurrentCell, StateInfo


def _cells_state_info(cells: Iterable[RecurrentCell], batch_size: int) -> StateInfo:
    return [info for cell in cells for info in cell.state_info(batch_size)]


def _cells_begin_state(cells: Iterable[RecurrentCell], **kwargs: Any) -> States:
    return [state for cell in cells for state in cell.begin_state(**kwargs)]


def _get_begin_state(
    cell: RecurrentCell, F: ModuleType, begin_state: States | None, inputs: Steps, batch_size: int
) -> States:
    if begin_state is not None:
        return begin_state
    with getattr(sequences.sample_of(inputs), "context", current_context()):
        return cell.begin_state(batch_size=batch_size, func=F.zeros)


def _format_sequence(
    length: int | None, inputs: Steps, layout: str, merge: bool | None, in_layout: str | None = None
) -> tuple[Steps, int, ModuleType, int]:
    """The sequence in the form that `merge` asks for, its time axis, `nd` or `sym`, and the batch size or else 0."""
    F, sample, axis = sequences.namespace_of(inputs), sequences.sample_of(inputs), sequences.time_axis(layout)
    batch_axis = (in_layout or layout).index("N") if sequences.is_merged(inputs) else 0
    batch_size = sample.shape[batch_axis] if isinstance(sample, ndarray.NDArray) else 0
    if sequences.is_merged(inputs) and in_layout not in (None, layout):
        inputs = F.swapaxes(inputs, dim1=axis, dim2=sequences.time_axis(str(in_layout)))
    return sequences.in_form(inputs, length, axis, merge), axis, F, batch_size


def _mask_sequence_variable_length(
    F: ModuleType, data: Steps, length: int, valid_length: Tensor, time_axis: int, merge: bool | None
) -> Steps:
    return sequences.in_form(sequences.mask_steps(data, valid_length, time_axis), length, time_axis, bool(merge))


def _reverse_sequences(steps: Steps, unroll_step: int, valid_length: Tensor | None = None) -> list[Tensor]:
    return sequences.reverse_steps(steps, valid_length)
