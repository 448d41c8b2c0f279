"""Kernels for batches of small matrices, on which a call to LAPACK costs more than its arithmetic.

Vectors run along rows. Factorizations work in float64, as NumPy's do, on a copy on the stack.
"""

from __future__ import annotations

from collections.abc import Callable

from regluon.cpu.builder import BOOL, BYTE, Builder, Index, Register
from regluon.cpu.float64_math import F64
from regluon.cpu.loops import vectors
from regluon.cpu.procedures import Array, ItemWriter
from regluon.cpu.target import Target
from regluon.cpu.vector_math import cast, pointwise
from regluon.ir.records import record

LARGEST_FACTORED = 64
"""Rows, and columns of a right side. The caller must know for certain that a matrix has no more."""


@record
class Substitution(ItemWriter):
    lower: bool
    registers: int
    """How many vectors of columns are solved side by side."""

    def write(self, b: Builder, target: Target, item: Register, *arrays: Array) -> None:
        matrix, given, result = (array.part(item) for array in arrays)
        (size, width), lanes = result.shape, self.registers * target.lanes(result.element.size)
        for column, mask in vectors(b, 0, width, lanes, True):
            with b.loop(0, size) as turn:
                row = turn if self.lower else size - 1 - turn
                rest = b.variable(given.vector(lanes, mask, row, column))
                with b.loop(0, turn) as earlier:
                    known = earlier if self.lower else size - 1 - earlier
                    factor = (-matrix.get(row, known)).splat(lanes)
                    rest.set(factor.fma(result.vector(lanes, mask, known, column), rest.get()))
                result.at(row, column).store(rest.get() / matrix.get(row, row).splat(lanes), mask)


class _Tableau:
    """Matrices side by side on the stack. Each starts on a vector, and its rows are filled out to whole vectors."""

    def __init__(self, b: Builder, target: Target, *matrices: Array) -> None:
        self.b, self.lanes, self.size = b, target.lanes(F64.size), matrices[0].shape[0]
        self.starts, self.width = [], b.index(0)
        for matrix in matrices:
            self.starts.append(self.width)
            self.width += (matrix.shape[1] + self.lanes - 1) & -self.lanes
        memory = b.stack(F64, len(matrices) * LARGEST_FACTORED**2)
        self.factors = Array(F64, b.stack(F64, LARGEST_FACTORED), [self.size], [1])
        self.cells = Array(F64, memory, [self.size, self.width], [self.width, 1])
        for matrix, start in zip(matrices, self.starts):
            with b.loop(0, self.size) as row:
                for column, mask in vectors(b, 0, matrix.shape[1], self.lanes, True):
                    self.cells.at(row, start + column).store(cast(matrix.vector(self.lanes, mask, row, column), F64))

    def vector(self, row: Index, column: Index) -> Register:
        return self.cells.vector(self.lanes, None, row, column)

    def subtract(
        self, rows: tuple[Index, Index], factor: Callable[[Register], Register], other: Register, first: Register
    ) -> None:
        """From each of the `rows`, take its `factor` times the `other` row, from the vector of column `first` on."""
        with self.b.loop(*rows) as row:
            self.factors.at(row).store(-factor(row))
        with self.b.loop(first & -self.lanes, self.width, self.lanes) as column:
            taken = self.vector(other, column)
            with self.b.loop(*rows) as row:
                scale = self.factors.get(row).splat(self.lanes)
                self.cells.at(row, column).store(scale.fma(taken, self.vector(row, column)))

    def eliminate(self) -> Register:
        """Make the first matrix upper triangular, with partial pivoting. Below its diagonal, anything is left.

        Returns -1 if the rows were swapped an odd number of times, and else 1.
        """
        b, cells = self.b, self.cells
        parity = b.variable(b.constant(F64, 1))
        with b.loop(0, self.size) as k:
            best, largest = b.variable(k), b.variable(cells.get(k, k).intrinsic("fabs"))
            with b.loop(k + 1, self.size) as row:
                magnitude = cells.get(row, k).intrinsic("fabs")
                best.set((magnitude > largest.get()).select(row, best.get()))
                largest.set(magnitude.max(largest.get()))
            with b.when(best.get().differs(k)):
                parity.set(-parity.get())
                with b.loop(0, self.width, self.lanes) as column:
                    upper, lower = self.vector(k, column), self.vector(best.get(), column)
                    cells.at(k, column).store(lower)
                    cells.at(best.get(), column).store(upper)
            with b.when(largest.get().differs(0)):
                pivot = cells.get(k, k)
                self.subtract((k + 1, self.size), lambda row: cells.get(row, k) / pivot, k, k + 1)
        return parity.get()


@record
class Elimination(ItemWriter):
    def write(self, b: Builder, target: Target, item: Register, *arrays: Array) -> None:
        matrix, given, result, failed = (array.part(item) for array in arrays)
        tableau, is_singular = _Tableau(b, target, matrix, given), b.variable(b.constant(BOOL, 0))
        tableau.eliminate()
        cells, lanes, start = tableau.cells, tableau.lanes, tableau.starts[1]
        with b.loop(0, tableau.size) as turn:
            k = tableau.size - 1 - turn
            is_singular.set(is_singular.get() | cells.get(k, k).equals(0))
            for column, mask in vectors(b, 0, result.shape[1], lanes, True):
                cells.at(k, start + column).store(x := tableau.vector(k, start + column) / cells.get(k, k).splat(lanes))
                result.at(k, column).store(cast(x, result.element), mask)
            tableau.subtract((0, k), lambda row: cells.get(row, k), k, start)
        failed.address.store(cast(is_singular.get(), BYTE))


@record
class PivotProduct(ItemWriter):
    def write(self, b: Builder, target: Target, item: Register, matrices: Array, signs: Array, logs: Array) -> None:
        tableau = _Tableau(b, target, matrices.part(item))
        sign, total = b.variable(tableau.eliminate()), b.variable(b.constant(F64, 0))
        with b.loop(0, tableau.size) as k:
            pivot = tableau.cells.get(k, k)
            sign.set(pivot.equals(0).select(0, (pivot < 0).select(-sign.get(), sign.get())))
            total.set(total.get() + pointwise("log", pivot.intrinsic("fabs").splat(1)).lane(0))
        signs.at(item).store(sign.get() + 0)
        logs.at(item).store(total.get())


@record
class CholeskyFactor(ItemWriter):
    """It makes the factor's transpose in the upper triangle, whose rows are the factor's columns."""

    def write(self, b: Builder, target: Target, item: Register, *arrays: Array) -> None:
        matrix, result, failed = (array.part(item) for array in arrays)
        tableau, is_indefinite = _Tableau(b, target, matrix), b.variable(b.constant(BOOL, 0))
        cells, size, zero = tableau.cells, tableau.size, b.constant(result.element, 0)
        with b.loop(0, size) as row, b.loop(0, row) as column:
            cells.at(column, row).store(cells.get(row, column))
            result.at(column, row).store(zero)
        with b.loop(0, size) as k:
            pivot = cells.get(k, k)
            is_indefinite.set(is_indefinite.get() | (pivot <= 0))
            result.at(k, k).store(cast(root := pivot.intrinsic("sqrt"), result.element))
            with b.loop(k + 1, size) as row:
                result.at(row, k).store(cast(cells.get(k, row) / root, result.element))
            tableau.subtract((k + 1, size), lambda row: cells.get(k, row) / pivot, k, k + 1)
        failed.address.store(cast(is_indefinite.get(), BYTE))
