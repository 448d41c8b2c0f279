"""Comparing arrays, with tolerances that follow their precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet._support.coerce import as_numpy
from mxnet._support.types import Shape
from mxnet.ndarray import NDArray

Tolerance = float | dict[np.dtype, float] | None
"""One number, one for each dtype, or None for the default."""

_EXACT_TYPES = ("bool", "int8", "uint8", "int32", "uint32", "int64", "uint64")


def _by_dtype(half: float, single: float, double: float, exact: Sequence[str] = _EXACT_TYPES) -> dict[np.dtype, float]:
    table = {"float16": half, "float32": single, "float64": double, **dict.fromkeys(exact, 0)}
    return {np.dtype(name): value for name, value in table.items()}


def default_rtols() -> dict[np.dtype, float]:
    """Relative tolerance for each dtype."""
    return _by_dtype(1e-2, 1e-4, 1e-5)


def default_atols() -> dict[np.dtype, float]:
    """Absolute tolerance for each dtype."""
    return _by_dtype(1e-1, 1e-3, 1e-20)


def default_numeric_eps() -> dict[np.dtype, float]:
    """Finite-difference step for each dtype: powers of two, so that taking the step rarely rounds."""
    return _by_dtype(2.0**-6, 2.0**-9, 2.0**-14, exact=())


def effective_dtype(dat: np.ndarray | NDArray) -> np.dtype:
    """The precision that an array was computed in, which on a CPU is its dtype."""
    return np.dtype(dat.dtype)


def get_tolerance(dat: np.ndarray | NDArray, tol: Tolerance, default_tol: dict[np.dtype, float]) -> float:
    """Resolve `tol`, which is a number, a table by `np.dtype` or None, for the array `dat`."""
    if tol is not None and not isinstance(tol, dict):
        return tol
    return (default_tol | (tol or {})).get(effective_dtype(dat), 0)


def get_tols(x: ArrayLike, y: ArrayLike, rtol: Tolerance, atol: Tolerance) -> tuple[float, float]:
    """The (rtol, atol) that suit the less precise of two arrays."""
    pair = [value if isinstance(value, NDArray) else np.asarray(value) for value in (x, y)]
    rtols, atols = default_rtols(), default_atols()
    return max(get_tolerance(v, rtol, rtols) for v in pair), max(get_tolerance(v, atol, atols) for v in pair)


def get_atol(atol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """`atol`, or the dtype's default."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: DTypeLike = np.float64) -> float:
    """`rtol`, or the dtype's default."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may be out of tolerance: none by default."""
    return etol or 0


def same(a: ArrayLike, b: ArrayLike) -> bool:
    """Whether shapes and elements are equal."""
    return np.array_equal(as_numpy(a), as_numpy(b))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Whether a write to one array shows in all of the other."""
    original = array1.asnumpy()
    if not same(original, array2):
        return False
    array1[:] = original == 0  # Differs from the original everywhere, in any dtype.
    followed = same(array1, array2)
    array1[:] = original
    return followed


def checkShapes(a: ArrayLike, b: ArrayLike) -> None:
    """Assert that two arrays have one shape."""
    if np.shape(a) != np.shape(b):
        raise AssertionError(f"shapes differ: {np.shape(a)} and {np.shape(b)}")


def locationError(a: np.ndarray, b: np.ndarray, index: Shape, names: Sequence[str], maxError: bool = False) -> str:
    """A line that shows both arrays' values at `index`."""
    return f"{'largest error ' if maxError else ''}at {index}: {names[0]}={a[index]} and {names[1]}={b[index]}"


def _expect_close(a: ArrayLike, b: ArrayLike, close: np.ndarray, share: float, names: Sequence[str], most: int) -> None:
    """Raise if more than a share `share` of the elements is not `close`, listing up to `most`."""
    wrong = np.argwhere(~close)
    if len(wrong) > share * close.size:
        left, right = np.broadcast_arrays(as_numpy(a), as_numpy(b))
        places = "".join(f"\n  {locationError(left, right, tuple(index), names)}" for index in wrong[:most].tolist())
        raise AssertionError(f"{names[0]} and {names[1]} differ in {len(wrong)} of {close.size} elements:{places}")


def _close(a: ArrayLike, b: ArrayLike, rtol: Tolerance, atol: Tolerance, equal_nan: bool) -> np.ndarray:
    left, right = as_numpy(a), as_numpy(b)
    equal = np.asarray(np.equal(left, right))  # Often true throughout, and far cheaper to find for large arrays.
    return equal if equal.all() else np.asarray(np.isclose(left, right, *get_tols(a, b, rtol, atol), equal_nan))


def almost_equal(
    a: ArrayLike,
    b: ArrayLike,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether |a - b| <= atol + rtol * |b| everywhere. Tolerances left out are those of float64."""
    if not use_broadcast:
        checkShapes(a, b)
    return bool(_close(a, b, get_rtol(rtol), get_atol(atol), equal_nan).all())


def assert_almost_equal_with_err(
    a: ArrayLike,
    b: ArrayLike,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """As `assert_almost_equal`, but a share `etol` of the elements may be out of tolerance, or NaN."""
    if not get_etol(etol) > 0:
        return assert_almost_equal(a, b, rtol, atol, names, equal_nan, mismatches=mismatches)
    _expect_close(a, b, _close(a, b, rtol, atol, equal_nan=False), get_etol(etol), names, mismatches[0])


def assert_almost_equal(
    a: ArrayLike,
    b: ArrayLike,
    rtol: Tolerance = None,
    atol: Tolerance = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """Assert |a - b| <= atol + rtol * |b| everywhere, listing up to `mismatches[0]` offenders.

    Tolerances left out follow the dtypes, and booleans have none. Two `mx.nd` arrays of one dtype must have one shape,
    as must two arrays of booleans. Others may broadcast.
    """
    dtypes = {np.dtype(each.dtype) if hasattr(each, "dtype") else None for each in (a, b)}
    alike = len(dtypes) == 1 and all(isinstance(each, NDArray) and each.as_nd_ndarray() is each for each in (a, b))
    if booleans := dtypes == {np.dtype(bool)}:
        rtol = atol = 0
    if not use_broadcast or alike or (booleans and np.shape(a) and np.shape(b)):
        checkShapes(a, b)
    _expect_close(a, b, _close(a, b, rtol, atol, equal_nan), 0, names, mismatches[0])


def assert_allclose(a: ArrayLike, b: ArrayLike, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal` with the defaults of `numpy.testing.assert_allclose`."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: ArrayLike, b: ArrayLike, rtol: Tolerance = None, atol: Tolerance = None, names: Sequence[str] = ("a", "b")
) -> None:
    """As `assert_almost_equal`, skipping the positions where either array is NaN."""
    a, b = as_numpy(a), as_numpy(b)
    checkShapes(a, b)
    known = ~(np.isnan(a) | np.isnan(b))
    assert_almost_equal(np.where(known, a, 0), np.where(known, b, 0), rtol, atol, names)


def assert_exception(
    f: Callable[..., object], exception_type: type[BaseException], *args: object, **kwargs: object
) -> None:
    """Assert that `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f} did not raise {exception_type}")


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Tolerance = None, atol: Tolerance = None) -> None:
    """Compare two nests of tuples array by array, skipping whatever is None on either side."""
    if isinstance(t1, (tuple, list)) and t2 is not None:
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)
