"""Softmax and standardisation. They stay whole until after autodiff, for the sake of their short, stable gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from regluon.dtypes import is_float, is_half
from regluon.ir import GraphError, Primitive, TensorType, Value, ceil_div
from regluon.ir.records import record
from regluon.primitives.constants import zeros_like
from regluon.primitives.elementwise import cast, exp, log, relu, rsqrt
from regluon.primitives.reduction import Axes, collapsed, normalize_axes, reduce_max, reduce_mean, reduce_sum
from regluon.primitives.views import normalize_axis


def _floating(op: Primitive, x: TensorType) -> TensorType:
    if not is_float(x.dtype):
        raise GraphError(f"{op.name} needs a floating-point operand, got {x}")
    return x


@record
class Softmax(Primitive):
    axis: int
    logarithm: bool

    def infer(self, x: TensorType) -> TensorType:
        return _floating(self, x)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        shifted = x - x.max(self.axis, keepdims=True, initial=-np.inf)
        weights = np.exp(shifted)
        total = weights.sum(self.axis, keepdims=True)
        return shifted - np.log(total) if self.logarithm else weights / total

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        if self.logarithm:
            return (grad - exp(out) * reduce_sum(grad, self.axis, True),)
        return (out * (grad - reduce_sum(grad * out, self.axis, True)),)

    def expand(self, x: Value) -> Value:
        if x.shape[self.axis] == 0:
            return x
        shifted = x - reduce_max(x, self.axis, True)
        weights = exp(shifted)
        total = reduce_sum(weights, self.axis, True)
        return shifted - log(total) if self.logarithm else weights * (1 / total)


@record
class Normalize(Primitive):
    """Gives (x - mean) / sqrt(variance + eps), the mean, and the biased variance."""

    axes: tuple[int, ...]
    eps: float

    def infer(self, x: TensorType) -> list[TensorType]:
        statistic = TensorType(collapsed(x.shape, self.axes), x.dtype)
        return [_floating(self, x), statistic, statistic]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        count = math.prod(x.shape[axis] for axis in self.axes)
        mean = x.sum(self.axes, np.float64, keepdims=True) / count
        variance = np.square(x - mean).sum(self.axes, keepdims=True) / count
        return [np.asarray(result, x.dtype) for result in ((x - mean) / np.sqrt(variance + self.eps), mean, variance)]

    def vjp(self, grad: Sequence[Value | None], out: Sequence[Value], x: Value) -> tuple[Value]:
        (of_unit, of_mean, of_variance), (unit, mean, variance) = grad, out
        count, total = math.prod(x.shape[axis] for axis in self.axes), zeros_like(x)
        if of_unit:
            along_unit = reduce_mean(of_unit * unit, self.axes, True)
            total = (of_unit - reduce_mean(of_unit, self.axes, True) - unit * along_unit) * rsqrt(variance + self.eps)
        if of_mean:
            total = total + of_mean / count
        if of_variance:
            total = total + (x - mean) * (of_variance * 2 / count)
        return (total,)

    def expand(self, x: Value) -> tuple[Value, Value, Value]:
        if 0 in self.axes and x.shape[0] > 1:
            # One pass over the batch, measured from the mean of its first eighth. Whatever the data, the square of that
            # mean's distance from the true one is at most 7 times the variance, so at most three bits cancel.
            origin = reduce_mean(x[: ceil_div(x.shape[0], 8)], self.axes, True)
            shifted = x - origin
            offset = reduce_mean(shifted, self.axes, True)
            mean, variance = origin + offset, relu(reduce_mean(shifted * shifted, self.axes, True) - offset * offset)
        else:
            mean = reduce_mean(x, self.axes, True)
            variance = reduce_mean((x - mean) * (x - mean), self.axes, True)
        return (x - mean) * rsqrt(variance + self.eps), mean, variance


def widened(x: Value) -> Value:
    """Floats of 16 bits are stored but not accumulated in."""
    return cast(x, np.float32) if is_half(x.dtype) else x


def softmax(x: Value, axis: int) -> Value:
    return cast(Softmax(normalize_axis(axis, x.ndim), False)(widened(x)), x.dtype)


def log_softmax(x: Value, axis: int) -> Value:
    return cast(Softmax(normalize_axis(axis, x.ndim), True)(widened(x)), x.dtype)


def normalize(x: Value, axes: Axes, eps: float) -> tuple[Value, ...]:
    """(x - mean) / sqrt(variance + eps), the mean and the biased variance. The last two keep `axes`, with length 1."""
    return tuple(cast(result, x.dtype) for result in Normalize(normalize_axes(axes, x.ndim), eps)(widened(x)))
