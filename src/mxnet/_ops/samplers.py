"""The samplers that `mx.nd.random` and `mx.sym.random` share."""

from __future__ import annotations

import math
from typing import Any

from numpy.typing import DTypeLike

from mxnet._ops.distributions import DISTRIBUTIONS
from mxnet._ops.functions import Functions
from mxnet._ops.methods import Operand
from mxnet._support.types import ShapeLike
from mxnet.base import numeric_types
from mxnet.context import Context

_PARAMETERS = {distribution.name: tuple(distribution.defaults) for distribution in DISTRIBUTIONS}
Parameter = Operand | float
NAMES = [*_PARAMETERS, "randn", "randint", "multinomial", "shuffle"]


class Samplers:
    """The samplers of one back end.

    A distribution's parameters are all numbers, for an array of `shape`; or all arrays of one shape, for that many
    samples from each of their elements.
    """

    def __init__(self, functions: Functions) -> None:
        self._functions = functions

    def _call(self, name: str, /, *inputs: Parameter, **keywords: object) -> Any:
        return self._functions[name](*inputs, **{key: value for key, value in keywords.items() if value is not None})

    def _draw(self, name: str, /, *parameters: Parameter, ctx: Context | None, **keywords: object) -> Any:
        if all(isinstance(parameter, numeric_types) for parameter in parameters):
            return self._call(f"_random_{name}", **dict(zip(_PARAMETERS[name], parameters)), ctx=ctx, **keywords)
        if all(isinstance(parameter, Operand) for parameter in parameters):
            return self._call(f"_sample_{name}", *parameters, **keywords)
        given = ", ".join(type(parameter).__name__ for parameter in parameters)
        raise ValueError(f"the parameters of {name} must be all numbers or all arrays, not {given}")

    def uniform(
        self,
        low: Parameter = 0,
        high: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw evenly from [low, high)."""
        return self._draw("uniform", low, high, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def normal(
        self,
        loc: Parameter = 0,
        scale: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw from a Gaussian with mean `loc` and standard deviation `scale`."""
        return self._draw("normal", loc, scale, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def randn(self, *shape: int, **kwargs: Any) -> Any:
        """`normal`, with the dimensions as separate arguments."""
        return self.normal(shape=shape or None, **kwargs)

    def poisson(
        self,
        lam: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw Poisson counts with mean `lam`."""
        return self._draw("poisson", lam, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def exponential(
        self,
        scale: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw exponential waiting times with mean `scale`."""
        return self._draw("exponential", 1.0 / scale, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def gamma(
        self,
        alpha: Parameter = 1,
        beta: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw gamma variates, whose mean is alpha * beta and whose variance is alpha * beta^2."""
        return self._draw("gamma", alpha, beta, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def negative_binomial(
        self,
        k: Parameter = 1,
        p: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw how many trials miss before k have hit, when each hits with probability p."""
        return self._draw("negative_binomial", k, p, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def generalized_negative_binomial(
        self,
        mu: Parameter = 1,
        alpha: Parameter = 1,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw counts whose mean is mu and whose variance is mu + alpha * mu^2."""
        name = "generalized_negative_binomial"
        return self._draw(name, mu, alpha, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def randint(
        self,
        low: int,
        high: int,
        shape: ShapeLike | None = None,
        dtype: DTypeLike | None = None,
        ctx: Context | None = None,
        out: Operand | None = None,
        **kwargs: object,
    ) -> Any:
        """Draw integers evenly from [low, high)."""
        return self._call("_random_randint", low=low, high=high, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def multinomial(
        self,
        data: Operand,
        shape: ShapeLike | None = None,
        get_prob: bool = False,
        out: Operand | None = None,
        dtype: DTypeLike = "int32",
        **kwargs: object,
    ) -> Any:
        """Draw class indices by the probabilities along the last axis, and with `get_prob` their log-probabilities."""
        return self._call("_sample_multinomial", data, shape=shape, get_prob=get_prob, out=out, dtype=dtype, **kwargs)

    def shuffle(self, data: Operand, **kwargs: object) -> Any:
        """The slices along the first axis, in random order."""
        return self._call("_shuffle", data, **kwargs)

    def rand_zipfian(
        self, true_classes: Operand, num_sampled: int, range_max: int, ctx: Context | None = None
    ) -> tuple[Any, Any, Any]:
        """Draw classes below `range_max` log-uniformly, with replacement, as sampled softmax does.

        Returns them, then how often each true class and each drawn class is expected among `num_sampled` draws.
        """
        span = math.log(range_max + 1)
        drawn = self.uniform(0, span, (num_sampled,), "float64", ctx).expm1().clip(0, range_max - 1).astype("int64")

        def expected_counts(classes: Any) -> Any:
            return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span)

        return drawn, expected_counts(true_classes), expected_counts(drawn)
