"""Random shapes and dense arrays, and small NumPy references to compare results with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mxnet import ndarray as nd
from mxnet._support.types import Axes, DTypeLike


def random_arrays(*shapes: Sequence[int]) -> Any:
    """Standard normal float32 NumPy arrays: a list, or the array itself for one shape."""
    arrays = [np.asarray(np.random.randn(*shape), np.float32) for shape in shapes]
    return arrays if len(arrays) != 1 else arrays[0]


def random_uniform_arrays(
    *shapes: Sequence[int], low: float = 0.0, high: float = 1.0, dtype: DTypeLike = np.float32
) -> list:
    """A list of NumPy arrays drawn from [low, high)."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def random_sample(population: Sequence, k: int) -> list:
    """`k` different members of `population`."""
    assert 0 <= k <= len(population), f"cannot choose {k} of {len(population)}"
    return [population[i] for i in np.random.permutation(len(population))[:k]]


def _random_shape(limits: Sequence[int], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(np.random.randint(0 if allow_zero_size else 1, limit + 1) for limit in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of at most (dim0, dim1)."""
    return _random_shape((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of at most (dim0, dim1, dim2)."""
    return _random_shape((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of `num_dim` sizes, each at most `dim`."""
    return _random_shape((dim,) * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A point of the grid [x_low, x_high) by [y_low, y_high)."""
    return np.random.randint(x_low, x_high), np.random.randint(y_low, y_high)


def create_vector(size: int, dtype: DTypeLike = np.int64) -> nd.NDArray:
    """The numbers below `size`."""
    return nd.array(np.arange(size), dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: DTypeLike = np.int64) -> nd.NDArray:
    """A matrix in which every element holds its row's number."""
    return nd.array(np.arange(rows).repeat(columns).reshape(rows, columns), dtype=dtype)


def create_2d_np_tensor(rows: int, columns: int, dtype: DTypeLike = np.int64) -> nd.NDArray:
    return create_2d_tensor(rows, columns, dtype).as_np_ndarray()


def get_identity_mat(size: int) -> nd.NDArray:
    """An identity matrix."""
    return nd.array(np.eye(size))


def get_identity_mat_batch(size: int) -> nd.NDArray:
    """Two identity matrices, stacked."""
    return nd.array(np.stack([np.eye(size)] * 2))


def new_orthonormal_matrix_2d(n: int) -> np.ndarray:
    """A random orthogonal matrix."""
    return np.linalg.qr(np.random.randn(n, n))[0]


def new_sym_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A random symmetric matrix, with eigenvalues between -10 and 10."""
    basis = new_orthonormal_matrix_2d(n)
    return basis * np.random.uniform(-10, 10, n) @ basis.T


def new_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A random matrix that has such eigenvalues without being symmetric."""
    basis = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n) @ new_orthonormal_matrix_2d(n)
    return basis * np.random.uniform(-10, 10, n) @ np.linalg.inv(basis)


def _matrices(make: Callable[[int], np.ndarray], shape: Sequence[int]) -> np.ndarray:
    return np.array([make(shape[-1]) for _ in range(math.prod(shape[:-2]))]).reshape(shape)


def new_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    """A batch of `new_matrix_with_real_eigvals_2d`."""
    return _matrices(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    """A batch of `new_sym_matrix_with_real_eigvals_2d`."""
    return _matrices(new_sym_matrix_with_real_eigvals_2d, shape)


def _map_elements(function: Callable[..., float] | None, *operands: ArrayLike) -> np.ndarray:
    arrays = [np.asarray(operand) for operand in operands]
    if function is None:
        return arrays[0].copy()
    assert len({array.shape for array in arrays}) == 1, "the inputs must have one shape"
    results = [function(*elements) for elements in zip(*(array.flat for array in arrays))]
    return np.array(results, np.float64).reshape(arrays[0].shape)


def assign_each(the_input: ArrayLike, function: Callable[..., float] | None) -> np.ndarray:
    """Apply a scalar function to every element, giving float64. None copies the input."""
    return _map_elements(function, the_input)


def assign_each2(input1: ArrayLike, input2: ArrayLike, function: Callable[..., float] | None) -> np.ndarray:
    """`assign_each` for a function of two elements."""
    return _map_elements(function, input1, input2)


def np_reduce(dat: np.ndarray, axis: Axes, keepdims: bool, numpy_reduce_func: Callable[..., np.ndarray]) -> np.ndarray:
    """Reduce over several axes with a function that takes only one at a time."""
    axes = range(dat.ndim) if axis is None else np.atleast_1d(axis)
    ordered = sorted(int(each) % dat.ndim for each in axes)
    for each in reversed(ordered):
        dat = numpy_reduce_func(dat, axis=each)
    return np.expand_dims(dat, tuple(ordered)) if keepdims else dat


def collapse_sum_like(a: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Sum `a` down to a shape that broadcasts to its own: the gradient of broadcasting."""
    if a.size == 0 or 0 in shape:
        return np.zeros(shape, a.dtype)
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    stretched = tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])
    return a.sum(stretched).reshape(shape)
