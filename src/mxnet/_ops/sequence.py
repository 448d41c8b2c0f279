"""Operators on padded batches of sequences. Time is `axis`, 0 or 1, and the batch is the other of those two."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import numpy as np

from mxnet._ops.common import MixedTypes, expect
from mxnet._ops.schema import operator
from regluon import primitives as P
from regluon.ir import Shape, Value


class Sequences(MixedTypes):
    """Base of these operators. Without `use_sequence_length`, every sequence fills the time axis."""

    inputs = ("data", "sequence_length")
    independent = ("sequence_length",)
    use_sequence_length: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.use_sequence_length else self.inputs[:1]

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {"sequence_length": (data[1 - self.attributes()["axis"]],)} if self.use_sequence_length else {}


def _steps_and_lengths(data: Value, lengths: Value, axis: int) -> tuple[Value, Value]:
    """The number of each step and the length of each sequence, as int64 that broadcasts against data."""
    expect(data.ndim >= 2, "data must have a time axis and a batch axis")
    steps, batch = data.shape[axis], data.shape[1 - axis]
    expect(lengths.shape == (batch,), f"sequence_length must have shape ({batch},)")

    def along(vector: Value, place: int) -> Value:
        return P.reshape(vector, [vector.size if other == place else 1 for other in range(data.ndim)])

    return along(P.iota(steps), axis), along(P.cast(lengths, np.int64), 1 - axis)


@operator("SequenceMask")
class SequenceMask(Sequences):
    """Puts `value` at the steps beyond each sequence's length."""

    value: float = 0.0
    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        if sequence_length is None:
            return data
        steps, lengths = _steps_and_lengths(data, sequence_length, self.axis)
        return P.where(steps < lengths, data, self.value)


@operator("SequenceLast")
class SequenceLast(Sequences):
    """The last step of each sequence."""

    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        expect(data.ndim >= 2, "data must have a time axis and a batch axis")
        if sequence_length is not None:
            data = P.gather(data, _steps_and_lengths(data, sequence_length, self.axis)[1] - 1, self.axis)
        return data[:, -1] if self.axis else data[-1]


@operator("SequenceReverse")
class SequenceReverse(Sequences):
    """Reverses each sequence, and leaves the padding after it in place."""

    axis: Literal[0, 1] = 0

    def lower(self, data: Value, sequence_length: Value | None = None) -> Value:
        if sequence_length is None:
            return P.flip(data, [self.axis])
        steps, lengths = _steps_and_lengths(data, sequence_length, self.axis)
        lengths = P.minimum(lengths, data.shape[self.axis])
        return P.gather(data, P.where(steps < lengths, lengths - 1 - steps, steps), self.axis)
