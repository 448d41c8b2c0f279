"""Operators that read or write at positions given as data. Indices may have any dtype; floats are truncated."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops import on_device
from mxnet._ops.attributes import parse_number
from mxnet._ops.common import Measured, MixedTypes, ShapeConvention, expect
from mxnet._ops.schema import Dtypes, Operator, attr, operator
from mxnet._ops.slicing import Region
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Shape, Value
from regluon.primitives.assembly import unslice
from regluon.primitives.views import Slice, replaced


class IndexOutOfRange(MXNetError, IndexError):
    """Programs catch this as either of its bases."""


def _checked(name: str, indices: Value, lowest: Dim, size: Dim) -> Value:
    indices = P.cast(indices, np.int64)
    inside = (indices >= lowest) & (indices < size)
    return P.check(indices, inside, f"{name}: an index is out of range", IndexOutOfRange)


def _within(name: str, indices: Value, size: Dim, mode: str) -> Value:
    """Indices brought into range as `mode` says. The primitives clip by themselves."""
    if mode == "raise":
        return _checked(name, indices, 0, size)
    return P.cast(indices, np.int64) % size if mode == "wrap" else indices


def _last_writers(positions: np.ndarray, length: np.ndarray) -> np.ndarray:
    writers = np.full(int(length), -1)
    np.maximum.at(writers, positions, np.arange(positions.size))
    return writers


def overwrite(base: Value, positions: Value, rows: Value) -> Value:
    """`base` with `rows` in place of those at `positions`, which are in range. Of several at one, the last wins."""
    if positions.size == 0:
        return base
    length = base.shape[0]
    operands = [positions, P.size_value(length, np.int64)]
    writers = P.host("last_writers", _last_writers, operands, ((length,), np.int64), on_device=on_device.last_writers)
    written = P.reshape(writers >= 0, (length,) + (1,) * (base.ndim - 1))
    return P.where(written, P.take(rows, writers), base)


@operator("take")
class Take(MixedTypes):
    """The slices of `a` at `indices` along `axis`. `mode` says what happens to an index outside [0, length)."""

    inputs = ("a", "indices")
    independent = ("indices",)
    axis: int = 0
    mode: Literal["clip", "raise", "wrap"] = "clip"

    def lower(self, a: Value, indices: Value) -> Value:
        axis = P.normalize_axis(self.axis, a.ndim)
        return P.take(a, _within(self.name, indices, a.shape[axis], self.mode), axis)


@operator("Embedding")
class Embedding(Operator):
    """The row of `weight` for each index in `data`. Indices are clipped to the table."""

    inputs = ("data", "weight")
    input_dim: int = attr(minimum=1)
    output_dim: int = attr(minimum=1)
    dtype: np.dtype = np.dtype(np.float32)
    sparse_grad: bool = False

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {"weight": (self.input_dim, self.output_dim)}

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return [known[0], self.dtype if known[1] is None else known[1]]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return inputs[1:]

    def lower(self, data: Value, weight: Value) -> Value:
        table = (self.input_dim, self.output_dim)
        expect(weight.shape == table, f"weight must have shape {table}")
        return P.take(weight, data)


@operator("pick", "choose_element_0index")
class Pick(ShapeConvention, MixedTypes):
    """One element of each line along `axis`, at the position that `index` has for that line."""

    inputs = ("data", "index")
    independent = ("index",)
    axis: int | None = -1
    keepdims: bool = False
    mode: Literal["clip", "wrap"] = "clip"

    def _shapes(self, data: Shape) -> tuple[int, Shape, Shape]:
        """The axis, and the result's shape with and without it."""
        if self.axis is None:
            raise GraphError("an axis is required")
        axis = P.normalize_axis(self.axis, len(data))
        return axis, (*data[:axis], 1, *data[axis + 1 :]), data[:axis] + data[axis + 1 :]

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {"index": self._shapes(data)[2] or (1,)}

    def lower(self, data: Value, index: Value) -> Value:
        axis, kept, dropped = self._shapes(data.shape)
        fits = index.shape == (kept if index.ndim == data.ndim else dropped)
        expect(fits, f"index must have shape {dropped} or {kept}")
        picked = P.gather(data, _within(self.name, P.reshape(index, kept), data.shape[axis], self.mode), axis)
        return picked if self.keepdims else self.boxed(P.reshape(picked, dropped))


@operator("batch_take")
class BatchTake(MixedTypes):
    """a[i, indices[i]] for each row i. Indices are clipped."""

    inputs = ("a", "indices")
    independent = ("indices",)

    def lower(self, a: Value, indices: Value) -> Value:
        expect(a.ndim == 2 and indices.size == a.shape[0], "a must be a matrix, with one index for each row")
        return P.reshape(P.gather(a, P.reshape(indices, (a.shape[0], 1)), 1), indices.shape)


def _is_at(indices: Value, depth: Dim) -> Value:
    return P.equal(P.cast(indices, np.int64)[..., None], P.iota(depth))


