"""`mx.npx.random`: seeding, and distributions that NumPy lacks. Parameters are numbers or arrays."""

from __future__ import annotations

from typing import Any

from mxnet.context import Context
from mxnet.numpy._invoke import functions
from mxnet.numpy._types import ArrayLike, DType, Out, Place, Size, ndarray
from mxnet.numpy.random import sample
from mxnet.random import seed as _seed

__all__ = ["bernoulli", "categorical", "multinomial", "normal_n", "seed", "uniform_n"]

categorical, multinomial = functions["_sample_categorical"], functions["_sample_multinomial_counts"]


def seed(seed: int, ctx: Context | str = "all", *, device: Context | str | None = None) -> None:
    """Make the draws that follow repeat from run to run."""
    _seed(seed, device or ctx)


def bernoulli(
    prob: ArrayLike | None = None, logit: ArrayLike | None = None, size: Size = None, dtype: DType = None,
    ctx: Place = None, out: Out = None, *, device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw 1 with a probability, which is given either as it is or by its logit, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise ValueError("bernoulli() takes exactly one of prob and logit")
    given, absent = ({"logit": logit}, {"prob": None}) if prob is None else ({"prob": prob}, {"logit": None})
    return sample("_npi_bernoulli", given, size, ctx or device, is_logit=prob is None, dtype=dtype, out=out, **absent)


def uniform_n(
    low: Any = 0.0, high: Any = 1.0, batch_shape: Size = None, dtype: DType = None, ctx: Place = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw evenly from each range [low, high). The result has `batch_shape` before the parameters' own shape."""
    return sample("_npi_uniform_n", {"low": low, "high": high}, batch_shape, ctx or device, dtype=dtype)


def normal_n(
    loc: Any = 0.0, scale: Any = 1.0, batch_shape: Size = None, dtype: DType = None, ctx: Place = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw from each normal distribution. The result has `batch_shape` before the parameters' own shape."""
    return sample("_npi_normal_n", {"loc": loc, "scale": scale}, batch_shape, ctx or device, dtype=dtype)
