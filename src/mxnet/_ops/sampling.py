"""Random operators. Each draws from one key, so a seed repeats it at any thread count. Samples carry no gradient."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mxnet._ops import choosing
from mxnet._ops.common import ShapeConvention, derive, expect, in_floats, numbered
from mxnet._ops.creation import Creation
from mxnet._ops.distributions import DISTRIBUTIONS, Distribution
from mxnet._ops.ordering import check_holds_positions
from mxnet._ops.schema import FLOAT32, INT64, Dtypes, Operator, attr, operator
from mxnet._ops.shape_rules import SameShape
from mxnet._ops.special import log_gamma
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.dtypes import is_float, promote_types
from regluon.ir import Scope, Shape, Value


class Sampler(Operator):
    distribution: ClassVar[Distribution]

    def draw(self, scope: Scope, parameters: Sequence[Value], shape: Shape, dtype: np.dtype | None) -> Value:
        dtype = np.dtype(np.float32) if dtype is None else dtype
        expect(is_float(dtype), f"samples are floating-point, not {dtype}")
        wide = promote_types(dtype, np.float32)
        spread = (P.broadcast_to(P.cast(parameter, wide), shape) for parameter in parameters)
        return P.cast(self.distribution.draw(scope.draw_key(), *spread), dtype)

    def fixed_parameters(self) -> list[Value]:
        """The parameters, where they are attributes."""
        given = {key: getattr(self, key) for key in self.distribution.defaults}
        expect(self.distribution.is_valid(*given.values()), f"needs {self.distribution.requirement}, but got {given}")
        return [P.full((), value, np.float64) for value in given.values()]


class RandomArray(Creation):
    """Base of random operators without inputs. No shape means one sample."""

    shape: tuple[int, ...] | None = None
    ctx: str = ""
    dtype: np.dtype | None = None

    def result_shape(self) -> Shape:
        return (1,) if self.shape is None or not (self.shape or self.np_shape) else self.known(self.shape)


class FromAttributes(Sampler, RandomArray):
    def lower(self, *, scope: Scope) -> Value:
        return self.draw(scope, self.fixed_parameters(), self.result_shape(), self.dtype)


class LikeInput(Sampler, SameShape):
    def lower(self, data: Value, *, scope: Scope) -> Value:
        return self.draw(scope, self.fixed_parameters(), data.shape, data.dtype)


class FromInputs(Sampler):
    shape: tuple[int, ...] = attr((), minimum=0)
    dtype: np.dtype | None = None

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return FLOAT32

    def lower(self, *parameters: Value, scope: Scope) -> Value:
        batch = parameters[0].shape
        expect(all(x.shape == batch for x in parameters), "the parameters must have one shape")
        columns = [P.reshape(P.stop_gradient(x), batch + (1,) * len(self.shape)) for x in parameters]
        return self.draw(scope, columns, batch + self.shape, self.dtype)


class Density(Operator):
    is_log: bool = False

    def log_density(self, sample: Value, *parameters: Value) -> Value:
        raise NotImplementedError

    def lower(self, sample: Value, *parameters: Value) -> Value:
        expect(all(x.type == parameters[0].type for x in parameters), "the parameters must have one shape and dtype")
        return in_floats(self._density, np.float64)(sample, *parameters)

    def _density(self, sample: Value, *parameters: Value) -> Value:
        logarithm = self.log_density(sample, *parameters)
        return logarithm if self.is_log else P.exp(logarithm)


class ScalarDensity(Density):
    distribution: ClassVar[Distribution]

    def log_density(self, sample: Value, *parameters: Value) -> Value:
        batch = parameters[0].shape
        expect(sample.shape[: len(batch)] == batch, "the shape of sample must start with that of the parameters")
        columns = (P.reshape(x, batch + (1,) * (sample.ndim - len(batch))) for x in parameters)
        return self.distribution.log_density(sample, *columns)


@operator("_random_pdf_dirichlet", "random_pdf_dirichlet")
class DirichletDensity(Density):
    """The Dirichlet density of samples (*batch, *draws, classes), under concentrations alpha (*batch, classes)."""

    inputs = ("sample", "alpha")

    def log_density(self, sample: Value, *parameters: Value) -> Value:
        (alpha,) = parameters
        batch, extra = alpha.shape[:-1], sample.ndim - alpha.ndim
        fits = alpha.ndim and extra >= 0 and sample.shape[: len(batch)] + sample.shape[-1:] == alpha.shape
        expect(fits, "sample must have the shape of alpha, apart from axes of draws before its last")
        alpha = P.reshape(alpha, batch + (1,) * extra + alpha.shape[-1:])
        terms = (alpha - 1) * P.log(sample) - log_gamma(alpha)
        total = P.reduce_sum(terms, -1) + log_gamma(P.reduce_sum(alpha, -1))
        return P.reshape(total, total.shape or (1,))


def _register(distribution: Distribution) -> None:
    name, defaults = distribution.name, distribution.defaults
    title = f"the {name.replace('_', ' ')} distribution, which needs {distribution.requirement}"
    # A base class's attributes come first, and MXNet's signatures start with the parameters.
    parameters = type(name, (Operator,), {"__annotations__": dict.fromkeys(defaults, float), **defaults})
    inputs = distribution.input_names or tuple(defaults)

    def define(base: type[Operator], names: Sequence[str], doc: str, **members: object) -> None:
        derive(base, names, doc, distribution=distribution, **members)

    def with_parameters(base: type[Operator]) -> type[Operator]:
        return type(base.__name__, (base, parameters), {"__module__": __name__})

    short_name = [name] if name in ("uniform", "normal") else []
    define(with_parameters(FromAttributes), [f"_random_{name}", f"random_{name}", *short_name], f"Draws from {title}.")
    define(with_parameters(LikeInput), [f"_random_{name}_like"], f"Draws an array like data from {title}.")
    doc = f"For each element of the parameters, draws an array of `shape` from {title}."
    define(FromInputs, [f"_sample_{name}", f"sample_{name}"], doc, inputs=inputs)
    doc = f"The density of {title}. The last axes of sample hold the draws for each element of the parameters."
    define(ScalarDensity, [f"_random_pdf_{name}", f"random_pdf_{name}"], doc, inputs=("sample", *inputs))


for _distribution in DISTRIBUTIONS:
    _register(_distribution)


def _random_bits(scope: Scope, shape: Shape) -> Value:
    return P.fold_in(scope.draw_key(), P.reshape(P.iota(math.prod(shape)), shape))


class _Bounds(Operator):
    low: int
    high: int


@operator("_random_randint", "random_randint")
class RandomInteger(RandomArray, _Bounds):
    """Draws integers from [low, high), as int32 unless `dtype` says otherwise."""

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return np.dtype(np.int32)

    def lower(self, *, scope: Scope) -> Value:
        dtype = self.dtype or np.dtype(np.int32)
        expect(dtype.kind in "iu", f"samples are integers, not {dtype}")
        fits = np.iinfo(dtype).min <= self.low < self.high <= np.iinfo(dtype).max + 1
        expect(fits, f"[{self.low}, {self.high}) must be a range of {dtype} that is not empty")
        bits, span = _random_bits(scope, self.result_shape()), self.high - self.low
        return P.cast(bits % span if span < 2**64 else bits, dtype) + self.low


@operator("_sample_multinomial", "sample_multinomial", "_sample_categorical", "sample_categorical")
class Multinomial(ShapeConvention):
    """Draws `shape` class indices for each line of probabilities along the last axis.

    With `get_prob`, the logarithm of each draw's probability follows, and has a gradient.
    """

    shape: tuple[int, ...] = attr((), minimum=0)
    get_prob: bool = False
    dtype: np.dtype = np.dtype(np.int32)

    def output_names(self) -> tuple[str, ...]:
        return numbered(2) if self.get_prob else ("output",)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [self.dtype, inputs[0]][: 1 + self.get_prob]

    def lower(self, data: Value, *, scope: Scope) -> list[Value]:
        expect(data.ndim > 0, "data must have an axis of classes")
        *batch, classes = data.shape
        check_holds_positions(self.dtype, classes)
        drawn = choosing.with_odds(scope.draw_key(), P.cast(data, np.float64), math.prod(self.shape))
        results = [P.cast(drawn, self.dtype)]
        if self.get_prob:
            results.append(in_floats(P.log)(P.gather(data, drawn, -1)))
        return [self.boxed(P.reshape(result, (*batch, *self.shape))) for result in results]


@operator("_sample_multinomial_counts")
class MultinomialCounts(Operator):
    """Counts each class in n trials, `shape` times for each line of probabilities along the last axis of p."""

    inputs = ("n", "p")
    shape: tuple[int, ...] = attr((), minimum=0)
    ctx: str = ""
    dtype: np.dtype = FLOAT32

    def lower(self, n: Value, p: Value, *, scope: Scope) -> Value:
        expect(p.ndim > 0 and n.shape == p.shape[:-1], "p must have the shape of n, and then an axis of classes")
        n, p = P.stop_gradient(n), P.cast(P.stop_gradient(p), np.float64)
        p = P.check(p, p >= 0, f"{self.name}: probabilities must be at least 0", MXNetError)
        n = P.check(n, n >= 0, f"{self.name}: n must be at least 0", MXNetError)
        p = P.check(p, P.reduce_sum(p, -1) > 0, f"{self.name}: probabilities must have a positive sum", MXNetError)
        spread = n.shape + (1,) * len(self.shape)
        trials = P.broadcast_to(P.reshape(n, spread), n.shape + self.shape)
        return P.cast(choosing.counts(scope.draw_key(), trials, P.reshape(p, (*spread, p.shape[-1]))), self.dtype)


@operator("_shuffle", "shuffle")
class Shuffle(SameShape):
    """The slices along the first axis, in random order."""

    def lower(self, data: Value, *, scope: Scope) -> Value:
        expect(data.ndim > 0, "a scalar cannot be shuffled")
        return P.take(data, P.argsort(_random_bits(scope, data.shape[:1]), 0))


@operator("_sample_unique_zipfian")
class UniqueZipfian(Operator):
    """Rows of different classes below `range_max`, drawn log-uniformly, and how many draws each row took."""

    fixed_dtype = INT64
    inputs = ()
    outputs = numbered(2)
    range_max: int = attr(minimum=1)
    shape: tuple[int, ...] = attr(minimum=1)

    def lower(self, *, scope: Scope) -> Sequence[Value]:
        expect(len(self.shape) == 2 and self.shape[1] <= self.range_max, "shape must be (rows, at most range_max)")
        return choosing.without_repeats(scope.draw_key(), self._classes, *self.shape)

    def _classes(self, noise: Value) -> Value:
        return P.minimum(P.cast(P.expm1(noise * math.log(self.range_max + 1)), np.int64), self.range_max - 1)
