"""`mx.np.random`. Parameters are numbers or arrays, which broadcast to `size`; by default that is their own shape.

Samples are float32 unless a dtype is given, and `device` is another name for `ctx`. Gradients flow to the parameters,
except those of `gamma`, `beta`, `chisquare` and the discrete distributions.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

from mxnet.base import as_dtype, numeric_types
from mxnet.numpy._creation import ones_like, zeros_like
from mxnet.numpy._elementwise import exp, true_divide
from mxnet.numpy._invoke import TENSORS, invoke
from mxnet.numpy._matrices import einsum
from mxnet.numpy._reductions import sum
from mxnet.numpy._types import ArrayLike, DType, Out, Place, Size, ndarray
from mxnet.numpy.linalg import cholesky
from mxnet.random import seed
from mxnet.util import or_default

__all__ = [
    "beta", "chisquare", "choice", "exponential", "f", "gamma", "gumbel", "laplace", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "power", "rand", "randint", "randn", "rayleigh",
    "seed", "shuffle", "uniform", "weibull",
]  # fmt: skip


def _size(size: Size, out: Out) -> Size:
    return out.shape if size is None and isinstance(out, ndarray) else size


def sample(operator: str, parameters: Mapping[str, object], size: Size, ctx: Place, **options: Any) -> ndarray:
    """Apply an operator that takes each parameter as an attribute if it is a number, and otherwise as an input."""
    fixed = {name: float(value) if isinstance(value, numeric_types) else None for name, value in parameters.items()}
    inputs = (value for name, value in parameters.items() if fixed[name] is None)
    options["dtype"] = or_default(options.get("dtype"))
    return invoke(operator, *inputs, size=_size(size, options.get("out")), ctx=ctx, **fixed, **options)


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Size = None, dtype: DType = None, ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw evenly from [low, high)."""
    return sample("_npi_uniform", {"low": low, "high": high}, size, ctx or device, dtype=dtype, out=out)


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Size = None, dtype: DType = None, ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
    return sample("_npi_normal", {"loc": loc, "scale": scale}, size, ctx or device, dtype=dtype, out=out)


def rand(*size: int, **kwargs: Any) -> ndarray:
    """`uniform` on [0, 1), with the sizes one by one."""
    return uniform(size=size, **kwargs)


def randn(*size: int, **kwargs: Any) -> ndarray:
    """The standard `normal`, with the sizes one by one."""
    return normal(size=size, **kwargs)


