"""Questions about element types, with answers that hold for bfloat16 too.

NumPy gets that type from `ml_dtypes`, and does not count it among its floats. The library is slow to import, so it is
loaded only when bfloat16 is asked for.
"""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import DTypeLike


@functools.cache
def bfloat16() -> np.dtype:
    import ml_dtypes

    return np.dtype(ml_dtypes.bfloat16)


def dtype_named(name: str) -> np.dtype:
    return bfloat16() if name == "bfloat16" else np.dtype(name)


def is_bfloat16(dtype: np.dtype) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: np.dtype) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_half(dtype: np.dtype) -> bool:
    """float16 or bfloat16. Numbers are stored in these, but summed in float32."""
    return dtype.itemsize == 2 and is_float(dtype)


def kind_of(dtype: np.dtype) -> str:
    """NumPy's letter: f, i, u or b."""
    return "f" if is_float(dtype) else dtype.kind


def finfo(dtype: DTypeLike) -> np.finfo:
    if not is_bfloat16(np.dtype(dtype)):
        return np.finfo(np.dtype(dtype).name)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)


def promote_types(a: DTypeLike, b: DTypeLike) -> np.dtype:
    """As NumPy's. Beside another type, bfloat16 counts as float32, the narrowest of NumPy's that holds it."""
    pair = np.dtype(a), np.dtype(b)
    if pair[0] == pair[1]:
        return pair[0]
    return np.promote_types(*[np.float32 if is_bfloat16(dtype) else dtype for dtype in pair])
