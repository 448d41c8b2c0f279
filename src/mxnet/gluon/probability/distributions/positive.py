"""Distributions on positive numbers whose cumulative functions can be inverted."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import ExponentialFamily, Parametric, derived
from mxnet.gluon.probability.distributions.location_scale import Cauchy, LocationScale, Normal
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    xlogy,
)
from mxnet.numpy import ndarray

__all__ = ["Exponential", "HalfCauchy", "HalfNormal", "Pareto", "Weibull"]


class Scaled(LocationScale):
    """`scale * z`, for a z that is at least `_lowest`."""

    support = constraint.NonNegative()
    arg_constraints = {"scale": constraint.Positive()}
    loc = derived(lambda self: np.zeros_like(self.scale))
    _lowest = 0

    def __init__(self, scale: Operand = 1.0, validate_args: bool | None = None) -> None:
        Parametric.__init__(self, validate_args, scale=scale)

    def _log_prob(self, x: ndarray) -> ndarray:
        is_possible = x >= self._lowest * self.scale
        return np.where(is_possible, super()._log_prob(np.where(is_possible, x, self.scale)), -math.inf)

    def cdf(self, value: Operand) -> ndarray:
        return self._standard_cdf(np.maximum(self._validate_samples(self._as_floats(value)) / self.scale, self._lowest))


class Exponential(Scaled, ExponentialFamily):
    """Waiting times with mean `scale`."""

    rate = derived(lambda self: 1 / self.scale)
    _standard_mean = _standard_variance = _standard_entropy = 1.0

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return -z

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return -np.expm1(-z)

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return -np.log1p(-p)


class Folded(Scaled):
    """The magnitude of a symmetric variable."""

    _whole: ClassVar[type[LocationScale]]

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return self._whole._standard_log_prob(self, z) + math.log(2)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return 2 * self._whole._standard_cdf(self, z) - 1

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return self._whole._standard_icdf(self, (1 + p) / 2)


class HalfNormal(Folded):
    """The magnitude of a `Normal` around zero."""

    _whole = Normal
    _standard_mean, _standard_variance = math.sqrt(2 / math.pi), 1 - 2 / math.pi
    _standard_entropy = math.log(math.pi * math.e / 2) / 2

    def _draw(self, shape: Shape) -> ndarray:
        return self.scale * abs(self._normal_noise(shape))


class HalfCauchy(Folded):
    """The magnitude of a `Cauchy` around zero. The mean and the variance are infinite."""

    _whole = Cauchy
    _standard_mean, _standard_variance, _standard_entropy = math.inf, math.inf, math.log(2 * math.pi)

    def _draw(self, shape: Shape) -> ndarray:
        return self.scale * abs(np.tan(math.pi / 2 * self._unit_noise(shape)))


class Weibull(Scaled):
    """The cumulative function is 1 - exp(-(x / scale) ** concentration)."""

    arg_constraints = {"concentration": constraint.Positive(), "scale": constraint.Positive()}
    concentration: ndarray
    _standard_mean = derived(lambda self: npx.gamma(1 + 1 / self.concentration))
    _standard_variance = derived(lambda self: npx.gamma(1 + 2 / self.concentration) - self._standard_mean**2)

    def __init__(self, concentration: Operand, scale: Operand = 1.0, validate_args: bool | None = None) -> None:
        Parametric.__init__(self, validate_args, concentration=concentration, scale=scale)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return np.log(self.concentration) + xlogy(self.concentration - 1, z) - z**self.concentration

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return -np.expm1(-(z**self.concentration))

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return (-np.log1p(-p)) ** (1 / self.concentration)

    @derived
    def _standard_entropy(self) -> ndarray:
        return numpy.euler_gamma * (1 - 1 / self.concentration) - np.log(self.concentration) + 1


class Pareto(Scaled):
    """From `scale` upward, the chance of exceeding x is (scale / x) ** alpha."""

    arg_constraints = {"alpha": constraint.Positive(), "scale": constraint.Positive()}
    support = constraint.dependent_property(lambda self: constraint.GreaterThanEq(self.scale))
    alpha: ndarray
    _lowest = 1
    _standard_mean = derived(lambda self: self.alpha / np.maximum(self.alpha - 1, 0))
    _standard_variance = derived(lambda self: self.alpha / ((self.alpha - 1) ** 2 * np.maximum(self.alpha - 2, 0)))
    _standard_entropy = derived(lambda self: 1 + 1 / self.alpha - np.log(self.alpha))

    def __init__(self, alpha: Operand, scale: Operand = 1.0, validate_args: bool | None = None) -> None:
        Parametric.__init__(self, validate_args, alpha=alpha, scale=scale)

    def _standard_log_prob(self, z: ndarray) -> ndarray:
        return np.log(self.alpha) - (self.alpha + 1) * np.log(z)

    def _standard_cdf(self, z: ndarray) -> ndarray:
        return 1 - z**-self.alpha

    def _standard_icdf(self, p: ndarray) -> ndarray:
        return (1 - p) ** (-1 / self.alpha)
