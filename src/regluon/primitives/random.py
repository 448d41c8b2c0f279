"""Counter-based random numbers. An element depends on the key and its position alone, so draws repeat exactly."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from regluon.dtypes import finfo, promote_types
from regluon.ir import Dim, Value
from regluon.primitives.constants import iota
from regluon.primitives.elementwise import cast, cos, log, right_shift, sqrt
from regluon.primitives.views import reshape

KEY = np.dtype(np.uint64)
# The increment and the two rounds of the SplitMix64 generator (Steele, Lea and Flood, 2014).
_INCREMENT = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31


def fold_in(key: Value, counter: Value | int) -> Value:
    """Random bits, fit to be keys, one for each element of `counter`: an integer or an integer Value."""
    if isinstance(counter, Value):
        bits = key + (cast(counter, KEY) + 1) * _INCREMENT
    else:
        bits = key + (counter + 1) * _INCREMENT % 2**64
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ right_shift(bits, shift)) * multiplier
    return bits ^ right_shift(bits, _LAST_SHIFT)


def fold_in_array(keys: np.ndarray, counter: np.ndarray | int) -> np.ndarray:
    """`fold_in` on NumPy, for host steps. One of the two has an axis."""
    bits = keys + ((counter + 1) * _INCREMENT & 2**64 - 1)
    for shift, multiplier in _ROUNDS:
        bits ^= bits >> shift
        bits *= multiplier
    return bits ^ bits >> _LAST_SHIFT


def unit(bits: Value, dtype: DTypeLike) -> Value:
    """Random bits as floats in [0, 1)."""
    digits = int(finfo(dtype).nmant) + 1
    return cast(cast(right_shift(bits, 64 - digits), np.int32 if digits < 32 else np.int64), dtype) * 2.0**-digits


def unit_array(bits: np.ndarray) -> np.ndarray:
    """`unit` on NumPy, in float64."""
    return (bits >> 11).view(np.int64) * 2.0**-53


def uniform(key: Value, shape: Sequence[Dim], dtype: DTypeLike = np.float32) -> Value:
    """Floats in [0, 1)."""
    return unit(fold_in(key, reshape(iota(math.prod(shape)), shape)), dtype)


def normal(key: Value, shape: Sequence[Dim], dtype: DTypeLike = np.float32) -> Value:
    """Standard normal floats, by the Box-Muller transform."""
    wide = promote_types(dtype, np.float32)
    radius = sqrt(-2 * log(1 - uniform(fold_in(key, 0), shape, wide)))
    return cast(radius * cos(2 * math.pi * uniform(fold_in(key, 1), shape, wide)), dtype)
