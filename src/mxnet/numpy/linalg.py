"""`mx.np.linalg`. Matrices are the last two axes of an array, and any others are a batch."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mxnet._ops.numpy import linalg as _operators
from mxnet.base import numeric_types
from mxnet.numpy import _matrices
from mxnet.numpy._elementwise import absolute, multiply, sign
from mxnet.numpy._invoke import invoke
from mxnet.numpy._matrices import outer, tensordot
from mxnet.numpy._reductions import max, min, sum
from mxnet.numpy._shapes import swapaxes
from mxnet.numpy._types import ArrayLike, Axes, ndarray
from mxnet.numpy.fallback import by_numpy

__all__ = [
    "cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq", "matrix_power", "matrix_rank",
    "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd", "tensorinv", "tensorsolve",
]  # fmt: skip
__all__ += [
    "cross", "diagonal", "matrix_norm", "matrix_transpose", "outer", "svdvals", "tensordot", "trace", "vecdot",
    "vector_norm",
]  # fmt: skip


def norm(x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """The norm of vectors along one axis, or of matrices over two. By default, the Euclidean norm of all elements.

    `ord` is a number, "inf" or "-inf", or for matrices "fro" or "nuc".
    """
    of_vectors = axis is not None and np.size(axis) == 1
    order = 2.0 if ord in (None, "fro", "nuc") else float(ord)
    if of_vectors and math.isinf(order):  # MXNet's operator refuses these, and should be able to run our graphs.
        return (max if order > 0 else min)(absolute(x), axis, keepdims=keepdims)
    if ord == "nuc":
        flag = _operators.NUCLEAR
    elif ord in (None, "fro") and not of_vectors:
        flag = _operators.WHOLE_ARRAY if axis is None else _operators.FROBENIUS
    else:
        flag = _operators.OF_VECTORS if of_vectors or axis is None else _operators.SPECTRAL
    return invoke("_npi_norm", x, ord=order, axis=axis, keepdims=keepdims, flag=flag)


def matrix_norm(x: ArrayLike, ord: float | str = "fro", axis: Axes = (-2, -1), keepdims: bool = False) -> ndarray:
    """`norm` over two axes."""
    return norm(x, ord, axis, keepdims)


def vector_norm(x: ArrayLike, ord: float | None = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """The norm of the elements over any number of axes, by default all, taken as one vector."""
    order, sizes = 2 if ord is None else ord, absolute(x)
    if math.isinf(order):
        return (max if order > 0 else min)(sizes, axis, keepdims=keepdims)
    if order == 0:
        return sum(sign(sizes), axis, keepdims=keepdims)
    return sum(sizes**order, axis, keepdims=keepdims) ** (1 / order)


def matrix_transpose(a: ArrayLike) -> ndarray:
    """Exchange the last two axes."""
    return swapaxes(a, -1, -2)


def diagonal(a: ArrayLike, offset: int = 0) -> ndarray:
    """The diagonal that lies `offset` above the main one."""
    return _matrices.diagonal(a, offset, -2, -1)


def trace(a: ArrayLike, offset: int = 0) -> ndarray:
    """The sum of a `diagonal`."""
    return _matrices.trace(a, offset, -2, -1)


def cross(a: ArrayLike, b: ArrayLike, axis: int = -1) -> ndarray:
    """The cross products of the vectors along an axis."""
    return _matrices.cross(a, b, axis=axis)


def vecdot(a: ArrayLike, b: ArrayLike, axis: int | None = None) -> ndarray:
    """The dot products of the vectors along an axis, by default the last."""
    return sum(multiply(a, b), -1 if axis is None else axis)


def svd(a: ArrayLike) -> tuple[ndarray, ...]:
    """Orthonormal columns `u`, falling singular values `s` and orthonormal rows `v`, with u @ diag(s) @ v = a."""
    return tuple(invoke("_npi_svd", a))


def svdvals(a: ArrayLike) -> ndarray:
    """The singular values, in falling order."""
    return svd(a)[1]


def cholesky(a: ArrayLike, upper: bool = False) -> ndarray:
    """The lower triangular L for which L @ L.T is the positive definite `a`, or with `upper` its transpose."""
    factor = invoke("_npi_cholesky", a)
    return matrix_transpose(factor) if upper else factor


def inv(a: ArrayLike) -> ndarray:
    """The inverse."""
    return invoke("_linalg_inverse", a)


def pinv(a: ArrayLike, rcond: Any = 1e-15, hermitian: bool = False) -> ndarray:
    """The Moore-Penrose inverse, without singular values up to `rcond` times the largest. `hermitian` has no effect."""
    if isinstance(rcond, numeric_types):
        return invoke("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)
    return invoke("_npi_pinv", a, rcond, hermitian=hermitian)


def det(a: ArrayLike) -> ndarray:
    """The determinant."""
    return invoke("_linalg_det", a)


def slogdet(a: ArrayLike) -> tuple[ndarray, ...]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return tuple(invoke("_linalg_slogdet", a))


def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The x for which a @ x = b. With one axis fewer than `a`, or only one, `b` holds vectors."""
    return invoke("_npi_solve", a, b)


def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """The inverse of `a`, seen as a matrix whose rows are its first `ind` axes."""
    return invoke("_npi_tensorinv", a, ind=ind)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Axes = None) -> ndarray:
    """The x for which tensordot(a, x, x.ndim) = b, once `axes` are moved to the end of `a`."""
    return invoke("_npi_tensorsolve", a, b, a_axes=axes)


def eig(a: ArrayLike) -> tuple[ndarray, ...]:
    """The eigenvalues, which must be real, and the eigenvectors as columns. Neither has a gradient."""
    return tuple(invoke("_npi_eig", a))


def eigvals(a: ArrayLike) -> ndarray:
    """The eigenvalues, which must be real. They have no gradient."""
    return invoke("_npi_eigvals", a)


def eigh(a: ArrayLike, UPLO: str = "L", *, upper: bool = False) -> tuple[ndarray, ...]:
    """The rising eigenvalues and the eigenvectors, as columns, of a symmetric matrix given by one triangle."""
    return tuple(invoke("_npi_eigh", a, UPLO="U" if upper else UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L", *, upper: bool = False) -> ndarray:
    """The rising eigenvalues of a symmetric matrix given by its lower ("L") or upper ("U") triangle."""
    return invoke("_npi_eigvalsh", a, UPLO="U" if upper else UPLO)


cond = by_numpy("cond", np.linalg.cond)
lstsq = by_numpy("lstsq", np.linalg.lstsq)
matrix_power = by_numpy("matrix_power", np.linalg.matrix_power)
matrix_rank = by_numpy("matrix_rank", np.linalg.matrix_rank)
multi_dot = by_numpy("multi_dot", np.linalg.multi_dot)
qr = by_numpy("qr", np.linalg.qr)
