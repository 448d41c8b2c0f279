"""The procedures that XLA hands to a library: on a GPU, to cuSOLVER, cuBLAS or cuFFT."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from regluon.ir import Primitive
from regluon.primitives.library import LibraryCall, Lq, RealEigen, Signal, Spectrum, SymmetricEigen, ThinSvd
from regluon.primitives.linalg import Cholesky, LogDeterminant, Solve, TriangularSolve

IN_LIBRARY = LibraryCall | TriangularSolve | Cholesky | Solve | LogDeterminant


def call_library(op: Primitive, operands: Sequence[Array]) -> Sequence[Array]:
    """The results, of operands that are not empty."""
    match op, operands:
        case TriangularSolve(lower), (a, b):
            return [lax.linalg.triangular_solve(a, b, left_side=True, lower=lower)]
        case Cholesky(), (a,):
            factor = lax.linalg.cholesky(a, symmetrize_input=False)
            return factor, jnp.isnan(factor).any((1, 2))
        case Solve(), (a, b):
            return _solve(a, b)
        case LogDeterminant(), (a,):
            return jnp.linalg.slogdet(a.astype(np.float64))
        case Lq(), (a,):
            return [x.mT for x in lax.linalg.qr(a.mT, full_matrices=False)]
        case SymmetricEigen(), (a,):
            columns, values = lax.linalg.eigh(a, symmetrize_input=False)
            rows = columns.mT
            return rows * jnp.sign(jnp.take_along_axis(rows, abs(rows).argmax(-1)[..., None], -1)), values
        case RealEigen() as op, (a,):
            is_finite = jnp.isfinite(a).all()
            values, vectors = lax.linalg.eig(jnp.where(is_finite, a, 0), compute_left_eigenvectors=False)
            is_real = (abs(values.imag) <= op.tolerance(a.dtype) * abs(a).max()).all()
            return [jnp.where(is_finite & is_real, x.real, np.nan) for x in (values, vectors)]
        case ThinSvd(), (a,):
            is_finite = jnp.isfinite(a).all()
            factors = lax.linalg.svd(jnp.where(is_finite, a, 0), full_matrices=False)
            return [jnp.where(is_finite, x, np.nan) for x in factors]
        case Spectrum(), (x,):
            spectrum = jnp.fft.fft(x)
            return [jnp.stack([spectrum.real, spectrum.imag], -1).reshape(*x.shape[:-1], -1)]
        case Signal(), (x,):
            return [jnp.fft.fft(lax.complex(x[..., ::2], -x[..., 1::2])).real]
    raise NotImplementedError(f"{op.name} has no translation to XLA")


def _solve(a: Array, b: Array) -> tuple[Array, Array]:
    factors, _, order = lax.linalg.lu(a)
    b = jnp.take_along_axis(b, order[..., None], 1)
    b = lax.linalg.triangular_solve(factors, b, left_side=True, lower=True, unit_diagonal=True)
    return lax.linalg.triangular_solve(factors, b, left_side=True), (jnp.diagonal(factors, 0, 1, 2) == 0).any(1)
