"""Solvers and factorizations of batches of matrices, as host steps on LAPACK.

Their gradients are built from these same functions and from products, so derivatives of any order work.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._ops.common import expect
from mxnet._ops.diagonals import diagonal_matrix, expect_square, triangle
from mxnet._ops.products import transposed
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Shape, Value
from regluon.primitives.host import Gradient

Results = np.ndarray | Sequence[np.ndarray]


def lapack(
    name: str,
    function: Callable[..., Results],
    operands: Sequence[Value],
    shapes: Sequence[Shape],
    gradient: Gradient | None,
) -> Any:
    """A NumPy function as a step, with a result of each of `shapes`. `name` is the routine to blame for a failure."""
    dtype = operands[0].dtype
    supported = dtype in (np.float32, np.float64) and all(x.dtype == dtype for x in operands)
    expect(supported, "the matrices must all be float32, or all float64")

    def step(*arrays: np.ndarray) -> Results:
        try:
            return function(*arrays)
        except np.linalg.LinAlgError as error:
            raise MXNetError(f"_linalg_{name}: {error}") from None

    types = [(shape, dtype) for shape in shapes]
    return P.host(name, step, operands, types if len(types) > 1 else types[0], gradient)


def _symmetric(x: Value) -> Value:
    return (x + transposed(x)) * 0.5


def _mirror_lower(x: Value) -> Value:
    """The symmetric matrix that has the lower triangle of `x`."""
    return x + triangle(transposed(x) - x, lower=False)


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    """The x for which a @ x = b. Only one triangle of `a` is read."""
    if lower:
        return P.flip(solve_triangular(P.flip(a, [-2, -1]), P.flip(b, [-2]), lower=False), [-2])

    def gradient(grad: Value, x: Value, a: Value, b: Value) -> tuple[Value, Value]:
        of_b = solve_triangular(transposed(a), grad, lower=True)
        return -P.matmul(of_b, transposed(x)), of_b

    # An upper triangle needs no pivoting, so the general solver does plain back substitution.
    return lapack("trsm", np.linalg.solve, [triangle(a, lower=False), b], [b.shape], gradient)


def cholesky(a: Value) -> Value:
    """The lower triangular L for which L @ L.T = a."""
    expect_square(a)

    def gradient(grad: Value, factor: Value, a: Value) -> list[Value]:
        upper = transposed(factor)
        half = solve_triangular(upper, _mirror_lower(P.matmul(upper, grad)), lower=False)
        return [solve_triangular(upper, transposed(half), lower=False) * 0.5]

    return lapack("potrf", np.linalg.cholesky, [a], [a.shape], gradient)


def inverse(a: Value) -> Value:
    expect_square(a)

    def gradient(grad: Value, result: Value, a: Value) -> list[Value]:
        return [-P.matmul(transposed(result), P.matmul(grad, transposed(result)))]

    return lapack("inverse", np.linalg.inv, [a], [a.shape], gradient)


def _inverse_or_zeros(a: Value, sign: Value) -> Value:
    """The transposed inverse, or zeros where `sign` says that the matrix is singular."""
    singular = P.equal(sign, 0)[..., None, None]
    identity = diagonal_matrix(P.full(a.shape[-1:], 1, a.dtype))
    return P.where(singular, 0, transposed(inverse(P.where(singular, identity, a))))


def determinant(a: Value) -> Value:
    expect_square(a)

    def gradient(grad: Value, result: Value, a: Value) -> list[Value]:
        return [(grad * result)[..., None, None] * _inverse_or_zeros(a, result)]

    return lapack("det", np.linalg.det, [a], [a.shape[:-2]], gradient)


def log_determinant(a: Value) -> Sequence[Value]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    expect_square(a)

    def gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
        return [grads[1][..., None, None] * _inverse_or_zeros(a, results[0])]

    return lapack("slogdet", np.linalg.slogdet, [a], [a.shape[:-2]] * 2, gradient)


def _lq(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    q, r = np.linalg.qr(a.swapaxes(-1, -2))
    return q.swapaxes(-1, -2), r.swapaxes(-1, -2)


def lq(a: Value) -> Sequence[Value]:
    """Q with orthonormal rows and lower triangular L, for which L @ Q = a."""
    expect(a.ndim >= 2 and a.shape[-2] <= a.shape[-1], "A must be a matrix with no more rows than columns")

    def gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
        (of_q, of_factor), (q, factor) = grads, results
        mixing = _mirror_lower(P.matmul(transposed(factor), of_factor) - P.matmul(of_q, transposed(q)))
        return [solve_triangular(transposed(factor), of_q + P.matmul(mixing, q), lower=False)]

    return lapack("gelqf", _lq, [a], [a.shape, (*a.shape[:-1], a.shape[-2])], gradient)


def _eigenvectors_as_rows(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, columns = np.linalg.eigh(a)
    rows = columns.swapaxes(-1, -2)
    # LAPACK leaves signs open. Each vector's largest entry is made positive.
    return rows * np.sign(np.take_along_axis(rows, np.abs(rows).argmax(-1)[..., None], -1)), values


def symmetric_eigen(a: Value) -> Sequence[Value]:
    """Orthonormal rows U and rising values w, for which U.T @ diag(w) @ U = a."""
    expect_square(a)

    def gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
        (of_rows, of_values), (rows, values) = grads, results
        gaps = values[..., :, None] - values[..., None, :]
        tied = P.equal(gaps, 0)
        rotation = P.where(tied, 0, P.matmul(of_rows, transposed(rows)) / P.where(tied, 1, gaps))
        return [P.matmul(transposed(rows), P.matmul(_symmetric(rotation) + diagonal_matrix(of_values), rows))]

    return lapack("syevd", _eigenvectors_as_rows, [a], [a.shape, a.shape[:-1]], gradient)
