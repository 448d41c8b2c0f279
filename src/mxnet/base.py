"""Errors, dtype flags and the few helpers that every other module needs."""

from __future__ import annotations

import importlib
import os
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet import _release as release
from regluon.dtypes import bfloat16, dtype_named, is_bfloat16

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

__version__ = release.VERSION
"""The MXNet release whose behaviour this package follows. Libraries test it."""

string_types = (str,)
integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32


class MXNetError(RuntimeError):
    """An operator, graph or file could not be used."""


class _Unavailable(MXNetError):
    _need: str

    def __init__(self, function: object, alias: str | None = None, *args: object) -> None:
        name = getattr(function, "__name__", function)
        super().__init__(f"{name}{f' ({alias})' if alias else ''} needs {self._need}")


class NotImplementedForSymbol(_Unavailable):
    """A Symbol was asked for something that only an array has."""

    _need = "values, which a Symbol does not have"


class NotSupportedForSparseNDArray(_Unavailable):
    """A sparse array was asked for something that only a dense one has."""

    _need = "a dense array"


DTYPE_OF_FLAG: dict[int, np.dtype] = {
    flag: np.dtype(name)
    for flag, name in enumerate(
        ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
        + ["int16", "uint16", "uint32", "uint64"]  # Added by MXNet 2.0.
    )
}
"""The numbers that stand for NumPy's own dtypes in files and in `__dtype__` attributes."""
FLAG_OF_DTYPE: dict[np.dtype, int] = {dtype: flag for flag, dtype in DTYPE_OF_FLAG.items()}
BFLOAT16_FLAG = 12
BFLOAT16_BITS = np.dtype([("bfloat16", np.uint16)])
"""How MXNet spelled bfloat16, for want of a NumPy type."""

STORAGE_TYPES = ("default", "row_sparse", "csr")
"""Storage types, each at the index that stands for it in files."""


def as_dtype(dtype: DTypeLike | None) -> np.dtype:
    """The supported dtype that a name, type or dtype denotes. None denotes float32."""
    try:
        found = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(np.float32 if dtype is None else dtype)
    except TypeError:
        found = np.dtype(object)
    if is_supported(found):
        return found
    if found == BFLOAT16_BITS:
        return bfloat16()
    raise MXNetError(f"dtype {dtype!r} is not supported; use one of {', '.join(map(str, FLAG_OF_DTYPE))}, bfloat16")


def is_supported(dtype: np.dtype) -> bool:
    return dtype in FLAG_OF_DTYPE or is_bfloat16(dtype)


def as_numbers(values: np.ndarray) -> np.ndarray:
    """An array in MXNet's spelling of bfloat16 as a view that NumPy can compute with, and any other as it is."""
    return values.view(bfloat16()) if values.dtype.names and values.dtype == BFLOAT16_BITS else values


def flag_of(dtype: np.dtype) -> int:
    return BFLOAT16_FLAG if is_bfloat16(dtype) else FLAG_OF_DTYPE[dtype]


def dtype_of_flag(flag: int) -> np.dtype | None:
    return bfloat16() if flag == BFLOAT16_FLAG else DTYPE_OF_FLAG.get(flag)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        is_absent = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        state = "is not installed" if is_absent else f"cannot be imported ({error})"
        message = f"this feature needs {module}, which {state}: pip install 'regluon[{extra}]'"
        raise ImportError(message, name=module) from error


def _as_list(obj: object) -> Any:
    """A list or tuple as it is, and anything else in a list. Libraries import this name."""
    return obj if isinstance(obj, list | tuple) else [obj]


def py_str(text: bytes | str) -> str:
    """Decode a name of the kind that monitor callbacks receive."""
    return text.decode() if isinstance(text, bytes) else text


def data_dir_default() -> str:
    if os.name == "nt":
        return os.path.join(os.environ.get("APPDATA", os.path.expanduser("~")), "mxnet")
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """Where models and data sets are kept: MXNET_HOME, if it is set."""
    return os.environ.get("MXNET_HOME") or data_dir_default()


def __getattr__(name: str) -> object:
    from mxnet._support import c_interface

    if name.startswith("__") or name not in vars(c_interface):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return vars(c_interface)[name]
