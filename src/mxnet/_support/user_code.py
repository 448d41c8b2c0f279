"""Finding the line of the user's program that led to what the library is doing."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import NamedTuple, TypeVar

import numpy as np

import regluon

_LIBRARIES = tuple(os.path.dirname(x) + os.sep for x in (os.path.dirname(__file__), regluon.__file__, np.__file__))
_boundaries: list[CodeType] = []
Function = TypeVar("Function", bound=Callable[..., object])


class Line(NamedTuple):
    """Its text is read only if it is shown."""

    file: str
    number: int

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.number).strip()
        return f"{self.file}, line {self.number}" + (f" ({text})" if text else "")


def boundary(function: Function) -> Function:
    """Mark a function whose results outlive its call, so that its caller's line says nothing about them."""
    _boundaries.append(function.__code__)
    return function


def user_line(within_boundary: bool = False) -> Line | None:
    """The innermost line being run that is not this library's, or NumPy's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not (within_boundary and frame.f_code in _boundaries):
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
