"""Narrow types: what their products are summed in, and how a sum becomes narrow again."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from regluon.ir import Value
from regluon.primitives.elementwise import cast, clip, rint

INT8, UINT8, INT16, INT32, FLOAT32 = map(np.dtype, (np.int8, np.uint8, np.int16, np.int32, np.float32))


def is_byte(dtype: np.dtype) -> bool:
    return dtype.itemsize == 1 and dtype.kind in "iu"


def accumulator(dtype: np.dtype) -> np.dtype:
    """The type in which products of `dtype` are summed: int32 for bytes and int16, float32 for 16-bit floats."""
    if dtype.itemsize > 2:
        return dtype
    return INT32 if is_byte(dtype) or dtype == INT16 else dtype if dtype.kind in "biu" else FLOAT32


def can_multiply(a: np.dtype, b: np.dtype) -> bool:
    """A product's operands have one type, except that signed and unsigned bytes may meet."""
    return a == b or (is_byte(a) and is_byte(b))


def multiply_matrices(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a @ b, in the accumulator's type."""
    if a.dtype.itemsize > 2:
        return a @ b
    if accumulator(a.dtype) == INT32:  # Exact, and quicker than NumPy's product of integers.
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(INT32)
    return a.astype(accumulator(a.dtype), copy=False) @ b.astype(accumulator(b.dtype), copy=False)


def saturate(x: Value, dtype: DTypeLike) -> Value:
    """Floats as the nearest values of a short integer type. Ties go to the even one, and NaN gives 0."""
    limits = np.iinfo(np.dtype(dtype).name)
    return cast(rint(clip(x, limits.min, limits.max)), dtype)
