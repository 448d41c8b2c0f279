"""ONNX computes shapes as tensors. This finds such a tensor's elements while lowering, as symbolic dimensions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, Expr, GraphError, Input, Output, Primitive, Value, resolve
from regluon.ir.graph import postorder
from regluon.primitives.assembly import Concat
from regluon.primitives.constants import Iota
from regluon.primitives.elementwise import Cast, Where
from regluon.primitives.indexing import Gather
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Slice

Sizes = Value | Sequence[int]
"""An input, or the attribute that it was in older opsets."""

_ARITHMETIC: dict[Primitive, Callable[..., Dim]] = {
    P.add: operator.add,
    P.subtract: operator.sub,
    P.multiply: operator.mul,
    P.negative: operator.neg,
    P.divide: lambda a, b: a // b if a >= 0 < b else int(a / b),
    P.mod: operator.mod,
    P.maximum: max,
    P.minimum: min,
    P.equal: operator.eq,
    P.less: operator.lt,
    P.less_equal: operator.le,
}


def is_static(value: Value) -> bool:
    """Whether it follows from constants and shapes alone."""
    return not any(isinstance(node.op, Input) for node in postorder([value]))


def static(value: Value) -> np.ndarray:
    """The elements, which are objects where some are symbolic."""
    known: dict[Value, np.ndarray] = {}
    for node in postorder([value]):
        if isinstance(node.op, Input):
            raise GraphError("a shape, an axis or a count depends on the values of an input, which is not supported")
        operands = [known[x] for x in node.inputs]
        found = _symbolic(node, operands)
        known[node] = _pinned(node, operands) if found is None else found
    return known[value]


def _symbolic(node: Value, operands: list[np.ndarray]) -> np.ndarray | None:
    """The usual arithmetic on shapes, which pins no size. None for any other node."""
    op = node.op
    if isinstance(op, Iota) and isinstance(op.start, Expr):
        return np.array([op.start + k for k in range(op.length)], object)
    if node.is_tuple or is_float(node.dtype) or isinstance(op, Output) or all(x.dtype != object for x in operands):
        return None
    if any(isinstance(dim, Expr) for dim in node.shape):
        return None
    if op in _ARITHMETIC:
        return np.asarray(
            np.frompyfunc(_ARITHMETIC[op], len(operands), 1)(*[x.astype(object) for x in operands]), object
        )
    match op:
        case Cast() if node.dtype.itemsize >= 4:
            return operands[0]
        case Reshape() | Slice() | Broadcast():
            return np.asarray(op.evaluate(*operands), object)
        case Concat(axis):
            return np.concatenate([x.astype(object) for x in operands], axis)
        case Gather(axis):
            return np.take_along_axis(operands[0], operands[1].astype(np.int64), axis)
        case Where():
            return np.where(operands[0].astype(bool), *[x.astype(object) for x in operands[1:]])
        case Reduce(combine, axes) if combine is P.multiply:
            return operands[0].prod(axes, keepdims=True)
    return None


def _pinned(node: Value, operands: list[np.ndarray]) -> np.ndarray:
    arrays = [
        np.array([int(k) for k in x.flat], source.dtype).reshape(x.shape)
        if not source.is_tuple and x.dtype == object
        else x
        for x, source in zip(operands, node.inputs)
    ]
    dims = (dim for x in (node, *node.inputs) if not x.is_tuple for dim in x.shape)
    symbolic = [dim for dim in dims if isinstance(dim, Expr)]
    for dim in symbolic:
        int(dim)
    with np.errstate(all="ignore"):
        result = (resolve(node.op, symbolic[0].symbols.hints) if symbolic else node.op).evaluate(*arrays)
    return result if node.is_tuple else np.asarray(result)


def dims(given: Sizes) -> list[Dim]:
    return static(given).ravel().tolist() if isinstance(given, Value) else list(given)


def integers(given: Sizes) -> list[int]:
    return [int(dim) for dim in dims(given)]
