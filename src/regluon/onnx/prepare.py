"""Rewriting a graph until each of its primitives has a counterpart in ONNX."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from regluon import primitives as P
from regluon.ir import Built, Graph, Primitive, Value, rewrite, transform
from regluon.onnx.planar import absorb_channel_arithmetic, as_planar, merge_pool_scales
from regluon.primitives.assembly import Pad
from regluon.primitives.elementwise import Pointwise, Where
from regluon.primitives.host import CustomGradient
from regluon.primitives.indexing import ArgSort, CumSum, Gather, ScatterAdd
from regluon.primitives.normalization import Normalize
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import replaced
from regluon.transforms.layout import sink_transposes
from regluon.transforms.pipeline import nested, run_passes
from regluon.transforms.simplify import RULES, simplify
from regluon.transforms.widening import widen_products

_LOGICAL = (P.invert, P.bitwise_and, P.bitwise_or, P.bitwise_xor)


def _is_negative(x: Value) -> Value:
    return (x < 0) | (1 / x < 0)  # The second finds the negative zero.


def _copysign(x: Value, sign: Value) -> Value:
    return P.absolute(x) * P.where(_is_negative(sign), P.full_like(x, -1), 1)


def _arctan2(y: Value, x: Value) -> Value:
    angle = P.where(P.equal(y, 0), 0, P.arctan(P.absolute(y / x)))
    return _copysign(P.where(_is_negative(x), np.pi - angle, angle), y)


def _log1p(x: Value) -> Value:
    """Rescaling by the step that 1 + x really took keeps the digits of a small x."""
    step = (1 + x) - 1
    return P.where(P.equal(step, 0), x, P.log(1 + x) * P.where(P.equal(step, x), 1, x / step))


def _expm1(x: Value) -> Value:
    half = P.tanh(x * 0.5)
    return P.where(P.absolute(x) < 1, 2 * half / (1 - half), P.exp(x) - 1)


def _floored_remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return P.where(~P.equal(rest, 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def _unless_by_zero(op: Pointwise) -> Callable[[Value, Value], Value]:
    """Integer division by zero gives 0 in the engine, and may end the process in an ONNX runtime."""
    return lambda a, b: P.where(P.equal(b, 0), 0, op(a, P.where(P.equal(b, 0), 1, b)))


fmod = Pointwise("fmod", np.fmod, "f")

_FLOAT_FORMS: dict[Primitive, Callable[..., Value]] = {
    P.arctan2: _arctan2,
    P.cbrt: lambda x: P.sign(x) * P.absolute(x) ** (1 / 3),
    P.copysign: _copysign,
    P.expm1: _expm1,
    P.log1p: _log1p,
    P.mod: _floored_remainder,
    P.not_equal: lambda a, b: ~P.equal(a, b),
    P.trunc: lambda x: P.where(x < 0, P.ceil(x), P.floor(x)),
}
_INTEGER_FORMS: dict[Primitive, Callable[..., Value]] = {
    P.divide: _unless_by_zero(P.divide),
    P.left_shift: lambda a, b: a * 2**b,
    P.mod: _unless_by_zero(P.mod),
    P.negative: lambda x: 0 - x,
    P.not_equal: _FLOAT_FORMS[P.not_equal],
    P.relu: lambda x: P.maximum(x, 0),
    P.right_shift: lambda a, b: (a - a % 2**b) / 2**b,
}


def widen_integers(graph: Graph) -> Graph:
    """Runtimes have little arithmetic on booleans and short integers, so that is done in int32."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if not isinstance(node.op, Pointwise | Where | Reduce | ArgSort | CumSum) or node.op in _LOGICAL:
            return None
        if operands[-1].dtype.kind == "f" or operands[-1].dtype.itemsize >= 4:
            return None
        kept = int(isinstance(node.op, Where))
        return P.cast(node.op(*operands[:kept], *[P.cast(x, np.int32) for x in operands[kept:]]), node.dtype)

    return transform(graph, visit)


def _spaced_out(op: Pad, x: Value) -> Value:
    """ONNX pads only at the ends, so the gaps between elements are padded on an axis of their own."""
    for axis, step in enumerate(op.steps):
        gaps = replaced([(0, 0)] * (x.ndim + 1), axis + 1, (0, step - 1))
        x = P.reshape(P.pad(P.expand_dims(x, axis + 1), gaps, op.fill), replaced(x.shape, axis, x.shape[axis] * step))
    return P.pad(x, [(at, whole - at - size) for at, whole, size in zip(op.starts, op.shape, x.shape)], op.fill)


def substitute(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> Built | None:
        match node.op:
            case CustomGradient() | Normalize():
                return node.op.expand(*operands)
            case Pointwise():
                form = (_FLOAT_FORMS if operands[0].dtype.kind == "f" else _INTEGER_FORMS).get(node.op)
                return form(*operands) if form else None
            case Pad(_, steps) if set(steps) != {1}:
                return _spaced_out(node.op, *operands)
            case Gather(axis):
                return node.op(operands[0], P.clip(operands[1], 0, operands[0].shape[axis] - 1))
            case ScatterAdd(_, length):
                return node.op(operands[0], P.clip(operands[1], 0, length - 1))
        return as_planar(node.op, operands) if operands else None

    return transform(graph, visit)


def simplify_planar(graph: Graph) -> Graph:
    return rewrite(graph, RULES | {Pointwise: (*RULES[Pointwise], merge_pool_scales)})


def prepare(graph: Graph, weights: Collection[Value]) -> Graph:
    """`weights` are the inputs whose values are known at export."""
    passes = widen_products, widen_integers, substitute, simplify, sink_transposes, simplify_planar
    graph = run_passes(graph, *map(nested, passes))
    return absorb_channel_arithmetic(graph, weights)
