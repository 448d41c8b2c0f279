"""Distributions on the real line that are a standard one, stretched and moved."""

from __future__ import annotations

import math

import numpy

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import ExponentialFamily, Parametric, derived
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    log_beta,
)
from mxnet.numpy import ndarray

__all__ = ["Cauchy", "Gumbel", "Laplace", "Normal", "StudentT", "Uniform"]


class LocationScale(Parametric):
    """`loc + scale * z`. A subclass describes the standard variable z."""

    has_grad = True
    support: constraint.Constraint = constraint.Real()
    arg_constraints = {"loc": constraint.Real(), "scale": constraint.Positive()}
    loc: ndarray
    scale: ndarray
    _standard_mean: Operand = 0.0
    _standard_variance: Operand
    _standard_entropy: Operand

    def __init__(self, loc: Operand = 0.0, scale: Operand = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, loc=loc, scale=scale)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        raise NotImplementedError

    def _standard_cdf(self, z: ndarray) -> ndarray:
        raise self._lacks("cdf")

    def _standard_icdf(self, p: ndarray) -> ndarray:
        raise self._lacks("icdf")

    def _log_prob(self, x: ndarray) -> ndarray:
        return self._standard_log_prob((x - self.loc) / self.scale) - np.log(self.scale)

    def cdf(self, value: Operand) -> ndarray:
        return self._standard_cdf((self._validate_samples(self._as_floats(value)) - self.loc) / self.scale)

    def icdf(self, value: Operand) -> ndarray:
        return self.loc + self.scale * self._standard_icdf(self._as_floats(value))

    @property
    def mean(self) -> ndarray:
        return self.loc + self.scale * self._standard_mean

    @property
    def variance(self) -> ndarray:
        return self._filled(self.scale**2 * self._standard_variance)

    def entropy(self) -> ndarray:
        return self._filled(np.log(self.scale) + self._standard_entropy)


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    _standard_variance, _standard_entropy = 1.0, math.log(2 * math.pi * math.e) / 2

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -(z * z + math.log(2 * math.pi)) / 2

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return (1 + npx.erf(z / math.sqrt(2))) / 2

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return npx.erfinv(2 * p - 1) * math.sqrt(2)

    def _draw(self, shape: Shape) -> ndarray:
        return self.loc + self.scale * self._normal_noise(shape)


class Laplace(LocationScale):
    """The density falls as exp(-|x - loc| / scale)."""

    _standard_variance, _standard_entropy = 2.0, math.log(2 * math.e)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -abs(z) - math.log(2)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        tail = np.exp(-abs(z)) / 2
        return np.where(z < 0, tail, 1 - tail)

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return np.sign(0.5 - p) * np.log(2 * np.minimum(p, 1 - p))


class Cauchy(LocationScale):
    """The density falls as 1 / (1 + z^2). The mean and the variance are NaN."""

    _standard_mean, _standard_variance, _standard_entropy = math.nan, math.nan, math.log(4 * math.pi)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -np.log1p(z * z) - math.log(math.pi)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return np.arctan(z) / math.pi + 0.5

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return np.tan(math.pi * (p - 0.5))


class Gumbel(LocationScale):
    """The limit of maxima, whose cumulative function is exp(-exp(-z))."""

    _standard_mean, _standard_variance, _standard_entropy = numpy.euler_gamma, math.pi**2 / 6, numpy.euler_gamma + 1

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -z - np.exp(-z)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return np.exp(-np.exp(-z))

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return -np.log(-np.log(p))


class StudentT(LocationScale):
    """Student's t with `df` degrees of freedom. Samples pass no gradient to `df`."""

    has_grad = False
    arg_constraints = {"df": constraint.Positive(), **LocationScale.arg_constraints}
    df: ndarray

    def __init__(
        self, df: Operand, loc: Operand = 0.0, scale: Operand = 1.0, validate_args: bool | None = None
    ) -> None:
        Parametric.__init__(self, validate_args, df=df, loc=loc, scale=scale)

    def _log_normalizer(self) -> ndarray:
        return np.log(self.df) / 2 + log_beta(self.df / 2, self._as_floats(0.5))

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -(self.df + 1) / 2 * np.log1p(z * z / self.df) - self._log_normalizer()

    @derived
    def _standard_mean(self) -> ndarray:
        return np.where(self.df > 1, np.zeros_like(self.df), math.nan)

    @derived
    def _standard_variance(self) -> ndarray:
        return np.where(self.df > 1, self.df / np.maximum(self.df - 2, 0), math.nan)

    @derived
    def _standard_entropy(self) -> ndarray:
        half = self.df / 2
        return (half + 0.5) * (npx.digamma(half + 0.5) - npx.digamma(half)) + self._log_normalizer()

    def _draw(self, shape: Shape) -> ndarray:
        df = npx.stop_gradient(self.df)
        spread = np.sqrt(df / np.random.chisquare(df, shape, self._dtype))
        return self.loc + self.scale * spread * self._normal_noise(shape)


class Uniform(LocationScale):
    """Even between `low` and `high`."""

    arg_constraints = {"low": constraint.Real(), "high": constraint.Real()}
    low: ndarray
    high: ndarray
    loc, scale = derived(lambda self: self.low), derived(lambda self: self.high - self.low)
    support = constraint.dependent_property(lambda self: constraint.Interval(self.low, self.high))
    _standard_mean, _standard_variance, _standard_entropy = 0.5, 1 / 12, 0.0

    def __init__(self, low: Operand = 0.0, high: Operand = 1.0, validate_args: bool | None = None) -> None:
        Parametric.__init__(self, validate_args, low=low, high=high)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return np.where((z >= 0) & (z <= 1), np.zeros_like(z), -math.inf)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return np.clip(z, 0, 1)

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return p