@operator("one_hot")
class OneHot(Operator):
    """Adds an axis of length `depth`, with `on_value` at each index. An index out of range sets nothing."""

    inputs = ("indices",)
    depth: int = attr(minimum=0)
    on_value: float = 1.0
    off_value: float = 0.0
    dtype: np.dtype = np.dtype(np.float32)

    def lower(self, indices: Value) -> Value:
        return P.where(_is_at(indices, self.depth), P.full((), self.on_value, self.dtype), self.off_value)


@operator("_onehot_encode")
class OneHotLike(MixedTypes):
    """one_hot of the vector lhs, with the shape and dtype of the matrix rhs."""

    inputs = ("lhs", "rhs")
    independent = ("lhs",)

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(rhs.ndim == 2 and lhs.shape == rhs.shape[:1], "rhs must be a matrix, with one index for each row")
        return P.cast(_is_at(lhs, rhs.shape[1]), rhs.dtype)


@operator("fill_element_0index")
class FillElement(MixedTypes):
    """The matrix lhs, with mhs[i] at column rhs[i] of each row i."""

    inputs = ("lhs", "mhs", "rhs")
    independent = ("rhs",)

    def lower(self, lhs: Value, mhs: Value, rhs: Value) -> Value:
        fits = lhs.ndim == 2 and mhs.shape == rhs.shape == lhs.shape[:1]
        expect(fits, "lhs must be a matrix, with one value and one index for each row")
        return P.where(_is_at(rhs, lhs.shape[1]), mhs[:, None], lhs)


def flat_positions(name: str, indices: Value, shape: Shape) -> tuple[Value, Shape]:
    """Read indices[k] as coordinates along axis k, which may count from the end.

    Returns their positions once those axes of `shape` are merged, and the merged shape.
    """
    expect(indices.ndim > 0 and 0 < indices.shape[0] <= len(shape), f"indices must hold 1 to {len(shape)} coordinates")
    count = int(indices.shape[0])
    flat = P.full(indices.shape[1:], 0, np.int64)
    for axis, size in enumerate(shape[:count]):
        coordinate = _checked(name, indices[axis], -size, size)
        flat = flat * size + P.where(coordinate < 0, coordinate + size, coordinate)
    return flat, (math.prod(shape[:count]), *shape[count:])


@operator("gather_nd")
class GatherND(ShapeConvention, MixedTypes):
    """data[indices[0], indices[1], ...]."""

    inputs = ("data", "indices")
    independent = ("indices",)

    def lower(self, data: Value, indices: Value) -> Value:
        positions, merged = flat_positions(self.name, indices, data.shape)
        return self.boxed(P.take(P.reshape(data, merged), positions))


class Scattering(MixedTypes):
    """Base of operators that write where gather_nd reads."""

    inputs: ClassVar[tuple[str, ...]] = ("data", "indices")
    independent = ("indices",)
    shape: tuple[int, ...] = attr(minimum=0)

    def rows(self, data: Value, indices: Value) -> tuple[Shape, Value, Value]:
        """The result's shape with its indexed axes merged, the positions in that, and the rows to write."""
        positions, merged = flat_positions(self.name, indices, self.shape)
        wanted = positions.shape + merged[1:]
        expect(data.shape == wanted or (data.size == 1 and not wanted), f"the values must have shape {wanted}")
        return merged, P.reshape(positions, (positions.size,)), P.reshape(data, (positions.size, *merged[1:]))


@operator("scatter_nd")
class ScatterND(Scattering):
    """Zeros of `shape`, with data at [indices[0], indices[1], ...]. Of several values at one place, the last stays."""

    def lower(self, data: Value, indices: Value) -> Value:
        merged, positions, rows = self.rows(data, indices)
        return P.reshape(overwrite(P.full(merged, 0, data.dtype), positions, rows), self.shape)


@operator("_backward_gather_nd")
class ScatterAddND(Scattering):
    """As scatter_nd, but values at one place are summed."""

    def lower(self, data: Value, indices: Value) -> Value:
        merged, positions, rows = self.rows(data, indices)
        column = P.reshape(positions, positions.shape + (1,) * (rows.ndim - 1))
        return P.reshape(P.scatter_add(rows, column, 0, merged[0]), self.shape)


@operator("_scatter_set_nd")
class ScatterSetND(Scattering):
    """As scatter_nd of rhs, but over lhs in place of zeros."""

    inputs = ("lhs", "rhs", "indices")

    def lower(self, lhs: Value, rhs: Value, indices: Value) -> Value:
        expect(lhs.shape == self.shape, f"lhs must have shape {self.shape}")
        merged, positions, rows = self.rows(rhs, indices)
        return P.reshape(overwrite(P.reshape(lhs, merged), positions, rows), self.shape)


@operator("_contrib_index_copy")
class IndexCopy(MixedTypes):
    """old_tensor, with the rows of new_tensor in place of those at index_vector."""

    inputs = ("old_tensor", "index_vector", "new_tensor")
    independent = ("index_vector",)

    def lower(self, old: Value, index: Value, new: Value) -> Value:
        fits = old.ndim > 0 and index.ndim == 1 and new.shape == index.shape + old.shape[1:]
        expect(fits, "new_tensor must have one row like those of old_tensor for each index")
        return overwrite(old, _checked(self.name, index, 0, old.shape[0]), new)


