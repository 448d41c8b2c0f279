"""Distributions of counts, which are held as floats."""

from __future__ import annotations

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import ExponentialFamily, Parametric, derived
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    logit2prob,
    prob2logit,
    softplus,
    weighted,
    xlogy,
)
from mxnet.numpy import ndarray
from mxnet.numpy._invoke import invoke

__all__ = ["Bernoulli", "Binomial", "Geometric", "NegativeBinomial", "Poisson", "RelaxedBernoulli"]


class Trials(Parametric):
    """Independent trials, whose chance of success is given either as `prob` or by its `logit`."""

    support: constraint.Constraint = constraint.NonNegativeInteger()
    arg_constraints = {"n": constraint.NonNegative(), "prob": constraint.UnitInterval(), "logit": constraint.Real()}
    prob = derived(lambda self: logit2prob(self.logit))
    logit = derived(lambda self: prob2logit(self.prob))

    def __init__(
        self,
        prob: Operand | None = None,
        logit: Operand | None = None,
        validate_args: bool | None = None,
        **others: Operand,
    ) -> None:
        self._require_one(prob=prob, logit=logit)
        super().__init__(validate_args, prob=prob, logit=logit, **others)

    def _log_chances(self) -> tuple[ndarray, ndarray]:
        """Of success, and of failure."""
        if "prob" in self._names:
            return np.log(self.prob), np.log1p(-self.prob)
        return -softplus(-self.logit), -softplus(self.logit)

    def _log_sequence(self, successes: ndarray, failures: ndarray) -> ndarray:
        """The log-probability of one particular order of so many outcomes."""
        of_success, of_failure = self._log_chances()
        return weighted(successes, of_success) + weighted(failures, of_failure)


def _log_orders(first: ndarray, second: ndarray) -> ndarray:
    """The logarithm of the number of ways to order so many things of two kinds."""
    return npx.gammaln(first + second + 1) - npx.gammaln(first + 1) - npx.gammaln(second + 1)


class Bernoulli(Trials, ExponentialFamily):
    """1 for success in one trial, and 0 for failure."""

    support = constraint.Boolean()

    def _draw(self, shape: Shape) -> ndarray:
        return npx.random.bernoulli(self.prob, size=shape, dtype=self._dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        return self._log_sequence(x, 1 - x)

    @property
    def mean(self) -> ndarray:
        return self.prob

    @property
    def variance(self) -> ndarray:
        return self.prob * (1 - self.prob)

    def entropy(self) -> ndarray:
        return -self._log_prob(self.prob)


class Binomial(Trials):
    """The number of successes in `n` trials."""

    support = constraint.dependent_property(lambda self: constraint.IntegerInterval(0, self.n))
    n: ndarray

    def __init__(
        self,
        n: Operand = 1,
        prob: Operand | None = None,
        logit: Operand | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(prob, logit, validate_args, n=n)

    def _draw(self, shape: Shape) -> ndarray:
        n, prob = (np.broadcast_to(each, shape) for each in (self.n, self.prob))
        return invoke("_sample_binomial", n, prob, dtype=prob.dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        return _log_orders(x, self.n - x) + self._log_sequence(x, self.n - x)

    @property
    def mean(self) -> ndarray:
        return self.n * self.prob

    @property
    def variance(self) -> ndarray:
        return self.mean * (1 - self.prob)


class Geometric(Trials):
    """The number of failures before the first success."""

    def _draw(self, shape: Shape) -> ndarray:
        return np.floor(np.log(self._unit_noise(shape)) / self._log_chances()[1])

    def _log_prob(self, x: ndarray) -> ndarray:
        return self._log_sequence(np.ones_like(x), x)

    @property
    def mean(self) -> ndarray:
        return 1 / self.prob - 1

    @property
    def variance(self) -> ndarray:
        return self.mean / self.prob

    def entropy(self) -> ndarray:
        return -self._log_prob(self.mean)


class NegativeBinomial(Trials):
    """The number of successes before `n` failures."""

    n: ndarray

    def __init__(
        self, n: Operand, prob: Operand | None = None, logit: Operand | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(prob, logit, validate_args, n=n)

    def _draw(self, shape: Shape) -> ndarray:
        return Poisson(np.random.gamma(self.n, np.exp(self.logit), shape, self._dtype), False).sample()

    def _log_prob(self, x: ndarray) -> ndarray:
        return _log_orders(self.n - 1, x) + self._log_sequence(x, self.n)

    @property
    def mean(self) -> ndarray:
        return self.n * np.exp(self.logit)

    @property
    def variance(self) -> ndarray:
        return self.mean * (1 + np.exp(self.logit))


class RelaxedBernoulli(Trials):
    """A value between 0 and 1, with a gradient, that nears `Bernoulli`'s as the temperature `T` nears zero."""

    has_grad = True
    support = constraint.UnitInterval()
    arg_constraints = {"T": constraint.Positive(), **Trials.arg_constraints}
    T: ndarray

    def __init__(
        self, T: Operand, prob: Operand | None = None, logit: Operand | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(prob, logit, validate_args, T=T)

    def _draw(self, shape: Shape) -> ndarray:
        return npx.sigmoid((self.logit + prob2logit(self._unit_noise(shape))) / self.T)

    def _log_prob(self, x: ndarray) -> ndarray:
        log_odds = prob2logit(x)
        noise = self.T * log_odds - self.logit
        return np.log(self.T) - softplus(noise) - softplus(-noise) + softplus(log_odds) + softplus(-log_odds)


class Poisson(Parametric, ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    support = constraint.NonNegativeInteger()
    arg_constraints = {"rate": constraint.NonNegative()}
    rate: ndarray

    def __init__(self, rate: Operand = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(validate_args, rate=rate)

    def _draw(self, shape: Shape) -> ndarray:
        return npx.tensor_poisson(np.broadcast_to(self.rate, shape), dtype=self.rate.dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        return xlogy(x, self.rate) - self.rate - npx.gammaln(x + 1)

    @property
    def mean(self) -> ndarray:
        return self.rate

    variance = mean
