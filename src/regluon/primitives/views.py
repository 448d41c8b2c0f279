"""Primitives that rearrange elements without computing. Compiled code folds them into its indexing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import EllipsisType
from typing import TypeVar

import numpy as np

from regluon.ir import Dim, GraphError, Primitive, Shape, TensorType, Value, ceil_div, same
from regluon.ir.records import record
from regluon.primitives.constants import as_shape, checked_type

Item = TypeVar("Item")
IndexPart = Dim | slice | EllipsisType | None


class View(Primitive):
    """Every element of the result is an element of the one operand."""


@record
class Reshape(View):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        if math.prod(self.shape) != math.prod(x.shape):
            raise GraphError(f"cannot reshape {x.shape} to {self.shape}")
        return checked_type(self.shape, x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(self.shape)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (reshape(grad, x.shape),)


@record
class Transpose(View):
    axes: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.axes) != list(range(len(x.shape))):
            raise GraphError(f"axes {self.axes} are no permutation of the axes of {x.shape}")
        return TensorType(permute(x.shape, self.axes), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x.transpose(self.axes)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (transpose(grad, inverse(self.axes)),)


@record
class Broadcast(View):
    """Repeats axes of length 1. The rank stays."""

    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        if len(x.shape) != len(self.shape) or not all(
            same(a, 1) or a == b or a == 1 for a, b in zip(x.shape, self.shape)
        ):
            raise GraphError(f"cannot broadcast {x.shape} to {self.shape}")
        return checked_type(self.shape, x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.broadcast_to(x, self.shape)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (sum_to(grad, x.shape),)


@record
class Slice(View):
    """Along each axis, `shape` elements from `starts`, `steps` apart. A step may be negative."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        for size, start, step, count in zip(x.shape, self.starts, self.steps, self.shape, strict=True):
            first, last = (start, start + (count - 1) * step)[:: 1 if step > 0 else -1]
            if not step or not ((first >= 0 and last < size) or count == 0):
                raise GraphError(f"{count} elements from {start} in steps of {step} do not fit in {x.shape}")
        return checked_type(self.shape, x.dtype)

    def key(self) -> tuple[slice | EllipsisType, ...]:
        """The slice as NumPy takes it."""
        stops = (start + count * step for start, step, count in zip(self.starts, self.steps, self.shape))
        bounds = zip(self.starts, stops, self.steps, self.shape)
        return (*(slice(a, b if b >= 0 else None, step) if count else slice(0) for a, b, step, count in bounds), ...)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x[self.key()]

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (Value.operators["unslice"](grad, self, x.shape),)


@record
class Windows(View):
    """Sliding windows: [batch, *space, channel] to [batch, *positions, *kernel, channel]. Made after autodiff."""

    positions: Shape
    kernel: Shape
    strides: tuple[int, ...]
    dilation: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        axes = zip(x.shape[1:-1], self.positions, self.kernel, self.strides, self.dilation, strict=True)
        if any((count - 1) * stride + (taps - 1) * gap >= size for size, count, taps, stride, gap in axes):
            raise GraphError(f"{self} reaches outside {x.shape}")
        return checked_type((x.shape[0], *self.positions, *self.kernel, x.shape[-1]), x.dtype)

    def result_strides(self, strides: Shape) -> Shape:
        batch, *space, channel = strides
        return (batch, *(a * b for steps in (self.strides, self.dilation) for a, b in zip(space, steps)), channel)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        shape = self.infer(TensorType(x.shape, x.dtype)).shape
        return np.lib.stride_tricks.as_strided(x, shape, self.result_strides(x.strides), writeable=False)


