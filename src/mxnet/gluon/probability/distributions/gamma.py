"""The gamma distribution, and those of ratios of its variables. Their samples carry no gradient."""

from __future__ import annotations

import math

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import ExponentialFamily, Parametric, derived
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    log_beta,
    xlogy,
)
from mxnet.numpy import ndarray

__all__ = ["Beta", "Chi2", "Dirichlet", "FisherSnedecor", "Gamma"]


class Gamma(Parametric, ExponentialFamily):
    """The density falls as x ** (shape - 1) * exp(-x / scale)."""

    support = constraint.NonNegative()
    arg_constraints = {"shape": constraint.Positive(), "scale": constraint.Positive()}
    shape: ndarray
    scale: ndarray

    def __init__(self, shape: Operand, scale: Operand = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, shape=shape, scale=scale)

    def _draw(self, shape: Shape) -> ndarray:
        return np.random.gamma(self.shape, self.scale, shape, self._dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        z = x / self.scale
        return xlogy(self.shape - 1, z) - z - npx.gammaln(self.shape) - np.log(self.scale)

    @property
    def mean(self) -> ndarray:
        return self.shape * self.scale

    @property
    def variance(self) -> ndarray:
        return self.mean * self.scale

    def entropy(self) -> ndarray:
        return self.shape + np.log(self.scale) + npx.gammaln(self.shape) + (1 - self.shape) * npx.digamma(self.shape)


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    df = derived(lambda self: self.shape * 2)

    def __init__(self, df: Operand, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 2, validate_args)


class Beta(Parametric, ExponentialFamily):
    """On [0, 1], the density follows x ** (alpha - 1) * (1 - x) ** (beta - 1)."""

    support = constraint.UnitInterval()
    arg_constraints = {"alpha": constraint.Positive(), "beta": constraint.Positive()}
    alpha: ndarray
    beta: ndarray

    def __init__(self, alpha: Operand, beta: Operand, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, alpha=alpha, beta=beta)

    def _draw(self, shape: Shape) -> ndarray:
        return np.random.beta(self.alpha, self.beta, shape, self._dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        return xlogy(self.alpha - 1, x) + xlogy(self.beta - 1, 1 - x) - log_beta(self.alpha, self.beta)

    @property
    def mean(self) -> ndarray:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> ndarray:
        return self.mean * (1 - self.mean) / (self.alpha + self.beta + 1)

    def _as_dirichlet(self) -> Dirichlet:
        return Dirichlet(np.stack([self._filled(self.alpha), self._filled(self.beta)], -1), False)

    def entropy(self) -> ndarray:
        return self._as_dirichlet().entropy()


class Dirichlet(Parametric, ExponentialFamily):
    """Shares that add up to 1 along the last axis, with a density that follows the product of x ** (alpha - 1)."""

    support = constraint.Simplex()
    arg_constraints = {"alpha": constraint.Positive()}
    _event_dim, _event_ranks = 1, {"alpha": 1}
    alpha: ndarray

    def __init__(self, alpha: ndarray, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, alpha=alpha)

    def _draw(self, shape: Shape) -> ndarray:
        parts = np.random.gamma(self.alpha, 1, shape + self.alpha.shape[-1:], "float64")
        return (parts / parts.sum(-1, keepdims=True)).astype(self.alpha.dtype)

    def _log_normalizer(self) -> ndarray:
        return npx.gammaln(self.alpha).sum(-1) - npx.gammaln(self.alpha.sum(-1))

    def _mean_logarithms(self) -> ndarray:
        return npx.digamma(self.alpha) - npx.digamma(self.alpha.sum(-1, keepdims=True))

    def _log_prob(self, x: ndarray) -> ndarray:
        return xlogy(self.alpha - 1, x).sum(-1) - self._log_normalizer()

    @property
    def mean(self) -> ndarray:
        return self.alpha / self.alpha.sum(-1, keepdims=True)

    @property
    def variance(self) -> ndarray:
        return self.mean * (1 - self.mean) / (self.alpha.sum(-1, keepdims=True) + 1)

    def entropy(self) -> ndarray:
        return self._log_normalizer() - ((self.alpha - 1) * self._mean_logarithms()).sum(-1)


class FisherSnedecor(Parametric):
    """The ratio of two `Chi2` variables, each divided by its degrees of freedom. A moment that it lacks is NaN."""

    support = constraint.NonNegative()
    arg_constraints = {"df1": constraint.Positive(), "df2": constraint.Positive()}
    df1: ndarray
    df2: ndarray

    def __init__(self, df1: Operand, df2: Operand, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, df1=df1, df2=df2)

    def _draw(self, shape: Shape) -> ndarray:
        return npx.stop_gradient(np.random.f(self.df1, self.df2, shape)).astype(self.df1.dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        a, b = self.df1 / 2, self.df2 / 2
        return a * np.log(a / b) + xlogy(a - 1, x) - (a + b) * np.log1p(x * a / b) - log_beta(a, b)

    @property
    def mean(self) -> ndarray:
        return self._filled(np.where(self.df2 > 2, self.df2 / (self.df2 - 2), math.nan))

    @property
    def variance(self) -> ndarray:
        spread = 2 * (self.df1 + self.df2 - 2) / (self.df1 * (self.df2 - 4))
        return np.where(self.df2 > 4, self.mean**2 * spread, math.nan)
