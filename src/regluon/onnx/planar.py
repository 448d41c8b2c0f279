"""Convolution and pooling as ONNX has them: channels first, and with a bias."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regluon import primitives as P
from regluon.ir import Graph, Primitive, TensorType, Value, same, transform
from regluon.primitives.constants import Full
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.elementwise import Pointwise
from regluon.primitives.pooling import Pool
from regluon.primitives.reduction import identity
from regluon.primitives.sliding import Geometry
from regluon.primitives.views import Broadcast, inverse, permute, replaced
from regluon.transforms.invariants import has_fixed_size, invariant_values

Widths = list[tuple[int, int]]


def _orders(ndim: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The transpositions from ONNX's order of axes to the engine's: for data, and for filters."""
    return (0, *range(2, ndim), 1), (*range(2, ndim), 1, 0)


@dataclass(frozen=True)
class Planar(Primitive):
    """`inner` on [batch, channel, *space]. A convolution also takes filters and maybe a bias. Sums become means."""

    inner: Conv | ConvData | Pool

    def infer(self, x: TensorType, *others: TensorType) -> TensorType:
        orders = _orders(len(x.shape))
        operands = [TensorType(permute(a.shape, axes), a.dtype) for a, axes in zip((x, *others), orders)]
        return TensorType(permute(self.inner.infer(*operands).shape, inverse(orders[0])), x.dtype)

    def evaluate(self, x: np.ndarray, *others: np.ndarray) -> np.ndarray:
        result = self.inner.evaluate(*[a.transpose(axes) for a, axes in zip((x, *others), _orders(x.ndim))])
        if isinstance(self.inner, Pool) and self.inner.combine is P.add:
            result = result / x.dtype.type(math.prod(self.inner.kernel))
        return np.moveaxis(sum(others[1:], result), -1, 1)


def _planar(op: Conv | ConvData | Pool, *operands: Value) -> Value:
    orders = _orders(operands[0].ndim)
    return P.transpose(Planar(op)(*[P.transpose(x, inverse(axes)) for x, axes in zip(operands, orders)]), orders[0])


def _divide_padding(geometry: Geometry, limits: Sequence[float]) -> tuple[Geometry, Widths]:
    """The geometry with the padding that ONNX takes, from 0 to below `limits`, and the rest as widths to pad by."""
    inner = tuple(
        (low if 0 <= low < limit else 0, high if 0 <= high < limit else 0)
        for (low, high), limit in zip(geometry.padding, limits)
    )
    rest = [(low - a, high - b) for (low, high), (a, b) in zip(geometry.padding, inner)]
    return replace(geometry, padding=inner), [(0, 0), *rest, (0, 0)]


def as_planar(op: Primitive, operands: Sequence[Value]) -> Value | None:
    """A convolution or pooling as a Planar between transposes, which then cancel those of the front end."""
    x = operands[0]
    match op:
        case Conv(geometry, groups):
            geometry, widths = _divide_padding(geometry, [math.inf] * geometry.rank)
            return _planar(Conv(geometry, groups), P.pad(x, widths), operands[1])
        case ConvData(Conv(geometry, groups), space):
            geometry, widths = _divide_padding(geometry, [math.inf] * geometry.rank)
            whole = P.conv_transpose(x, operands[1], geometry.strides, geometry.padding, geometry.dilation, groups)
            margins = [(-low, low + size - got) for (low, _), size, got in zip(widths[1:], space, whole.shape[1:])]
            return P.pad(
                _planar(ConvData(Conv(geometry, groups), whole.shape[1:-1]), *operands), [(0, 0), *margins, (0, 0)]
            )
        case Pool() if x.dtype.kind != "f":
            pooled = as_planar(op, [P.cast(x, np.float32 if x.dtype.itemsize < 4 else np.float64)])
            return pooled and P.cast(P.rint(pooled), x.dtype)
        case Pool(combine, geometry, kernel):
            geometry, widths = _divide_padding(geometry, kernel)
            pooled = _planar(Pool(combine, geometry, kernel), P.pad(x, widths, identity(combine, x.dtype)))
            return pooled * math.prod(kernel) if combine is P.add else pooled
    return None


def merge_pool_scales(value: Value) -> Value | None:
    """A front end's mean divides the sum that `as_planar` made from a mean. Changes rounding."""
    match value:
        case Value(Pointwise("multiply"), (Value(Pointwise("multiply"), (Value(Planar(Pool())) as x, size)), scale)):
            if isinstance(size.op, Full) and isinstance(scale.op, Full):
                return x * (size * scale)
    return None


def absorb_channel_arithmetic(graph: Graph, weights: Collection[Value]) -> Graph:
    """Move the bias and normalisation that follow a convolution into its weights. Changes rounding."""
    fixed = invariant_values(graph, weights, has_fixed_size)

    def per_channel(term: Value, new: Value) -> Value | None:
        """The rebuilt `term` as a vector, if it is known at export and varies by channel alone."""
        if isinstance(term.op, Full):
            return P.full(term.shape[1:2], term.op.scalar, term.dtype)
        if isinstance(term.op, Broadcast):
            term, new = term.inputs[0], new.inputs[0]
        is_vector = all(same(dim, 1) for dim in replaced(term.shape, 1, 1))
        return P.reshape(new, term.shape[1:2]) if term in fixed and is_vector else None

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if node.op not in (P.add, P.subtract, P.multiply):
            return None
        source, layer = node.inputs[0], operands[0]
        if not isinstance(layer.op, Planar) or not isinstance(layer.op.inner, Conv | ConvData):
            return None
        vector = per_channel(node.inputs[1], operands[1])
        if vector is None or len(graph.users[source]) > 1 or source in graph.outputs:
            return None
        x, w, *bias = layer.inputs
        vector = P.broadcast_to(vector, node.shape[1:2])
        if node.op is not P.multiply:
            return layer.op(x, w, node.op(bias[0] if bias else P.zeros_like(vector), vector))
        if isinstance(layer.op.inner, ConvData):
            return None
        return layer.op(x, w * P.reshape(vector, replaced((1,) * w.ndim, 0, w.shape[0])), *[b * vector for b in bias])

    return transform(graph, visit)
