"""Solvers and factorizations of matrices [batch, row, column], in float32 or float64. They have no gradients.

Those that can fail also give a flag for each matrix. Once any is set, none of the results means anything.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from regluon.ir import GraphError, TensorType
from regluon.ir.records import record
from regluon.primitives.procedures import Procedure


def _check_system(a: TensorType, b: TensorType) -> None:
    is_square = len(a.shape) == len(b.shape) == 3 and a.shape[1] == a.shape[2]
    if not is_square or a.shape[:2] != b.shape[:2] or a.dtype != b.dtype or a.dtype not in (np.float32, np.float64):
        raise GraphError(f"{a} and {b} are not the two sides of square systems")


def _with_flags(a: TensorType, b: TensorType) -> list[TensorType]:
    _check_system(a, b)
    return [b, TensorType(a.shape[:1], np.dtype(bool))]


def _attempt(function: Callable[..., np.ndarray], *matrices: np.ndarray) -> list[np.ndarray]:
    try:
        return [function(*matrices), np.zeros(len(matrices[0]), bool)]
    except np.linalg.LinAlgError:
        return [np.zeros_like(matrices[-1]), np.ones(len(matrices[0]), bool)]


@record
class TriangularSolve(Procedure):
    """The x for which a @ x = b. Only the `lower` triangle of a is read, or the upper."""

    lower: bool

    def infer(self, a: TensorType, b: TensorType) -> list[TensorType]:
        _check_system(a, b)
        return [b]

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        x = b.copy()
        for i in range(a.shape[1])[:: 1 if self.lower else -1]:
            known = slice(i) if self.lower else slice(i + 1, None)
            x[:, i] = (x[:, i] - (a[:, i, None, known] @ x[:, known])[:, 0]) / a[:, i, i, None]
        return [x]


@record
class Cholesky(Procedure):
    """The lower triangular L for which L @ L.T has the lower triangle of a. It fails unless a is positive definite."""

    def infer(self, a: TensorType) -> list[TensorType]:
        return _with_flags(a, a)

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        return _attempt(np.linalg.cholesky, a)


@record
class Solve(Procedure):
    """The x for which a @ x = b. It fails if a is singular."""

    def infer(self, a: TensorType, b: TensorType) -> list[TensorType]:
        return _with_flags(a, b)

    def evaluate(self, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
        return _attempt(np.linalg.solve, a, b)


@record
class LogDeterminant(Procedure):
    """The determinant's sign, and the logarithm of its magnitude, both in float64."""

    def infer(self, a: TensorType) -> list[TensorType]:
        _check_system(a, a)
        return [TensorType(a.shape[:1], np.dtype(np.float64))] * 2

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        return list(np.linalg.slogdet(a.astype(np.float64, copy=False)))
