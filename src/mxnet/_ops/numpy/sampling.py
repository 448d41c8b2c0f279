"""The operators of `mx.np.random`. A sample that is a formula of noise and parameters has that formula's gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mxnet._ops import choosing
from mxnet._ops.common import InvalidValue, derive, expect
from mxnet._ops.distributions import DISTRIBUTIONS
from mxnet._ops.numpy.common import FLOAT32, INT64
from mxnet._ops.schema import Operator, attr, operator
from regluon import primitives as P
from regluon.dtypes import finfo, is_float
from regluon.ir import Scope, Shape, Value

_MOST_SINGLE_TRIALS = 1 << 12
"""More are counted without drawing each."""
_MOST_RACED = 1 << 16
"""From a population that is larger, and far larger than the sample, it is quicker to draw until enough differ."""


class Limit(NamedTuple):
    words: str
    holds: Callable[[Any], Any]
    """Takes a number or a Value."""


POSITIVE = Limit("positive", lambda x: x > 0)
NOT_NEGATIVE = Limit("at least 0", lambda x: x >= 0)
PROBABILITY = Limit("between 0 and 1", lambda x: (x >= 0) & (x <= 1))


class Random(Operator):
    size: tuple[int, ...] | None = attr(None, minimum=0)
    ctx: str = ""


class Sampler(Random):
    """Base of distributions. Each parameter is an attribute, or if that is None the next input.

    The parameters broadcast to `size`, which by default is their own shape.
    """

    inputs = ("input1", "input2")
    dtype: np.dtype = FLOAT32
    limits: ClassVar[dict[str, Limit | None]]
    """The parameters, and what each must be."""
    draw: ClassVar[Callable[..., Value]]
    """(key, *parameters) -> a sample for each element of the parameters, which have one floating-point type."""
    in_batches: ClassVar[bool] = False
    """Whether `size` counts draws for each element of the parameters instead."""

    def __init__(self, **given: object) -> None:
        super().__init__(**given)
        for name, limit in self.parameters().items():
            if limit and (value := getattr(self, name)) is not None and not limit.holds(value):
                raise InvalidValue(f"{self.name}: {name} must be {limit.words}, not {value}")

    def parameters(self) -> dict[str, Limit | None]:
        return self.limits

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: sum(getattr(self, name) is None for name in self.parameters())]

    def spread(self, inputs: Sequence[Value]) -> list[Value]:
        """The parameters, checked, with an element for each sample."""
        wide, pending, values = np.float64 if self.dtype == np.float64 else FLOAT32, iter(inputs), []
        for name, limit in self.parameters().items():
            number = getattr(self, name)
            value = P.cast(next(pending), wide) if number is None else P.full((), number, wide)
            if limit and number is None:
                value = P.check(value, limit.holds(value), f"{self.name}: {name} must be {limit.words}", InvalidValue)
            values.append(value)
        shape: Shape = P.broadcast_shapes(*(value.shape for value in values))
        if self.size is not None:
            shape = self.size + shape if self.in_batches else self.size
        return [P.broadcast_to(value, shape) for value in values]

    def lower(self, *inputs: Value, scope: Scope) -> Value:
        expect(is_float(self.dtype), f"samples are floating-point, not {self.dtype}")
        return P.cast(type(self).draw(scope.draw_key(), *self.spread(inputs)), self.dtype)


_CLASSIC = {distribution.name: distribution.draw for distribution in DISTRIBUTIONS}


def _open_unit(key: Value, like: Value) -> Value:
    """Uniform noise that is neither 0 nor 1."""
    return P.maximum(P.uniform(key, like.shape, like.dtype), float(finfo(like.dtype).eps) / 4)


def _waiting_time(key: Value, like: Value) -> Value:
    """Standard exponential noise that is neither 0 nor infinite."""
    return -P.log(_open_unit(key, like))


def _logistic(key: Value, loc: Value, scale: Value) -> Value:
    unit = _open_unit(key, loc)
    return loc + scale * (P.log(unit) - P.log1p(-unit))


def _laplace(key: Value, loc: Value, scale: Value) -> Value:
    unit = _open_unit(key, loc)
    return loc + scale * P.where(unit < 0.5, P.log(2 * unit), -P.log(2 - 2 * unit))


_LOCATED = {"loc": None, "scale": NOT_NEGATIVE}
_SAMPLERS: dict[str, tuple[dict[str, Limit | None], Callable[..., Value]]] = {
    "uniform": ({"low": None, "high": None}, _CLASSIC["uniform"]),
    "normal": (_LOCATED, _CLASSIC["normal"]),
    "gamma": ({"shape": POSITIVE, "scale": POSITIVE}, _CLASSIC["gamma"]),
    "logistic": (_LOCATED, _logistic),
    "laplace": (_LOCATED, _laplace),
    "gumbel": (_LOCATED, lambda key, loc, scale: loc - scale * P.log(_waiting_time(key, loc))),
    "exponential": ({"scale": NOT_NEGATIVE}, lambda key, scale: scale * _waiting_time(key, scale)),
    "rayleigh": ({"scale": NOT_NEGATIVE}, lambda key, scale: scale * P.sqrt(2 * _waiting_time(key, scale))),
    "weibull": ({"a": POSITIVE}, lambda key, a: _waiting_time(key, a) ** (1 / a)),
    "pareto": ({"a": POSITIVE}, lambda key, a: P.expm1(_waiting_time(key, a) / a)),
    "powerd": ({"a": POSITIVE}, lambda key, a: _open_unit(key, a) ** (1 / a)),
}


def _register(name: str, limits: dict[str, Limit | None], draw: Callable[..., Value]) -> None:
    define = functools.partial(derive, Sampler, limits=limits, draw=draw)
    members = {"__annotations__": dict.fromkeys(limits, float | None), "inputs": Sampler.inputs[: len(limits)]}
    define([f"_npi_{name}"], f"Draws from the {name} distribution.", **members)
    if name in ("uniform", "normal"):
        define([f"_npi_{name}_n"], f"Draws `size` times from each {name} distribution.", in_batches=True, **members)


for _name, (_limits, _draw) in _SAMPLERS.items():
    _register(_name, _limits, _draw)


@operator("_npi_bernoulli")
class Bernoulli(Sampler):
    """Draws 1 with probability `prob`, or if `is_logit` with the sigmoid of `logit`, and otherwise 0."""

    prob: float | None
    logit: float | None
    is_logit: bool

    def parameters(self) -> dict[str, Limit | None]:
        return {"logit": None} if self.is_logit else {"prob": PROBABILITY}

    def lower(self, *inputs: Value, scope: Scope) -> Value:
        (given,) = self.spread(inputs)
        noise = P.uniform(scope.draw_key(), given.shape, given.dtype)
        return P.cast(noise < (P.sigmoid(given) if self.is_logit else given), self.dtype)


class Discrete(Random):
    fixed_dtype = INT64

    def checked(self, x: Value, condition: Value, requirement: str) -> Value:
        return P.check(x, condition, f"{self.name}: {requirement}", InvalidValue)


@operator("_npi_choice")
class Choice(Discrete):
    """Draws positions below `a`, or along the first input's first axis. If `weighted`, the last input has odds."""

    inputs = ("input1", "input2")
    a: int | None = attr(minimum=0)
    size: tuple[int, ...] | None = attr(minimum=0)
    replace: bool = True
    weighted: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[: (self.a is None) + self.weighted]

    def lower(self, *inputs: Value, scope: Scope) -> Value:
        expect(self.a is not None or inputs[0].ndim > 0, "there must be an axis to choose along")
        count, shape = int(inputs[0].shape[0]) if self.a is None else self.a, self.size or ()
        expect(not self.weighted or inputs[-1].shape == (count,), f"there must be {count} probabilities")
        key, wanted = scope.draw_key(), math.prod(shape)
        if not wanted:
            return P.full(shape, 0, INT64)
        if count < (1 if self.replace else wanted):
            raise InvalidValue(f"{self.name}: cannot take a larger sample than the population, of {count}")

        def evenly(noise: Value) -> Value:
            return P.cast(noise * count, INT64)

        if self.weighted:
            odds = P.cast(inputs[-1], np.float64)
            odds = self.checked(odds, odds >= 0, "the probabilities must be at least 0")
            is_enough = P.reduce_sum(P.cast(odds > 0, INT64)) >= (1 if self.replace else wanted)
            odds = self.checked(odds, is_enough, "too few of the probabilities are positive")
        elif self.replace:
            return evenly(P.uniform(key, shape, np.float64))
        elif count > _MOST_RACED + 8 * wanted:
            return P.reshape(choosing.without_repeats(key, evenly, 1, wanted)[0], shape)
        else:
            odds = P.full((count,), 1, np.float64)
        if self.replace:
            return P.cast(P.reshape(choosing.with_odds(key, odds, wanted), shape), INT64)
        return P.reshape(choosing.by_race(key, odds)[:wanted], shape)


