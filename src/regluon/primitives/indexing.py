"""Primitives whose indices are data. An index outside its axis is clipped to it."""

from __future__ import annotations

import math

import numpy as np

from regluon.dtypes import is_float
from regluon.ir import Dim, GraphError, Primitive, TensorType, Value, same
from regluon.ir.records import record
from regluon.primitives.constants import INDEX, as_shape, iota
from regluon.primitives.elementwise import cast, clip, equal, where
from regluon.primitives.sorting import stable_order
from regluon.primitives.views import broadcast_shapes, flip, normalize_axis, replaced, reshape, sum_to


@record
class Gather(Primitive):
    """NumPy's take_along_axis: the other axes of the two operands broadcast."""

    axis: int

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        if len(x.shape) != len(indices.shape) or indices.dtype != INDEX:
            raise GraphError(f"{indices} cannot index {x}")
        shape = broadcast_shapes(replaced(x.shape, self.axis, 1), indices.shape)
        if x.shape[self.axis] == 0 and math.prod(shape) != 0:
            raise GraphError(f"cannot take elements from the empty axis {self.axis} of {x}")
        return TensorType(shape, x.dtype)

    def evaluate(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        if x.flags.c_contiguous and 0 < indices.size == indices.shape[self.axis]:  # Whole rows are far faster.
            return x.take(indices.reshape(-1), self.axis, mode="clip")
        return np.take_along_axis(x, _clipped(indices, x.shape[self.axis]), self.axis)

    def vjp(self, grad: Value, out: Value, x: Value, indices: Value) -> tuple[Value, None]:
        return sum_to(scatter_add(grad, indices, self.axis, x.shape[self.axis]), x.shape), None


@record
class ScatterAdd(Primitive):
    """The adjoint of Gather: zeros with `length` along `axis`, to which each update is added at its index."""

    axis: int
    length: Dim

    def infer(self, updates: TensorType, indices: TensorType) -> TensorType:
        result = TensorType(replaced(updates.shape, self.axis, self.length), updates.dtype)
        if Gather(self.axis).infer(result, indices) != updates:
            raise GraphError(f"{indices} cannot place {updates}")
        return result

    def evaluate(self, updates: np.ndarray, indices: np.ndarray) -> np.ndarray:
        result = np.zeros(replaced(updates.shape, self.axis, self.length), updates.dtype)
        places = replaced(np.indices(updates.shape, sparse=True), self.axis, _clipped(indices, int(self.length)))
        np.add.at(result, places, updates)
        return result

    def vjp(self, grad: Value, out: Value, updates: Value, indices: Value) -> tuple[Value, None]:
        return Gather(self.axis)(grad, indices), None

    def expand(self, updates: Value, indices: Value) -> Value | None:
        """One update to a row needs no scattering."""
        if not same(updates.shape[self.axis], 1):
            return None
        positions = reshape(iota(self.length), replaced((1,) * updates.ndim, self.axis, self.length))
        return where(equal(positions, clip(indices, 0, self.length - 1)), updates, 0)


@record
class ArgSort(Primitive):
    """Stable, and ascending with NaN last."""

    axis: int

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, INDEX)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return stable_order(x.swapaxes(self.axis, -1)).swapaxes(self.axis, -1)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[None]:
        return (None,)


@record
class CumSum(Primitive):
    axis: int

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return np.cumsum(x, self.axis, x.dtype)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (flip(self(flip(grad, [self.axis])), [self.axis]),)


def _clipped(indices: np.ndarray, length: int) -> np.ndarray:
    return np.maximum(np.minimum(indices, length - 1), 0)


def gather(x: Value, indices: Value, axis: int) -> Value:
    """As NumPy's take_along_axis. Indices may have any dtype."""
    return Gather(normalize_axis(axis, x.ndim))(x, cast(indices, INDEX))


def take(x: Value, indices: Value, axis: int = 0) -> Value:
    """As NumPy's take. Indices may have any dtype."""
    axis = normalize_axis(axis, x.ndim)
    taken = gather(x, reshape(indices, replaced((1,) * x.ndim, axis, indices.size)), axis)
    return reshape(taken, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def scatter_add(updates: Value, indices: Value, axis: int, length: Dim) -> Value:
    """Zeros with `length` along `axis`, plus each update at its index. Indices broadcast along the other axes."""
    return ScatterAdd(normalize_axis(axis, updates.ndim), *as_shape([length]))(updates, cast(indices, INDEX))


def argsort(x: Value, axis: int, descending: bool = False) -> Value:
    """Equal elements keep their order in either direction."""
    axis = normalize_axis(axis, x.ndim)
    return ArgSort(axis)((-x if is_float(x.dtype) else ~x) if descending else x)


def cumsum(x: Value, axis: int) -> Value:
    return CumSum(normalize_axis(axis, x.ndim))(x)
