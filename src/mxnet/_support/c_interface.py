"""The ctypes names of `mxnet.base`. Scripts copy the line that imports them, and most never call the library."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Sequence
from types import ModuleType
from typing import Protocol

from mxnet._support.absent import NO_C_API, Refusal, refuse_calls
from mxnet.base import MXNetError

mx_int, mx_uint, mx_int64, mx_float = ctypes.c_int, ctypes.c_uint, ctypes.c_int64, ctypes.c_float
mx_float_p = ctypes.POINTER(ctypes.c_float)

_HANDLES = """
    CachedOp CudaKernel CudaModule DataIter DataIterCreator DLPack Executor Function KVStore NDArray Op Profile RecordIO
    Rtc Symbol
"""
globals().update({f"{kind}Handle": ctypes.c_void_p for kind in _HANDLES.split()})
globals().update(refuse_calls("mxnet.base", "c_handle_array ctypes2numpy_shared get_last_ffi_error", NO_C_API))


class _RecordFile(Protocol):
    def tell(self) -> int: ...


class _Library(ModuleType):
    def MXRecordIOReaderTell(self, handle: _RecordFile, position: ctypes.c_void_p) -> int:
        """MXNet's readers had no `tell`, so its tool for indexing records, and every copy of that, calls this."""
        ctypes.cast(position, ctypes.POINTER(ctypes.c_size_t))[0] = handle.tell()
        return 0

    MXRecordIOWriterTell = MXRecordIOReaderTell

    def __getattr__(self, name: str) -> Refusal:
        if not name.startswith(("MX", "NN")):
            raise AttributeError(f"MXNet's C library has no function {name!r}")
        return Refusal(self.__name__, name, NO_C_API)


_LIB = _Library("mxnet.base._LIB")


def check_call(ret: int) -> None:
    """Raise unless a C function returned 0."""
    if ret != 0:
        raise MXNetError(f"a C function failed with status {ret}")


def c_str(string: str) -> ctypes.c_char_p:
    return ctypes.c_char_p(string.encode())


def c_str_array(strings: Sequence[str]) -> ctypes.Array:
    return c_array(ctypes.c_char_p, list(map(str.encode, strings)))


def c_array(ctype: type[ctypes._SimpleCData], values: Sequence[object]) -> ctypes.Array:
    return (ctype * len(values))(*values)


def c_array_buf(ctype: type[ctypes._SimpleCData], buf: array) -> ctypes.Array:
    """A C array that shares the buffer's memory."""
    return (ctype * len(buf)).from_buffer(buf)


def ctypes2buffer(cptr: ctypes._Pointer, length: int) -> bytearray:
    return bytearray(ctypes.string_at(cptr, length))