@operator("_npi_multinomial")
class Multinomial(Discrete):
    """How often each outcome occurs in n trials. The last outcome has whatever probability the others leave."""

    inputs = ("a",)
    n: int = attr(minimum=0)
    pvals: tuple[float, ...] | None = None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.pvals is None else ()

    def lower(self, a: Value | None = None, *, scope: Scope) -> Value:
        pvals = P.constant(self.pvals or (), np.float64) if a is None else P.cast(a, np.float64)
        expect(pvals.ndim == 1, "the probabilities must be a vector")
        if pvals.size == 0:
            return P.full((*(self.size or ()), 0), 0, INT64)
        pvals = self.checked(pvals, PROBABILITY.holds(pvals), f"the probabilities must be {PROBABILITY.words}")
        rest = 1 - P.reduce_sum(pvals[:-1], keepdims=True)  # Probabilities in float32 can leave a little less than 0.
        rest = self.checked(rest, rest > -1e-5, "the probabilities must not add up to more than 1")
        key, odds, shape = scope.draw_key(), P.concat([pvals[:-1], P.relu(rest)], 0), self.size or ()
        if not 0 < self.n * math.prod(shape) <= _MOST_SINGLE_TRIALS:
            return P.cast(choosing.counts(key, P.full(shape, self.n, np.float64), odds), INT64)
        outcomes = P.reshape(choosing.with_odds(key, odds, self.n * math.prod(shape)), (*shape, self.n))
        return P.scatter_add(P.full(outcomes.shape, 1, INT64), outcomes, -1, odds.size)
