"""Operators that make arrays from attributes and shapes alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from mxnet._ops import creation
from mxnet._ops.attributes import parse_number
from mxnet._ops.common import derive, expect
from mxnet._ops.numpy.common import FLOAT32
from mxnet._ops.schema import INT64, Operator, attr, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.ir import Value

for _kind in (creation.Zeros, creation.Ones, creation.Arange):
    derive(_kind, [f"_npi{_kind.name}"], _kind.__doc__ or "")


class FromAttributes(Operator):
    inputs = ()
    ctx: str = ""
    dtype: np.dtype = FLOAT32


@operator("_npi_full_like")
class FullLike(SameShape):
    """`fill_value` in the shape of a, and by default in its dtype."""

    inputs = ("a",)
    fill_value: float = attr(parser=parse_number)
    ctx: str = ""
    dtype: np.dtype | None = None

    def lower(self, a: Value) -> Value:
        return P.full(a.shape, self.fill_value, a.dtype if self.dtype is None else self.dtype)


@operator("_npi_eye")
class Eye(FromAttributes):
    """An N by M matrix, by default square, with ones on the diagonal that lies k above the main one."""

    N: int = attr(minimum=0)
    M: int | None = attr(None, minimum=0)
    k: int = 0

    def lower(self) -> Value:
        offsets = creation.diagonal_offsets(self.N, self.N if self.M is None else self.M)
        return P.cast(P.equal(offsets, self.k), self.dtype)


@operator("_npi_identity")
class Identity(FromAttributes):
    """A matrix with ones on its main diagonal."""

    shape: tuple[int, ...] = attr(minimum=0)

    def lower(self) -> Value:
        expect(len(self.shape) == 2, "shape must have two entries")
        return Eye(N=self.shape[0], M=self.shape[1], dtype=self.dtype).lower()


@operator("_npi_indices")
class Indices(FromAttributes):
    """The coordinates of each place in a grid of `dimensions`, along a new first axis."""

    dimensions: tuple[int, ...] = attr(minimum=0)
    dtype: np.dtype = np.dtype(np.int32)

    def lower(self) -> Value:
        coordinates = creation.IndexArray().lower(P.full(self.dimensions, 0, self.dtype))
        return P.cast(P.moveaxis(coordinates, -1, 0), self.dtype)


@operator("_npi_logspace")
class Logspace(creation.Linspace):
    """`base` to the power of `num` evenly spaced numbers from start to stop."""

    base: float = 10.0

    def lower(self) -> Value:
        line = creation.Linspace(start=self.start, stop=self.stop, num=self.num, endpoint=self.endpoint, dtype=float)
        return P.cast(P.power(self.base, line.lower()), self.dtype)


class Window(FromAttributes):
    M: int
    weights: ClassVar[Callable[[int], np.ndarray]]

    def lower(self) -> Value:
        return P.constant(type(self).weights(self.M), self.dtype)


for _name in ("hanning", "hamming", "blackman"):
    derive(Window, [f"_npi_{_name}"], f"The {_name.title()} window of M points.", weights=getattr(np, _name))


@operator("_npi_diag_indices_from")
class DiagonalIndices(Operator):
    """The int64 coordinates of the main diagonal of data, with a row for each axis."""

    fixed_dtype = INT64

    def lower(self, data: Value) -> Value:
        is_cube = data.ndim >= 2 and all(size == data.shape[0] for size in data.shape)
        expect(is_cube, "data must have at least two axes, all of one length")
        return P.broadcast_to(P.iota(data.shape[0]), (data.ndim, data.shape[0]))
