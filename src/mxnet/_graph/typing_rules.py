"""What one operator gives for inputs of known type, found by lowering it."""

from __future__ import annotations

import functools

import numpy as np

from mxnet._graph.node import Node
from mxnet._ops.schema import Dtypes, Operator
from mxnet.base import BFLOAT16_FLAG, DTYPE_OF_FLAG, MXNetError
from regluon.dtypes import bfloat16
from regluon.ir import Scope, Shape, placeholder

Type = tuple[Shape, np.dtype]
"""A whole shape, whose dimensions may be symbolic, and a dtype."""

_DTYPE_OF_TEXT = {text: dtype for flag, dtype in DTYPE_OF_FLAG.items() for text in (str(flag), dtype.name)}


def declared_dtype(variable: Node) -> np.dtype | None:
    text = variable.attrs.get("__dtype__", "-1")
    if text in (str(BFLOAT16_FLAG), "bfloat16"):
        return bfloat16()
    if text != "-1" and text not in _DTYPE_OF_TEXT:
        raise MXNetError(f"variable {variable.name!r} has __dtype__ {text!r:.40}, which is not supported")
    return _DTYPE_OF_TEXT.get(text)


def fill_dtypes(op: Operator, known: Dtypes, default: np.dtype | None = None) -> tuple[np.dtype, ...]:
    """Input dtypes by the operator's own rule. Those that it leaves open get `default`, or else the operator's."""
    dtypes = op.input_dtypes(known) if any(dtype is None for dtype in known) else known
    return tuple(dtype or default or op.default_dtype for dtype in dtypes)


def default_dtypes(op: Operator) -> tuple[np.dtype, ...]:
    return fill_dtypes(op, [None] * len(op.input_names()))


def output_types(op: Operator, shapes: tuple[Shape, ...], dtypes: tuple[np.dtype, ...]) -> tuple[Type, ...]:
    concrete = all(type(size) is int for shape in shapes for size in shape)
    return (_remembered if concrete else _lowered)(op, shapes, dtypes)


def _lowered(op: Operator, shapes: tuple[Shape, ...], dtypes: tuple[np.dtype, ...]) -> tuple[Type, ...]:
    inputs = [placeholder(shape, dtype) for shape, dtype in zip(shapes, dtypes)]
    scope = Scope(training=False, key_at=lambda _: placeholder((), np.dtype("uint64")))
    return tuple((value.shape, value.dtype) for value in op.apply(inputs, scope))


_remembered = functools.lru_cache(maxsize=2048)(_lowered)
