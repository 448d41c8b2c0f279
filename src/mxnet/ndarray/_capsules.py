"""DLPack's capsules. NumPy knows no bfloat16, so it passes through NumPy relabelled as unsigned integers."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from regluon.dtypes import bfloat16, is_bfloat16

_UNSIGNED, _BFLOAT = 1, 4
"""DLPack's codes for kinds of element."""
_DEVICE, _ELEMENT = 8, 20
"""Where a tensor's description has these."""


class Capsule:
    """Offers a bare capsule through the protocol that NumPy reads."""

    def __init__(self, capsule: object) -> None:
        self._capsule = capsule
        self.is_first_protocol = '"dltensor"' in repr(capsule)
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        name, offset = (b"dltensor", 0) if self.is_first_protocol else (b"dltensor_versioned", 32)
        self._tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + offset
        self.element = (ctypes.c_uint8 * 2).from_address(self._tensor + _ELEMENT)
        """Its code and its bits."""

    def __dlpack__(self, **options: object) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = (ctypes.c_int32 * 2).from_address(self._tensor + _DEVICE)
        return kind, number


class _Writable:
    """The memory of an array that NumPy marked read-only just because the first DLPack protocol cannot say."""

    def __init__(self, values: np.ndarray) -> None:
        self._owner = values
        self.__array_interface__ = {**values.__array_interface__, "data": (values.ctypes.data, False)}


def export(values: Any, **options: Any) -> object:
    """A capsule of an array on any device."""
    if not (isinstance(values, np.ndarray) and is_bfloat16(values.dtype)):
        return values.__dlpack__(**options)
    capsule = values.view(np.uint16).__dlpack__(**options)
    Capsule(capsule).element[0] = _BFLOAT
    return capsule


def on_host(source: Any) -> np.ndarray:
    """An array on the memory of a Capsule, or of any object with `__dlpack__`."""
    if not isinstance(source, Capsule):
        if "bfloat16" not in str(getattr(source, "dtype", "")):
            return np.from_dlpack(source)
        source = Capsule(source.__dlpack__())
    if holds_bfloat16 := tuple(source.element) == (_BFLOAT, 16):
        source.element[0] = _UNSIGNED
    values = np.from_dlpack(source)
    values = np.asarray(_Writable(values)) if source.is_first_protocol else values
    return values.view(bfloat16()) if holds_bfloat16 else values
