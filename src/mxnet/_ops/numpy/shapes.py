"""Operators that rearrange, join and cut arrays, and take their diagonals and triangles."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

from mxnet._ops import reshaping
from mxnet._ops.common import InvalidValue, along, derive, expect, flat, numbered
from mxnet._ops.creation import diagonal_offsets
from mxnet._ops.diagonals import diagonal, diagonal_matrix
from mxnet._ops.numpy.common import Promoting, counted, promoted, with_rank
from mxnet._ops.schema import Dtypes, Operator, attr, operator
from mxnet._ops.shape_rules import SameShape
from mxnet._ops.slicing import SplitAt, Stack
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.reduction import normalize_axes

_KEEP = -2
"""In the shape to broadcast to, the size that the array has already."""


@operator("_np_copy", "_npi_copy")
class Copy(SameShape):
    """The same elements."""

    inputs = ("a",)

    def lower(self, a: Value) -> Value:
        return a


@operator("_np_reshape")
class Reshape(Operator):
    """The same elements in another shape. One size may be -1, for whatever is left."""

    inputs = ("a",)
    newshape: tuple[int, ...] = attr(minimum=-1)
    order: Literal["C"] = "C"

    def lower(self, a: Value) -> Value:
        return P.reshape(a, self.newshape)


@operator("_np_squeeze", "_npi_squeeze")
class Squeeze(reshaping.Squeeze):
    """Removes the given axes of length 1, or all of them."""

    inputs = ("a",)

    def boxed(self, x: Value) -> Value:
        return x

    def lower(self, data: Value) -> Value:
        return super().lower(data if self.axis == () else with_rank(data, 1))


@operator("_np_transpose", "_npi_transpose")
class Transpose(reshaping.Permutation):
    """Puts the axes in the order `axes`, or reverses them."""

    inputs = ("a",)
    axes: tuple[int, ...] | None = None

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        if self.axes and len(set(self.axes)) < len(self.axes):
            raise InvalidValue(f"{self.name}: axes {self.axes} repeat")

    def order(self, rank: int) -> list[int]:
        return reshaping.Transpose(axes=self.axes).order(rank)


@operator("_np_moveaxis", "_npi_moveaxis")
class MoveAxis(reshaping.Permutation):
    """Moves each axis of `source` to its place in `destination`. The others keep their order."""

    inputs = ("a",)
    source: tuple[int, ...]
    destination: tuple[int, ...]

    def order(self, rank: int) -> list[int]:
        moved, taken = normalize_axes(self.source, rank), normalize_axes(self.destination, rank)
        expect(len(moved) == len(taken), "source and destination must list equally many axes")
        placed = {place % rank: axis % rank for axis, place in zip(self.source, self.destination)}
        others = (axis for axis in range(rank) if axis not in moved)
        return [placed[place] if place in placed else next(others) for place in range(rank)]


@operator("_npi_broadcast_to")
class BroadcastTo(Operator):
    """Repeats axes of length 1, and adds leading axes, to fill `shape`. In that, -2 keeps a dimension."""

    inputs = ("array",)
    shape: tuple[int, ...] = ()

    def lower(self, array: Value) -> Value:
        added = len(self.shape) - array.ndim
        expect(added >= 0, f"shape {self.shape} has too few axes")
        matched = (old if new == _KEEP else new for old, new in zip(array.shape, self.shape[added:]))
        return P.broadcast_to(array, (*self.shape[:added], *matched))


@operator("_npi_flip")
class Flip(SameShape):
    """Reverses the order of the elements along each of `axis`, or along all axes."""

    axis: tuple[int, ...] | None

    def lower(self, data: Value) -> Value:
        return P.flip(data, normalize_axes(self.axis, data.ndim))


@operator("_np_roll", "_npi_roll")
class Roll(SameShape):
    """Moves the elements on by `shift` along each of `axis`, or in the flattened array. They re-enter at the start."""

    shift: tuple[int, ...]
    axis: tuple[int, ...] | None = None

    def lower(self, data: Value) -> Value:
        rolled, axes = (flat(data), (0,)) if self.axis is None else (data, self.axis)
        shifts = self.shift * len(axes) if len(self.shift) == 1 else self.shift
        expect(len(axes) in (1, len(shifts)), "shift and axis must have one length, unless either has one entry")
        for shift, axis in zip(shifts, itertools.cycle(axes)):
            size = rolled.shape[P.normalize_axis(axis, rolled.ndim)]
            tail = shift % size if size > 0 else 0
            rolled = P.concat(P.split(rolled, [size - tail, tail], axis)[::-1], axis)
        return P.reshape(rolled, data.shape)


@operator("_npi_rot90")
class Rotate(Operator):
    """Turns the array by k right angles, from the first of `axes` toward the second."""

    k: int = 1
    axes: tuple[int, ...] = (0, 1)

    def lower(self, data: Value) -> Value:
        expect(len(normalize_axes(self.axes, data.ndim)) == 2, "axes must have two entries")
        swap = reshaping.SwapAxis(dim1=self.axes[0], dim2=self.axes[1])
        for _ in range(self.k % 4):
            data = swap.lower(P.flip(data, self.axes[1:]))
        return data


def _with_three_axes(x: Value) -> Value:
    return x if x.ndim >= 3 else with_rank(x, 2)[..., None]


def _as_columns(x: Value) -> Value:
    return x if x.ndim >= 2 else flat(x)[:, None]


class OfSeveral(Operator):
    variadic = "num_args"
    num_args: int = attr(minimum=1)
    adapt: ClassVar[Callable[[Value], Value]]


class AtLeast(OfSeveral):
    def output_names(self) -> tuple[str, ...]:
        return numbered(self.num_args)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return inputs

    def lower(self, *arrays: Value) -> list[Value]:
        return [type(self).adapt(x) for x in arrays]


for _rank, _adapt in ((1, lambda x: with_rank(x, 1)), (2, lambda x: with_rank(x, 2)), (3, _with_three_axes)):
    _names = [f"_np_atleast_{_rank}d", f"_npi_atleast_{_rank}d"]
    derive(AtLeast, _names, f"Each array, with axes of length 1 added until it has {_rank}.", adapt=_adapt)


@operator("_npi_concatenate")
class Concatenate(Promoting, OfSeveral):
    """Joins arrays along `axis`, or flattened."""

    axis: int | None = 0

    def lower(self, *pieces: Value) -> Value:
        return P.concat(promoted(*(along(piece, self.axis)[0] for piece in pieces)), self.axis or 0)


@operator("_npi_stack")
class StackMixed(Promoting, Stack):
    """Joins arrays of one shape along a new axis."""

    def lower(self, *pieces: Value) -> Value:
        return super().lower(*promoted(*pieces))


class Joining(Promoting, OfSeveral):
    """Base of operators that give each piece enough axes, and join along one. A vector has only axis 0 to offer."""

    along_axis: ClassVar[int]

    def lower(self, *pieces: Value) -> Value:
        adapted = promoted(*map(type(self).adapt, pieces))
        return P.concat(adapted, min(self.along_axis, adapted[0].ndim - 1))


derive(Joining, ["_npi_vstack"], "Joins along axis 0. Vectors are rows.", along_axis=0, adapt=lambda x: with_rank(x, 2))
derive(Joining, ["_npi_hstack"], "Joins along axis 1, or end to end.", along_axis=1, adapt=lambda x: with_rank(x, 1))
derive(Joining, ["_npi_dstack"], "Joins along axis 2.", along_axis=2, adapt=_with_three_axes)
derive(Joining, ["_npi_column_stack"], "Joins along axis 1. Vectors are columns.", along_axis=1, adapt=_as_columns)


@operator("_npi_hsplit")
class HorizontalSplit(SplitAt):
    """Cuts `axis`, or the only axis of a vector, into equal `sections` or into pieces that start at `indices`."""

    def lower(self, data: Value) -> Sequence[Value]:
        axis = 0 if data.ndim == 1 else self.axis
        lengths = self.equal_lengths(data, axis, self.sections) if self.sections else self.lengths(data, axis)
        return self.pieces(data, axis, lengths, self.squeeze_axis)


@operator("_npi_dsplit")
class DepthSplit(HorizontalSplit):
    """Cuts the third axis into equal `sections`, or into pieces that start at `indices`."""

    axis: int = 2

    def lower(self, data: Value) -> Sequence[Value]:
        expect(data.ndim >= 3, "data must have at least three axes")
        return super().lower(data)


@operator("_np_diagflat", "_npi_diagflat")
class DiagonalMatrix(Operator):
    """A square matrix with the flattened data on the diagonal that lies k above the main one."""

    k: int = 0

    def lower(self, data: Value) -> Value:
        return diagonal_matrix(flat(data), self.k)


@operator("_np_diag", "_npi_diag")
class Diag(DiagonalMatrix):
    """Diagonal k of a matrix, or the matrix that has a vector there."""

    def lower(self, data: Value) -> Value:
        expect(data.ndim in (1, 2), "data must be a vector or a matrix")
        return super().lower(data) if data.ndim == 1 else diagonal(data, self.k)


@operator("_np_diagonal", "_npi_diagonal")
class Diagonal(Operator):
    """The diagonal at `offset` of the matrices over axis1 and axis2, as the last axis."""

    offset: int = 0
    axis1: int = 0
    axis2: int = 1

    def lower(self, data: Value) -> Value:
        return diagonal(data, self.offset, (self.axis1, self.axis2))


@operator("_np_trace", "_npi_trace")
class Trace(Promoting, Diagonal):
    """The sum of the diagonal at `offset` of the matrices over axis1 and axis2."""

    def of_elements(self, *elements: Value) -> Value:
        return counted(*elements)

    def lower(self, data: Value) -> Value:
        return P.reduce_sum(counted(super().lower(data)), -1)


class Triangle(Operator):
    k: int = 0
    is_lower: ClassVar[bool]

    def lower(self, data: Value) -> Value:
        expect(data.ndim > 0, "a scalar has no triangle")
        offsets = diagonal_offsets(*(data.shape * 2 if data.ndim == 1 else data.shape[-2:]))
        return P.where(offsets <= self.k if self.is_lower else offsets >= self.k, data, 0)


derive(Triangle, ["_npi_tril"], "Zeros above diagonal k. A vector stands for each row of a square.", is_lower=True)
derive(Triangle, ["_npi_triu"], "Zeros below diagonal k. A vector stands for each row of a square.", is_lower=False)
