"""Distributions that are drawn in a loop. An element depends on the key and its position alone, on every device.

Each is written once, against a Sampler. The host's works on NumPy, and drops elements as they finish. A GPU's builds
primitives, and repeats a step for all the elements until the last has finished. Parameters are float64, and valid.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Generic, TypeVar, cast

import numpy as np

from mxnet._ops.on_device import Types
from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives import random
from regluon.primitives.control import repeat_while

Array = TypeVar("Array", Value, np.ndarray)
Step = Callable[..., Sequence[Array]]

MOST_ROUNDS = 256
"""An attempt succeeds at least two times in three, and a search almost never passes a count of 50."""
LARGE_MEAN = 10
"""Transformed rejection holds from this mean up. Below it, counts are found by search."""
_BLOCK = 1 << 14
"""NumPy takes so many elements at a time, to keep them in the cache."""


def _is_reached(count: Value | int, left: Array, mass: Array) -> Array:
    """A search takes each count's probability from a uniform number. Rounding may leave some of that for ever."""
    return left < mass + 2.0**-48 * count


class Sampler(Generic[Array]):
    """Its methods take `keys`, one for each element."""

    math: ModuleType
    fold_in: Callable[..., Array]
    unit: Callable[..., Array]
    """Keys as uniform noise."""

    def repeat(self, step: Step[Array], wanted: Array, *states: Array) -> Array:
        """Each wanted element's result, once it is done: `is_done, result, *states = step(round, *states)`."""
        raise NotImplementedError

    def noise(self, keys: Array, stream: Value | int) -> Array:
        return self.unit(self.fold_in(keys, stream))

    def gamma(self, keys: Array, shape: Array) -> Array:
        """Of unit scale, by Cheng's log-logistic hat (1977). A shape of 0 gives 0."""
        m = self.math

        def attempt(at: Value | int, keys: Array, shape: Array) -> Sequence[Array]:
            across, height = self.noise(keys, 2 * at), self.noise(keys, 2 * at + 1)
            logit = m.log(across / (1 - across))
            stretch = logit / m.sqrt(2 * shape - 1)
            growth = m.expm1(stretch)
            is_below = m.log(4 * across * across * height) < logit - shape * (growth - stretch)
            return is_below, shape * (1 + growth), keys, shape

        # The method needs a shape of 1 or more. A smaller one is raised by 1, and its sample is shrunk to match.
        is_small, is_finite = shape < 1, shape < math.inf
        sample = m.where(is_finite, self.repeat(attempt, is_finite, keys, m.where(is_small, shape + 1, shape)), shape)
        return m.where(is_small, sample * m.exp(m.log(self.unit(keys)) / shape), sample)

    def poisson(self, keys: Array, rate: Array) -> Array:
        """By search, or by Hörmann's transformed rejection PTRS (1993)."""
        m = self.math

        def attempt(at: Value | int, keys: Array, rate: Array) -> Sequence[Array]:
            width = 0.931 + 2.53 * m.sqrt(rate)
            count, height = self._under_hat(keys, at, rate + 0.43, width, 0.02483 * width - 0.059)
            level = m.log(height * (1.1239 + 1.1328 / (width - 3.4)))
            return (count >= 0) & (level <= self._log_poisson(count, rate)), count, keys, rate

        def search(count: Value | int, left: Array, mass: Array, rate: Array) -> Sequence[Array]:
            return _is_reached(count, left, mass), cast("Array", count), left - mass, mass * rate / (count + 1), rate

        is_small, is_large = rate < LARGE_MEAN, (rate >= LARGE_MEAN) & (rate < math.inf)
        found = self.repeat(search, is_small, self.unit(keys), m.exp(-rate), rate)
        return m.where(is_small, found, m.where(is_large, self.repeat(attempt, is_large, keys, rate), rate))

    def binomial(self, keys: Array, trials: Array, chance: Array) -> Array:
        """By search, or by Hörmann's transformed rejection BTRS (1993)."""
        m = self.math

        def attempt(at: Value | int, keys: Array, trials: Array, chance: Array) -> Sequence[Array]:
            mean = trials * chance
            spread = m.sqrt(mean * (1 - chance))
            width = 1.15 + 2.53 * spread
            count, height = self._under_hat(keys, at, mean + 0.5, width, 0.0248 * width + 0.01 * chance - 0.0873)
            # Successes and failures are independent Poisson counts, given their sum.
            own, peak = (
                self._log_poisson(k, mean) + self._log_poisson(trials - k, trials - mean)
                for k in (count, m.floor(mean + chance))
            )
            is_below = m.log(height * (2.83 + 5.1 / width) * spread) <= own - peak
            return (count >= 0) & (count <= trials) & is_below, count, keys, trials, chance

        def search(count: Value | int, left: Array, mass: Array, trials: Array, odds: Array) -> Sequence[Array]:
            following = mass * odds * (trials - count) / (count + 1)
            return _is_reached(count, left, mass), cast("Array", count), left - mass, following, trials, odds

        trials, rarer = m.floor(trials), m.minimum(chance, 1 - chance)
        is_large, first = trials * rarer >= LARGE_MEAN, m.exp(trials * m.log1p(-rarer))
        found = self.repeat(search, ~is_large, self.unit(keys), first, trials, rarer / (1 - rarer))
        count = m.where(is_large, self.repeat(attempt, is_large, keys, trials, rarer), m.minimum(found, trials))
        return m.where(chance > 0.5, trials - count, count)

    def _under_hat(self, keys: Array, at: Value | int, centre: Array, width: Array, tails: Array) -> Sequence[Array]:
        """A random point under a bell with heavy tails: the count at which it lies, and its height."""
        across = self.noise(keys, 2 * at) - 0.5
        margin = 0.5 - self.math.absolute(across)
        count = self.math.floor((2 * tails / margin + width) * across + centre)
        return count, self.noise(keys, 2 * at + 1) / (tails / (margin * margin) + width)

    def _log_poisson(self, count: Array, rate: Array) -> Array:
        """The logarithm of a count's probability, from Stirling's series, so arranged that no large terms cancel."""
        above = count + 1
        excess, square = above - rate, 1 / (above * above)
        series = (1 / 12 - square * (1 / 360 - square / 1260)) / above
        return excess - count * self.math.log1p(excess / rate) - self.math.log(2 * math.pi * above) / 2 - series


