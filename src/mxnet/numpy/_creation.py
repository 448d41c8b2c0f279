"""Functions that make arrays. `dtype` defaults to float32, and `device` is another name for `ctx`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet import _release as release
from mxnet.base import as_dtype, numeric_types
from mxnet.numpy._invoke import TENSORS, invoke
from mxnet.numpy._methods import require_c_order
from mxnet.numpy._types import ArrayLike, DType, Out, Place, ShapeLike, ndarray
from mxnet.numpy.multiarray import array
from mxnet.util import dtype_from_number, is_np_default_dtype, or_default

__all__ = [
    "arange", "blackman", "copy", "empty_like", "eye", "full", "full_like", "genfromtxt", "hamming", "hanning",
    "identity", "indices", "linspace", "logspace", "ones", "ones_like", "tri", "zeros", "zeros_like",
]  # fmt: skip


def _make(operator: str, dtype: DType, ctx: Place, **attributes: object) -> ndarray:
    return invoke(operator, dtype=as_dtype(or_default(dtype)), ctx=ctx, **attributes)


def zeros(
    shape: ShapeLike, dtype: DType = None, order: str = "C", ctx: Place = None, *, device: Place = None
) -> ndarray:
    """An array of zeros."""
    require_c_order(order)
    return _make("_npi_zeros", dtype, ctx or device, shape=shape)


def ones(
    shape: ShapeLike, dtype: DType = None, order: str = "C", ctx: Place = None, *, device: Place = None
) -> ndarray:
    """An array of ones."""
    require_c_order(order)
    return _make("_npi_ones", dtype, ctx or device, shape=shape)


def full(
    shape: ShapeLike, fill_value: ArrayLike, dtype: DType = None, order: str = "C", ctx: Place = None, out: Out = None,
    *, device: Place = None,
) -> ndarray:  # fmt: skip
    """A number, or an array that broadcasts, repeated to fill `shape`. Arrays and booleans keep their dtype."""
    require_c_order(order)
    if not isinstance(fill_value, numeric_types):
        fill = fill_value if isinstance(fill_value, TENSORS) else array(fill_value, dtype)
        fill = fill if dtype is None else fill.astype(dtype)
        return invoke("_npi_broadcast_to", fill, shape=shape, ctx=ctx or device, out=out)
    if dtype is None and out is None and release.FULL_KEEPS_INTEGERS:
        dtype = dtype_from_number(fill_value)
    elif dtype is None:
        dtype = bool if isinstance(fill_value, bool | np.bool_) else getattr(out, "dtype", None)
    return _make("_full", dtype, ctx or device, shape=shape, value=fill_value, out=out)


def full_like(
    a: ArrayLike, fill_value: float, dtype: DType = None, order: str = "C", ctx: Place = None, out: Out = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """A number in the shape of `a`, and by default in its dtype."""
    require_c_order(order)
    return invoke("_npi_full_like", a, fill_value=fill_value, dtype=dtype, ctx=ctx or device, out=out)


def zeros_like(
    a: ArrayLike, dtype: DType = None, order: str = "C", ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Zeros in the shape of `a`, and by default in its dtype."""
    return full_like(a, 0, dtype, order, ctx or device, out)


def ones_like(
    a: ArrayLike, dtype: DType = None, order: str = "C", ctx: Place = None, out: Out = None, *, device: Place = None
) -> ndarray:
    """Ones in the shape of `a`, and by default in its dtype."""
    return full_like(a, 1, dtype, order, ctx or device, out)


def empty_like(
    prototype: ndarray, dtype: DType = None, order: str = "C", subok: bool = False, shape: ShapeLike | None = None
) -> ndarray:
    """An array like `prototype`, whose values are not to be relied on. `subok` has no effect."""
    if shape is None:
        return zeros_like(prototype, dtype, order)
    return zeros(shape, prototype.dtype if dtype is None else dtype, order, prototype.ctx)


