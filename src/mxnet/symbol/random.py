"""Symbols that draw anew at each call."""

from typing import Any

from numpy.typing import DTypeLike

from mxnet import _release
from mxnet._ops.samplers import NAMES, Samplers
from mxnet._support.types import ShapeLike
from mxnet.symbol.symbol import Symbol
from mxnet.symbol.symbol import functions as _functions

__all__ = NAMES
__getattr__, __dir__ = _functions.namespace(__name__, "_random_")

_samplers = Samplers(_functions)
uniform, normal, randn, randint = _samplers.uniform, _samplers.normal, _samplers.randn, _samplers.randint
poisson, exponential, gamma = _samplers.poisson, _samplers.exponential, _samplers.gamma
negative_binomial, generalized_negative_binomial = _samplers.negative_binomial, _samplers.generalized_negative_binomial
binomial, shuffle, rand_zipfian = _samplers.binomial, _samplers.shuffle, _samplers.rand_zipfian


def categorical(
    data: Symbol, shape: ShapeLike | None = None, get_prob: bool = True, dtype: DTypeLike = "int32", **kwargs: Any
) -> Symbol:
    """As for arrays, except that the log-probabilities come by default."""
    return _samplers.categorical(data, shape, get_prob, dtype=dtype, **kwargs)


multinomial = _samplers.counts if _release.MULTINOMIAL_COUNTS else categorical
