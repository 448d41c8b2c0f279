"""Buffers, and strided regions of them. Views cost nothing because they become regions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regluon.ir import Dim, Primitive, Shape, TensorType, hint, same
from regluon.ir.dims import exact_quotient
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose, Windows, permute


@dataclass(eq=False)
class Buffer:
    length: Dim
    dtype: np.dtype
    constant: np.ndarray | None = None
    counts: bool = False
    """Whether it has no memory, and each element is its own index."""


class Region(NamedTuple):
    """The offset and strides count elements."""

    buffer: Buffer
    offset: Dim
    shape: Shape
    strides: Shape

    @staticmethod
    def whole(tensor_type: TensorType, constant: np.ndarray | None = None) -> Region:
        """A new buffer in row-major order."""
        shape, dtype = tensor_type
        return Region(Buffer(math.prod(shape), dtype, constant), 0, shape, row_major(shape))

    @property
    def type(self) -> TensorType:
        return TensorType(self.shape, self.buffer.dtype)

    @property
    def is_contiguous(self) -> bool:
        runs = merged(self.shape, [self.strides])
        return not runs or (len(runs) == 1 and same(runs[0].strides[0], 1))

    @property
    def has_unit_stride(self) -> bool:
        """Along the last axis."""
        return same(self.strides[-1], 1) or same(self.shape[-1], 1)

    @property
    def has_contiguous_rows(self) -> bool:
        """Whether the last axis that is longer than 1 has unit stride."""
        return all(same(axis.strides[0], 1) for axis in merged(self.shape, [self.strides])[-1:])

    @property
    def is_whole(self) -> bool:
        return same(self.offset, 0) and same(math.prod(self.shape), self.buffer.length) and self.is_contiguous

    @property
    def bytes_touched(self) -> Dim:
        """Elements that repeat or overlap count once."""
        span = 1 + sum((n - 1) * (step if hint(step) >= 0 else -step) for n, step in zip(self.shape, self.strides))
        return min(span, math.prod(self.shape), key=hint) * self.buffer.dtype.itemsize

    def same_as(self, other: Region) -> bool:
        """Whether the two pair off the same elements, if their buffers start together."""
        mine, theirs = (tuple(merged(region.shape, [region.strides])) for region in (self, other))
        return same((self.offset, mine), (other.offset, theirs))

    def view(self, op: Primitive) -> Region | None:
        """The region that a view primitive shows, or None if strides cannot express it."""
        match op:
            case Reshape(shape):
                return self.reshaped(shape)
            case Transpose(axes):
                return self._replace(shape=permute(self.shape, axes), strides=permute(self.strides, axes))
            case Broadcast(shape):
                return self.broadcast(shape)
            case Slice():
                return self.sliced(op)
            case Windows():
                shape = (self.shape[0], *op.positions, *op.kernel, self.shape[-1])
                return self._replace(shape=shape, strides=op.result_strides(self.strides))
        raise NotImplementedError(op)

    def broadcast(self, shape: Shape) -> Region:
        axes = zip(self.shape, shape, self.strides)
        strides = tuple(0 if same(old, 1) or hint(old) != hint(new) else stride for old, new, stride in axes)
        return Region(self.buffer, self.offset, shape, strides)

    def sliced(self, part: Slice) -> Region:
        offset = self.offset + sum(start * stride for start, stride in zip(part.starts, self.strides))
        return Region(self.buffer, offset, part.shape, tuple(a * b for a, b in zip(part.steps, self.strides)))

    def reshaped(self, shape: Shape) -> Region | None:
        """From the last axis, each new one takes a factor of a run. One that would straddle two runs needs a copy."""
        runs = merged(self.shape, [self.strides])
        if len(runs) <= 1 or any(same(dim, 0) for dim in shape):
            return Region(self.buffer, self.offset, shape, row_major(shape, runs[0].strides[0] if runs else 1))
        strides: list[Dim] = []
        left: Dim = 1
        stride: Dim = 0
        for dim in reversed(shape):
            if same(left, 1) and not same(dim, 1):
                if not runs:
                    return None
                left, (stride,) = runs.pop()
            strides.append(stride)
            if (rest := exact_quotient(left, dim)) is None:
                return None
            left, stride = rest, stride * dim
        return Region(self.buffer, self.offset, shape, tuple(strides[::-1])) if same(left, 1) and not runs else None


class Axis(NamedTuple):
    """One loop over several regions: its length, and each region's stride."""

    length: Dim
    strides: Shape


def row_major(shape: Shape, stride: Dim = 1) -> Shape:
    strides = []
    for dim in reversed(shape):
        strides.append(stride)
        stride = stride * dim
    return tuple(strides[::-1])


def loops_over(axes: Sequence[int], shape: Shape, strides: Sequence[Shape]) -> list[Axis]:
    """The fewest loops over some of the axes."""
    return merged(permute(shape, axes), [permute(row, axes) for row in strides])


def merged(shape: Sequence[Dim], strides: Sequence[Sequence[Dim]]) -> list[Axis]:
    """The fewest loops that visit regions of one shape in row-major order."""
    axes: list[Axis] = []
    for length, steps in zip(shape, zip(*strides)):
        if same(length, 1):
            continue
        if axes and all(same(outer, step * length) for outer, step in zip(axes[-1].strides, steps)):
            length = axes.pop().length * length
        axes.append(Axis(length, steps))
    return axes