def lognormal(
    mean: Any = 0.0, sigma: Any = 1.0, size: Size = None, dtype: DType = None, ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw numbers whose logarithm is normal."""
    return exp(normal(mean, sigma, _size(size, out), dtype, ctx or device), out)


def logistic(
    loc: Any = 0.0, scale: Any = 1.0, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Draw from the distribution whose cumulative function is sigmoid((x - loc) / scale)."""
    return sample("_npi_logistic", {"loc": loc, "scale": scale}, size, ctx or device, out=out)


def laplace(
    loc: ArrayLike = 0.0, scale: ArrayLike = 1.0, size: Size = None, dtype: DType = None, ctx: Place = None,
    out: Out = None, *, device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw from the distribution whose density falls as exp(-|x - loc| / scale)."""
    return sample("_npi_laplace", {"loc": loc, "scale": scale}, size, ctx or device, dtype=dtype, out=out)


def gumbel(
    loc: Any = 0.0, scale: Any = 1.0, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Draw from the distribution whose cumulative function is exp(-exp((loc - x) / scale))."""
    return sample("_npi_gumbel", {"loc": loc, "scale": scale}, size, ctx or device, out=out)


def exponential(
    scale: Any = 1.0, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Draw from the exponential distribution with mean `scale`."""
    return sample("_npi_exponential", {"scale": scale}, size, ctx or device, out=out)


def rayleigh(
    scale: Any = 1.0, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Draw the length of a vector of two normal numbers with standard deviation `scale`."""
    return sample("_npi_rayleigh", {"scale": scale}, size, ctx or device, out=out)


def weibull(a: ArrayLike, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None) -> ndarray:
    """Draw from the distribution whose cumulative function is 1 - exp(-x ** a)."""
    return sample("_npi_weibull", {"a": a}, size, ctx or device, out=out)


def pareto(a: ArrayLike, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None) -> ndarray:
    """Draw from the distribution whose cumulative function is 1 - (1 + x) ** -a."""
    return sample("_npi_pareto", {"a": a}, size, ctx or device, out=out)


def power(a: ArrayLike, size: Size = None, ctx: Place = None, out: Out = None, *, device: Place = None) -> ndarray:
    """Draw from the distribution on [0, 1] whose cumulative function is x ** a."""
    return sample("_npi_powerd", {"a": a}, size, ctx or device, out=out)


def gamma(
    shape: ArrayLike, scale: Any = 1.0, size: Size = None, dtype: DType = None, ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw from the gamma distribution, whose mean is shape * scale."""
    return sample("_npi_gamma", {"shape": shape, "scale": scale}, size, ctx or device, dtype=dtype, out=out)


def _gamma_pair(a: ArrayLike, b: ArrayLike, size: Size, ctx: Place) -> tuple[ndarray, ndarray]:
    def draw(own: ArrayLike, other: ArrayLike) -> ndarray:
        # A scale in the other parameter's shape gives each pair of parameters a draw of its own.
        return gamma(own, 1.0 if isinstance(other, numeric_types) else ones_like(other), size, "float64", ctx)

    return draw(a, b), draw(b, a)


def f(dfnum: ArrayLike, dfden: ArrayLike, size: Size = None, ctx: Place = None, *, device: Place = None) -> ndarray:
    """Draw the ratio of two `chisquare` numbers, each divided by its degrees of freedom."""
    above, below = _gamma_pair(true_divide(dfnum, 2), true_divide(dfden, 2), size, ctx or device)
    return (above * dfden / (below * dfnum)).astype(or_default(None))


def beta(
    a: ArrayLike, b: ArrayLike, size: Size = None, dtype: DType = None, ctx: Place = None, *, device: Place = None
) -> ndarray:
    """Draw from the beta distribution, whose mean is a / (a + b)."""
    first, second = _gamma_pair(a, b, size, ctx or device)
    return (first / (first + second)).astype(as_dtype(or_default(dtype)))


def chisquare(
    df: ArrayLike, size: Size = None, dtype: DType = None, ctx: Place = None, *, device: Place = None
) -> ndarray:
    """Draw the sum of the squares of `df` standard normal numbers."""
    return gamma(true_divide(df, 2), 2.0, size, dtype, ctx or device)


def multivariate_normal(
    mean: ArrayLike, cov: ArrayLike, size: Size = None, check_valid: object = None, tol: object = None
) -> ndarray:
    """Draw `size` normal vectors for each mean and positive definite covariance matrix."""
    if check_valid is not None or tol is not None:
        raise NotImplementedError("the covariance must be positive definite, so check_valid and tol cannot be given")
    factor = cholesky(cov)
    noise = sample("_npi_normal_n", {"loc": zeros_like(sum(factor, -1) + mean), "scale": 1}, size, None)
    return einsum("...ij,...j->...i", factor, noise) + mean


def randint(
    low: int, high: int | None = None, size: Size = None, dtype: DType = None, ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw integers from [low, high), or without `high` from [0, low). They are int64 by default."""
    low, high = (0, low) if high is None else (low, high)
    size, dtype = _size(size, out), getattr(out, "dtype", "int64") if dtype is None else dtype
    shape = () if size is None else size
    return invoke("_random_randint", low=low, high=high, shape=shape, dtype=dtype, ctx=ctx or device, out=out)


def choice(
    a: ArrayLike, size: Size = None, replace: bool = True, p: ArrayLike | None = None, ctx: Place = None,
    out: Out = None, *, device: Place = None,
) -> ndarray:  # fmt: skip
    """Draw int64 numbers below the integer `a`, or slices of the array `a`, evenly or with probabilities `p`."""
    options = {"size": _size(size, out), "replace": replace, "weighted": p is not None, "ctx": ctx or device}
    if isinstance(a, numbers.Integral):
        return invoke("_npi_choice", *([] if p is None else [p]), a=a, out=out, **options)
    return invoke("take", a, invoke("_npi_choice", a, p, a=None, **options), out=out)


def multinomial(n: int, pvals: ArrayLike, size: Size = None, ctx: Place = None, *, device: Place = None) -> ndarray:
    """Count how often each outcome occurs in `n` trials. The last has whatever probability the others leave."""
    if isinstance(pvals, TENSORS):
        return invoke("_npi_multinomial", pvals, n=n, size=size, ctx=ctx or device)
    return invoke("_npi_multinomial", n=n, pvals=pvals, size=size, ctx=ctx or device)


def shuffle(x: ArrayLike) -> None:
    """Put the slices along an array's first axis in random order, in place."""
    if not isinstance(x, ndarray):
        raise TypeError(f"shuffle() changes an mx.np array in place, so it cannot take a {type(x).__name__}")
    invoke("_shuffle", x, out=x)
