"""The version, and an answer for programs that look for MXNet's native library."""

from __future__ import annotations

from typing import NoReturn

from mxnet.base import MXNetError, __version__

__all__ = ["__version__", "find_include_path", "find_lib_path"]


def find_lib_path(prefix: str = "libmxnet") -> NoReturn:
    """Raise an error: kernels are compiled as they are needed, so there is no library to link to."""
    raise MXNetError(f"regluon has no {prefix}: MXNet's C API is not supported")


def find_include_path() -> NoReturn:
    """Raise an error: there is no C API, and so no headers."""
    raise MXNetError("regluon has no header files: MXNet's C API is not supported")
