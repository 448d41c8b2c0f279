"""Probability distributions: their parameters, how to draw from them, and their densities."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from mxnet._ops.rejection import Array, Sampler, drawn
from mxnet._ops.special import log_gamma
from regluon import primitives as P
from regluon.ir import Value


class Distribution(NamedTuple):
    name: str
    defaults: dict[str, float]
    """The parameters, as attributes."""
    requirement: str
    is_valid: Callable[..., object]
    """(*parameters) -> whether they meet the requirement. Takes numbers, arrays or Values."""
    draw: Callable[..., Value]
    """(key, *parameters) -> one sample for each element of the parameters, which have one floating-point type."""
    log_density: Callable[..., Value]
    """(x, *parameters), in float64."""
    input_names: tuple[str, ...] = ()
    """The parameters, as inputs, if their names differ."""


def _uniform(key: Value, low: Value, high: Value) -> Value:
    return P.uniform(key, low.shape, low.dtype) * (high - low) + low


def _normal(key: Value, loc: Value, scale: Value) -> Value:
    return P.normal(key, loc.shape, loc.dtype) * scale + loc


def _exponential(key: Value, lam: Value) -> Value:
    return -P.log1p(-P.uniform(key, lam.shape, lam.dtype)) / lam


def _by_rejection(
    name: str,
    defaults: dict[str, float],
    requirement: str,
    is_valid: Callable[..., bool | Array],
    sample: Callable[..., Array],
    log_density: Callable[..., Value],
) -> Distribution:
    """A distribution that `sample(sampler, keys, *parameters)` draws. Invalid parameters give NaN."""

    def checked(sampler: Sampler[Array], keys: Array, *parameters: Array) -> Array:
        valid, where = is_valid(*parameters), sampler.math.where
        return where(valid, sample(sampler, keys, *(where(valid, x, 1) for x in parameters)), math.nan)

    return Distribution(name, defaults, requirement, is_valid, functools.partial(drawn, name, checked), log_density)


def _negative_binomial(sampler: Sampler[Array], keys: Array, k: Array, p: Array) -> Array:
    return sampler.poisson(sampler.fold_in(keys, 0), sampler.gamma(sampler.fold_in(keys, 1), k) * (1 - p) / p)


def _generalized_negative_binomial(sampler: Sampler[Array], keys: Array, mu: Array, alpha: Array) -> Array:
    dispersed, where = alpha > 0, sampler.math.where
    mixing = where(dispersed, sampler.gamma(sampler.fold_in(keys, 1), 1 / where(dispersed, alpha, 1)) * alpha, 1)
    return sampler.poisson(sampler.fold_in(keys, 0), mu * mixing)


def _poisson_density(x: Value, lam: Value) -> Value:
    x = P.stop_gradient(x)  # Counts are discrete.
    return x * P.log(lam) - lam - log_gamma(x + 1)


def _negative_binomial_density(x: Value, k: Value, p: Value) -> Value:
    x = P.stop_gradient(x)
    return log_gamma(x + k) - log_gamma(x + 1) - log_gamma(k) + k * P.log(p) + x * P.log1p(-p)


def _binomial_density(x: Value, n: Value, p: Value) -> Value:
    x = P.stop_gradient(x)
    return log_gamma(n + 1) - log_gamma(x + 1) - log_gamma(n - x + 1) + x * P.log(p) + (n - x) * P.log1p(-p)


def _normal_density(x: Value, mu: Value, sigma: Value) -> Value:
    deviation = (x - mu) / sigma
    return -0.5 * deviation * deviation - P.log(sigma * math.sqrt(2 * math.pi))


DISTRIBUTIONS = (
    Distribution(
        "uniform",
        {"low": 0.0, "high": 1.0},
        "low <= high",
        lambda low, high: low <= high,
        _uniform,
        lambda x, low, high: P.broadcast_to(-P.log(high - low), x.shape),
    ),
    Distribution(
        "normal",
        {"loc": 0.0, "scale": 1.0},
        "scale > 0",
        lambda loc, scale: scale > 0,
        _normal,
        _normal_density,
        input_names=("mu", "sigma"),
    ),
    Distribution(
        "exponential", {"lam": 1.0}, "lam > 0", lambda lam: lam > 0, _exponential, lambda x, lam: P.log(lam) - lam * x
    ),
    _by_rejection(
        "gamma",
        {"alpha": 1.0, "beta": 1.0},
        "alpha > 0 and beta > 0",
        lambda alpha, beta: (alpha > 0) & (beta > 0),
        lambda sampler, keys, alpha, beta: sampler.gamma(keys, alpha) * beta,
        # As in MXNet, beta is a scale when sampling but a rate in the density.
        lambda x, alpha, beta: alpha * P.log(beta) + (alpha - 1) * P.log(x) - beta * x - log_gamma(alpha),
    ),
    _by_rejection(
        "poisson",
        {"lam": 1.0},
        "lam >= 0",
        lambda lam: lam >= 0,
        Sampler.poisson,
        _poisson_density,
    ),
    _by_rejection(
        "binomial",
        {"n": 1.0, "p": 0.5},
        "n >= 0 and 0 <= p <= 1",
        lambda n, p: (n >= 0) & (p >= 0) & (p <= 1),
        Sampler.binomial,
        _binomial_density,
    ),
    _by_rejection(
        "negative_binomial",
        {"k": 1.0, "p": 1.0},
        "k >= 0 and 0 < p <= 1",
        lambda k, p: (k >= 0) & (p > 0) & (p <= 1),
        _negative_binomial,
        _negative_binomial_density,
    ),
    _by_rejection(
        "generalized_negative_binomial",
        {"mu": 1.0, "alpha": 1.0},
        "mu >= 0 and alpha >= 0",
        lambda mu, alpha: (mu >= 0) & (alpha >= 0),
        _generalized_negative_binomial,
        lambda x, mu, alpha: _negative_binomial_density(x, 1 / alpha, 1 / (1 + mu * alpha)),
    ),
)
