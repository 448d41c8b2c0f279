"""Solvers and factorizations of batches of matrices: the engine's own, and LAPACK's.

Their gradients are built from these same functions and from products, so derivatives of any order work.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops.common import expect
from mxnet._ops.diagonals import diagonal_matrix, expect_square, triangle
from mxnet._ops.on_device import library_step
from mxnet._ops.products import transposed
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.host import Gradient
from regluon.primitives.library import LibraryCall, Lq, SymmetricEigen
from regluon.primitives.linalg import Cholesky, LogDeterminant, Solve, TriangularSolve
from regluon.primitives.procedures import Procedure


def _common_dtype(operands: Sequence[Value]) -> np.dtype:
    dtype = operands[0].dtype
    supported = dtype in (np.float32, np.float64) and all(x.dtype == dtype for x in operands)
    expect(supported, "the matrices must all be float32, or all float64")
    return dtype


def _for_each(op: Procedure, *operands: Value) -> list[Value]:
    """A procedure's results, for matrices with any number of batch axes."""
    _common_dtype(operands)
    batch = operands[0].shape[:-2]
    results = op(*(P.reshape(x, (math.prod(batch), *x.shape[-2:])) for x in operands))
    return [P.reshape(x, (*batch, *x.shape[1:])) for x in results]


def lapack(name: str, op: LibraryCall, a: Value, gradient: Gradient | None) -> Sequence[Value]:
    """`name` is LAPACK's for the routine."""
    _common_dtype([a])
    return library_step(f"_linalg_{name}", op, a, gradient)


def _symmetric(x: Value) -> Value:
    return (x + transposed(x)) * 0.5


def _mirror_lower(x: Value) -> Value:
    """The symmetric matrix that has the lower triangle of `x`."""
    return x + triangle(transposed(x) - x, lower=False)


def solve_triangular(a: Value, b: Value, lower: bool) -> Value:
    """The x for which a @ x = b. Only one triangle of `a` is read."""

    def gradient(grad: Value, x: Value, a: Value, b: Value) -> tuple[Value, Value]:
        of_b = solve_triangular(transposed(a), grad, not lower)
        return triangle(-P.matmul(of_b, transposed(x)), lower), of_b

    return P.custom_vjp(_for_each(TriangularSolve(lower), a, b)[0], [a, b], gradient)


def _solution(name: str, a: Value, b: Value) -> Value:
    x, failed = _for_each(Solve(), a, b)
    return P.check(x, ~failed, f"_linalg_{name}: Singular matrix", MXNetError)


def solve(a: Value, b: Value) -> Value:
    """The x for which a @ x = b."""

    def gradient(grad: Value, x: Value, a: Value, b: Value) -> tuple[Value, Value]:
        of_b = solve(transposed(a), grad)
        return -P.matmul(of_b, transposed(x)), of_b

    return P.custom_vjp(_solution("solve", a, b), [a, b], gradient)


def cholesky(a: Value) -> Value:
    """The lower triangular L for which L @ L.T = a."""
    expect_square(a)

    def gradient(grad: Value, factor: Value, a: Value) -> list[Value]:
        upper = transposed(factor)
        half = solve_triangular(upper, _mirror_lower(P.matmul(upper, grad)), lower=False)
        return [solve_triangular(upper, transposed(half), lower=False) * 0.5]

    factor, failed = _for_each(Cholesky(), a)
    factor = P.check(factor, ~failed, "_linalg_potrf: Matrix is not positive definite", MXNetError)
    return P.custom_vjp(factor, [a], gradient)


def inverse(a: Value) -> Value:
    expect_square(a)

    def gradient(grad: Value, result: Value, a: Value) -> list[Value]:
        return [-P.matmul(transposed(result), P.matmul(grad, transposed(result)))]

    identity = P.broadcast_to(diagonal_matrix(P.full(a.shape[-1:], 1, a.dtype)), a.shape)
    return P.custom_vjp(_solution("inverse", a, identity), [a], gradient)


def _inverse_or_zeros(a: Value, sign: Value) -> Value:
    """The transposed inverse, or zeros where `sign` says that the matrix is singular."""
    singular = P.equal(sign, 0)[..., None, None]
    identity = diagonal_matrix(P.full(a.shape[-1:], 1, a.dtype))
    return P.where(singular, 0, transposed(inverse(P.where(singular, identity, a))))


def determinant(a: Value) -> Value:
    expect_square(a)

    def gradient(grad: Value, result: Value, a: Value) -> list[Value]:
        return [(grad * result)[..., None, None] * _inverse_or_zeros(a, result)]

    sign, magnitude = _for_each(LogDeterminant(), a)
    return P.custom_vjp(P.cast(sign * P.exp(magnitude), a.dtype), [a], gradient)


def log_determinant(a: Value) -> Sequence[Value]:
    """The sign of the determinant, and the logarithm of its magnitude."""
    expect_square(a)

    def gradient(grad: Value, result: Value, a: Value, sign: Value) -> list[Value | None]:
        return [grad[..., None, None] * _inverse_or_zeros(a, sign), None]

    sign, magnitude = (P.cast(x, a.dtype) for x in _for_each(LogDeterminant(), a))
    return sign, P.custom_vjp(magnitude, [a, sign], gradient)


def lq(a: Value) -> Sequence[Value]:
    """Q with orthonormal rows and lower triangular L, for which L @ Q = a."""
    expect(a.ndim >= 2 and a.shape[-2] <= a.shape[-1], "A must be a matrix with no more rows than columns")

    def gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
        (of_q, of_factor), (q, factor) = grads, results
        mixing = _mirror_lower(P.matmul(transposed(factor), of_factor) - P.matmul(of_q, transposed(q)))
        return [solve_triangular(transposed(factor), of_q + P.matmul(mixing, q), lower=False)]

    return lapack("gelqf", Lq(), a, gradient)


def symmetric_eigen(a: Value) -> Sequence[Value]:
    """Orthonormal rows U and rising values w, for which U.T @ diag(w) @ U = a."""
    expect_square(a)

    def gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
        (of_rows, of_values), (rows, values) = grads, results
        gaps = values[..., :, None] - values[..., None, :]
        tied = P.equal(gaps, 0)
        rotation = P.where(tied, 0, P.matmul(of_rows, transposed(rows)) / P.where(tied, 1, gaps))
        return [P.matmul(transposed(rows), P.matmul(_symmetric(rotation) + diagonal_matrix(of_values), rows))]

    return lapack("syevd", SymmetricEigen(), a, gradient)
