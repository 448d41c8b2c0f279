"""Procedures that are one call to a numerical library, on float32 or float64 with any number of batch axes."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from regluon.ir import TensorType
from regluon.ir.records import record
from regluon.primitives.procedures import Procedure


class LibraryCall(Procedure):
    failure: ClassVar[str] = ""
    """What a failure means, if there can be one. On the host it raises LinAlgError, and on a device it gives NaN."""


@record
class Lq(LibraryCall):
    """Q with orthonormal rows and lower triangular L, for which L @ Q = a. It has no more rows than columns."""

    def infer(self, a: TensorType) -> list[TensorType]:
        return [a, a._replace(shape=(*a.shape[:-1], a.shape[-2]))]

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        return [x.swapaxes(-1, -2) for x in np.linalg.qr(a.swapaxes(-1, -2))]


@record
class SymmetricEigen(LibraryCall):
    """Eigenvectors as rows, whose largest entries are positive, and rising eigenvalues. It reads the lower triangle."""

    def infer(self, a: TensorType) -> list[TensorType]:
        return [a, a._replace(shape=a.shape[:-1])]

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        values, columns = np.linalg.eigh(a)
        rows = columns.swapaxes(-1, -2)
        return [rows * np.sign(np.take_along_axis(rows, np.abs(rows).argmax(-1)[..., None], -1)), values]


@record
class RealEigen(LibraryCall):
    """Eigenvalues, and eigenvectors as columns. Their order and signs are the library's."""

    failure = "the eigenvalues are complex, and arrays cannot be, or the matrix holds an infinity or a NaN"

    def infer(self, a: TensorType) -> list[TensorType]:
        return [a._replace(shape=a.shape[:-1]), a]

    @staticmethod
    def tolerance(dtype: np.dtype) -> float:
        """Rounding can part a repeated real eigenvalue into a complex pair, by this share of the largest entry."""
        return math.sqrt(np.finfo(dtype).eps)

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        values, vectors = np.linalg.eig(a)
        if (np.abs(values.imag) > self.tolerance(a.dtype) * np.abs(a).max(initial=0)).any():
            raise np.linalg.LinAlgError("the eigenvalues are complex, and arrays cannot be")
        return [values.real, vectors.real]


@record
class ThinSvd(LibraryCall):
    """U, falling s and V, for which U @ diag(s) @ V = a. The signs of the vectors are the library's."""

    failure = "the matrix holds an infinity or a NaN"

    def infer(self, a: TensorType) -> list[TensorType]:
        *batch, rows, columns = a.shape
        rank = min(rows, columns)
        return [a._replace(shape=(*batch, *sizes)) for sizes in ((rows, rank), (rank,), (rank, columns))]

    def evaluate(self, a: np.ndarray) -> list[np.ndarray]:
        if not np.isfinite(a).all():  # LAPACK would never return.
            raise np.linalg.LinAlgError(self.failure)
        return list(np.linalg.svd(a, full_matrices=False))


@record
class Spectrum(LibraryCall):
    """The Fourier transform of the last axis, with real and imaginary parts in turn."""

    def infer(self, x: TensorType) -> list[TensorType]:
        return [x._replace(shape=(*x.shape[:-1], 2 * x.shape[-1]))]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        return [np.ascontiguousarray(np.fft.fft(x), np.complex128).view(np.float64).astype(x.dtype, copy=False)]


@record
class Signal(LibraryCall):
    """The adjoint of Spectrum."""

    def infer(self, x: TensorType) -> list[TensorType]:
        return [x._replace(shape=(*x.shape[:-1], x.shape[-1] // 2))]

    def evaluate(self, x: np.ndarray) -> list[np.ndarray]:
        return [np.fft.ifft(x[..., ::2] + 1j * x[..., 1::2], norm="forward").real.astype(x.dtype, copy=False)]
