"""DLPack's structures, and the makers of the functions that exchange arrays through it."""

from __future__ import annotations

import ctypes
import enum
from collections.abc import Callable

import numpy as np

from mxnet import ndarray as nd
from mxnet.ndarray import NDArray

DLDeviceType = enum.IntEnum(  # type: ignore[misc]
    "DLDeviceType",
    {"DLCPU": 1, "DLGPU": 2, "DLCPUPINNED": 3, "DLOPENCL": 4, "DLVULKAN": 7, "DLMETAL": 8, "DLVPI": 9, "DLROCM": 10}
    | {"DLEXTDEV": 12},
)


class DLContext(ctypes.Structure):
    _fields_ = (("device_type", ctypes.c_int), ("device_id", ctypes.c_int))


class DLDataType(ctypes.Structure):
    _fields_ = (("type_code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("ctx", DLContext),
        ("ndim", ctypes.c_int),
        ("dtype", DLDataType),
        *((name, ctypes.POINTER(ctypes.c_int64)) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    )


class DLManagedTensor(ctypes.Structure):
    _fields_ = (
        ("dl_tensor", DLTensor),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, ctypes.c_void_p)),
    )


def _as_class(array: NDArray, array_cls: type[NDArray]) -> NDArray:
    return array.as_np_ndarray() if array_cls._is_numpy else array


def ndarray_from_dlpack(array_cls: type[NDArray]) -> Callable[[object], NDArray]:
    """`nd.from_dlpack`, for classic arrays or those of `mx.np`."""
    return lambda dlpack: _as_class(nd.from_dlpack(dlpack), array_cls)


def ndarray_from_numpy(
    array_cls: type[NDArray], array_create_fn: Callable[..., NDArray]
) -> Callable[[np.ndarray, bool], NDArray]:
    """`nd.from_numpy`, for either class of arrays. `array_create_fn` makes the copies that are asked for."""

    def from_numpy(ndarray: np.ndarray, zero_copy: bool = True) -> NDArray:
        return (
            _as_class(nd.from_numpy(ndarray), array_cls) if zero_copy else array_create_fn(ndarray, dtype=ndarray.dtype)
        )

    return from_numpy


def ndarray_to_dlpack_for_read() -> Callable[[NDArray], object]:
    """The function that makes a capsule of an array. Calls are synchronous, so it serves for writing too."""
    return nd.to_dlpack_for_read


ndarray_to_dlpack_for_write = ndarray_to_dlpack_for_read
