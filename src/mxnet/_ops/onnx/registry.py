"""The lowering of each ONNX operator, by its name.

A lowering takes the node's inputs by position, with None for one that is left out, and its attributes by keyword. Where
an attribute became an input in a later opset, one parameter serves both. These keywords are supplied if it has them:
`outputs`, how many the node has; `visible`, the values computed so far; and `scope`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from regluon.ir import GraphError, Value

Lowering = Callable[..., Value | Sequence[Value]]
LOWERINGS: dict[str, Lowering] = {}

_Function = TypeVar("_Function", bound=Lowering)
_DTYPES = {
    1: "f4",
    2: "u1",
    3: "i1",
    4: "u2",
    5: "i2",
    6: "i4",
    7: "i8",
    9: "?",
    10: "f2",
    11: "f8",
    12: "u4",
    13: "u8",
}


def lowers(*names: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        LOWERINGS.update(dict.fromkeys(names, function))
        return function

    return register


def element_type(code: int) -> np.dtype:
    if code not in _DTYPES:
        raise GraphError(f"ONNX's element type {code} is not supported")
    return np.dtype(_DTYPES[code])
