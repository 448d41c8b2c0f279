"""Sequences, which cells accept in two forms: one tensor with a time axis, or a list with a tensor for each step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from mxnet import ndarray, symbol

Tensor = Any
"""An NDArray or a Symbol."""
States = list[Tensor]
Step = tuple[Tensor, States]
"""A cell's output and its next states."""
Steps = Any
"""A sequence in either form."""


def is_merged(sequence: Steps) -> bool:
    return not isinstance(sequence, list | tuple)


def sample_of(sequence: Steps) -> Tensor:
    return sequence if is_merged(sequence) else sequence[0]


def namespace_of(sequence: Steps) -> Any:
    """`mx.sym` or `mx.nd`, whichever can operate on the sequence."""
    return symbol if isinstance(sample_of(sequence), symbol.Symbol) else ndarray


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ValueError(f"layout {layout!r} has no time axis T")
    return layout.index("T")


def split_steps(sequence: Steps, length: int | None, axis: int) -> list[Tensor]:
    F = namespace_of(sequence)
    if is_merged(sequence) and F is symbol:
        if len(sequence.list_outputs()) != 1:
            raise AssertionError("cannot unroll over a grouped symbol: pass its outputs as a list")
        return list(F.split(sequence, axis=axis, num_outputs=length, squeeze_axis=1))
    found = sequence.shape[axis] if is_merged(sequence) else len(sequence)
    if length not in (None, found):
        raise AssertionError(f"asked to unroll {length} steps over a sequence of {found}")
    if not is_merged(sequence):
        return list(sequence)
    steps = F.split(sequence, axis=axis, num_outputs=found, squeeze_axis=1)
    return list(steps) if found > 1 else [steps]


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


def reverse_steps(steps: list[Tensor], valid_length: Tensor | None = None) -> list[Tensor]:
    """The steps backwards. Padding stays at the end of each sample."""
    if valid_length is None:
        return steps[::-1]
    F = namespace_of(steps)
    flipped = F.SequenceReverse(merge_steps(steps, 0), sequence_length=valid_length, use_sequence_length=True)
    return split_steps(flipped, len(steps), 0)


def join_directions(forward: Steps, backward: list[Tensor], axis: int, prefix: str) -> Steps:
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


def deal_states(cells: Iterable[Any], states: States, count: Callable[[Any], int]) -> Iterator[tuple[Any, States]]:
    """Pair each cell with its own share of a flat list of states."""
    start = 0
    for cell in cells:
        stop = start + count(cell)
        yield cell, list(states[start:stop])
        start = stop


def run_steps(cell: Callable[..., Step], steps: Sequence[Tensor], states: States) -> tuple[list[Tensor], list[States]]:
    """Every step's output, and the states after every step."""
    outputs, history = [], []
    for step in steps:
        output, states = cell(step, states)
        outputs.append(output)
        history.append(states)
    return outputs, history
