"""Linear algebra under LAPACK's names. Matrices are the last two axes, and any others are a batch."""

from __future__ import annotations

from collections.abc import Sequence

from mxnet._ops import factorizations
from mxnet._ops.common import ShapeConvention, expect, in_floats, numbered
from mxnet._ops.diagonals import Triangular, diagonal, diagonal_matrix, expect_square, triangle
from mxnet._ops.products import transposed
from mxnet._ops.schema import Operator, operator
from regluon import primitives as P
from regluon.ir import Value


def _expect_one_batch(a: Value, b: Value) -> None:
    fits = a.ndim == b.ndim >= 2 and a.shape[:-2] == b.shape[:-2]
    expect(fits, "A and B must be matrices, or batches of them with one batch shape")


def _scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else x * factor


class GeneralProduct(Operator):
    transpose_a: bool = False
    transpose_b: bool = False
    alpha: float = 1.0

    def product(self, a: Value, b: Value, axis: int) -> Value:
        a, b = P.moveaxis(a, axis, -2), P.moveaxis(b, axis, -2)
        expect(P.normalize_axis(axis, a.ndim) < a.ndim - 1, "the last axis holds the columns, so it cannot be `axis`")
        _expect_one_batch(a, b)
        result = P.matmul(transposed(a, self.transpose_a), transposed(b, self.transpose_b))
        return P.moveaxis(_scaled(result, self.alpha), -2, axis)


@operator("_linalg_gemm", "linalg_gemm")
class Gemm(GeneralProduct):
    """alpha * A @ B + beta * C. The matrices' rows lie along `axis`."""

    inputs = ("A", "B", "C")
    beta: float = 1.0
    axis: int = -2

    def lower(self, a: Value, b: Value, c: Value) -> Value:
        result = self.product(a, b, self.axis)
        expect(c.shape == result.shape, f"C must have the product's shape, {result.shape}")
        return result + _scaled(c, self.beta)


@operator("_linalg_gemm2", "linalg_gemm2")
class Gemm2(GeneralProduct):
    """alpha * A @ B. The matrices' rows lie along `axis`."""

    inputs = ("A", "B")
    axis: int = -2

    def lower(self, a: Value, b: Value) -> Value:
        return self.product(a, b, self.axis)


class TriangularProduct(Triangular):
    """Base of operators that apply a triangular A, or its transpose, to B from the left or the right."""

    inputs = ("A", "B")
    transpose: bool = False
    rightside: bool = False
    is_lower: bool = True
    alpha: float = 1.0

    def from_left(self, a: Value, b: Value, lower: bool) -> Value:
        raise NotImplementedError

    def lower(self, a: Value, b: Value) -> Value:
        _expect_one_batch(a, b)
        expect_square(a)
        flipped, b = self.transpose != self.rightside, transposed(b, self.rightside)
        expect(a.shape[-1] == b.shape[-2], f"B must have {a.shape[-1]} {'columns' if self.rightside else 'rows'}")
        result = self.from_left(transposed(a, flipped), b, self.is_lower != flipped)
        return _scaled(transposed(result, self.rightside), self.alpha)


@operator("_linalg_trmm", "linalg_trmm")
class Trmm(TriangularProduct):
    """alpha * A @ B, or alpha * B @ A if `rightside`. Only one triangle of A is read."""

    def from_left(self, a: Value, b: Value, lower: bool) -> Value:
        return P.matmul(triangle(a, lower), b)


@operator("_linalg_trsm", "linalg_trsm")
class Trsm(TriangularProduct):
    """The X for which A @ X = alpha * B, or X @ A = alpha * B if `rightside`. Only one triangle of A is read."""

    def from_left(self, a: Value, b: Value, lower: bool) -> Value:
        return factorizations.solve_triangular(a, b, lower)


class OfMatrix(Operator):
    inputs = ("A",)


class OfMatrixTwoResults(OfMatrix):
    outputs = numbered(2)


@operator("_linalg_syrk", "linalg_syrk")
class Syrk(OfMatrix):
    """alpha * A @ A.T, or alpha * A.T @ A if `transpose`."""

    transpose: bool = False
    alpha: float = 1.0

    def lower(self, a: Value) -> Value:
        return _scaled(P.matmul(transposed(a, self.transpose), transposed(a, not self.transpose)), self.alpha)


@operator("_linalg_potrf", "linalg_potrf")
class Potrf(OfMatrix, Triangular):
    """The Cholesky factor of a symmetric positive definite matrix: lower triangular, or its transpose."""

    is_lower: bool = True

    def lower(self, a: Value) -> Value:
        return transposed(factorizations.cholesky(transposed(a, not self.is_lower)), not self.is_lower)


@operator("_linalg_potri", "linalg_potri")
class Potri(OfMatrix, Triangular):
    """The inverse of the matrix whose Cholesky factor is A."""

    is_lower: bool = True

    def lower(self, a: Value) -> Value:
        expect_square(a)
        identity = diagonal_matrix(P.full(a.shape[:-1], 1, a.dtype))
        root = factorizations.solve_triangular(transposed(a, not self.is_lower), identity, lower=True)
        return P.matmul(transposed(root), root)


@operator("_linalg_sumlogdiag", "linalg_sumlogdiag")
class SumLogDiagonal(OfMatrix):
    """The sum of the logarithms of a square matrix's diagonal."""

    def lower(self, a: Value) -> Value:
        expect_square(a)
        total = P.reduce_sum(in_floats(P.log)(diagonal(a)), -1)
        return P.reshape(total, total.shape or (1,))


@operator("_linalg_inverse", "linalg_inverse")
class Inverse(OfMatrix):
    """The inverse of a square matrix."""

    def lower(self, a: Value) -> Value:
        return factorizations.inverse(a)


@operator("_linalg_det", "linalg_det")
class Determinant(OfMatrix, ShapeConvention):
    """The determinant. A singular matrix gets a zero gradient."""

    outputs = numbered(1)

    def lower(self, a: Value) -> Value:
        return self.boxed(factorizations.determinant(a))


@operator("_linalg_slogdet", "linalg_slogdet")
class LogDeterminant(OfMatrixTwoResults, ShapeConvention):
    """The sign of the determinant, and the logarithm of its magnitude."""

    def lower(self, a: Value) -> Sequence[Value]:
        return [self.boxed(result) for result in factorizations.log_determinant(a)]


@operator("_linalg_gelqf", "linalg_gelqf")
class Gelqf(OfMatrixTwoResults):
    """Q with orthonormal rows, then lower triangular L, such that A = L @ Q."""

    def lower(self, a: Value) -> Sequence[Value]:
        return factorizations.lq(a)


@operator("_linalg_syevd", "linalg_syevd")
class Syevd(OfMatrixTwoResults):
    """The eigenvectors of a symmetric matrix, as rows, then its eigenvalues in rising order."""

    def lower(self, a: Value) -> Sequence[Value]:
        return factorizations.symmetric_eigen(a)
