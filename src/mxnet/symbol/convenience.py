"""Functions of `mx.sym` that choose an operator, or arrange its attributes, for the caller."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from numpy.typing import DTypeLike

from mxnet._ops import methods
from mxnet._ops.attributes import parse_number
from mxnet._support.types import ShapeLike
from mxnet.base import as_dtype, numeric_types
from mxnet.symbol.symbol import Symbol, functions


def _either_side(
    operation: methods.Binary, on_numbers: Callable[[float, float], float], left: Symbol | float, right: Symbol | float
) -> Symbol | float:
    if isinstance(left, Symbol):
        return left._combine(operation, right)
    if isinstance(right, Symbol):
        return right._combine(operation, left, reflected=True)
    if isinstance(left, numeric_types) and isinstance(right, numeric_types):
        return on_numbers(left, right)
    raise TypeError(f"expected Symbols or numbers, not {type(left).__name__} and {type(right).__name__}")


def power(base: Symbol | float, exp: Symbol | float) -> Symbol | float:
    """`base ** exp`, for symbols of one shape or numbers."""
    return _either_side(methods.POWER, pow, base, exp)


def maximum(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The larger at each position, of symbols of one shape or numbers."""
    return _either_side(methods.MAXIMUM, max, left, right)


def minimum(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The smaller at each position, of symbols of one shape or numbers."""
    return _either_side(methods.MINIMUM, min, left, right)


def hypot(left: Symbol | float, right: Symbol | float) -> Symbol | float:
    """The root of the sum of squares, of symbols of one shape or numbers."""
    return _either_side(methods.HYPOT, math.hypot, left, right)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """Zeros. Unknown dimensions are inferred from how the result is used."""
    return functions["_zeros"](shape=shape, dtype=as_dtype(dtype), **kwargs)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """Ones. Unknown dimensions are inferred from how the result is used."""
    return functions["_ones"](shape=shape, dtype=as_dtype(dtype), **kwargs)


def full(shape: ShapeLike, val: float, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """`val` everywhere. Unknown dimensions are inferred from how the result is used."""
    return functions["_full"](shape=shape, value=parse_number(val), dtype=as_dtype(dtype), **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: DTypeLike | None = None, **kwargs: object) -> Symbol:
    """An N by M matrix (square if M is 0) with ones on diagonal `k`."""
    return functions["_eye"](N=N, M=M, k=k, dtype=as_dtype(dtype), **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: object,
) -> Symbol:
    """Values `step` apart, each `repeat` times. With `infer_range`, the result's use decides where they stop."""
    spacing = {"start": start, "stop": stop, "step": step, "repeat": repeat, "infer_range": infer_range}
    return functions["_arange"](**spacing, name=name, dtype=as_dtype(dtype), **kwargs)


def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, name: str | None = None, dtype: DTypeLike | None = None
) -> Symbol:
    """`num` evenly spaced values."""
    return functions["_linspace"](start=start, stop=stop, num=num, endpoint=endpoint, name=name, dtype=as_dtype(dtype))


def histogram(a: Symbol, bins: int | Symbol = 10, range: Sequence[float] | None = None, **kwargs: object) -> Symbol:
    """Counts and bin edges. `bins` is a symbol of edges, or a number of equal bins over `range`."""
    if isinstance(bins, Symbol):
        return functions["_histogram"](a, bins, **kwargs)
    if range is None:
        raise ValueError("a symbolic histogram with a number of bins needs a range")
    return functions["_histogram"](a, bin_cnt=bins, range=range, **kwargs)


def split_v2(ary: Symbol, indices_or_sections: ShapeLike, axis: int = 0, squeeze_axis: bool = False) -> Symbol:
    """Split into so many equal parts, or at the given positions."""
    return ary.split_v2(indices_or_sections, axis, squeeze_axis)
