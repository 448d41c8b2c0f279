"""Diagonals and triangles of matrices, which are the last two axes of an array."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops.attributes import Attribute
from mxnet._ops.common import expect
from mxnet._ops.creation import diagonal_offsets
from mxnet._ops.schema import Operator, operator
from regluon import primitives as P
from regluon.ir import Scope, Value


def expect_square(matrices: Value) -> None:
    expect(matrices.ndim >= 2 and matrices.shape[-1] == matrices.shape[-2], "the last two axes must form a square")


def _flattened(matrices: Value) -> Value:
    return P.reshape(matrices, (*matrices.shape[:-2], math.prod(matrices.shape[-2:])))


def diagonal(matrices: Value, offset: int = 0, axes: tuple[int, int] = (-2, -1)) -> Value:
    """The diagonal that lies `offset` above the main one, of the matrices over `axes`, as the last axis."""
    first, second = (P.normalize_axis(axis, matrices.ndim) for axis in axes)
    expect(first != second, "axis1 and axis2 must differ")
    if first > second:
        first, second, offset = second, first, -offset
    matrices = P.moveaxis(matrices, second, first + 1)  # Neighbouring axes merge without a copy.
    before, (rows, columns, *after) = matrices.shape[:first], matrices.shape[first:]
    flat = P.moveaxis(P.reshape(matrices, (*before, rows * columns, *after)), first, -1)
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(rows - row, columns - column), 0)
    return flat[..., row * columns + column :: columns + 1][..., :length]


def diagonal_matrix(entries: Value, offset: int = 0) -> Value:
    """The smallest square matrices that have `entries` on the diagonal at `offset`, and zeros elsewhere."""
    by_row = P.pad(entries, [(0, 0)] * (entries.ndim - 1) + [(max(-offset, 0), max(offset, 0))])
    size = by_row.shape[-1]
    return P.where(P.equal(diagonal_offsets(size, size), offset), by_row[..., None], 0)


def triangle(matrices: Value, lower: bool = True) -> Value:
    """One triangle, with the diagonal, and zeros elsewhere."""
    offsets = diagonal_offsets(*matrices.shape[-2:])
    return P.where(offsets <= 0 if lower else offsets >= 0, matrices, 0)


@operator("diag")
class Diag(Operator):
    """Diagonal k of the matrices over axis1 and axis2, as the last axis. A vector is made a matrix's diagonal."""

    k: int = 0
    axis1: int = 0
    axis2: int = 1

    def lower(self, data: Value) -> Value:
        if data.ndim == 1:
            return diagonal_matrix(data, self.k)
        result = diagonal(data, self.k, (self.axis1, self.axis2))
        expect(result.shape[-1] > 0 or data.size == 0, f"there is no diagonal {self.k}")
        return result


@operator("_linalg_extractdiag", "linalg_extractdiag")
class ExtractDiagonal(Operator):
    """The diagonal at `offset` of square matrices."""

    inputs = ("A",)
    offset: int = 0

    def lower(self, a: Value) -> Value:
        expect_square(a)
        expect(abs(self.offset) < a.shape[-1], f"there is no diagonal {self.offset}")
        return diagonal(a, self.offset)


@operator("_linalg_makediag", "linalg_makediag")
class MakeDiagonal(Operator):
    """Square matrices with the last axis of A on the diagonal at `offset`."""

    inputs = ("A",)
    offset: int = 0

    def lower(self, a: Value) -> Value:
        expect(a.ndim > 0, "A must have an axis")
        return diagonal_matrix(a, self.offset)


class Triangular(Operator):
    """Base of operators with an attribute called `lower`. A method has that name, so classes declare it `is_lower`."""

    @classmethod
    def schema(cls) -> dict[str, Attribute]:  # type: ignore[override]
        return {"lower" if key == "is_lower" else key: attribute for key, attribute in super().schema().items()}

    def apply(self, inputs: Sequence[Value], scope: Scope) -> tuple[Value, ...]:
        renamed = copy.copy(self)
        vars(renamed)["is_lower"] = vars(renamed).pop("lower")
        return Operator.apply(renamed, inputs, scope)


class PackedTriangle(Triangular):
    """Base of operators on a triangle's entries: a lower one's row by row, an upper one's column by column."""

    inputs = ("A",)
    offset: int = 0
    is_lower: bool = True

    def positions(self, size: int) -> Value:
        is_lower = self.offset < 0 if self.offset else self.is_lower
        major, minor = np.tril_indices(size, -abs(self.offset))
        return P.constant(major * size + minor if is_lower else minor * size + major)


@operator("_linalg_extracttrian", "linalg_extracttrian")
class ExtractTriangle(PackedTriangle):
    """The entries of the triangle beyond diagonal `offset`. At offset 0, `lower` says which one."""

    def lower(self, a: Value) -> Value:
        expect_square(a)
        expect(abs(self.offset) < a.shape[-1], f"there is no diagonal {self.offset}")
        return P.take(_flattened(a), self.positions(int(a.shape[-1])), -1)


@operator("_linalg_maketrian", "linalg_maketrian")
class MakeTriangle(PackedTriangle):
    """The inverse of extracttrian, with zeros outside the triangle."""

    def lower(self, a: Value) -> Value:
        expect(a.ndim > 0, "A must have an axis")
        *batch, count = a.shape
        side = math.isqrt(2 * int(count))
        expect(side * (side + 1) == 2 * count, f"{count} entries do not form a triangle")
        size = side + abs(self.offset)
        positions = P.reshape(self.positions(size), [1] * len(batch) + [count])
        return P.reshape(P.scatter_add(a, positions, -1, size * size), (*batch, size, size))