def _assign(base: Value, key: tuple[slice, ...], values: Value) -> Value:
    target = base[key]
    expect(values.shape == target.shape, f"the values must have the region's shape, {target.shape}")
    if target is base or values.size == 0:
        return values if target is base else base
    region = target.op
    assert isinstance(region, Slice)
    inside = unslice(P.full(values.shape, 1, np.uint8), region, base.shape) > 0
    return P.where(inside, unslice(values, region, base.shape), base)


@operator("_slice_assign", "_crop_assign")
class SliceAssign(Region):
    """lhs, with rhs in place of the region that `slice` would take."""

    inputs = ("lhs", "rhs")

    def lower(self, lhs: Value, rhs: Value) -> Value:
        return _assign(lhs, self.key(lhs.ndim), rhs)


class _Filling(Operator):
    scalar: float = attr(0.0, parser=parse_number)


@operator("_slice_assign_scalar", "_crop_assign_scalar")
class SliceAssignScalar(Region, _Filling):
    """data, with `scalar` throughout the region that `slice` would take."""

    def lower(self, data: Value) -> Value:
        key = self.key(data.ndim)
        return _assign(data, key, P.full_like(data[key], self.scalar))


@operator("_contrib_boolean_mask")
class BooleanMask(Measured, MixedTypes):
    """The slices of data along `axis` at which `index` is not zero."""

    inputs = ("data", "index")
    independent = ("index",)
    axis: int = 0

    def measure(self, *arrays: np.ndarray) -> int:
        return int(np.count_nonzero(arrays[1]))

    def lower(self, data: Value, index: Value) -> Value:
        count, length = self.measured(), data.shape[P.normalize_axis(self.axis, data.ndim)]
        expect(index.shape == (length,), f"index must have one entry for each slice along axis {self.axis}")
        return _selected(data, index, P.normalize_axis(self.axis, data.ndim), count)


def _selected(data: Value, mask: Value, axis: int, count: Dim) -> Value:
    """This and its adjoint are host steps, since nearly every call has a new count, for which a plan would be new."""

    def on_gpu(types: on_device.Types, data: Value, mask: Value) -> list[Value]:
        return [P.take(data, P.argsort(P.cast(P.equal(mask, 0), np.uint8), 0)[:count], axis)]

    def select(data: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return data.take(np.flatnonzero(mask != 0), axis)

    def gradient(grad: Value, out: Value, data: Value, mask: Value) -> tuple[Value, None]:
        return _put_back(grad, mask, axis), None

    result = (replaced(data.shape, axis, count), data.dtype)
    return P.host("boolean_mask", select, [data, mask], result, gradient, on_device=on_gpu)


def _put_back(slices: Value, mask: Value, axis: int) -> Value:
    def on_gpu(types: on_device.Types, slices: Value, mask: Value) -> list[Value]:
        is_taken = P.reshape(P.not_equal(mask, 0), replaced((1,) * slices.ndim, axis, mask.size))
        return [P.where(is_taken, P.gather(slices, P.cumsum(P.cast(is_taken, np.int64), axis) - 1, axis), 0)]

    def spread(slices: np.ndarray, mask: np.ndarray) -> np.ndarray:
        whole = np.zeros(replaced(slices.shape, axis, len(mask)), slices.dtype)
        np.moveaxis(whole, axis, 0)[mask != 0] = np.moveaxis(slices, axis, 0)
        return whole

    def gradient(grad: Value, out: Value, slices: Value, mask: Value) -> tuple[Value, None]:
        return _selected(grad, mask, axis, slices.shape[axis]), None

    result = (replaced(slices.shape, axis, mask.size), slices.dtype)
    return P.host("boolean_mask gradient", spread, [slices, mask], result, gradient, on_device=on_gpu)


@operator("_ravel_multi_index", "ravel_multi_index")
class RavelMultiIndex(Operator):
    """The row-major position in `shape` of each column of coordinates. The first dimension is not read."""

    shape: tuple[int, ...]

    def lower(self, data: Value) -> Value:
        expect(data.ndim == 2 and data.shape[0] == len(self.shape), f"data must have a row for each of {self.shape}")
        coordinates = P.cast(data, np.int64)
        flat = coordinates[0]
        for axis, size in enumerate(self.shape[1:], 1):
            flat = flat * size + coordinates[axis]
        return P.cast(flat, data.dtype)


@operator("_unravel_index", "unravel_index")
class UnravelIndex(Operator):
    """The coordinates in `shape` of row-major positions, along a new first axis. The first dimension is not read."""

    shape: tuple[int, ...]

    def lower(self, data: Value) -> Value:
        expect(self.shape and all(size > 0 for size in self.shape[1:]), f"{self.shape} is not a shape")
        rest, coordinates = P.cast(data, np.int64), []
        for size in self.shape[:0:-1]:
            coordinates.append(rest % size)
            rest = rest / size
        return P.cast(P.stack([rest, *coordinates[::-1]], 0), data.dtype)
