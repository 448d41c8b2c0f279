"""Making arrays: from values, filled with a number, or on another library's memory."""

from __future__ import annotations

import operator
import weakref
from typing import Any

import numpy as np

import mxnet
from mxnet._support.types import DTypeLike, Shape, ShapeLike
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError, as_dtype, as_numbers, numeric_types
from mxnet.context import Context, backend_for, cpu, gpu, gpu_backend, resolve
from mxnet.ndarray import _capsules
from mxnet.ndarray.dispatch import functions
from mxnet.ndarray.indexing import as_numpy
from mxnet.ndarray.ndarray import NDArray
from mxnet.util import is_np_shape
from regluon.runtime import CPU

DType = DTypeLike | None
Place = Context | None
_TAKEN_OVER: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()
_DLPACK_GPUS = (2, 10)
"""DLPack's numbers for CUDA's and ROCm's memory."""


def array(source_array: Any, ctx: Place = None, dtype: DType = None) -> NDArray:
    """Copy anything array-like. The dtype defaults to float32, unless the source is an NDArray or is sparse."""
    if isinstance(source_array, NDArray) and source_array._is_dense:
        dtype = source_array.dtype if dtype is None else dtype
        if modes.recording or modes.tracer or source_array.backend is not CPU:
            return functions["Cast"](source_array, dtype=as_dtype(dtype), ctx=resolve(ctx))
    elif isinstance(source_array, NDArray) or hasattr(source_array, "tocsr"):
        return mxnet.nd.sparse.array(source_array, ctx, dtype)
    return NDArray.wrap(as_numpy(source_array, as_dtype(dtype)), resolve(ctx))


def as_shape(shape: ShapeLike) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


def _allocate(shape: ShapeLike, ctx: Place, dtype: DType, fill: int | None = None) -> NDArray:
    ctx = resolve(ctx)
    try:
        sizes = as_shape(shape)
        if fill is not None and (not sizes or 0 in sizes) and not is_np_shape():
            raise ValueError("0 and () mean unknown, unless mx.np_shape() is on")
        if min(sizes, default=0) < 0:
            raise ValueError("a size is negative")
        values = backend_for(ctx).allocate(sizes, as_dtype(dtype))
    except (TypeError, ValueError, MemoryError) as error:
        raise MXNetError(f"cannot make an array of shape {shape}: {error}") from None
    if fill is not None:
        values.fill(fill)
    return NDArray.wrap(values, ctx)


def empty(shape: ShapeLike, ctx: Place = None, dtype: DType = None, stype: str | None = None) -> NDArray:
    """An array whose values are not set."""
    if stype not in (None, "default"):
        return mxnet.nd.sparse.empty(stype, shape, ctx, dtype)
    return _allocate(shape, ctx, dtype)


def zeros(
    shape: ShapeLike, ctx: Place = None, dtype: DType = None, stype: str | None = None, **kwargs: object
) -> NDArray:
    """An array of zeros."""
    if stype not in (None, "default"):
        return mxnet.nd.sparse.zeros(stype, shape, ctx, dtype, **kwargs)
    if kwargs or modes.recording:
        return functions["_zeros"](shape=shape, ctx=ctx, dtype=dtype, **kwargs)
    return _allocate(shape, ctx, dtype, fill=0)


def ones(shape: ShapeLike, ctx: Place = None, dtype: DType = None, **kwargs: object) -> NDArray:
    """An array of ones."""
    if kwargs or modes.recording:
        return functions["_ones"](shape=shape, ctx=ctx, dtype=dtype, **kwargs)
    return _allocate(shape, ctx, dtype, fill=1)


def full(
    shape: ShapeLike, val: object, ctx: Place = None, dtype: DType = np.float32, out: NDArray | None = None
) -> NDArray:
    """An array filled with `val`."""
    if out is None and modes.tracer and isinstance(val, numeric_types):
        return functions["_full"](shape=shape, value=val, dtype=as_dtype(dtype))
    out = empty(shape, ctx, dtype) if out is None else out
    out[:] = val
    return out


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Place = None,
    dtype: DType = np.float32,
) -> NDArray:
    """Values from `start` up to, but without, `stop`, each `repeat` times. `infer_range` has no effect."""
    return functions["_arange"](start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=as_dtype(dtype))


def linspace(
    start: float, stop: float, num: int, endpoint: bool = True, ctx: Place = None, dtype: DType = np.float32
) -> NDArray:
    """`num` evenly spaced values."""
    return functions["_linspace"](start=start, stop=stop, num=num, endpoint=endpoint, ctx=ctx, dtype=as_dtype(dtype))


def eye(N: int, M: int = 0, k: int = 0, ctx: Place = None, dtype: DType = None, **kwargs: object) -> NDArray:
    """A matrix with ones on its `k`-th diagonal. It is square if `M` is 0."""
    return functions["_eye"](N=N, M=M, k=k, ctx=ctx, dtype=as_dtype(dtype), **kwargs)


def _share(values: np.ndarray, kind: type[NDArray]) -> NDArray:
    if not (values.flags.c_contiguous and values.flags.aligned):
        raise ValueError("only the memory of a C-contiguous, aligned array can be shared")
    as_dtype(values.dtype)
    result = kind.wrap(as_numbers(values), resolve(cpu()))
    result.lend()
    return result


def from_numpy(ndarray: np.ndarray, zero_copy: bool = True, array_cls: type[NDArray] = NDArray) -> NDArray:
    """An array with the same dtype. With `zero_copy` it takes over the memory, and `ndarray` becomes read-only.

    Memory that its owner made read-only is copied.
    """
    if zero_copy and _TAKEN_OVER.get(id(ndarray)) is ndarray:
        ndarray.flags.writeable = True
    if not (zero_copy and ndarray.flags.writeable):
        return array_cls.wrap(as_numpy(ndarray, as_dtype(ndarray.dtype)), resolve(None))
    result = _share(ndarray.view(np.ndarray), array_cls)
    ndarray.flags.writeable, _TAKEN_OVER[id(ndarray)] = False, ndarray
    return result


def from_dlpack(dlpack: Any) -> NDArray:
    """An array on the memory of a DLPack capsule, or of any object that has `__dlpack__`.

    It is read-only if the owner says so. A capsule of the first protocol, which cannot say, counts as writable.
    """
    if isinstance(dlpack, NDArray) and dlpack.backend is not CPU:
        return NDArray(dlpack)
    if isinstance(dlpack, NDArray | np.ndarray):
        return _share(dlpack.lend() if isinstance(dlpack, NDArray) else dlpack.view(np.ndarray), NDArray)
    source = dlpack if hasattr(dlpack, "__dlpack__") else _capsules.Capsule(dlpack)
    kind, number = source.__dlpack_device__()
    if kind in _DLPACK_GPUS:
        ctx = resolve(gpu(number))
        result = NDArray.wrap(gpu_backend(number).borrow(source), ctx)
        result.storage.expose()
        return result
    return _share(_capsules.on_host(source), NDArray)


def to_dlpack_for_read(data: NDArray) -> object:
    """A DLPack capsule that shares the array's memory."""
    return data.to_dlpack_for_read()


to_dlpack_for_write = to_dlpack_for_read
