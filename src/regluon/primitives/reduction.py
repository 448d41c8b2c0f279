"""Sums, products and extremes along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from regluon.dtypes import is_float, is_half
from regluon.ir import GraphError, Primitive, Shape, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.constants import iota
from regluon.primitives.elementwise import Pointwise, add, cast, equal, isnan, maximum, minimum, multiply, where
from regluon.primitives.views import broadcast_to, normalize_axis, replaced, reshape

Axes = int | Sequence[int] | None


@record
class Reduce(Primitive):
    """Folds `axes` with add, multiply, maximum or minimum, and leaves them with length 1."""

    combine: Pointwise
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        if self.combine in (maximum, minimum) and any(x.shape[axis] == 0 for axis in self.axes):
            raise GraphError(f"an empty axis of {x.shape} has no {self.combine.name}")
        return TensorType(collapsed(x.shape, self.axes), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        ufunc: Any = self.combine.function
        wide = np.float64 if is_float(x.dtype) and self.combine is add else x.dtype
        return ufunc.reduce(x, self.axes, wide, keepdims=True).astype(x.dtype, copy=False)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        if self.combine is add:
            return (broadcast_to(grad, x.shape),)
        if self.combine is multiply:
            return (grad * self._product_of_others(x),)
        return (where(equal(x, out), grad, 0),)  # Every tie gets the whole gradient.

    def _product_of_others(self, x: Value) -> Value:
        is_zero = equal(x, 0)
        own_zeros, nonzero = cast(is_zero, np.int32), where(is_zero, 1, x)
        return where(equal(reduce_sum(own_zeros, self.axes, True), own_zeros), self(nonzero) / nonzero, 0)


def identity(combine: Pointwise, dtype: np.dtype) -> float:
    """The number that `combine` leaves every other unchanged with."""
    if combine in (add, multiply):
        return int(combine is multiply)
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if combine is maximum else np.iinfo(dtype).max
    lowest, highest = (False, True) if dtype.kind == "b" else (-math.inf, math.inf)
    return lowest if combine is maximum else highest


def collapsed(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple([1 if axis in axes else dim for axis, dim in enumerate(shape)])


def normalize_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Sorted and not negative. None means all."""
    listed = range(ndim) if axes is None else axes if isinstance(axes, Sequence) else [axes]
    result = sorted({normalize_axis(axis, ndim) for axis in listed})
    if len(result) < len(listed):
        raise GraphError(f"axes {axes} repeat")
    return tuple(result)


def _reduce(combine: Pointwise, x: Value, axes: Axes, keepdims: bool) -> Value:
    axes = normalize_axes(axes, x.ndim)
    if not axes:
        return x
    if is_half(x.dtype):
        return cast(_reduce(combine, cast(x, np.float32), axes, keepdims), x.dtype)
    result = Reduce(combine, axes)(x)
    return result if keepdims else reshape(result, [dim for axis, dim in enumerate(x.shape) if axis not in axes])


def reduce_sum(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return _reduce(add, x, axes, keepdims)


def reduce_prod(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return _reduce(multiply, x, axes, keepdims)


def reduce_max(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return _reduce(maximum, x, axes, keepdims)


def reduce_min(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    return _reduce(minimum, x, axes, keepdims)


def reduce_any(flags: Value) -> Value:
    """Whether any is set, as a scalar."""
    return reduce_sum(cast(flags, np.int64)) > 0


def reduce_mean(x: Value, axes: Axes = None, keepdims: bool = False) -> Value:
    if is_half(x.dtype):
        return cast(reduce_mean(cast(x, np.float32), axes, keepdims), x.dtype)
    return reduce_sum(x, axes, keepdims) / math.prod(x.shape[axis] for axis in normalize_axes(axes, x.ndim))


def _first_extreme(combine: Pointwise, x: Value, axis: int, keepdims: bool) -> Value:
    axis = normalize_axis(axis, x.ndim)
    positions = reshape(iota(x.shape[axis]), replaced((1,) * x.ndim, axis, x.shape[axis]))
    is_extreme = equal(x, _reduce(combine, x, axis, True)) | isnan(x)
    return reduce_min(where(is_extreme, positions, x.shape[axis]), axis, keepdims)


def argmax(x: Value, axis: int, keepdims: bool = False) -> Value:
    """The int64 position of the first largest element, or of the first NaN."""
    return _first_extreme(maximum, x, axis, keepdims)


def argmin(x: Value, axis: int, keepdims: bool = False) -> Value:
    return _first_extreme(minimum, x, axis, keepdims)


Value.operators["sum"] = reduce_sum
