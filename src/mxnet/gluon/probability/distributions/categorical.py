"""Choices among `num_events` classes, whose chances lie along the last axis."""

from __future__ import annotations

import math

import numpy

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.base import numeric_types
from mxnet.gluon.probability.distributions import constraint
from mxnet.gluon.probability.distributions.distribution import Parametric, derived
from mxnet.gluon.probability.distributions.utils import (
    Operand,
    logit2prob,
    prob2logit,
    weighted,
)
from mxnet.numpy import ndarray
from mxnet.util import or_default

__all__ = ["Categorical", "Multinomial", "OneHotCategorical", "RelaxedOneHotCategorical"]


class Choice(Parametric):
    """The chances are given either as `prob`, or by a `logit` whose softmax they are."""

    arg_constraints = {"prob": constraint.Simplex(), "logit": constraint.Real()}
    _event_ranks = {"prob": 1, "logit": 1}
    prob = derived(lambda self: logit2prob(self.logit, binary=False))
    logit = derived(lambda self: prob2logit(self.prob, binary=False))

    def __init__(
        self,
        num_events: int,
        prob: ndarray | None = None,
        logit: ndarray | None = None,
        validate_args: bool | None = None,
        **others: Operand,
    ) -> None:
        self._require_one(prob=prob, logit=logit)
        self.num_events = int(num_events)
        super().__init__(validate_args, prob=prob, logit=logit, **others)
        if (classes := self._split_shape(self._names[0])[1]) != (self.num_events,):
            raise ValueError(f"num_events is {num_events}, but the last axis of {self._names[0]} has shape {classes}")

    def _log_chances(self) -> ndarray:
        return npx.log_softmax(self.logit, axis=-1)

    def _one_hot(self, classes: ndarray) -> ndarray:
        return npx.one_hot(classes, self.num_events, dtype=or_default(self._dtype))


class Categorical(Choice):
    """The number of one class."""

    has_enumerate_support = True
    support: constraint.Constraint = constraint.dependent_property(
        lambda self: constraint.IntegerInterval(0, self.num_events - 1)
    )

    def _draw(self, shape: Shape) -> ndarray:
        return self._as_floats(
            npx.random.categorical(np.broadcast_to(self.prob, (*shape, self.num_events))).reshape(shape)
        )

    def _log_prob(self, x: ndarray) -> ndarray:
        shape = numpy.broadcast_shapes(x.shape, self.batch_shape)
        table = np.broadcast_to(self._log_chances(), (*shape, self.num_events))
        return npx.pick(table, np.broadcast_to(x, shape), axis=-1, keepdims=True).reshape(shape)

    def entropy(self) -> ndarray:
        return -weighted(self.prob, self._log_chances()).sum(-1)

    def enumerate_support(self) -> ndarray:
        classes = np.arange(self.num_events, dtype=or_default(self._dtype), ctx=self._ctx)
        return np.broadcast_to(classes.reshape(-1, *[1] * len(self.batch_shape)), (self.num_events, *self.batch_shape))


class OneHotCategorical(Categorical):
    """One class, as a vector that has a 1 there."""

    support = constraint.Simplex()
    _event_dim = 1

    def _draw(self, shape: Shape) -> ndarray:
        return self._one_hot(super()._draw(shape))

    def _log_prob(self, x: ndarray) -> ndarray:
        return weighted(x, self._log_chances()).sum(-1)

    def enumerate_support(self) -> ndarray:
        return self._one_hot(super().enumerate_support())

    @property
    def mean(self) -> ndarray:
        return self.prob

    @property
    def variance(self) -> ndarray:
        return self.prob * (1 - self.prob)


class Multinomial(Choice):
    """How often each class is chosen in `total_count` trials."""

    support = constraint.dependent_property(lambda self: constraint.IntegerInterval(0, self.total_count))
    _event_dim = 1

    def __init__(
        self,
        num_events: int,
        prob: ndarray | None = None,
        logit: ndarray | None = None,
        total_count: int = 1,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, numeric_types):
            raise ValueError(f"total_count must be one number, not a {type(total_count).__name__}")
        self.total_count = total_count
        super().__init__(num_events, prob, logit, validate_args)

    def _draw(self, shape: Shape) -> ndarray:
        trials, chances = np.full(shape, self.total_count, ctx=self._ctx), self.prob
        return npx.random.multinomial(trials, np.broadcast_to(chances, (*shape, self.num_events)), dtype=chances.dtype)

    def _log_prob(self, x: ndarray) -> ndarray:
        return npx.gammaln(x.sum(-1) + 1) + (weighted(x, self._log_chances()) - npx.gammaln(x + 1)).sum(-1)

    @property
    def mean(self) -> ndarray:
        return self.prob * self.total_count

    @property
    def variance(self) -> ndarray:
        return self.mean * (1 - self.prob)


class RelaxedOneHotCategorical(Choice):
    """Shares, with a gradient, that near a one-hot vector as the temperature `T` nears zero."""

    has_grad = True
    support = constraint.Simplex()
    arg_constraints = {"T": constraint.Positive(), **Choice.arg_constraints}
    _event_dim = 1
    T: ndarray

    def __init__(
        self,
        T: Operand,
        num_events: int,
        prob: ndarray | None = None,
        logit: ndarray | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(num_events, prob, logit, validate_args, T=T)

    def _draw(self, shape: Shape) -> ndarray:
        noise = -np.log(-np.log(self._unit_noise((*shape, self.num_events))))
        return npx.softmax((self.logit + noise) / np.expand_dims(self.T, -1), axis=-1)

    def _log_prob(self, x: ndarray) -> ndarray:
        logarithms = np.log(x)
        terms = npx.log_softmax(self.logit - np.expand_dims(self.T, -1) * logarithms, axis=-1) - logarithms
        return math.lgamma(self.num_events) + (self.num_events - 1) * np.log(self.T) + terms.sum(-1)
