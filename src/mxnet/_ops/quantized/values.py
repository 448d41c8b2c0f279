"""Integers that stand for real numbers, and the arithmetic of their ranges.

Zero stands for zero, and the largest integer of the dtype for the bound that is further from zero.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mxnet._ops.schema import FLOAT32
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.constants import Full
from regluon.primitives.elementwise import Pointwise, Where
from regluon.primitives.narrow import INT8, INT32

_LARGEST_INT32 = 2**31 - 128
"""The largest that float32 can hold."""
_SMALLEST_STEP = 1e-36


class Quantized(NamedTuple):
    """Integers, and the bounds of their range, each of shape (1,)."""

    values: Value
    low: Value
    high: Value

    @property
    def step(self) -> Value:
        """What the integer 1 stands for."""
        return step_for(self.low, self.high, self.values.dtype)

    def real(self, gain: Value | float = 1.0) -> Value:
        """The real numbers times `gain`, for one multiplication each."""
        return P.cast(self.values, FLOAT32) * (self.step * gain)

    def converted(self, low: Value, high: Value, dtype: np.dtype) -> Quantized:
        """The same real numbers, in another range and dtype."""
        step = step_for(low, high, dtype)
        if dtype == self.values.dtype and known(self.step - step) == 0:
            return Quantized(self.values, low, high)
        return Quantized(rounded(self.real(gain_for(step)), dtype), low, high)


def bound(number: float) -> Value:
    return P.full((1,), number, FLOAT32)


def known(value: Value) -> float | None:
    """The number, if this is arithmetic on calibrated bounds alone."""
    if isinstance(value.op, Full):
        return float(value.op.scalar)
    if not isinstance(value.op, Pointwise | Where):
        return None
    operands = []
    for operand in value.inputs:
        if (number := known(operand)) is None:
            return None
        operands.append(np.array(number, operand.dtype))
    return float(value.op.evaluate(*operands))


def settled(value: Value) -> Value:
    """A bound or a step as a constant, where it is one."""
    return value if (number := known(value)) is None else bound(number)


def reach(low: Value, high: Value) -> Value:
    return P.maximum(P.absolute(low), P.absolute(high))


def step_for(low: Value, high: Value, dtype: np.dtype) -> Value:
    return settled(reach(low, high) / np.iinfo(dtype).max)


def gain_for(step: Value) -> Value:
    """What turns real numbers into steps. In a range of zeros, they all become 0."""
    return settled(P.where(step < _SMALLEST_STEP, 0, 1 / P.maximum(step, _SMALLEST_STEP)))


def rounded(steps: Value, dtype: np.dtype) -> Value:
    """The nearest integers that the dtype has."""
    if dtype == INT32:
        return P.cast(P.rint(P.clip(steps, -_LARGEST_INT32, _LARGEST_INT32)), dtype)
    return P.saturate(steps, dtype)


def sums_of(values: Value, step: Value) -> Quantized:
    """int32 values with the range in which 1 stands for `step`."""
    high = settled(step * np.iinfo(np.int32).max)
    return Quantized(values, settled(-high), high)


def by_filter(weight: Value) -> tuple[Value, Value]:
    """Real weights as int8, each entry of the first axis in a range of its own; and the step of each."""
    largest = P.reduce_max(P.absolute(weight), range(1, weight.ndim), True)
    steps = step_for(largest, largest, INT8)
    return rounded(weight * gain_for(steps), INT8), P.reshape(steps, weight.shape[:1])
