"""Random arrays of any storage type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet import ndarray as nd
from mxnet.context import Context

from ._samples import assign_each, random_arrays


def _stored_values(shape: tuple[int, ...], dtype: DTypeLike, constant: float | None) -> np.ndarray:
    return np.random.rand(*shape).astype(dtype) if constant is None else np.full(shape, constant, dtype)


def _uniform_pattern(shape: Sequence[int], density: float) -> np.ndarray:
    size = shape[0] * shape[1]
    return (np.random.permutation(size) < round(size * density)).reshape(shape)


def _powerlaw_pattern(shape: Sequence[int], density: float) -> np.ndarray:
    """One element in every row, then twice as many in each row as in the last, while the density allows."""
    rows, columns = shape
    spare = int(rows * columns * density) - rows
    if spare < rows:
        raise ValueError(f"a power law needs two elements a row, which density {density} of {shape} does not give")
    lengths = np.ones(rows, int)
    for row in range(rows):
        extra = min(2 ** min(row + 1, 62) - 1, columns - 1, spare)
        lengths[row] += extra
        spare -= extra
    return np.arange(columns) < lengths[:, None]


def shuffle_csr_column_indices(csr: Any) -> None:
    """Put the column indices of each row of a SciPy CSR matrix in random order."""
    for start, stop in zip(csr.indptr, csr.indptr[1:]):
        np.random.shuffle(csr.indices[start:stop])


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: DTypeLike | None = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    modifier_func: Callable[[float], float] | None = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[nd.NDArray, tuple]:
    """A random sparse array and its parts: (values, rows) for row_sparse, (indptr, indices, data) for csr.

    Values are `data_init`, or drawn from [0, 1). `rsp_indices` and `modifier_func`, which maps each value, apply
    to row_sparse; `distribution` ("uniform" or "powerlaw") and `shuffle_csr_indices` to csr.
    """
    density = np.random.rand() if density is None else density
    dtype = dtype or np.float32
    if not 0 <= density <= 1:
        raise ValueError(f"density must be between 0 and 1, not {density}")
    if stype == "row_sparse":
        assert distribution in (None, "uniform"), "row_sparse arrays are only drawn uniformly"
        drawn = np.flatnonzero(np.random.rand(shape[0]) < density) if rsp_indices is None else rsp_indices
        rows = np.asarray(drawn, np.int64)
        values = assign_each(_stored_values((len(rows), *shape[1:]), dtype, data_init), modifier_func).astype(dtype)
        return nd.sparse.row_sparse_array((values, rows), shape=shape, dtype=dtype, ctx=ctx), (values, rows)

    assert stype == "csr", f"{stype!r} is not a sparse storage type"
    patterns = {"uniform": _uniform_pattern, "powerlaw": _powerlaw_pattern}
    assert (distribution or "uniform") in patterns, f"unknown distribution {distribution!r}"
    stored = patterns[distribution or "uniform"](shape, density)
    rows, columns = np.nonzero(stored)
    if shuffle_csr_indices:
        columns = columns[np.lexsort((np.random.rand(len(rows)), rows))]
    indptr = np.concatenate([[0], stored.sum(axis=1).cumsum()])
    values = _stored_values(rows.shape, dtype, data_init)
    matrix = nd.sparse.csr_matrix((values, columns, indptr), shape=shape, dtype=dtype, ctx=ctx)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[float], float] | None = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> nd.NDArray:
    """A standard normal dense array, or a sparse one from `rand_sparse_ndarray`."""
    if stype == "default":
        return nd.array(random_arrays(shape), dtype=dtype, ctx=ctx)
    return rand_sparse_ndarray(
        shape, stype, density, dtype, distribution, None, None, modifier_func, shuffle_csr_indices, ctx
    )[0]


def create_sparse_array(
    shape: Sequence[int],
    stype: str,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[float], float] | None = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> nd.NDArray:
    """The array of `rand_sparse_ndarray`, with `rsp_indices` in any order."""
    rows = None if rsp_indices is None else np.sort(rsp_indices)
    settings = data_init, rows, modifier_func, shuffle_csr_indices
    return rand_sparse_ndarray(shape, stype, density, dtype, None, *settings)[0]


def create_sparse_array_zd(
    shape: Sequence[int],
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    modifier_func: Callable[[float], float] | None = None,
    shuffle_csr_indices: bool = False,
) -> nd.NDArray:
    """As `create_sparse_array`, but a row_sparse array holds the rows in `rsp_indices` and no others."""
    density = 0.0 if stype == "row_sparse" else density
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices)
