"""Operators on sparse operands, in time that follows what is stored.

A kernel takes the operator and its inputs' contents, whose shapes have been checked, and returns new content. Where
it can, it gathers the stored values and leaves the arithmetic to the operator's one definition. A gradient rule also
takes the head gradient, after the operator.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from mxnet._ops.binary import WithScalar
from mxnet._ops.schema import Operator
from mxnet._sparse import forms
from mxnet._sparse.forms import INDEX, Compressed, Content, Form, Rows
from regluon.dtypes import is_float, is_half
from regluon.runtime import CachedGraph, Tensor


@functools.lru_cache(256)
def _graph(op: Operator) -> CachedGraph:
    return CachedGraph(op.apply, eager=True)


def evaluate(op: Operator, *arrays: np.ndarray) -> np.ndarray:
    """An operator's result on dense values."""
    op, settings = op.eager_form(arrays[0].dtype) if isinstance(op, WithScalar) else (op, ())
    return _graph(op).run([*(Tensor(np.ascontiguousarray(array)) for array in arrays), *settings])[0]


def _on_stored(op: Operator, *values: np.ndarray) -> np.ndarray:
    """An elementwise operator's result on stored values."""
    return evaluate(op, *map(forms.padded, values))[: len(values[0])]


def _integers(indices: Content, lowest: int, highest: int) -> np.ndarray:
    """Indices of any dtype as a vector of clipped integers."""
    flat = forms.dense(indices).reshape(-1)
    if is_float(flat.dtype):
        flat = np.clip(np.nan_to_num(flat.astype(np.float64)), lowest, highest)
    return np.clip(flat.astype(INDEX), lowest, highest)


# Element by element.


def unchanged(op: Operator, data: Content) -> Content:
    """The caller converts it to the storage type of the result."""
    return data.with_values(data.values.copy()) if isinstance(data, Form) else data.copy()


def no_values(op: Operator, data: Form) -> Form:
    return data.zeros(data.shape, data.dtype)


def on_first_pattern(op: Operator, *operands: Content) -> Form:
    """Compute only where the first sparse operand stores something."""
    pattern = next(x for x in operands if isinstance(x, Form))
    values = [x.values if x is pattern else forms.sample(x, type(pattern), pattern.keys) for x in operands]
    return pattern.with_values(_on_stored(op, *values))


def on_union(op: Operator, *operands: Form) -> Form:
    """Compute where any operand stores something."""
    keys = forms.distinct(np.concatenate([x.keys for x in operands]))
    taken = forms.padded(keys)
    return operands[0].from_keys(operands[0].shape, keys, evaluate(op, *(x.at(taken) for x in operands))[: len(keys)])


def add_up(op: Operator, *operands: Form) -> Form:
    return forms.add_up(operands)


def broadcast_over_matrix(op: Operator, lhs: Compressed, rhs: np.ndarray) -> Content:
    if np.broadcast_shapes(lhs.shape, rhs.shape) != lhs.shape:
        return evaluate(op, lhs.dense(), rhs)
    return lhs.with_values(_on_stored(op, lhs.values, np.broadcast_to(rhs, lhs.shape)[lhs.rows, lhs.columns]))


# Choosing and joining rows.


def look_up(op: Operator, data: Content, weight: Content) -> np.ndarray:
    return forms.sample(weight, Rows, _integers(data, 0, weight.shape[0] - 1))


def look_up_gradient(op: Operator, head: Content, data: Content, weight: Content) -> Rows:
    rows = forms.dense(head).reshape(-1, weight.shape[1])
    return Rows(weight.shape, *forms.sum_by_key(_integers(data, 0, weight.shape[0] - 1), rows))


def retain(op: Operator | None, data: Content, indices: Content) -> Rows:
    keys = forms.distinct(_integers(indices, -1, data.shape[0]))
    keys = keys[(keys >= 0) & (keys < data.shape[0])]
    return Rows(data.shape, keys, forms.sample(data, Rows, keys))


def retain_gradient(op: Operator, head: Content, data: Content, indices: Content) -> Rows:
    return retain(op, head, indices)


def take(op: Any, matrix: Compressed, indices: Content) -> Compressed:
    if len(indices.shape) != 1:
        raise ValueError(f"rows of a csr array are taken by a vector of indices, not by shape {indices.shape}")
    length = matrix.shape[0]
    wraps = op.mode == "wrap"
    return matrix.take(_integers(indices, -(2**62), 2**62) % length if wraps else _integers(indices, 0, length - 1))


def slice_matrix(op: Any, matrix: Compressed) -> Compressed:
    rows, columns = (range(size)[part] for size, part in zip(matrix.shape, (*op.key(2), slice(None), slice(None))))
    band = matrix.take(np.arange(rows.start, rows.stop))
    if len(columns) == matrix.shape[1]:
        return band
    kept = (band.columns >= columns.start) & (band.columns < columns.stop)
    starts = forms.starts_of(kept)[band.starts]
    return Compressed((len(rows), len(columns)), starts, band.columns[kept] - columns.start, band.values[kept])


