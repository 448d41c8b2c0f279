"""Sequences, which cells accept in two forms: one tensor with a time axis, or a list with a tensor for each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

from mxnet import ndarray, symbol
from mxnet._support.coerce import as_list
from mxnet.util import is_np_shape

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Cell = TypeVar("Cell")
Tensor = ndarray.NDArray | symbol.Symbol
States = list[Tensor]
Step = tuple[Tensor, States]
"""A cell's output and its next states."""
Steps = Tensor | Sequence[Tensor]
"""A sequence in either form."""
Input = TypeVar("Input", bound=Steps)


def is_merged(sequence: Steps) -> TypeIs[Tensor]:
    return isinstance(sequence, Tensor)


def sample_of(sequence: Steps) -> Tensor:
    return sequence if is_merged(sequence) else sequence[0]


def namespace_of(sequence: Steps) -> ModuleType:
    """`mx.sym` or `mx.nd`, whichever can operate on the sequence."""
    return symbol if isinstance(sample_of(sequence), symbol.Symbol) else ndarray


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ValueError(f"layout {layout!r} has no time axis T")
    return layout.index("T")


def split_steps(sequence: Steps, length: int | None, axis: int) -> list[Tensor]:
    if isinstance(sequence, symbol.Symbol):
        if len(sequence.list_outputs()) != 1:
            raise AssertionError("cannot unroll over a grouped symbol: pass its outputs as a list")
        return list(symbol.split(sequence, axis=axis, num_outputs=length, squeeze_axis=1))
    found = sequence.shape[axis] if isinstance(sequence, ndarray.NDArray) else len(sequence)
    if length not in (None, found):
        raise AssertionError(f"asked to unroll {length} steps over a sequence of {found}")
    return as_list(ndarray.split(sequence, found, axis, squeeze_axis=1) if is_merged(sequence) else sequence)


def merge_steps(sequence: Steps, axis: int) -> Tensor:
    return sequence if is_merged(sequence) else namespace_of(sequence).stack(*sequence, axis=axis)


def in_form(sequence: Steps, length: int | None, axis: int, merged: bool | None) -> Steps:
    """The sequence as one tensor, as a list, or (for None) as it is."""
    if merged is None:
        return sequence
    return merge_steps(sequence, axis) if merged else split_steps(sequence, length, axis)


def mask_steps(sequence: Steps, valid_length: Tensor, axis: int) -> Tensor:
    """The merged sequence, with zeros past the end of each sample."""
    merged = merge_steps(sequence, axis)
    return namespace_of(merged).SequenceMask(merged, sequence_length=valid_length, use_sequence_length=True, axis=axis)


def reverse_steps(steps: Steps, valid_length: Tensor | None = None) -> list[Tensor]:
    """The steps backwards. Padding stays at the end of each sample."""
    if valid_length is None:
        return list(steps)[::-1]
    F = namespace_of(steps)
    flipped = F.SequenceReverse(merge_steps(steps, 0), sequence_length=valid_length, use_sequence_length=True)
    return split_steps(flipped, len(steps), 0)


def join_directions(forward: Steps, backward: Steps, axis: int, prefix: str) -> Steps:
    """Concatenate two directions' features, in the form that `forward` has."""
    F = namespace_of(forward)
    if is_merged(forward):
        return F.concat(forward, merge_steps(backward, axis), dim=2, name=f"{prefix}out")
    return [F.concat(*pair, dim=1, name=f"{prefix}t{t}") for t, pair in enumerate(zip(forward, backward))]


def add_steps(outputs: Steps, inputs: Steps, length: int, axis: int) -> Steps:
    """The sum of two sequences, in the form that `outputs` has."""
    if is_merged(outputs):
        return outputs + merge_steps(inputs, axis)
    return [output + step for output, step in zip(outputs, split_steps(inputs, length, axis))]


def zero_states(begin_state: Callable[..., States], inputs: Steps, layout: str) -> States:
    """The first states for a sequence. On symbols, the size of the batch is left to inference."""
    sample = sample_of(inputs)
    if isinstance(sample, symbol.Symbol):
        return begin_state(batch_size=-1 if is_np_shape() else 0, func=symbol.zeros)
    batch_size = sample.shape[layout.index("N") if is_merged(inputs) else 0]
    with sample.context:
        return begin_state(batch_size=batch_size, func=ndarray.zeros, dtype=sample.dtype)


def deal_states(cells: Iterable[Cell], states: States, count: Callable[[Cell], int]) -> Iterator[tuple[Cell, States]]:
    """Pair each cell with its own share of a flat list of states."""
    start = 0
    for cell in cells:
        stop = start + count(cell)
        yield cell, list(states[start:stop])
        start = stop


def run_stack(
    cells: Iterable[tuple[Cell, States]], x: Input, run: Callable[[Cell, Input, States], tuple[Input, States]]
) -> tuple[Input, States]:
    """Feed each cell, with its own states, the output of the one below. Gives the last output and all new states."""
    collected = []
    for cell, own in cells:
        x, after = run(cell, x, own)
        collected += after
    return x, collected


def run_steps(cell: Callable[..., Step], steps: Sequence[Tensor], states: States) -> tuple[list[Tensor], list[States]]:
    """Every step's output, and the states after every step."""
    outputs, history = [], []
    for step in steps:
        output, states = cell(step, states)
        outputs.append(output)
        history.append(states)
    return outputs, history
