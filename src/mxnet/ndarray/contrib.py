"""Control flow, tests for special values, and the contributed operators."""

from mxnet.ndarray._updates import *  # noqa: F403
from mxnet.ndarray.control_flow import cond, foreach, while_loop  # noqa: F401
from mxnet.ndarray.dispatch import functions as _functions
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.random import rand_zipfian  # noqa: F401

__getattr__, __dir__ = _functions.namespace(__name__, "_contrib_")


def isnan(data: NDArray) -> NDArray:
    """1 where an element is NaN, else 0."""
    return data != data


def isinf(data: NDArray) -> NDArray:
    """1 where an element is infinite, else 0."""
    return (data == data) - isfinite(data)


def isfinite(data: NDArray) -> NDArray:
    """1 where an element is neither infinite nor NaN, else 0."""
    return data - data == 0
