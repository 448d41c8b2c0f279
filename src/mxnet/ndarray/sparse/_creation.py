"""Making sparse arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from mxnet._sparse import forms
from mxnet._sparse.forms import INDEX, Compressed, Form, Rows
from mxnet._support.types import ShapeLike
from mxnet.base import as_dtype, integer_types
from mxnet.context import Context, resolve
from mxnet.ndarray import creation
from mxnet.ndarray.creation import DType, Place, as_shape
from mxnet.ndarray.indexing import as_numpy
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.sparse._arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, content_of, holding


def _dtype_for(source: object, dtype: DType) -> np.dtype:
    """Sources that have a dtype keep it, unlike in `nd.array`."""
    return as_dtype(getattr(source, "dtype", None) if dtype is None else dtype)


def _extent(indices: np.ndarray) -> int:
    if not indices.size:
        raise ValueError("with no indices the shape cannot be inferred; pass it")
    return int(indices.max()) + 1


def _expect_shape(actual: tuple[int, ...], shape: ShapeLike | None) -> None:
    if shape is not None and as_shape(shape) != actual:
        raise ValueError(f"the source has shape {actual}, but shape={shape} was asked for")


def zeros(stype: str, shape: ShapeLike, ctx: Place = None, dtype: DType = None, **kwargs: Any) -> NDArray:
    """An array of a storage type that stores nothing yet. Given `out`, that array is cleared instead."""
    if stype == "default":
        return creation.zeros(shape, ctx, dtype, **kwargs)
    sizes = as_shape(shape)
    result = holding(forms.kind_for(stype, sizes).zeros(sizes, as_dtype(dtype)), resolve(ctx))
    return result if kwargs.get("out") is None else result.copyto(kwargs["out"])


def empty(stype: str, shape: ShapeLike, ctx: Place = None, dtype: DType = None) -> NDArray:
    """The same as `zeros`."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Place = None, dtype: DType = None) -> NDArray:
    """Copy a sparse array or a SciPy matrix, by default with its dtype."""
    if isinstance(source_array, BaseSparseNDArray):
        return source_array.astype(_dtype_for(source_array, dtype)).as_in_context(resolve(ctx))
    if not hasattr(source_array, "tocsr"):
        raise ValueError(f"expected a sparse array or a SciPy matrix, not {type(source_array).__name__}; see tostype")
    matrix = source_array.tocsr()
    values = as_numpy(matrix.data, _dtype_for(matrix, dtype))
    forms.kind_for("csr", matrix.shape)
    given = Compressed(as_shape(matrix.shape), matrix.indptr.astype(INDEX), matrix.indices.astype(INDEX), values)
    return holding(content_of(holding(given, resolve(ctx), trusted=False)), resolve(ctx))


def csr_matrix(arg1: Any, shape: ShapeLike | None = None, ctx: Place = None, dtype: DType = None) -> CSRNDArray:
    """A csr array from one of these, whose values are copied:

    - a dense matrix, a csr array or a SciPy matrix;
    - `(rows, columns)`, for one that stores nothing;
    - `(data, indices, indptr)`;
    - `(data, (row, column))`, where values at one position add up.
    """
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        return _from_whole("csr", arg1, shape, ctx, dtype)
    if len(arg1) not in (2, 3) or (len(arg1) == 2 and not (isinstance(arg1[1], tuple) and len(arg1[1]) == 2)):
        raise ValueError("a tuple for csr_matrix is a shape, (data, indices, indptr) or (data, (row, column))")
    values = as_numpy(arg1[0], _dtype_for(arg1[0], dtype))
    if len(arg1) == 3:
        columns, starts = (as_numpy(part, INDEX) for part in arg1[1:])
        sizes = (starts.size - 1, _extent(columns)) if shape is None else as_shape(shape)
        return _from_parts(Compressed(sizes, starts, columns, values), ctx)
    rows, columns = (as_numpy(part, INDEX) for part in arg1[1])
    sizes = (_extent(rows), _extent(columns)) if shape is None else as_shape(shape)
    forms.kind_for("csr", sizes)
    if not (values.ndim == 1 and values.shape == rows.shape == columns.shape):
        raise ValueError("data, row and column must be vectors of one length")
    if ((rows < 0) | (rows >= sizes[0]) | (columns < 0) | (columns >= sizes[1])).any():
        raise ValueError(f"a position lies outside the shape {sizes}")
    return holding(Compressed.from_keys(sizes, *forms.sum_by_key(rows * sizes[1] + columns, values)), resolve(ctx))


def row_sparse_array(
    arg1: Any, shape: ShapeLike | None = None, ctx: Place = None, dtype: DType = None
) -> RowSparseNDArray:
    """A row_sparse array from a dense or row_sparse array, from a shape alone, or from `(data, indices)`."""
    if not isinstance(arg1, tuple) or _is_shape(arg1):
        return _from_whole("row_sparse", arg1, shape, ctx, dtype)
    if len(arg1) != 2:
        raise ValueError("a tuple for row_sparse_array is a shape or (data, indices)")
    values, rows = as_numpy(arg1[0], _dtype_for(arg1[0], dtype)), as_numpy(arg1[1], INDEX)
    sizes = (_extent(rows), *values.shape[1:]) if shape is None else as_shape(shape)
    return _from_parts(Rows(sizes, rows, values if values.size else values.reshape(len(rows), *sizes[1:])), ctx)


def _is_shape(candidate: tuple[object, ...]) -> bool:
    return all(isinstance(size, integer_types) for size in candidate)


def _from_parts(form: Form, ctx: Context | None) -> Any:
    forms.kind_for(form.stype, form.shape)
    if any(part.ndim != 1 for part in form.index_arrays()):
        raise ValueError(f"the indices of a {form.stype} array must be vectors")
    return holding(form, resolve(ctx), trusted=False)


def _from_whole(stype: str, source: Any, shape: ShapeLike | None, ctx: Context | None, dtype: DType) -> Any:
    if isinstance(source, tuple):
        result = zeros(stype, source, ctx, dtype)
    elif isinstance(source, BaseSparseNDArray) or hasattr(source, "tocsr"):
        result = array(source, ctx, dtype)
        if result.stype != stype:
            raise ValueError(f"expected a dense or {stype} source, not a {result.stype} one; see tostype")
    else:
        values = source.host_values() if isinstance(source, NDArray) else as_numpy(source, _dtype_for(source, dtype))
        result = holding(forms.converted(values, stype, _dtype_for(source, dtype)), resolve(ctx))
    _expect_shape(result.shape, shape)
    return result
