"""Bringing narrow products into the form that the processor's dot-product instruction takes."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from regluon import primitives as P
from regluon import settings
from regluon.cpu.dots import Dot, dot_for
from regluon.cpu.packing import in_words, layout_of
from regluon.cpu.target import Target
from regluon.cpu.thin import apply_directly, is_thin
from regluon.cpu.winograd import way_for
from regluon.ir import Built, Graph, Primitive, Value, hint, same, transform
from regluon.primitives.convolution import Conv, ConvData, ConvFilter, apply_filters
from regluon.primitives.lowered import Copy, Whole
from regluon.primitives.matmul import MatMul
from regluon.primitives.narrow import FLOAT32, INT32, is_byte
from regluon.primitives.sliding import Geometry
from regluon.primitives.views import Windows
from regluon.transforms.pipeline import Pass
from regluon.transforms.widening import is_narrow_product, widen_product

HALF_RANGE = 128
MOST_EXACT_TERMS = 2**24 // 255**2
"""float32 sums this many products of bytes without rounding."""


def suit_operands(target: Target, training: bool) -> Pass:
    """Give each narrow product the types that an instruction multiplies, or else widen it."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if not is_narrow_product(node):
            return None
        op, (a, b) = node.op, operands
        dot = dot_for(a.dtype, target)
        if _has_small_groups(op, b, dot, target):
            return _as_floats(node, operands) or widen_product(node, operands)
        if dot and node.dtype == INT32 and isinstance(op, MatMul | Conv):
            return _integer_product(op, a, b, dot)
        if not dot or node.dtype == INT32 or (not isinstance(op, MatMul) and _is_quicker_wide(node, training, target)):
            return widen_product(node, operands)
        return _in_whole_words(op, a, b, dot.group, 0) if isinstance(op, Conv) else None

    def suit_operands(graph: Graph) -> Graph:
        return transform(graph, visit)

    return suit_operands


def _has_small_groups(op: Primitive, second: Value, dot: Dot | None, target: Target) -> bool:
    """Whether a group's filters leave a vector part empty, and words cannot fill it, as in a depthwise layer."""
    conv = op.conv if isinstance(op, ConvData | ConvFilter) else op
    if not isinstance(conv, Conv) or conv.groups == 1 or hint(second.shape[-1]) >= conv.groups * target.lanes():
        return False
    return not (dot and op is conv and same(second.shape[-2] % dot.group, 0))


def _is_quicker_wide(node: Value, training: bool, target: Target) -> bool:
    """Winograd's method, which needs float32, often saves more than the instruction for bfloat16 does."""
    return settings.enabled("winograd") and way_for(node, training, target, direct_speed=2) is not None


def _as_floats(node: Value, operands: tuple[Value, ...]) -> Value | None:
    """A convolution of bytes, by the kernels that small groups have in float32. None if that could round."""
    x, w = operands
    if not isinstance(node.op, Conv) or not is_byte(x.dtype) or math.prod(w.shape[:-1]) > MOST_EXACT_TERMS:
        return None
    return Whole()(node.op(P.cast(x, FLOAT32), P.cast(w, FLOAT32)))


def _integer_product(op: MatMul | Conv, x: Value, w: Value, dot: Dot) -> Value:
    """Bytes of the wrong sign are moved by half their range, and what that adds to each sum is taken off again."""
    (left, left_offset), (right, right_offset) = _moved_into(x, dot.left), _moved_into(w, dot.right)

    def times(factors: Value) -> Value:
        if isinstance(op, MatMul):
            return op(left, factors)
        return _in_whole_words(op, left, factors, dot.group, left_offset)

    sums = times(right)
    if right_offset:
        sums -= times(P.full_like(right, 1)) * right_offset
    if left_offset:
        summed = [w.ndim - 2] if isinstance(op, MatMul) else range(w.ndim - 1)
        sums -= P.reduce_sum(P.cast(w, INT32), summed, True) * left_offset
    return sums


def _moved_into(x: Value, dtype: np.dtype) -> tuple[Value, int]:
    """x plus an offset that brings it into the range of `dtype`, and that offset."""
    if np.can_cast(x.dtype, dtype):
        return P.cast(x, dtype), 0
    offset = HALF_RANGE if dtype.kind == "u" else -HALF_RANGE
    return P.cast(x, dtype) ^ offset, offset


def _in_whole_words(op: Conv, x: Value, w: Value, group: int, zero: int) -> Value:
    """The convolution, with zeros added to each group's channels until they fill words. `zero` stands for 0 in x."""
    extra, geometry = -w.shape[-2] % group, op.geometry
    if not same(extra, 0):
        w = P.pad(w, [(0, 0)] * geometry.rank + [(0, extra), (0, 0)])
    if op.groups > 1 and not same(extra, 0):
        by_group = P.reshape(x, (*x.shape[:-1], op.groups, x.shape[-1] // op.groups))
        padded = P.pad(by_group, [(0, 0)] * x.ndim + [(0, extra)])
        x, extra = P.reshape(padded, (*x.shape[:-1], op.groups * w.shape[-2])), 0
    unpadded = Conv(Geometry.of(geometry.rank, geometry.strides, (), geometry.dilation), op.groups)
    return unpadded(P.pad(x, [(0, 0), *geometry.padding, (0, extra)], zero), w)


def expand_narrow_products(target: Target) -> Pass:
    """Once the layout is settled, and before the methods that are for float32 are chosen."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Built | None:
        op = node.op
        if not is_narrow_product(node):
            return None
        if not isinstance(op, Conv | ConvData):
            return _filter_gradient(op, *operands) if isinstance(op, ConvFilter) else op.expand(*operands)
        is_direct = is_thin(op, operands[1], hint(math.prod(node.shape[:-1])), target)
        apply = partial(apply_directly, is_planar=False, target=target) if is_direct else apply_filters
        return op.expand_by(lambda windows, w: apply(_with_adjacent_channels(windows), w), *operands)

    def expand_narrow_products(graph: Graph) -> Graph:
        return transform(graph, visit)

    return expand_narrow_products


def _with_adjacent_channels(windows: Value) -> Value:
    """It is cheaper to copy the image than its windows."""
    (image,) = windows.inputs
    if layout_of(image).has_unit_stride:
        return windows
    words = Copy()(in_words(image))
    return windows.op(P.reshape(words, (*image.shape[:-1], math.prod(words.shape[-2:])))[..., : image.shape[-1]])


def _filter_gradient(op: ConvFilter, x: Value, grad: Value) -> Value:
    """A word holds neighbouring samples of the batch, since pixels would be paired anew for each tap."""
    geometry, rank = op.conv.geometry, len(op.kernel)
    padded = P.pad(x, [(0, 0), *geometry.padding, (0, 0)])
    image, heads = (P.moveaxis(in_words(P.moveaxis(operand, 0, -1)), -2, 0) for operand in (padded, grad))
    *pixels, channels, group = image.shape
    windows = Windows(grad.shape[1:-1], op.kernel, geometry.strides, geometry.dilation)
    near = windows(P.reshape(Copy()(image), (*pixels, channels * group)))
    near = P.reshape(near, (*near.shape[:-1], channels, group))
    return op.correlate(P.moveaxis(near, -1, rank + 1), P.moveaxis(heads, -1, rank + 1))