def arange(
    start: float, stop: float | None = None, step: float | None = 1, dtype: DType = None, ctx: Place = None, *,
    device: Place = None,
) -> ndarray:  # fmt: skip
    """Numbers from `start` up to `stop`, `step` apart. Without `stop`, they go from 0 to `start`."""
    if step == 0:
        raise ZeroDivisionError("arange() cannot take a step of zero")
    start, stop = (0, start) if stop is None else (start, stop)
    if dtype is None and is_np_default_dtype():
        dtype = np.result_type(start, stop, step or 1)
    return _make("_npi_arange", dtype, ctx or device, start=float(start), stop=float(stop), step=float(step or 1))


def _spaced(
    operator: str, start: object, stop: object, axis: int, dtype: DType, ctx: Place, **attributes: object
) -> ndarray:
    if not (isinstance(start, numeric_types) and isinstance(stop, numeric_types) and axis in (0, -1)):
        raise NotImplementedError("start and stop must be numbers, so the result has only one axis")
    return _make(operator, dtype, ctx, start=start, stop=stop, **attributes)


def linspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: DType = None,
    axis: int = 0, ctx: Place = None, *, device: Place = None,
) -> ndarray | tuple[ndarray, float]:  # fmt: skip
    """`num` evenly spaced numbers from `start` to `stop`. With `retstep`, their spacing follows."""
    points = _spaced("_linspace", start, stop, axis, dtype, ctx or device, num=num, endpoint=endpoint)
    intervals = num - endpoint
    return (points, (stop - start) / intervals if intervals > 0 else math.nan) if retstep else points


def logspace(
    start: float, stop: float, num: int = 50, endpoint: bool = True, base: float = 10.0, dtype: DType = None,
    axis: int = 0, ctx: Place = None, *, device: Place = None,
) -> ndarray:  # fmt: skip
    """`base` to the power of `num` evenly spaced numbers from `start` to `stop`."""
    return _spaced("_npi_logspace", start, stop, axis, dtype, ctx or device, num=num, endpoint=endpoint, base=base)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: DType = None, ctx: Place = None, *, device: Place = None
) -> ndarray:
    """An N by M matrix, by default square, with ones on the diagonal that lies `k` above the main one."""
    return _make("_npi_eye", dtype, ctx or device, N=N, M=M, k=k)


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: DType = None, ctx: Place = None, *, device: Place = None
) -> ndarray:
    """An N by M matrix, by default square, with ones on and below diagonal `k`."""
    return invoke("_npi_tril", ones((N, N if M is None else M), dtype, ctx=ctx or device), k=k)


def identity(n: int, dtype: DType = None, ctx: Place = None, *, device: Place = None) -> ndarray:
    """The identity matrix of size `n`."""
    return _make("_npi_identity", dtype, ctx or device, shape=(n, n))


@release.arguments
def indices(dimensions: ShapeLike, dtype: Any = np.int32, ctx: Place = None, *, device: Place = None) -> ndarray:
    """The coordinates of each place in a grid, along a new first axis."""
    return invoke("_npi_indices", dimensions=dimensions, dtype=dtype, ctx=ctx or device)


def _window(name: str) -> Callable[..., ndarray]:
    def window(M: int, dtype: DType = None, ctx: Place = None, *, device: Place = None) -> ndarray:
        return _make(f"_npi_{name}", dtype, ctx or device, M=M)

    window.__name__ = window.__qualname__ = name
    window.__doc__ = f"The {name.title()} window of M points."
    return window


hanning, hamming, blackman = _window("hanning"), _window("hamming"), _window("blackman")


def copy(a: ArrayLike, out: Out = None) -> ndarray:
    """A copy, through which gradients flow."""
    return invoke("_np_copy", a, out=out)


def genfromtxt(*args: Any, ctx: Place = None, device: Place = None, **kwargs: Any) -> ndarray:
    """Read a table of numbers from text, with the arguments of NumPy's function."""
    return array(np.genfromtxt(*args, **kwargs), ctx=ctx or device)
