"""Comparing arrays, with tolerances that follow their precision."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._support.coerce import as_numpy
from mxnet._support.types import Shape
from mxnet.ndarray import NDArray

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


def effective_dtype(dat: Any) -> np.dtype:
    """The precision that an array was computed in, which on a CPU is its dtype."""
    return np.dtype(dat.dtype)


def get_tolerance(dat: Any, tol: float | dict | None, default_tol: dict[np.dtype, float]) -> float:
    """Resolve `tol`, which is a number, a table by `np.dtype` or None, for the array `dat`."""
    if tol is not None and not isinstance(tol, dict):
        return tol
    return (default_tol | (tol or {})).get(effective_dtype(dat), 0)


def get_tols(x: Any, y: Any, rtol: float | dict | None, atol: float | dict | None) -> tuple[float, float]:
    """The (rtol, atol) that suit the less precise of two arrays."""
    pair = [value if hasattr(value, "dtype") else np.asarray(value) for value in (x, y)]
    return (
        max(get_tolerance(value, rtol, default_rtols()) for value in pair),
        max(get_tolerance(value, atol, default_atols()) for value in pair),
    )


def get_atol(atol: float | None = None, dtype: Any = np.float64) -> float:
    """`atol`, or the dtype's default."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: Any = np.float64) -> float:
    """`rtol`, or the dtype's default."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """The share of elements that may be out of tolerance: none by default."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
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


def checkShapes(a: Any, b: Any) -> None:
    """Assert that two arrays have one shape."""
    if np.shape(a) != np.shape(b):
        raise AssertionError(f"shapes differ: {np.shape(a)} and {np.shape(b)}")


def _close(a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool) -> np.ndarray:
    rtol, atol = get_tols(a, b, rtol, atol)
    left, right = as_numpy(a), as_numpy(b)
    equal = np.asarray(np.equal(left, right))  # Often true throughout, and far cheaper to find for large arrays.
    return equal if equal.all() else np.isclose(left, right, rtol=rtol, atol=atol, equal_nan=equal_nan)


def locationError(a: np.ndarray, b: np.ndarray, index: Shape, names: Sequence[str], maxError: bool = False) -> str:
    """A line that shows both arrays' values at `index`."""
    return f"{'largest error ' if maxError else ''}at {index}: {names[0]}={a[index]} and {names[1]}={b[index]}"


def _report(a: Any, b: Any, close: np.ndarray, tolerances: tuple[float, float], names: Sequence[str], most: int) -> str:
    left, right = np.broadcast_arrays(as_numpy(a), as_numpy(b))
    wrong = np.argwhere(~close)
    lines = [
        f"{names[0]} and {names[1]} differ in {len(wrong)} of {close.size} elements "
        f"(rtol={tolerances[0]}, atol={tolerances[1]}, shape {close.shape}):"
    ]
    lines += [f"  {locationError(left, right, tuple(index), names)}" for index in wrong[:most].tolist()]
    return "\n".join(lines)


def almost_equal(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, equal_nan: bool = False, use_broadcast: bool = True
) -> bool:
    """Whether |a - b| <= atol + rtol * |b| everywhere. Tolerances left out are those of float64."""
    if not use_broadcast:
        checkShapes(a, b)
    return bool(_close(a, b, get_rtol(rtol), get_atol(atol), equal_nan).all())


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: tuple[int, int] = (10, 10),
) -> None:
    """As `assert_almost_equal`, but a share `etol` of the elements may be out of tolerance, or NaN."""
    if not get_etol(etol) > 0:
        return assert_almost_equal(a, b, rtol, atol, names, equal_nan, mismatches=mismatches)
    close = _close(a, b, rtol, atol, equal_nan=False)
    if np.count_nonzero(~close) > get_etol(etol) * close.size:
        raise AssertionError(_report(a, b, close, get_tols(a, b, rtol, atol), names, mismatches[0]))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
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
    if not use_broadcast or alike or (booleans and a.shape and b.shape):
        checkShapes(a, b)
    close = _close(a, b, rtol, atol, equal_nan)
    if not close.all():
        raise AssertionError(_report(a, b, close, get_tols(a, b, rtol, atol), names, mismatches[0]))


def assert_allclose(a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal` with the defaults of `numpy.testing.assert_allclose`."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, names: Sequence[str] = ("a", "b")
) -> None:
    """As `assert_almost_equal`, skipping the positions where either array is NaN."""
    a, b = as_numpy(a), as_numpy(b)
    checkShapes(a, b)
    known = ~(np.isnan(a) | np.isnan(b))
    assert_almost_equal(np.where(known, a, 0), np.where(known, b, 0), rtol, atol, names)


def assert_exception(f: Callable, exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Assert that `f(*args, **kwargs)` raises `exception_type`."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f} did not raise {exception_type}")


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Any = None, atol: Any = None) -> None:
    """Compare two nests of tuples array by array, skipping whatever is None on either side."""
    if t1 is None or t2 is None:
        return
    if isinstance(t1, (tuple, list)):
        for first, second in zip(t1, t2):
            compare_ndarray_tuple(first, second, rtol, atol)
    else:
        assert_almost_equal(t1, t2, rtol, atol)
