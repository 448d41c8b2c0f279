"""Operators that enlarge an array by repeating or surrounding its elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

from mxnet._ops.common import MixedTypes, ShapeConvention, along, expect
from mxnet._ops.schema import Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Dim, Value


@operator("broadcast_to")
class BroadcastTo(ShapeConvention):
    """Repeats axes of length 1 to fill `shape`, in which 0 (under np_shape, -1) keeps a dimension."""

    shape: tuple[int, ...] = ()

    def lower(self, data: Value) -> Value:
        expect(len(self.shape) == data.ndim, f"shape {self.shape} must have the rank of data")
        smallest = 0 if self.np_shape else 1
        return P.broadcast_to(data, [old if new < smallest else new for old, new in zip(data.shape, self.shape)])


def _broadcast_axes(x: Value, axes: Sequence[int], sizes: Sequence[Dim]) -> Value:
    shape = list(x.shape)
    for axis, size in zip(axes, sizes):
        shape[P.normalize_axis(axis, x.ndim)] = size
    return P.broadcast_to(x, shape)


@operator("broadcast_axis", "broadcast_axes")
class BroadcastAxis(Operator):
    """Repeats each of `axis`, which must have length 1, to its `size`."""

    axis: tuple[int, ...] = ()
    size: tuple[int, ...] = attr((), minimum=0)

    def lower(self, data: Value) -> Value:
        expect(len(self.axis) == len(self.size), "axis and size must have one length")
        return _broadcast_axes(data, self.axis, self.size)


@operator("broadcast_like")
class BroadcastLike(MixedTypes):
    """Broadcasts lhs to the shape of rhs, or just its `lhs_axes` to the lengths of `rhs_axes`."""

    inputs = ("lhs", "rhs")
    independent = ("rhs",)
    lhs_axes: tuple[int, ...] | None = None
    rhs_axes: tuple[int, ...] | None = None

    def lower(self, lhs: Value, rhs: Value) -> Value:
        if self.lhs_axes is None and self.rhs_axes is None:
            expect(lhs.ndim == rhs.ndim, "the inputs must have one rank")
            return P.broadcast_to(lhs, rhs.shape)
        targets, sources = self.lhs_axes or (), self.rhs_axes or ()
        expect(len(targets) == len(sources) > 0, "lhs_axes and rhs_axes must list equally many axes, and at least one")
        return _broadcast_axes(lhs, targets, [rhs.shape[P.normalize_axis(axis, rhs.ndim)] for axis in sources])


@operator("tile")
class Tile(ShapeConvention):
    """Repeats the whole array `reps` times along each axis. The shorter of `reps` and the shape gains leading ones."""

    reps: tuple[int, ...] = attr(minimum=0)

    def lower(self, data: Value) -> Value:
        expect(self.np_shape or all(self.reps), f"reps {self.reps} must be positive")
        pairs = list(itertools.zip_longest(self.reps[::-1], data.shape[::-1], fillvalue=1))[::-1]
        spaced = P.reshape(data, [length for _, size in pairs for length in (1, size)])
        return P.reshape(P.broadcast_to(spaced, list(itertools.chain(*pairs))), [count * size for count, size in pairs])


@operator("repeat")
class Repeat(Operator):
    """Repeats each element along `axis`, or in the flattened array."""

    repeats: int = attr(minimum=0)
    axis: int | None = None

    def lower(self, data: Value) -> Value:
        data, axis = along(data, self.axis)
        copies = _broadcast_axes(P.expand_dims(data, axis + 1), [axis + 1], [self.repeats])
        return P.reshape(copies, (*data.shape[:axis], data.shape[axis] * self.repeats, *data.shape[axis + 1 :]))


@operator("Pad", "pad")
class Pad(Operator):
    """Adds a border: a constant, the edge repeated, or a mirror image. `pad_width` is (before, after) for each axis.

    A negative width crops.
    """

    mode: Literal["constant", "edge", "reflect"]
    pad_width: tuple[int, ...]
    constant_value: float = 0.0

    def lower(self, data: Value) -> Value:
        expect(len(self.pad_width) == 2 * data.ndim, f"pad_width {self.pad_width} must have two entries for each axis")
        widths = list(zip(self.pad_width[::2], self.pad_width[1::2]))
        if self.mode == "constant":
            return P.pad(data, widths, self.constant_value)
        for axis, (before, after) in enumerate(widths):
            head = [self._border(data, axis, before)] if before > 0 else []
            tail = [P.flip(self._border(P.flip(data, [axis]), axis, after), [axis])] if after > 0 else []
            data = P.concat([*head, data, *tail], axis)
        return P.pad(data, [(min(before, 0), min(after, 0)) for before, after in widths])

    def _border(self, data: Value, axis: int, width: int) -> Value:
        """What goes before the start of an axis."""
        if self.mode == "edge":
            return _broadcast_axes(P.slice_axis(data, axis, 0, 1), [axis], [width])
        expect(width < data.shape[axis], f"axis {axis} is too short to reflect {width} elements")
        return P.slice_axis(data, axis, width, 0, -1)
