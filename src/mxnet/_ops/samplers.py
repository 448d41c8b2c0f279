"""The samplers that `mx.nd.random` and `mx.sym.random` share."""

from __future__ import annotations

import math
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from numpy.typing import DTypeLike

from mxnet._ops.distributions import DISTRIBUTIONS
from mxnet._ops.functions import Functions
from mxnet._ops.methods import Operand
from mxnet._support.types import ShapeLike
from mxnet.base import numeric_types
from mxnet.context import Context

_PARAMETERS = {distribution.name: tuple(distribution.defaults) for distribution in DISTRIBUTIONS}
NAMES = [*_PARAMETERS, "randn", "randint", "categorical", "multinomial", "shuffle"]


def _sampler(name: str, doc: str, /, **defaults: float) -> Callable[..., Any]:
    """The method that draws from one distribution, whose parameters have these names and defaults."""
    arguments = {**defaults, **dict.fromkeys(("shape", "dtype", "ctx", "out"))}

    def draw(self: Samplers, *args: object, **kwargs: object) -> Any:
        positional = dict(zip(arguments, args))
        if len(args) > len(arguments) or not positional.keys().isdisjoint(kwargs):
            raise TypeError(f"{name}() takes each of {', '.join(arguments)} at most once")
        given: dict[str, Any] = arguments | positional | kwargs
        parameters = [given.pop(key) for key in defaults]
        return self._draw(name, *([1.0 / parameters[0]] if name == "exponential" else parameters), **given)

    listed = (Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, default=value) for key, value in arguments.items())
    first, rest = Parameter("self", Parameter.POSITIONAL_ONLY), Parameter("kwargs", Parameter.VAR_KEYWORD)
    draw.__name__, draw.__qualname__, draw.__doc__ = name, f"Samplers.{name}", doc
    vars(draw)["__signature__"] = Signature([first, *listed, rest])
    return draw


class Samplers:
    """The samplers of one back end.

    A distribution's parameters are all numbers, for an array of `shape`; or all arrays of one shape, for that many
    samples from each of their elements.
    """

    def __init__(self, functions: Functions) -> None:
        self._functions = functions

    def _call(self, name: str, /, *inputs: Operand | float, **keywords: object) -> Any:
        return self._functions[name](*inputs, **{key: value for key, value in keywords.items() if value is not None})

    def _draw(self, name: str, /, *parameters: Operand | float, ctx: Context | None, **keywords: object) -> Any:
        if all(isinstance(parameter, numeric_types) for parameter in parameters):
            return self._call(f"_random_{name}", **dict(zip(_PARAMETERS[name], parameters)), ctx=ctx, **keywords)
        if all(isinstance(parameter, Operand) for parameter in parameters):
            return self._call(f"_sample_{name}", *parameters, **keywords)
        given = ", ".join(type(parameter).__name__ for parameter in parameters)
        raise ValueError(f"the parameters of {name} must be all numbers or all arrays, not {given}")

    uniform = _sampler("uniform", "Draw evenly from [low, high).", low=0, high=1)
    normal = _sampler("normal", "Draw from a Gaussian with mean `loc` and standard deviation `scale`.", loc=0, scale=1)
    poisson = _sampler("poisson", "Draw Poisson counts with mean `lam`.", lam=1)
    exponential = _sampler("exponential", "Draw exponential waiting times with mean `scale`.", scale=1)
    gamma = _sampler("gamma", "Draw gamma variates of mean alpha * beta and variance alpha * beta^2.", alpha=1, beta=1)
    binomial = _sampler("binomial", "Draw how many of n trials hit, each with probability p.", n=1, p=0.5)
    negative_binomial = _sampler(
        "negative_binomial", "Draw how many trials miss before k have hit, each with probability p.", k=1, p=1
    )
    generalized_negative_binomial = _sampler(
        "generalized_negative_binomial", "Draw counts of mean mu and variance mu + alpha * mu^2.", mu=1, alpha=1
    )

    def randn(self, *shape: int, **kwargs: object) -> Any:
        """`normal`, with the dimensions as separate arguments."""
        return self.normal(shape=shape or None, **kwargs)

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

    def categorical(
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

    def counts(
        self, n: Operand, p: Operand, shape: ShapeLike | None = None, dtype: DTypeLike = "float32", **kwargs: object
    ) -> Any:
        """Draw how often each class, along the last axis of the probabilities `p`, comes up in `n` trials."""
        return self._call("_sample_multinomial_counts", n, p, shape=shape, dtype=dtype, **kwargs)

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
