"""Operators that lengthen or shorten an axis."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np

from mxnet._ops.attributes import spell
from mxnet._ops.common import Measured, MixedTypes, along, expect, flat
from mxnet._ops.indexing import IndexOutOfRange
from mxnet._ops.numpy.common import INT64, with_rank
from mxnet._ops.repeating import Repeat
from mxnet._ops.schema import Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Dim, Value
from regluon.primitives.views import replaced


class AtPlaces(MixedTypes):
    """Base of operators that are told places along `axis` by an integer, by a slice, or by their input `obj`."""

    independent = ("obj",)
    start: int | None = None
    stop: int | None = None
    step: int | None = None
    int_ind: int | None = None
    axis: int | None = None

    def sliced(self, length: Dim) -> Value:
        return P.iota(length)[self.start : self.stop : self.step]


class Insertion(AtPlaces):
    """Base of operators that put `values`, or the number `val`, before given places."""

    inputs = ("arr", "values")
    val: float | None = None

    def input_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.inputs if name != "values" or self.val is None)

    def places(self, length: Dim, *obj: Value) -> Value:
        raise NotImplementedError

    def lower(self, arr: Value, *others: Value) -> Value:
        arr, axis = along(arr, self.axis)
        values, *obj = others if self.val is None else (P.full((), self.val, arr.dtype), *others)
        length, values = arr.shape[axis], with_rank(P.cast(values, arr.dtype), arr.ndim)
        places = self.places(length, *obj)
        if places.ndim == 0:  # One index, unlike a list of one, takes the slices to insert along the first axis.
            values = P.moveaxis(values, 0, axis)
        if places.size == 1:
            places = P.broadcast_to(flat(places), (values.shape[axis],))
        values = P.broadcast_to(values, replaced(arr.shape, axis, places.size))
        # The sort is stable, so each new slice lands just before the old one that had its place.
        order = P.argsort(P.concat([P.where(places < 0, places + length, places), P.iota(length)], 0), 0)
        return P.take(P.concat([values, arr], axis), order, axis)


@operator("_npi_insert_scalar")
class InsertAtIndex(Insertion):
    """arr, with values before position `int_ind` of `axis`, or of the flattened array."""

    def places(self, length: Dim, *obj: Value) -> Value:
        expect(self.int_ind is not None and -length <= self.int_ind <= length, f"index {self.int_ind} is out of range")
        return P.full((), self.int_ind or 0, INT64)


@operator("_npi_insert_slice")
class InsertAtSlice(Insertion):
    """arr, with values before each position in a slice of `axis`, or of the flattened array."""

    def places(self, length: Dim, *obj: Value) -> Value:
        return self.sliced(length)


@operator("_npi_insert_tensor")
class InsertAtArray(Insertion):
    """arr, with values before each position in obj, along `axis` or in the flattened array."""

    inputs = ("arr", "values", "obj")  # type: ignore[assignment]

    def places(self, length: Dim, *obj: Value) -> Value:
        places = P.cast(obj[0], INT64)
        expect(places.ndim <= 1, "obj must be a scalar or a vector")
        inside = (places >= -length) & (places <= length)
        return P.check(places, inside, f"{self.name}: an index is out of range", IndexOutOfRange)


@operator("_npi_delete")
class Delete(AtPlaces, Measured):
    """arr without some slices along `axis`. Entries of obj that are negative or too large are ignored."""

    inputs = ("arr", "obj")

    def needs_values(self) -> bool:
        return self.int_ind is None and self.step is None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.needs_values() else ("arr",)

    def measure(self, *arrays: np.ndarray) -> int:
        arr, obj = arrays
        length = arr.size if self.axis is None else arr.shape[self.axis]
        return np.isin(np.arange(length), obj.astype(INT64)).sum()

    def lower(self, arr: Value, obj: Value | None = None) -> Value:
        arr, axis = along(arr, self.axis)
        length = arr.shape[axis]
        if obj is not None:
            expect(obj.dtype != bool, "obj must hold indices, not booleans")
            places, count = flat(P.cast(obj, INT64)), self.measured()
        else:
            places = self.sliced(length) if self.int_ind is None else P.iota(length)[self.int_ind, None]
            count = places.size
        if count == 0:
            return arr
        hits = P.scatter_add(P.cast((places >= 0) & (places < length), INT64), places, 0, length)
        return P.take(arr, P.argsort(hits, 0)[: length - count], axis)


@operator("_npi_repeats")
class RepeatEach(Operator):
    """Repeats each slice along `axis`, or each element, as often as its entry of `repeats` says, or the only one."""

    repeats: tuple[int, ...] = attr(minimum=0)
    axis: int | None = None

    def lower(self, data: Value) -> Value:
        if len(self.repeats) == 1:
            return Repeat(repeats=self.repeats[0], axis=self.axis).lower(data)
        data, axis = along(data, self.axis)
        expect(len(self.repeats) == data.shape[axis], f"repeats must have 1 or {data.shape[axis]} entries")
        return P.take(data, P.constant(np.repeat(np.arange(len(self.repeats)), self.repeats), INT64), axis)


def _parse_widths(given: object) -> tuple[tuple[int, int], ...]:
    text = given if isinstance(given, str) else spell(given)
    if re.search(r"[^\d\s,()\[\]L]", text):
        raise ValueError("expected pairs of integers that are not negative")
    numbers = [int(word) for word in re.findall(r"\d+", text)]
    return tuple(zip(numbers[::2], numbers[1::2], strict=True))


@operator("_npi_pad")
class Pad(Operator):
    """Adds a border. `pad_width` has (before, after) for each axis, or one such pair for all."""

    pad_width: tuple[tuple[int, int], ...] = attr(parser=_parse_widths)
    mode: Literal["constant", "edge", "maximum", "minimum", "reflect", "symmetric"] = "constant"
    constant_value: float = 0.0
    reflect_type: Literal["even"] = "even"

    def lower(self, data: Value) -> Value:
        widths = self.pad_width * data.ndim if len(self.pad_width) == 1 else self.pad_width
        if self.mode == "constant":
            return P.pad(data, widths, self.constant_value)
        expect(len(widths) == data.ndim, f"pad_width {self.pad_width} must have a pair for each axis")
        for axis, (before, after) in enumerate(widths):
            if before or after:
                expect(data.shape[axis] > 0, f"the empty axis {axis} can only be padded with a constant")
                head = self._border(data, axis, P.iota(before) - before)
                tail = self._border(data, axis, P.iota(after) + data.shape[axis])
                data = P.concat([head, data, tail], axis)
        return data

    def _border(self, data: Value, axis: int, positions: Value) -> Value:
        """What goes at positions outside an axis."""
        if self.mode in ("maximum", "minimum"):
            data = (P.reduce_max if self.mode == "maximum" else P.reduce_min)(data, axis, True)
        elif self.mode != "edge":
            repeats_edge = int(self.mode == "symmetric")
            period = max(2 * (data.shape[axis] - 1 + repeats_edge), 1)
            phase = positions % period
            positions = P.minimum(phase, P.subtract(period - repeats_edge, phase))
        return P.take(data, positions, axis)  # This clips, which repeats the edge.


def _difference(x: Value, axis: int) -> Value:
    later, earlier = P.slice_axis(x, axis, 1, None), P.slice_axis(x, axis, 0, -1)
    return later ^ earlier if x.dtype == bool else later - earlier


@operator("_npi_diff")
class Diff(Operator):
    """Each element less the one before it along `axis`, n times over."""

    inputs = ("a",)
    n: int = attr(1, minimum=0)
    axis: int = -1

    def lower(self, a: Value) -> Value:
        for _ in range(min(self.n, a.shape[P.normalize_axis(self.axis, a.ndim)])):
            a = _difference(a, self.axis)
        return a


@operator("_npi_ediff1d")
class FlatDiff(Operator):
    """The differences of the flattened array, between a beginning and an end that are numbers, arrays or absent."""

    inputs = ("input1", "input2", "input3")
    to_begin_arr_given: bool = False
    to_end_arr_given: bool = False
    to_begin_scalar: float | None = None
    to_end_scalar: float | None = None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: 1 + self.to_begin_arr_given + self.to_end_arr_given]

    def lower(self, ary: Value, *ends: Value) -> Value:
        def part(is_array: bool, number: float | None, place: int) -> Value:
            if is_array:
                return flat(P.cast(ends[place], ary.dtype))
            return P.full((int(number is not None),), number or 0, ary.dtype)

        head = part(self.to_begin_arr_given, self.to_begin_scalar, 0)
        return P.concat([head, _difference(flat(ary), 0), part(self.to_end_arr_given, self.to_end_scalar, -1)], 0)
