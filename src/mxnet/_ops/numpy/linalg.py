"""The operators of `mx.np.linalg`. Matrices are the last two axes. Dtypes but float64 are computed as float32."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops import factorizations
from mxnet._ops.common import expect, numbered
from mxnet._ops.diagonals import diagonal_matrix, expect_square
from mxnet._ops.layer import widen
from mxnet._ops.numpy.common import Promoting, floating, promoted, to_end
from mxnet._ops.products import transposed
from mxnet._ops.schema import attr, operator
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.library import RealEigen, ThinSvd
from regluon.primitives.reduction import collapsed, normalize_axes


def _reciprocal(x: Value, where: Value | None = None) -> Value:
    """1 / x where a condition holds, by default that x is not zero, and 0 elsewhere."""
    where = P.not_equal(x, 0) if where is None else where
    return P.where(where, 1 / P.where(where, x, 1), 0)


def _svd_gradient(grads: Sequence[Value], results: Sequence[Value], a: Value) -> list[Value]:
    (of_u, of_s, of_v), (u, s, v) = grads, results
    across, down = s[..., None, :], s[..., :, None]
    turn_u, turn_v = P.matmul(transposed(u), of_u), P.matmul(of_v, transposed(v))
    twist = (turn_u - transposed(turn_u)) * across + down * (transposed(turn_v) - turn_v)
    core = twist * _reciprocal(across * across - down * down) + diagonal_matrix(of_s)
    # What leaves the span of the singular vectors, on the side where they do not fill the space.
    beyond_u = (of_u - P.matmul(u, turn_u)) * _reciprocal(across)
    beyond_v = (of_v - P.matmul(turn_v, v)) * _reciprocal(down)
    return [P.matmul(P.matmul(u, core) + beyond_u, v) + P.matmul(u, beyond_v)]


def _svd(a: Value) -> Sequence[Value]:
    expect(a.ndim >= 2, "a matrix has two axes")
    return factorizations.lapack("gesvd", ThinSvd(), widen(a), _svd_gradient)


def _solve(a: Value, b: Value) -> Value:
    expect_square(a)
    expect(b.ndim >= 2 and a.shape[-1] == b.shape[-2], f"B must have {a.shape[-1]} rows")
    batch = P.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (P.broadcast_to(widen(x), batch + x.shape[-2:]) for x in promoted(a, b))
    return factorizations.solve(a, b)


class OfMatrix(Promoting):
    inputs: ClassVar[tuple[str, ...]] = ("A",)
    results: ClassVar[int] = 1

    def output_names(self) -> tuple[str, ...]:
        return numbered(self.results) if self.results > 1 else ("output",)

    def of_elements(self, *elements: Value) -> Value:
        return widen(elements[0])


@operator("_npi_svd")
class SVD(OfMatrix):
    """Orthonormal columns U, falling singular values s and orthonormal rows V, for which U @ diag(s) @ V = A."""

    results = 3

    def lower(self, a: Value) -> Sequence[Value]:
        return _svd(a)


@operator("_npi_cholesky")
class Cholesky(OfMatrix):
    """The lower triangular L for which L @ L.T = A."""

    def lower(self, a: Value) -> Value:
        return factorizations.cholesky(widen(a))


@operator("_npi_solve")
class Solve(OfMatrix):
    """The X for which A @ X = B. With one axis fewer than A, or only one, B holds vectors."""

    inputs = ("A", "B")

    def of_elements(self, *elements: Value) -> Value:
        return widen(promoted(*elements)[0])

    def lower(self, a: Value, b: Value) -> Value:
        return _solve(a, b[..., None])[..., 0] if b.ndim in (1, a.ndim - 1) else _solve(a, b)


@operator("_npi_pinv")
class PseudoInverse(OfMatrix):
    """The Moore-Penrose inverse, without singular values up to rcond times the largest. `hermitian` has no effect."""

    inputs = ("A", "rcond")
    hermitian: bool = False

    def lower(self, a: Value, rcond: Value) -> Value:
        u, s, v = _svd(a)
        kept = s > P.cast(rcond, s.dtype)[..., None] * s[..., :1]
        return transposed(P.matmul(u * _reciprocal(s, kept)[..., None, :], v))


@operator("_npi_pinv_scalar_rcond")
class PseudoInverseWithNumber(OfMatrix):
    """The Moore-Penrose inverse, with one number as rcond."""

    rcond: float = 1e-15
    hermitian: bool = False

    def lower(self, a: Value) -> Value:
        return PseudoInverse().lower(a, P.full((), self.rcond, np.float64))


@operator("_npi_tensorinv")
class TensorInverse(OfMatrix):
    """The inverse of a, seen as a matrix whose rows are its first `ind` axes."""

    inputs = ("a",)
    ind: int = attr(2, minimum=1)

    def lower(self, a: Value) -> Value:
        rows, columns = a.shape[: self.ind], a.shape[self.ind :]
        matrix = P.reshape(widen(a), (math.prod(rows), math.prod(columns)))
        return P.reshape(factorizations.inverse(matrix), columns + rows)


@operator("_npi_tensorsolve")
class TensorSolve(Solve):
    """The x for which tensordot(a, x, x.ndim) = b, once `a_axes` are moved to the end of a."""

    inputs = ("a", "b")
    a_axes: tuple[int, ...] | None = None

    def lower(self, a: Value, b: Value) -> Value:
        a = to_end(a, self.a_axes or ())
        shape = a.shape[b.ndim - a.ndim :]
        size = math.prod(shape)
        expect(a.size == size * size and b.size == size, f"a and b must give {size} equations in {size} unknowns")
        return P.reshape(_solve(P.reshape(a, (size, size)), P.reshape(b, (size, 1))), shape)


@operator("_npi_eig")
class Eigen(OfMatrix):
    """The eigenvalues, which must be real, and the eigenvectors as columns. Neither has a gradient."""

    results = 2

    def lower(self, a: Value) -> Sequence[Value]:
        expect_square(a)
        return factorizations.lapack("geev", RealEigen(), widen(a), None)[: self.results]


@operator("_npi_eigvals")
class Eigenvalues(Eigen):
    """The eigenvalues, which must be real. They have no gradient."""

    results = 1


@operator("_npi_eigh")
class SymmetricEigen(OfMatrix):
    """The rising eigenvalues and the eigenvectors, as columns, of a symmetric matrix. Only triangle `UPLO` is read."""

    results = 2
    UPLO: Literal["L", "U"] = "L"

    def lower(self, a: Value) -> Sequence[Value]:
        expect_square(a)
        a = transposed(widen(a), self.UPLO == "U")
        rows, values = factorizations.symmetric_eigen(a) if a.size > 0 else (a, P.reduce_sum(a, -1))
        return [values, transposed(rows)][: self.results]


@operator("_npi_eigvalsh")
class SymmetricEigenvalues(SymmetricEigen):
    """The rising eigenvalues of a symmetric matrix. Only triangle `UPLO` is read."""

    results = 1


WHOLE_ARRAY, OF_VECTORS, SPECTRAL, FROBENIUS, NUCLEAR = -2, -1, 0, 1, 2


@operator("_npi_norm")
class Norm(Promoting):
    """The norm of order `ord` over one axis or two, by default all that there are.

    Or, by `flag`, the Euclidean norm over any axes (-2 and 1), or the sum of the singular values (2).
    """

    hidden_outputs = 3
    ord: float = 2.0
    axis: tuple[int, ...] | None = None
    keepdims: bool = False
    flag: int = attr(OF_VECTORS, minimum=WHOLE_ARRAY, maximum=NUCLEAR)

    def of_elements(self, *elements: Value) -> Value:
        return floating(*elements)

    def lower(self, data: Value) -> Value:
        axes, x = normalize_axes(self.axis, data.ndim), widen(data)
        if self.flag in (WHOLE_ARRAY, FROBENIUS):
            result = P.sqrt(P.reduce_sum(x * x, axes))
        elif len(axes) == 1 and self.flag != NUCLEAR:
            result = self._of_vectors(P.absolute(x), axes[0])
        else:
            expect(len(axes) == 2, f"this norm is not defined over {len(axes)} axes")
            result = self._of_matrices(to_end(x, self.axis or axes))
        result = P.cast(result, floating(data).dtype)
        return P.reshape(result, collapsed(data.shape, axes)) if self.keepdims else result

    def _extreme(self, x: Value, axis: int) -> Value:
        return (P.reduce_max if self.ord > 0 else P.reduce_min)(x, axis)

    def _of_vectors(self, magnitudes: Value, axis: int) -> Value:
        if math.isinf(self.ord):
            return self._extreme(magnitudes, axis)
        if self.ord == 2:
            return P.sqrt(P.reduce_sum(magnitudes * magnitudes, axis))
        if self.ord in (0, 1):
            return P.reduce_sum(magnitudes if self.ord else P.sign(magnitudes), axis)
        return P.reduce_sum(magnitudes**self.ord, axis) ** (1 / self.ord)

    def _of_matrices(self, x: Value) -> Value:
        if self.flag == NUCLEAR:
            return P.reduce_sum(_svd(x)[1], -1)
        if abs(self.ord) == 2:
            return self._extreme(_svd(x)[1], -1)
        expect(abs(self.ord) in (1, math.inf), f"a matrix has no norm of order {self.ord:g}")
        return self._extreme(P.reduce_sum(P.absolute(x), -2 if abs(self.ord) == 1 else -1), -1)
