"""Products, diagonals and triangles."""

from __future__ import annotations

import numbers
from typing import Any

from mxnet.numpy._invoke import invoke
from mxnet.numpy._shapes import ravel
from mxnet.numpy._types import ArrayLike, Out, ndarray

__all__ = [
    "cross", "diag", "diagflat", "diagonal", "dot", "einsum", "inner", "kron", "matmul", "outer", "tensordot", "trace",
    "tril", "triu", "vdot",
]  # fmt: skip


def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> ndarray:
    """Sum over the last axis of `a` and the last but one of `b`, or its only one. A scalar just multiplies."""
    return invoke("_np_dot", a, b, out=out)


def matmul(a: ArrayLike, b: ArrayLike, out: Out = None) -> ndarray:
    """Matrix products over the last two axes; the others broadcast. A vector is a row on the left, else a column."""
    return invoke("_npi_matmul", a, b, out=out)


def tensordot(a: ArrayLike, b: ArrayLike, axes: Any = 2) -> ndarray:
    """Sum over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    if isinstance(axes, numbers.Integral):
        return invoke("_npi_tensordot_int_axes", a, b, axes=axes)
    of_a, of_b = axes
    return invoke("_npi_tensordot", a, b, a_axes_summed=of_a, b_axes_summed=of_b)


def inner(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Sum over the last axis of both."""
    return tensordot(a, b, (-1, -1))


def outer(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The matrix of products of each element of `a` with each of `b`."""
    return tensordot(ravel(a), ravel(b), 0)


def vdot(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The dot product of the flattened arrays."""
    return tensordot(ravel(a), ravel(b), 1)


def kron(a: ArrayLike, b: ArrayLike) -> ndarray:
    """The Kronecker product: a copy of `b` in the place of each element of `a`, scaled by it."""
    return invoke("_npi_kron", a, b)


def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> ndarray:
    """Cross products of vectors along `axisa` and `axisb`, laid along `axisc`. `axis` sets all three."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    return invoke("_npi_cross", a, b, **dict(zip(("axisa", "axisb", "axisc"), axes)))


def einsum(subscripts: str, *operands: ArrayLike, out: Out = None, optimize: Any = False) -> ndarray:
    """A sum of products in Einstein's notation. It always runs as matrix products, so `optimize` has no effect."""
    if not isinstance(subscripts, str):
        raise NotImplementedError("einsum() takes its subscripts as one string, before the operands")
    return invoke("_npi_einsum", *operands, subscripts=subscripts, optimize=int(bool(optimize)), out=out)


def diag(array: ArrayLike, k: int = 0) -> ndarray:
    """The diagonal that lies `k` above a matrix's main one, or the matrix that has a vector there."""
    return invoke("_np_diag", array, k=k)


def diagflat(array: ArrayLike, k: int = 0) -> ndarray:
    """A matrix with the flattened array on the diagonal that lies `k` above the main one."""
    return invoke("_np_diagflat", array, k=k)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> ndarray:
    """A diagonal of the matrices over two axes, as the last axis."""
    return invoke("_np_diagonal", a, offset=offset, axis1=axis1, axis2=axis2)


def trace(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, out: Out = None) -> ndarray:
    """The sum of a diagonal of the matrices over two axes."""
    return invoke("_np_trace", a, offset=offset, axis1=axis1, axis2=axis2, out=out)


def tril(m: ArrayLike, k: int = 0) -> ndarray:
    """The matrices over the last two axes, with zeros above diagonal `k`."""
    return invoke("_npi_tril", m, k=k)


def triu(m: ArrayLike, k: int = 0) -> ndarray:
    """The matrices over the last two axes, with zeros below diagonal `k`."""
    return invoke("_npi_triu", m, k=k)
