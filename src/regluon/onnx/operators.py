"""The ONNX nodes for each primitive that has no subgraph."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from regluon import primitives as P
from regluon.ir import Expr, GraphError, Primitive, Shape, Value, same
from regluon.onnx.builder import Builder
from regluon.onnx.planar import Planar
from regluon.primitives.assembly import Concat, Pad, Split
from regluon.primitives.constants import Iota
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.elementwise import Cast, Pointwise, Where
from regluon.primitives.exported import OnnxOperator
from regluon.primitives.host import Check
from regluon.primitives.indexing import ArgSort, CumSum, Gather, ScatterAdd
from regluon.primitives.matmul import MatMul
from regluon.primitives.normalization import Softmax
from regluon.primitives.pooling import Pool
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Reshape, Slice, Transpose, replaced

_SAME_NAME = "add ceil cos cosh equal erf exp floor less log mod relu sigmoid sign sin sinh sqrt tan tanh"
_POINTWISE = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "absolute": "Abs", "arccos": "Acos", "arccosh": "Acosh", "arcsin": "Asin", "arcsinh": "Asinh", "arctan": "Atan",
    "arctanh": "Atanh", "bitwise_and": "BitwiseAnd", "bitwise_or": "BitwiseOr", "bitwise_xor": "BitwiseXor",
    "divide": "Div", "invert": "BitwiseNot", "less_equal": "LessOrEqual", "maximum": "Max", "minimum": "Min",
    "multiply": "Mul", "negative": "Neg", "power": "Pow", "rint": "Round", "subtract": "Sub",
}  # fmt: skip
_REDUCTIONS = {P.add: "ReduceSum", P.multiply: "ReduceProd", P.maximum: "ReduceMax", P.minimum: "ReduceMin"}


def convert(b: Builder, node: Value, operands: Sequence[str]) -> str | list[str]:
    """Add the nodes for `node`, and give the name of its result, or a list of them."""
    op, x = node.op, operands[0] if operands else ""
    match op:
        case Pointwise("fmod"):
            return b.add("Mod", *operands, fmod=1)
        case Pointwise(name):
            kind = _POINTWISE[name]
            return b.add(kind.removeprefix("Bitwise") if node.dtype == bool else kind, *operands)
        case OnnxOperator(kind, attributes):
            return b.add(kind, *operands, **dict(attributes))
        case Cast(dtype):
            return b.cast(x, dtype)
        case Where():
            return b.add("Where", *operands)
        case Iota(start, length):
            return b.add("Range", b.size(start), b.size(start + length), b.size(1))
        case Reshape(shape):
            return reshape(b, x, shape)
        case Transpose(axes):
            return b.add("Transpose", x, perm=axes)
        case Slice():
            return _slice(b, op, x, node.inputs[0].shape)
        case Concat(axis):
            return b.add("Concat", *operands, axis=axis)
        case Split(axis, lengths):
            return b.add_many("Split", [x, b.sizes(lengths)], len(lengths), axis=axis)
        case Pad(starts, _, shape, fill):
            ends = [whole - start - size for whole, start, size in zip(shape, starts, node.inputs[0].shape)]
            return b.add("Pad", x, b.sizes([*starts, *ends]), b.constant(np.array(fill).astype(node.dtype)))
        case Reduce(combine, axes):
            return b.add(_REDUCTIONS[combine], x, b.sizes(axes))
        case Softmax(axis, logarithm):
            return b.add("LogSoftmax" if logarithm else "Softmax", x, axis=axis)
        case MatMul():
            return b.add("MatMul", *operands)
        case Planar(inner):
            return _sliding(b, inner, operands, node)
        case Gather(axis):
            return _gather(b, axis, node, *operands)
        case ScatterAdd(axis):
            zeros = expand(b, b.constant(0, node.dtype), (), node.shape)
            places = expand(b, operands[1], node.inputs[1].shape, node.inputs[0].shape)
            return b.add("ScatterElements", zeros, places, x, axis=axis, reduction="add")
        case ArgSort(axis):
            return b.add_many("TopK", [x, b.sizes([node.shape[axis]])], 2, axis=axis, largest=0)[1]
        case CumSum(axis):
            return b.add("CumSum", x, b.size(axis))
        case Check(message):
            failures = b.add("ReduceSum", b.cast(b.add("Not", operands[1]), np.int64), keepdims=0)
            return b.require(x, b.add("Equal", failures, b.size(0)), message)
    raise GraphError(f"{op.name} has no counterpart in ONNX")


def expand(b: Builder, x: str, have: Shape, shape: Shape) -> str:
    return x if same(have, shape) else b.add("Expand", x, b.sizes(shape))


def reshape(b: Builder, x: str, shape: Shape) -> str:
    if any(same(dim, 0) for dim in shape):
        return b.add("Reshape", x, b.sizes(shape), allowzero=1)
    if sum(isinstance(dim, Expr) for dim in shape) == 1:
        shape = tuple(-1 if isinstance(dim, Expr) else dim for dim in shape)
    return b.add("Reshape", x, b.sizes(shape))


def _slice(b: Builder, op: Slice, x: str, whole: Shape) -> str:
    cuts = []
    for axis, (start, step, count, size) in enumerate(zip(op.starts, op.steps, op.shape, whole)):
        if not same((start, step, count), (0, 1, size)):
            # Going backwards, the stop may lie before element 0, which only a count from the end can say.
            cuts.append((start, start + count * step - size * (step < 0), axis, step))
    return b.add("Slice", x, *map(b.sizes, zip(*cuts))) if cuts else x


def _gather(b: Builder, axis: int, node: Value, x: str, indices: str) -> str:
    whole, places = (operand.shape for operand in node.inputs)
    if all(same(dim, 1) for dim in replaced(places, axis, 1)):
        return b.add("Gather", x, reshape(b, indices, (places[axis],)), axis=axis)
    x = expand(b, x, whole, replaced(node.shape, axis, whole[axis]))
    return b.add("GatherElements", x, expand(b, indices, places, node.shape), axis=axis)


def _sliding(b: Builder, op: Primitive, operands: Sequence[str], node: Value) -> str:
    layer = op.conv if isinstance(op, ConvData) else op
    assert isinstance(layer, Conv | Pool)
    geometry = layer.geometry
    shared = {"strides": geometry.strides, "pads": [width[side] for side in (0, 1) for width in geometry.padding]}
    if isinstance(layer, Conv):
        kernel = node.inputs[1].shape[2:]
        if not any(isinstance(taps, Expr) for taps in kernel):
            shared["kernel_shape"] = kernel
        kind = "Conv" if layer is op else "ConvTranspose"
        return b.add(kind, *operands, dilations=geometry.dilation, group=layer.groups, **shared)
    source = node.inputs[0].inputs[0] if isinstance(node.inputs[0].op, Cast) else node.inputs[0]
    if isinstance(source.op, Pad) and source.op.fill == 0:
        # Left side by side, ONNX Runtime 1.23 merges the zeros into the pooling's own padding, which it then ignores.
        operands = [b.add("Max", *operands, *operands)]
    if layer.combine is P.maximum:
        return b.add("MaxPool", *operands, kernel_shape=layer.kernel, **shared)
    return b.add("AveragePool", *operands, kernel_shape=layer.kernel, count_include_pad=1, **shared)
