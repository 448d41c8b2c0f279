"""Functions of `mx.nd` that choose among operators, or prepare their arguments."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._ops import methods
from mxnet._ops.casts import AllFinite, MultiAllFinite
from mxnet._ops.functions import Function
from mxnet.base import numeric_types
from mxnet.context import opened_gpus
from mxnet.ndarray.creation import array
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.ndarray import NDArray
from regluon.runtime.deferred import settle_all

Operand = NDArray | float


def _binary(name: str, operation: methods.Binary, on_numbers: Callable[..., object]) -> Function:
    def function(lhs: Operand, rhs: Operand) -> Any:
        if isinstance(lhs, NDArray):
            return lhs._combine(operation, rhs)
        if isinstance(rhs, NDArray):
            return rhs._combine(operation, lhs, True)
        if not (isinstance(lhs, numeric_types) and isinstance(rhs, numeric_types)):
            raise TypeError(f"{name} takes NDArrays and numbers, not {type(lhs).__name__} and {type(rhs).__name__}")
        result = on_numbers(lhs, rhs)
        return int(result) if isinstance(result, bool | np.bool_) else result

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Elementwise `{name}` of two arrays or numbers, with broadcasting."
    return function


add = _binary("add", methods.ADD, operator.add)
subtract = _binary("subtract", methods.SUBTRACT, operator.sub)
multiply = _binary("multiply", methods.MULTIPLY, operator.mul)
divide = true_divide = _binary("divide", methods.DIVIDE, operator.truediv)
modulo = _binary("modulo", methods.MODULO, operator.mod)
maximum = _binary("maximum", methods.MAXIMUM, max)
minimum = _binary("minimum", methods.MINIMUM, min)
equal = _binary("equal", methods.EQUAL, operator.eq)
not_equal = _binary("not_equal", methods.NOT_EQUAL, operator.ne)
greater = _binary("greater", methods.GREATER, operator.gt)
greater_equal = _binary("greater_equal", methods.GREATER_EQUAL, operator.ge)
lesser = _binary("lesser", methods.LESSER, operator.lt)
lesser_equal = _binary("lesser_equal", methods.LESSER_EQUAL, operator.le)
logical_and = _binary("logical_and", methods.AND, np.logical_and)
logical_or = _binary("logical_or", methods.OR, np.logical_or)
logical_xor = _binary("logical_xor", methods.XOR, np.logical_xor)
_power = _binary("power", methods.POWER, operator.pow)


def power(base: Operand, exp: Operand) -> Any:
    """`base` raised to `exp`, for arrays or numbers, with broadcasting."""
    return _power(base, exp)


def concatenate(arrays: Sequence[NDArray], axis: int = 0, always_copy: bool = True) -> NDArray:
    """Join arrays along an axis. With `always_copy=False`, a lone array is returned itself."""
    if len(arrays) == 1 and not always_copy:
        return arrays[0]
    return functions["Concat"](*arrays, dim=axis)


def moveaxis(tensor: NDArray, source: int | Sequence[int], destination: int | Sequence[int]) -> NDArray:
    """A copy with some axes moved to new positions, and the rest in their old order."""
    # Moving the axes of an empty array whose sizes number its axes spells out the permutation.
    order = np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape
    return tensor.transpose(axes=order)


def split_v2(ary: NDArray, indices_or_sections: int | Sequence[int], axis: int = 0, squeeze_axis: bool = False) -> Any:
    """Split along an axis, into a number of equal parts or at the given indices."""
    return ary.split_v2(indices_or_sections, axis, squeeze_axis)


def histogram(a: NDArray, bins: int | NDArray = 10, range: tuple[float, float] | None = None) -> Sequence[NDArray]:
    """The counts in each bin, and the bins' edges. `bins` is a count or the edges themselves."""
    if isinstance(bins, NDArray):
        return functions["_histogram"](a, bins)
    if not isinstance(bins, int | np.integer):
        raise ValueError("bins must be an integer or an NDArray")
    if range is None:
        return tuple(array(part, a.context) for part in np.histogram(a.host_values(), bins))
    return functions["_histogram"](a, bin_cnt=bins, range=range)


def onehot_encode(indices: NDArray, out: NDArray) -> NDArray:
    """Fill each row of `out` with zeros, and a one at that row's index."""
    return functions["one_hot"](indices, depth=out.shape[-1], dtype=out.dtype, out=out)


def waitall() -> None:
    """Wait until every call has finished."""
    settle_all()
    for backend in opened_gpus:
        backend.wait()


def _finiteness_check(name: str) -> Function:
    @functools.wraps(functions[name])
    def check(*args: object, init_output: bool = True, out: NDArray | None = None, **kwargs: object) -> Any:
        if init_output or out is None:
            return functions[name](*args, out=out, **kwargs)
        return functions["elemwise_mul"](out, functions[name](*args, **kwargs), out=out)

    return check


# With init_output=False these keep a 0 that `out` already holds, so that several calls give one verdict.
all_finite, multi_all_finite = _finiteness_check(AllFinite.name), _finiteness_check(MultiAllFinite.name)
