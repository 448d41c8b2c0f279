"""The Kullback-Leibler divergence KL(p || q), which is the mean of log p(x) - log q(x) under p."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import TypeVar

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet.gluon.probability.distributions.categorical import Categorical
from mxnet.gluon.probability.distributions.composite import Independent
from mxnet.gluon.probability.distributions.counts import Bernoulli, Binomial, Geometric, Poisson, Trials
from mxnet.gluon.probability.distributions.distribution import Distribution
from mxnet.gluon.probability.distributions.gamma import Beta, Dirichlet, Gamma
from mxnet.gluon.probability.distributions.location_scale import Cauchy, Gumbel, Laplace, LocationScale, Normal, Uniform
from mxnet.gluon.probability.distributions.multivariate_normal import MultivariateNormal
from mxnet.gluon.probability.distributions.positive import Exponential, HalfNormal, Pareto
from mxnet.gluon.probability.distributions.utils import (
    sum_right_most,
    weighted,
    xlogy,
)
from mxnet.numpy import ndarray

__all__ = ["empirical_kl", "kl_divergence", "register_kl"]

Formula = TypeVar("Formula", bound=Callable[..., ndarray])
_FORMULAS: dict[tuple[type, type], Callable[..., ndarray]] = {}


def register_kl(typeP: type[Distribution], typeQ: type[Distribution]) -> Callable[[Formula], Formula]:
    """A decorator that makes a function of p and q the formula for these classes and their subclasses."""

    def enter(formula: Formula) -> Formula:
        _FORMULAS[typeP, typeQ] = formula
        return formula

    return enter


def kl_divergence(p: Distribution, q: Distribution) -> ndarray:
    """The exact divergence, for each pair of the two batches."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _FORMULAS:
            return _FORMULAS[pair](p, q)
    raise NotImplementedError(
        f"there is no formula for KL({type(p).__name__} || {type(q).__name__}); see register_kl and empirical_kl"
    )


def empirical_kl(p: Distribution, q: Distribution, n_samples: int = 1) -> ndarray:
    """An estimate from so many samples of p."""
    samples = p.sample_n(n_samples)
    return (p.log_prob(samples) - q.log_prob(samples)).mean(0)


@register_kl(Normal, Normal)
@register_kl(Uniform, Normal)
@register_kl(Exponential, Normal)
def _to_normal(p: LocationScale, q: Normal) -> ndarray:
    """A quadratic log-density needs only two moments."""
    return p.variance / (2 * q.variance) - q._log_prob(p.mean) - p.entropy()


def _to_gumbel(p: LocationScale, q: Gumbel, mean_exp: ndarray) -> ndarray:
    """`mean_exp` is the mean of exp((p.loc - x) / q.scale) under p."""
    return np.log(q.scale) + (p.mean - q.loc) / q.scale + np.exp((q.loc - p.loc) / q.scale) * mean_exp - p.entropy()


register_kl(Gumbel, Gumbel)(lambda p, q: _to_gumbel(p, q, npx.gamma(1 + p.scale / q.scale)))
register_kl(Exponential, Gumbel)(lambda p, q: _to_gumbel(p, q, 1 / (1 + p.scale / q.scale)))
register_kl(Uniform, Gumbel)(lambda p, q: _to_gumbel(p, q, -np.expm1(-p.scale / q.scale) * q.scale / p.scale))


@register_kl(HalfNormal, HalfNormal)
def _half_normals(p: HalfNormal, q: HalfNormal) -> ndarray:
    ratio = p.scale / q.scale
    return (ratio**2 - 1) / 2 - np.log(ratio)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> ndarray:
    ratio = p.scale / q.scale
    return ratio - 1 - np.log(ratio)


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> ndarray:
    ratio, gap = p.scale / q.scale, abs(p.loc - q.loc)
    return ratio * np.exp(-gap / p.scale) + gap / q.scale - 1 - np.log(ratio)


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> ndarray:
    return np.log1p(((p.scale - q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale))


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> ndarray:
    return np.where((q.low <= p.low) & (p.high <= q.high), np.log(q.scale / p.scale), math.inf)


@register_kl(Pareto, Pareto)
def _paretos(p: Pareto, q: Pareto) -> ndarray:
    ratio = q.alpha / p.alpha
    return np.where(q.scale <= p.scale, q.alpha * np.log(p.scale / q.scale) + ratio - 1 - np.log(ratio), math.inf)


@register_kl(Gamma, Gamma)
def _gammas(p: Gamma, q: Gamma) -> ndarray:
    ratio = p.scale / q.scale
    of_shapes = (p.shape - q.shape) * npx.digamma(p.shape) + npx.gammaln(q.shape) - npx.gammaln(p.shape)
    return of_shapes + p.shape * (ratio - 1) - q.shape * np.log(ratio)


register_kl(Exponential, Gamma)(lambda p, q: _gammas(Gamma(1, p.scale, False), q))


@register_kl(Dirichlet, Dirichlet)
def _dirichlets(p: Dirichlet, q: Dirichlet) -> ndarray:
    return ((p.alpha - q.alpha) * p._mean_logarithms()).sum(-1) + q._log_normalizer() - p._log_normalizer()


register_kl(Beta, Beta)(lambda p, q: _dirichlets(p._as_dirichlet(), q._as_dirichlet()))


@register_kl(Bernoulli, Bernoulli)
def _per_trial(p: Trials, q: Trials) -> ndarray:
    chances = p.prob, 1 - p.prob
    return p._log_sequence(*chances) - q._log_sequence(*chances)


register_kl(Geometric, Geometric)(lambda p, q: _per_trial(p, q) / p.prob)


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> ndarray:
    has_formula = npx.constraint_check(p.n >= q.n, "KL between binomials has no formula where q has more trials")
    return np.where(p.n > q.n, math.inf, p.n * _per_trial(p, q) * has_formula)


@register_kl(Poisson, Poisson)
def _poissons(p: Poisson, q: Poisson) -> ndarray:
    return xlogy(p.rate, p.rate / q.rate) + q.rate - p.rate


@register_kl(Categorical, Categorical)
def _categoricals(p: Categorical, q: Categorical) -> ndarray:
    return -weighted(p.prob, q._log_chances()).sum(-1) - p.entropy()


@register_kl(MultivariateNormal, MultivariateNormal)
def _normal_vectors(p: MultivariateNormal, q: MultivariateNormal) -> ndarray:
    return (q.precision * p.cov).sum((-2, -1)) / 2 - q._log_prob(p.loc) - p.entropy()


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> ndarray:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise ValueError("both distributions must take equally many axes as one value")
    return sum_right_most(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
