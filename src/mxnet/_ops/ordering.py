"""Sorting, selecting and counting by value. Equal elements keep their order."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from mxnet._ops import on_device
from mxnet._ops.common import along, expect, numbered
from mxnet._ops.schema import INT64, Dtypes, Operator, attr, operator
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import finfo, is_float
from regluon.ir import Dim, Value


def check_holds_positions(dtype: np.dtype, count: Dim) -> None:
    """Refuse a dtype that cannot tell `count` positions apart."""
    largest = 2 ** (finfo(dtype).nmant + 1) if is_float(dtype) else 1 if dtype.kind == "b" else np.iinfo(dtype).max
    expect(count - 1 <= largest, f"{dtype} cannot hold {count} different positions; choose a wider dtype")


class Ordering(Operator):
    axis: int | None = -1

    def lines(self, data: Value) -> tuple[Value, int]:
        """The array and axis to order. No axis means the flattened array."""
        return along(data, self.axis if data.ndim else None)


@operator("sort")
class Sort(Ordering):
    """The elements in order along `axis`."""

    outputs = numbered(1)
    hidden_outputs = 1
    is_ascend: bool = True

    def lower(self, data: Value) -> Value:
        lines, axis = self.lines(data)
        return P.gather(lines, P.argsort(lines, axis, not self.is_ascend), axis)


@operator("argsort")
class ArgSort(Ordering):
    """The positions that put the elements in order along `axis`."""

    is_ascend: bool = True
    dtype: np.dtype = np.dtype(np.float32)

    def lower(self, data: Value) -> Value:
        lines, axis = self.lines(data)
        check_holds_positions(self.dtype, lines.shape[axis])
        return P.cast(P.argsort(lines, axis, not self.is_ascend), self.dtype)


@operator("topk")
class TopK(Ordering):
    """The k largest elements along `axis`, or the smallest if `is_ascend`; all of them if k is below 1.

    `ret_typ` asks for their values, their indices, both in that order, or a mask that is 1 at their places.
    """

    k: int = 1
    ret_typ: Literal["both", "indices", "mask", "value"] = "indices"
    is_ascend: bool = False
    dtype: np.dtype = np.dtype(np.float32)

    def output_names(self) -> tuple[str, ...]:
        return {"both": numbered(2), "value": numbered(1)}.get(self.ret_typ, ("output",))

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        values = [] if self.ret_typ == "indices" else [inputs[0]]
        return [*values, self.dtype][: len(self.output_names())]

    def lower(self, data: Value) -> Value | tuple[Value, Value]:
        lines, axis = self.lines(data)
        length = lines.shape[axis]
        expect(self.k <= length, f"k={self.k} exceeds the {length} elements to choose from")
        if self.k == 1:
            chosen = (P.argmin if self.is_ascend else P.argmax)(lines, axis, True)
        else:
            chosen = P.slice_axis(P.argsort(lines, axis, not self.is_ascend), axis, 0, self.k if self.k > 0 else None)
        if self.ret_typ == "mask":
            return P.reshape(P.scatter_add(P.full(chosen.shape, 1, data.dtype), chosen, axis, length), data.shape)
        values = P.gather(lines, chosen, axis)
        if self.ret_typ == "value":
            return values
        check_holds_positions(self.dtype, length)
        indices = P.cast(chosen, self.dtype)
        return (values, indices) if self.ret_typ == "both" else indices


def _count(data: np.ndarray, edges: np.ndarray) -> np.ndarray:
    if not np.all(edges[:-1] <= edges[1:]):
        raise MXNetError("_histogram: the edges of the bins must not fall")
    return np.histogram(data, edges)[0]


@operator("_histogram")
class Histogram(Operator):
    """The int64 count of elements in each bin, and the bins' edges. Only the last bin includes its right edge.

    Give the edges as `bins`, or ask for `bin_cnt` equal bins over `range`.
    """

    inputs = ("data", "bins")
    outputs = numbered(2)
    bin_cnt: int | None = attr(None, minimum=1)
    range: tuple[float, ...] | None = None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.bin_cnt is None else ("data",)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [INT64, inputs[0]]

    def lower(self, data: Value, bins: Value | None = None) -> tuple[Value, Value]:
        edges = self._equal_bins() if bins is None else bins
        expect(edges.ndim == 1 and edges.size > 1, "bins must be a vector of at least two edges")
        counts = P.host(
            "histogram", _count, [data, edges], ((edges.size - 1,), np.int64), on_device=on_device.histogram
        )
        return counts, P.cast(edges, data.dtype)

    def _equal_bins(self) -> Value:
        bounds = self.range or ()
        expect(len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf, "range must be (lowest, highest)")
        margin = 0.5 * (bounds[0] == bounds[1])
        return P.constant(np.linspace(bounds[0] - margin, bounds[1] + margin, (self.bin_cnt or 0) + 1))
