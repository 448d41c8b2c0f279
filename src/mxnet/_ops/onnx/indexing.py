"""Reading and writing at indices that are data. Negative ones count from the end, and strays are errors."""

from __future__ import annotations

import math

import numpy as np

from mxnet._ops.onnx.registry import lowers
from mxnet._ops.onnx.sizes import dims, is_static, static
from mxnet._ops.sequence import SequenceReverse
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Shape, Value
from regluon.primitives.views import replaced


def _places(indices: Value, size: Dim) -> Value:
    indices, message = P.cast(indices, np.int64), "an index is out of range"
    places = P.where(indices < 0, indices + size, indices)
    inside = (places >= 0) & (places < size)
    if not is_static(inside):
        return P.check(places, inside, message)
    if not static(inside).all():
        raise GraphError(message)
    return places


def _flat_places(indices: Value, shape: Shape) -> Value:
    """Row-major positions in `shape`, from coordinates along the last axis."""
    total = P.full(indices.shape[:-1], 0, np.int64)
    for axis, size in enumerate(shape):
        total = total * size + _places(indices[..., axis], size)
    return total


def _covered(x: Value, indices: Value, axis: int) -> tuple[slice, ...]:
    """Along the other axes, indices may be fewer than elements."""
    return replaced([slice(size) for size in indices.shape], P.normalize_axis(axis, x.ndim), slice(None))


@lowers("Gather")
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return P.take(x, _places(indices, x.shape[axis]), axis)


@lowers("GatherElements")
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return P.gather(x[_covered(x, indices, axis)], _places(indices, x.shape[axis]), axis)


@lowers("GatherND")
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    stop, batch = batch_dims + int(indices.shape[-1]), math.prod(x.shape[:batch_dims])
    rows = P.reshape(x, (batch, math.prod(x.shape[batch_dims:stop]), math.prod(x.shape[stop:])))
    places = P.reshape(_flat_places(indices, x.shape[batch_dims:stop]), (batch, -1, 1))
    return P.reshape(P.gather(rows, places, 1), (*indices.shape[:-1], *x.shape[stop:]))


def _scattered(x: Value, places: Value, updates: Value, axis: int, reduction: str) -> Value:
    """ONNX lets an element be replaced only once, so the sum of its updates is the update."""
    if reduction not in ("none", "add"):
        raise GraphError(f"the reduction {reduction!r} is not supported")

    def spread(terms: Value) -> Value:
        sums = P.scatter_add(terms, places, axis, x.shape[axis])
        return P.pad(sums, [(0, whole - part) for whole, part in zip(x.shape, sums.shape)])

    if reduction == "add":
        return x + spread(updates)
    hits = spread(P.full(updates.shape, 1, np.int32))
    return P.where(hits > 0, spread(updates), P.check(x, hits <= 1, "an element is replaced more than once"))


@lowers("ScatterElements")
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    return _scattered(x, _places(indices, x.shape[axis]), updates, axis, reduction)


@lowers("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    depth = int(indices.shape[-1])
    rows = P.reshape(x, (math.prod(x.shape[:depth]), math.prod(x.shape[depth:])))
    places = P.reshape(_flat_places(indices, x.shape[:depth]), (-1, 1))
    return P.reshape(_scattered(rows, places, P.reshape(updates, (-1, rows.shape[1])), 0, reduction), x.shape)


@lowers("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    count, classes = int(*dims(depth)), P.cast(indices, np.int64)[..., None]
    is_on = P.equal(P.where(classes < 0, classes + count, classes), P.iota(count))
    return P.moveaxis(P.where(is_on, values[1], values[0]), -1, axis)


@lowers("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return SequenceReverse(use_sequence_length=True, axis=time_axis).lower(x, lengths)
