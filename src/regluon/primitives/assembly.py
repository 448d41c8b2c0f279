"""Primitives that put their operands side by side. Where it can, the planner has each computed in its place."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from regluon.ir import Dim, GraphError, Primitive, Shape, TensorType, Value, ceil_div, same
from regluon.ir.records import record
from regluon.primitives.constants import as_shape, checked_type, full
from regluon.primitives.views import Slice, expand_dims, index, normalize_axis, permute, replaced, slice_axis


class Assembly(Primitive):
    """Each operand becomes one region of the result.

    Regions never overlap, so operands can be computed in place in any order, and a gradient is just a slice.
    """

    def regions(self, *shapes: Shape) -> list[Slice]:
        raise NotImplementedError

    def evaluate(self, *pieces: np.ndarray) -> np.ndarray:
        result = np.empty(*self.infer(*[TensorType(piece.shape, piece.dtype) for piece in pieces]))
        for region, piece in zip(self.regions(*[piece.shape for piece in pieces]), pieces):
            result[region.key()] = piece
        return result

    def vjp(self, grad: Value, out: Value, *pieces: Value) -> list[Value]:
        return [region(grad) for region in self.regions(*[piece.shape for piece in pieces])]


@record
class Concat(Assembly):
    axis: int

    def infer(self, first: TensorType, *others: TensorType) -> TensorType:
        for other in others:
            fits = replaced(other.shape, self.axis, 0) == replaced(first.shape, self.axis, 0)
            if not fits or len(other.shape) != len(first.shape) or other.dtype != first.dtype:
                raise GraphError(f"cannot join {first} and {other} along axis {self.axis}")
        length = sum(piece.shape[self.axis] for piece in (first, *others))
        return TensorType(replaced(first.shape, self.axis, length), first.dtype)

    def regions(self, *shapes: Shape) -> list[Slice]:
        rank = len(shapes[0])
        starts = itertools.accumulate((shape[self.axis] for shape in shapes), initial=0)
        return [Slice(replaced((0,) * rank, self.axis, at), (1,) * rank, shape) for at, shape in zip(starts, shapes)]

    def evaluate(self, *pieces: np.ndarray) -> np.ndarray:
        return np.concatenate(pieces, self.axis)


@record
class Pad(Assembly):
    """A result of `shape` that has the operand at `starts`, `steps` apart, and the number `fill` elsewhere."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape
    fill: float = 0

    def infer(self, x: TensorType) -> TensorType:
        result = checked_type(self.shape, x.dtype)
        self.regions(x.shape)[0].infer(result)
        return result

    def regions(self, *shapes: Shape) -> list[Slice]:
        return [Slice(self.starts, self.steps, shapes[0])]

    def permuted(self, axes: Sequence[int]) -> Pad:
        return Pad(permute(self.starts, axes), permute(self.steps, axes), permute(self.shape, axes), self.fill)

    def evaluate(self, *pieces: np.ndarray) -> np.ndarray:
        result = np.full(self.shape, self.fill, pieces[0].dtype)
        result[self.regions(pieces[0].shape)[0].key()] = pieces[0]
        return result


@record
class Interleave(Assembly):
    """Operand k holds the elements whose indices, modulo `steps`, are the k-th combination in row-major order."""

    steps: tuple[int, ...]
    shape: Shape

    def phases(self) -> list[Slice]:
        return [
            Slice(
                starts, self.steps, tuple(ceil_div(n - at, step) for n, at, step in zip(self.shape, starts, self.steps))
            )
            for starts in itertools.product(*map(range, self.steps))
        ]

    def infer(self, *pieces: TensorType) -> TensorType:
        if list(pieces) != [TensorType(phase.shape, pieces[0].dtype) for phase in self.phases()]:
            raise GraphError(f"{pieces} do not interleave to {self.shape}")
        return TensorType(self.shape, pieces[0].dtype)

    def regions(self, *shapes: Shape) -> list[Slice]:
        return self.phases()


@record
class Split(Primitive):
    """Consecutive slices. It is one primitive so that its gradient is one concatenation."""

    axis: int
    lengths: Shape

    def infer(self, x: TensorType) -> list[TensorType]:
        if sum(self.lengths) != x.shape[self.axis]:
            raise GraphError(f"cannot split axis {self.axis} of {x.shape} into {self.lengths}")
        return [checked_type(replaced(x.shape, self.axis, length), x.dtype) for length in self.lengths]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        return np.split(x, list(itertools.accumulate(self.lengths[:-1])), self.axis)

    def vjp(self, grad: Sequence[Value | None], out: Sequence[Value], x: Value) -> tuple[Value]:
        return (concat([g or full(part.shape, 0, x.dtype) for g, part in zip(grad, out)], self.axis),)

    def expand(self, x: Value) -> list[Value]:
        return [region(x) for region in Concat(self.axis).regions(*[part.shape for part in self.infer(x.type)])]


def concat(pieces: Sequence[Value], axis: int) -> Value:
    if not pieces:
        raise GraphError("there is nothing to join")
    axis = normalize_axis(axis, pieces[0].ndim)
    return pieces[0] if len(pieces) == 1 else Concat(axis)(*pieces)


def stack(pieces: Sequence[Value], axis: int) -> Value:
    return concat([expand_dims(piece, axis) for piece in pieces], axis)


def split(x: Value, lengths: Sequence[Dim], axis: int) -> tuple[Value, ...]:
    return Split(normalize_axis(axis, x.ndim), as_shape(lengths))(x)


def pad(x: Value, widths: Sequence[tuple[Dim, Dim]], fill: float = 0) -> Value:
    """Add (before, after) elements along each axis. A negative width crops."""
    if len(widths) != x.ndim:
        raise GraphError(f"{len(widths)} pairs of widths cannot pad {x.shape}")
    lows, highs = (as_shape([width[side] for width in widths]) for side in (0, 1))
    shape = tuple(low + size + high for low, size, high in zip(lows, x.shape, highs))
    for axis, (low, size, high) in enumerate(zip(lows, x.shape, highs)):
        if low < 0 or high < 0:
            x = slice_axis(x, axis, max(0, -low), max(0, size + min(0, high)))
    if same(shape, x.shape):
        return x
    return Pad(tuple(max(0, low) for low in lows), (1,) * x.ndim, shape, fill)(x)


def unslice(x: Value, region: Slice, shape: Shape) -> Value:
    """Zeros of `shape`, with `x` in the region."""
    bounds = zip(region.starts, region.steps, region.shape)
    starts = tuple(start if step > 0 else start + (count - 1) * step for start, step, count in bounds)
    forward = index(x, tuple(slice(None, None, 1 if step > 0 else -1) for step in region.steps))
    return Pad(starts, tuple(map(abs, region.steps)), shape)(forward)


Value.operators["unslice"] = unslice
