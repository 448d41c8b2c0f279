"""Operators that make arrays from attributes and shapes alone. Their `ctx` is for the front end to read."""

from __future__ import annotations

import math

import numpy as np

from mxnet._ops.attributes import parse_number
from mxnet._ops.common import ShapeConvention, expect
from mxnet._ops.schema import FLOAT32, INT64, Operator, attr, operator
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, Shape, Value


class Creation(ShapeConvention):
    """Base of operators without inputs that take a `shape`. In a symbol, inference fills in what it leaves unknown."""

    inputs = ()

    def known(self, shape: Shape | None) -> Shape:
        smallest = 0 if self.np_shape else 1
        if shape is None or len(shape) < smallest or any(size < smallest for size in shape):
            hint = "" if self.np_shape else "; 0 and () mean unknown unless np_shape is on"
            raise ValueError(f"shape {shape} is not fully known{hint}")
        return shape


class Filled(Creation):
    shape: tuple[int, ...] | None = None
    ctx: str = ""
    dtype: np.dtype = FLOAT32

    def filled(self, value: float) -> Value:
        return P.full(self.known(self.shape), value, self.dtype)


@operator("_zeros")
class Zeros(Filled):
    """An array of zeros."""

    def lower(self) -> Value:
        return self.filled(0)


@operator("_ones")
class Ones(Filled):
    """An array of ones."""

    def lower(self) -> Value:
        return self.filled(1)


@operator("_full")
class Full(Filled):
    """An array with `value` everywhere."""

    value: float = attr(parser=parse_number)

    def lower(self) -> Value:
        return self.filled(self.value)


def _progression(start: float, step: float, repeat: int, length: Dim, dtype: np.dtype) -> Value:
    """`length` terms, each `repeat` times over. For integers, start and step are truncated first."""
    wide = np.float64 if is_float(dtype) else np.int64
    counts = P.iota(length) if repeat == 1 else P.iota(length) / repeat
    return P.cast(P.cast(counts, wide) * step + start, dtype)


@operator("_arange")
class Arange(Operator):
    """Numbers from start up to stop, `step` apart and each `repeat` times. Without stop, they go from 0 to start.

    In a symbol, `infer_range` leaves stop to shape inference instead.
    """

    inputs = ()
    start: float
    stop: float | None = None
    step: float = 1.0
    repeat: int = attr(1, minimum=1)
    infer_range: bool = False
    ctx: str = ""
    dtype: np.dtype = FLOAT32

    def lower(self) -> Value:
        expect(self.step != 0, "step cannot be zero")
        start, stop = (0.0, self.start) if self.stop is None else (self.start, self.stop)
        count = max(math.ceil((stop - start) / self.step), 0)
        return _progression(start, self.step, self.repeat, count * self.repeat, self.dtype)


@operator("_contrib_arange_like")
class ArangeLike(Operator):
    """Numbers from start, `step` apart and each `repeat` times: in the shape of data, or as long as its `axis`."""

    start: float = 0.0
    step: float = 1.0
    repeat: int = attr(1, minimum=1)
    ctx: str = ""
    axis: int | None = None

    def lower(self, data: Value) -> Value:
        shape = data.shape if self.axis is None else (data.shape[P.normalize_axis(self.axis, data.ndim)],)
        return P.reshape(_progression(self.start, self.step, self.repeat, math.prod(shape), data.dtype), shape)


@operator("_linspace")
class Linspace(Operator):
    """`num` evenly spaced numbers from start to stop, which is the last of them if `endpoint`."""

    inputs = ()
    start: float
    stop: float
    num: int = attr(minimum=0)
    endpoint: bool = True
    ctx: str = ""
    dtype: np.dtype = FLOAT32

    def lower(self) -> Value:
        intervals, counts = max(self.num - self.endpoint, 1), P.iota(self.num, np.float64)
        points = counts * ((self.stop - self.start) / intervals) + self.start
        return P.cast(P.where(P.equal(counts, intervals), self.stop, points), self.dtype)


def diagonal_offsets(rows: Dim, columns: Dim) -> Value:
    """For each place in a matrix, how far it lies above the main diagonal."""
    return P.iota(columns)[None, :] - P.iota(rows)[:, None]


@operator("_eye")
class Eye(Operator):
    """An N by M matrix, square if M is 0, with ones on the diagonal that lies k above the main one."""

    inputs = ()
    N: int = attr(minimum=0)
    M: int = attr(0, minimum=0)
    k: int = 0
    ctx: str = ""
    dtype: np.dtype = FLOAT32

    def lower(self) -> Value:
        return P.cast(P.equal(diagonal_offsets(self.N, self.M or self.N), self.k), self.dtype)


@operator("_contrib_index_array")
class IndexArray(Operator):
    """The int64 coordinates of each element of data along `axes`, or along all, on a new last axis."""

    fixed_dtype = INT64
    axes: tuple[int, ...] | None = None

    def lower(self, data: Value) -> Value:
        axes = [P.normalize_axis(axis, data.ndim) for axis in (range(data.ndim) if self.axes is None else self.axes)]
        if not axes:
            return P.full((*data.shape, 0), 0, np.int64)
        lines = (
            P.reshape(P.iota(data.shape[axis]), (data.shape[axis],) + (1,) * (data.ndim - axis - 1)) for axis in axes
        )
        return P.stack([P.broadcast_to(line, data.shape) for line in lines], -1)
