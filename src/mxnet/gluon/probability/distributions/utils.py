"""Formulas that several distributions share, and the helpers that MXNet offers beside them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy

from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet._support.types import Shape
from mxnet.base import numeric_types
from mxnet.numpy import ndarray
from mxnet.numpy._types import Size

__all__ = [
    "cached_property", "constraint_check", "digamma", "erf", "erfinv", "gammaln", "logit2prob", "prob2logit",
    "sample_n_shape_converter",
]  # fmt: skip

Operand = ndarray | float


def as_shape(size: Size) -> Shape:
    return () if size is None else (size,) if isinstance(size, int) else tuple(size)


def sample_n_shape_converter(size: Size) -> Shape | None:
    """`size`, after the code -2 by which MXNet's samplers put it before the parameters' shape."""
    return None if size is None else (-2, *as_shape(size))


def softplus(x: ndarray) -> ndarray:
    return npx.activation(x, "softrelu")


def weighted(weight: ndarray, logarithm: ndarray) -> ndarray:
    """The product, in which a weight of zero cancels an infinite logarithm."""
    return weight * np.where((weight == 0) & np.isinf(logarithm), 0, logarithm)


def xlogy(x: ndarray, y: ndarray) -> ndarray:
    """x log(y), which is 0 where both are."""
    return x * np.log(np.where((x == 0) & (y == 0), 1, y))


def log_beta(a: ndarray, b: Operand) -> ndarray:
    return npx.gammaln(a) + npx.gammaln(b) - npx.gammaln(a + b)


def sum_right_most(x: ndarray, ndim: int) -> ndarray:
    return np.sum(x, axis=tuple(range(-ndim, 0))) if ndim else x


def prob2logit(prob: Operand, binary: bool = True) -> ndarray:
    """The log-odds, or without `binary` the logarithm. Probabilities of 0 and 1 are first moved inside by a step."""
    step = float(numpy.finfo("float32").eps)
    inside = np.clip(np.asarray(prob), step, 1 - step)
    return np.log(inside) - np.log1p(-inside) if binary else np.log(inside)


def logit2prob(logit: Operand, binary: bool = True) -> ndarray:
    """The sigmoid, or without `binary` the softmax along the last axis."""
    return npx.sigmoid(logit) if binary else npx.softmax(logit, axis=-1)


def _maker(name: str) -> Callable[[], Callable[[Operand], Operand]]:
    def function(x: Operand) -> Operand:
        if isinstance(x, numeric_types):
            return getattr(npx, name)(np.array(x, "float64")).item()
        return getattr(npx, name)(x)

    return lambda: function


digamma, erf, erfinv, gammaln = map(_maker, ("digamma", "erf", "erfinv", "gammaln"))
"""Each returns the function of `mx.npx`, extended to numbers."""


def constraint_check() -> Callable[[ndarray | bool, str], Operand]:
    """A function of a condition and a message. It gives 1 if the condition holds everywhere, and else raises."""

    def check(condition: ndarray | bool, err_msg: str) -> Operand:
        if isinstance(condition, ndarray):
            return npx.constraint_check(condition, err_msg)
        if not condition:
            raise ValueError(err_msg)
        return 1

    return check