class _OnNumpy(Sampler[np.ndarray]):
    math, fold_in, unit = np, staticmethod(random.fold_in_array), staticmethod(random.unit_array)

    def repeat(self, step: Step[np.ndarray], wanted: np.ndarray, *states: np.ndarray) -> np.ndarray:
        results, places, pending = np.zeros(wanted.size), np.arange(wanted.size), wanted
        arrays = list(states)
        for at in range(MOST_ROUNDS):
            if not (left := pending.nonzero()[0]).size:
                break
            if left.size < places.size:
                places, *arrays = (x.take(left) for x in (places, *arrays))
            is_done, results[places], *arrays = step(at, *arrays)
            pending = ~is_done
        return results


class _InPrimitives(Sampler[Value]):
    math, fold_in, unit = P, staticmethod(P.fold_in), staticmethod(functools.partial(random.unit, dtype=np.float64))

    def repeat(self, step: Step[Value], wanted: Value, *states: Value) -> Value:
        def advance(at: Value, results: Value, pending: Value, *states: Value) -> Sequence[Value]:
            is_done, result, *following = step(at, *states)
            left = pending & ~is_done
            return P.reduce_any(left), at + 1, P.where(pending, result, results), left, *following

        first = [P.full((), 0, np.float64), P.full(wanted.shape, 0, np.float64), wanted, *states]
        return repeat_while(advance, first, [], MOST_ROUNDS)[1]


def drawn(name: str, sample: Callable[..., Any], key: Value, *parameters: Value) -> Value:
    """`sample(sampler, keys, *parameters)` for parameters of one type, which the result has too. It has no gradient."""

    def on_host(key: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        results, lines = np.empty(arrays[0].size, arrays[0].dtype), [x.reshape(-1) for x in arrays]
        for start in range(0, results.size, _BLOCK):
            block = [line[start : start + _BLOCK].astype(np.float64) for line in lines]
            keys = random.fold_in_array(key, np.arange(start, start + block[0].size, dtype=random.KEY))
            with np.errstate(all="ignore"):
                results[start : start + _BLOCK] = sample(_OnNumpy(), keys, *block)
        return results.reshape(arrays[0].shape)

    def on_gpu(types: Types, key: Value, *values: Value) -> list[Value]:
        keys = P.fold_in(key, P.reshape(P.iota(values[0].size), values[0].shape))
        return [sample(_InPrimitives(), keys, *(P.cast(x, np.float64) for x in values))]

    return P.host(name, on_host, [key, *parameters], parameters[0].type, on_device=on_gpu)