def stack_matrices(op: Operator, *matrices: Compressed) -> Compressed:
    lengths = np.concatenate([np.diff(x.starts) for x in matrices])
    columns, values = np.concatenate([x.columns for x in matrices]), np.concatenate([x.values for x in matrices])
    return Compressed((len(lengths), matrices[0].shape[1]), forms.starts_of(lengths), columns, values)


# Sums. They keep the summed axes, and the caller gives the result its shape and dtype.


def _summed_axes(op: Any, rank: int) -> tuple[int, ...]:
    named = {axis % rank for axis in op.axis or ()}
    return tuple(axis for axis in range(rank) if not named or (axis in named) != getattr(op, "exclude", False))


def _wide(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64 if is_float(values.dtype) else np.int64)


def _total(data: Form, terms: np.ndarray, axes: tuple[int, ...]) -> Content:
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(data.shape))
    if not axes:
        return data.with_values(terms)
    if isinstance(data, Rows):
        totals = terms.sum(axes, keepdims=True)
        return totals if 0 in axes else Rows(shape, data.keys, totals)
    assert isinstance(data, Compressed)
    if len(axes) == 2:
        return terms.sum(keepdims=True)
    if 0 in axes:
        return Compressed.from_keys(shape, *forms.sum_by_key(data.columns, terms))
    rows = np.flatnonzero(np.diff(data.starts))
    return Compressed.from_keys(shape, rows, np.add.reduceat(terms, data.starts[rows]))


def total(op: Operator, data: Form) -> Content:
    return _total(data, _wide(data.values), _summed_axes(op, len(data.shape)))


def mean(op: Operator, data: Form) -> np.ndarray:
    return forms.dense(total(op, data)) / math.prod(data.shape[axis] for axis in _summed_axes(op, len(data.shape)))


def norm(op: Any, data: Form) -> np.ndarray:
    powers = np.abs(data.values.astype(np.float64)) ** op.ord
    return forms.dense(_total(data, powers, _summed_axes(op, len(data.shape)))) ** (1 / op.ord)


def count_stored(op: Any, data: Compressed) -> Content:
    axes = (0, 1) if op.axis is None else (op.axis % 2,)
    return _total(data, np.ones(len(data.values), INDEX), axes)


def square_sum(op: Operator, data: Form) -> Content:
    return _total(data, np.square(_wide(data.values)), _summed_axes(op, len(data.shape)))


def square_sum_gradient(op: Operator, head: Content, data: Rows) -> Rows:
    axes = _summed_axes(op, len(data.shape))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(data.shape))
    if isinstance(head, Rows) and 0 not in axes:
        return Rows(data.shape, head.keys, 2 * data.at(head.keys) * head.values.reshape(len(head.keys), *kept[1:]))
    factors = forms.dense(head).reshape(kept)
    return data.with_values(2 * data.values * (factors if 0 in axes else factors[data.keys]))


# Products.


def _times(matrix: Compressed, other: Content, transposed: bool) -> Content:
    """`matrix`, or its transpose, times anything. Only the columns that it stores are ever visited."""
    dtype = np.float32 if is_half(matrix.dtype) else matrix.dtype  # SciPy has no half precision.
    (height, width), tail = matrix.shape, other.shape[1:]
    if (
        transposed
        or (isinstance(other, Form) and not (isinstance(other, Rows) and other.is_full))
        or other.dtype != dtype
    ):
        used, order, starts = forms.grouped(matrix.columns)
        by_column = Compressed((len(used), height), starts, matrix.rows.take(order), matrix.values.take(order))
        left = by_column.scipy(dtype) if transposed else by_column.scipy(dtype).T
        right = forms.dense(other) if transposed else forms.sample(other, Rows, used)
    else:
        left, right = matrix.scipy(dtype), forms.dense(other)
    product = left @ right.reshape(len(right), math.prod(tail)).astype(dtype, copy=False)
    product = np.ascontiguousarray(product, matrix.dtype).reshape(len(product), *tail)
    return Rows((width, *tail), used, product) if transposed else product


def _moved(content: Content, source: int, destination: int) -> np.ndarray:
    return np.moveaxis(forms.dense(content), source, destination)


def matrix_dot(op: Any, lhs: Compressed, rhs: Content) -> Content:
    return _times(lhs, _moved(rhs, -1, 0) if op.transpose_b else rhs, op.transpose_a)


def matrix_dot_gradient(op: Any, head: Content, lhs: Compressed, rhs: Content) -> Content:
    """With respect to `rhs`."""
    gradient = _times(lhs, head, not op.transpose_a)
    return np.ascontiguousarray(_moved(gradient, 0, -1)) if op.transpose_b else gradient


def dot_matrix(op: Any, lhs: np.ndarray, rhs: Compressed) -> np.ndarray:
    return _moved(_times(rhs, lhs if op.transpose_a else _moved(lhs, -1, 0), not op.transpose_b), 0, -1)


def dot_matrix_gradient(op: Any, head: Content, lhs: np.ndarray, rhs: Compressed) -> Content:
    """With respect to `lhs`."""
    gradient = _times(rhs, _moved(head, -1, 0), op.transpose_b)
    return gradient if op.transpose_a else np.ascontiguousarray(_moved(gradient, 0, -1))