def viewed(value: Value) -> Value:
    """The value that a chain of views starts from."""
    while isinstance(value.op, View):
        value = value.inputs[0]
    return value


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo a broadcast from `shape`, which has the rank of `x`, by summing."""
    axes = [axis for axis, (a, b) in enumerate(zip(shape, x.shape)) if not same(a, b) and (same(a, 1) or a != b)]
    return Value.operators["sum"](x, axes, True)


def permute(items: Sequence[Item], axes: Sequence[int]) -> tuple[Item, ...]:
    return tuple([items[axis] for axis in axes])


def inverse(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def replaced(items: Sequence[Item], axis: int, item: Item) -> tuple[Item, ...]:
    return (*items[:axis], item, *items[axis + 1 :])


def normalize_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise GraphError(f"axis {axis} is out of range for {ndim} dimensions")
    return int(axis % ndim)


def reshape(x: Value, shape: Sequence[Dim]) -> Value:
    """One dimension may be -1, for whatever is left."""
    shape = as_shape(shape)
    for axis, dim in enumerate(shape):
        if isinstance(dim, int) and dim == -1:
            rest = math.prod(replaced(shape, axis, 1))
            if rest <= 0:
                raise GraphError(f"cannot reshape {x.shape} to {shape}")
            shape = replaced(shape, axis, x.size // rest)
    return x if same(shape, x.shape) else Reshape(shape)(x)


def expand_dims(x: Value, axis: int) -> Value:
    axis = normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    order = tuple(range(x.ndim))[::-1] if axes is None else tuple([normalize_axis(axis, x.ndim) for axis in axes])
    return x if order == tuple(range(x.ndim)) else Transpose(order)(x)


def moveaxis(x: Value, source: int, destination: int) -> Value:
    axes = list(range(x.ndim))
    axes.insert(normalize_axis(destination, x.ndim), axes.pop(normalize_axis(source, x.ndim)))
    return transpose(x, axes)


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    # `same` comes before each comparison, since a comparison of symbolic sizes would narrow what the graph serves.
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, dim in enumerate(shape, rank - len(shape)):
            if same(result[axis], 1):
                result[axis] = dim
            elif not same(dim, 1) and dim != result[axis] and dim != 1:
                if result[axis] != 1:
                    raise GraphError(f"shapes {' and '.join(map(str, shapes))} cannot be broadcast together")
                result[axis] = dim
    return tuple(result)


def broadcast_to(x: Value, shape: Sequence[Dim]) -> Value:
    shape = as_shape(shape)
    if len(shape) > x.ndim:
        x = reshape(x, (1,) * (len(shape) - x.ndim) + x.shape)
    return x if same(shape, x.shape) else Broadcast(shape)(x)


def _slice_bounds(part: slice, size: Dim) -> tuple[Dim, int, Dim]:
    """The start, step and count of a Python slice, without pinning `size`."""
    step = 1 if part.step is None else int(part.step)
    if step == 0:
        raise GraphError("a slice's step cannot be zero")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def position(bound: Dim | None, default: Dim) -> Dim:
        if bound is None:
            return default
        (bound,) = as_shape([bound])
        return max(bound + size, low) if bound < 0 else min(bound, high)

    start = position(part.start, low if step > 0 else high)
    stop = position(part.stop, high if step > 0 else low)
    count = ceil_div(stop - start if step > 0 else start - stop, abs(step))
    return (start, step, count) if count > 0 else (0, 1, 0)


def index(x: Value, key: IndexPart | tuple[IndexPart, ...]) -> Value:
    """Basic indexing, by integers, slices, None and an ellipsis."""
    parts = list(key) if isinstance(key, tuple) else [key]
    missing = x.ndim - sum(part is not None and part is not ... for part in parts)
    if missing < 0:
        raise GraphError(f"too many indices for shape {x.shape}")
    gap = next((place for place, part in enumerate(parts) if part is ...), len(parts))
    parts[gap : gap + 1] = [slice(None)] * missing
    shape: list[Dim] = []
    bounds, sizes = [], iter(x.shape)
    for part in parts:
        if part is None:
            shape.append(1)
        elif isinstance(part, slice):
            bounds.append(_slice_bounds(part, next(sizes)))
            shape.append(bounds[-1][2])
        elif part is not ...:
            size, (position,) = next(sizes), as_shape([part])
            if not -size <= position < size:
                raise GraphError(f"index {position} is out of range for an axis of length {size}")
            bounds.append((position + size if position < 0 else position, 1, 1))
    if not all(same(bound, (0, 1, size)) for bound, size in zip(bounds, x.shape)):
        x = Slice(*zip(*bounds))(x)
    return reshape(x, shape)


def slice_axis(x: Value, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> Value:
    return index(x, (slice(None),) * normalize_axis(axis, x.ndim) + (slice(start, stop, step),))


def flip(x: Value, axes: Sequence[int]) -> Value:
    flipped = {normalize_axis(axis, x.ndim) for axis in axes}
    return index(x, tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(x.ndim)))
