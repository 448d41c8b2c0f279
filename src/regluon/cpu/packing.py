"""Choosing how the operands of contractions and gathers are stored, so that kernels read them in order."""

from __future__ import annotations

import functools
import math
from collections.abc import Container

from regluon import primitives as P
from regluon.cpu.dots import WORD_BYTES
from regluon.cpu.microkernel import widest_tile
from regluon.cpu.target import Target
from regluon.ir import Dim, Graph, Value, ceil_div, hint, same, transform
from regluon.plan.regions import Region
from regluon.primitives.indexing import Gather
from regluon.primitives.lowered import Copy, PanelProduct, WordProduct
from regluon.primitives.matmul import Contract
from regluon.primitives.views import View, inverse, replaced

ROWS_WORTH_PACKING = 192
"""From this many rows on, copying the right operand costs less than reading it with gaps..."""
CACHED_BYTES = 1 << 18
"""...unless it is this small."""
PANELS_WORTH_TURNING = 8
"""A left operand that is stored transposed is copied in order if this many panels read it..."""
FAR_BYTES = 1024
"""...and its summed elements lie this far apart, where they crowd into a few of the cache's sets."""
SHORTEST_ROW = 4
FEWEST_SWAPPED_ROWS = 2
SWAP_GAIN = 2.5
"""Operands swap places if that turns this many times fewer elements. It costs the product its epilogue."""


def tile_vectors(columns: Dim, item_size: int, target: Target) -> int:
    """The width of a tile, in vectors: as wide as may be, with panels as even as may be."""
    needed = max(1, ceil_div(hint(columns), target.lanes(item_size)))
    return ceil_div(needed, ceil_div(needed, widest_tile(target)))


def pack_operands(graph: Graph, invariant: Container[Value], target: Target) -> Graph:
    """Turn each contraction into a PanelProduct. Packing an `invariant` operand is free, since it is done once."""
    packed: dict[Value, Value] = {}
    zipped = functools.cache(lambda lhs: _zipped(in_words(lhs)))
    copies: dict[Value, Value] = {}

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if isinstance(node.op, Gather) and _gathers_scattered_rows(node.op, *operands):
            source = operands[0]
            return node.op(copies.setdefault(source, Copy()(source)), operands[1])
        if not isinstance(node.op, Contract):
            return None
        (lhs, rhs), depth, columns = operands, node.op.depth, node.shape[-1]
        is_narrow = lhs.dtype != node.dtype
        if node.dtype.kind != "f" and not is_narrow:
            return P.reduce_sum(lhs * rhs, range(node.ndim, lhs.ndim))
        width = tile_vectors(columns, node.dtype.itemsize, target) * target.lanes(node.dtype.itemsize)
        if is_narrow:
            if rhs not in packed:
                packed[rhs] = _panels(P.moveaxis(in_words(rhs), node.ndim - 1, -2), node.ndim - 1, width, -2)
            return WordProduct(depth + 1, columns)(zipped(lhs), packed[rhs])
        if node.inputs[1] not in invariant and _is_cheaper_swapped(lhs, rhs, depth):
            return _swapped(lhs, rhs, target)
        matrix = P.moveaxis(rhs, node.ndim - 1, -1)
        rows = math.prod(hint(size) for size, other in zip(node.shape[:-1], rhs.shape) if same(other, 1))
        stays_cached = hint(columns) <= 2 * width or hint(rhs.size) * node.dtype.itemsize <= CACHED_BYTES
        is_read_in_order = layout_of(matrix).has_unit_stride and (stays_cached or rows < ROWS_WORTH_PACKING)
        if is_read_in_order and (node.inputs[1] not in invariant or hint(columns) <= width):
            panels = P.expand_dims(matrix, node.ndim - 1)
        else:
            panels = packed[rhs] if rhs in packed else packed.setdefault(rhs, _panels(matrix, node.ndim - 1, width))
        if hint(columns) >= PANELS_WORTH_TURNING * width and _strides_far(lhs):
            lhs = Copy()(lhs)
        return PanelProduct(depth, columns)(lhs, panels)

    return transform(graph, visit)


def _is_cheaper_swapped(lhs: Value, rhs: Value, depth: int) -> bool:
    """Whether it is one matrix product, by weights so many that turning the rows and the result moves far less."""
    if depth != 1 or not same(math.prod(rhs.shape[:-2]), 1) or not isinstance(rhs.shape[-2], int):
        return False
    rows, (columns, length) = hint(math.prod(lhs.shape[:-1])), map(hint, rhs.shape[-2:])
    is_turned = layout_of(rhs).has_unit_stride and same(lhs.shape[-2], 1) and length > 1
    return is_turned and rows >= FEWEST_SWAPPED_ROWS and SWAP_GAIN * rows * (length + columns) <= length * columns


def _swapped(lhs: Value, rhs: Value, target: Target) -> Value:
    """(rhs lhs')', which reads weights where they lie. Training would otherwise pack them again at every step."""
    rows, (columns, length), size = math.prod(lhs.shape[:-1]), rhs.shape[-2:], lhs.dtype.itemsize
    turned = P.transpose(P.reshape(lhs, (1, rows, length)), (0, 2, 1))
    panels = _panels(turned, 1, tile_vectors(rows, size, target) * target.lanes(size))
    product = PanelProduct(1, rows)(P.reshape(rhs, (columns, 1, length)), panels)
    return P.reshape(Copy()(P.transpose(product)), (*lhs.shape[:-2], columns))


def _gathers_scattered_rows(op: Gather, source: Value, indices: Value) -> bool:
    """Whether whole rows are taken, more of them than there are, and a row's elements lie apart."""
    takes_rows = op.axis < source.ndim - 1 and same(indices.shape[-1], 1) and hint(source.shape[-1]) >= SHORTEST_ROW
    is_repeated = hint(indices.shape[op.axis]) >= hint(source.shape[op.axis])
    return takes_rows and is_repeated and not layout_of(source).has_unit_stride


def _strides_far(lhs: Value) -> bool:
    """Overlapping windows do not count, since a copy of them is larger than their source."""
    region = layout_of(lhs)
    is_far = hint(region.strides[-1]) * lhs.dtype.itemsize >= FAR_BYTES
    return is_far and hint(lhs.size) <= hint(region.buffer.length)


def layout_of(value: Value) -> Region:
    """How a value would lie in memory, if what it is a view of were dense."""
    views = []
    while isinstance(value.op, View):
        views.append(value.op)
        value = value.inputs[0]
    region = Region.whole(value.type)
    for view in reversed(views):
        region = region.view(view) or Region.whole(view.infer(region.type))
    return region


def in_words(x: Value) -> Value:
    """Narrow elements with their last axis split into [word, element of the word]. Zeros fill the last word."""
    group, length = WORD_BYTES // x.dtype.itemsize, x.shape[-1]
    if not same(length % group, 0):
        order = _stored_order(x)
        widths = [(0, -length % group if axis == x.ndim - 1 else 0) for axis in order]
        x = P.transpose(P.pad(P.transpose(x, order), widths), inverse(order))
    return P.reshape(x, (*x.shape[:-1], ceil_div(length, group), group))


def _zipped(words: Value) -> Value:
    """With the elements of each word adjacent, and the other axes stored in the order that they had."""
    if layout_of(words).has_unit_stride:
        return words
    order = [*(axis for axis in _stored_order(words) if axis != words.ndim - 1), words.ndim - 1]
    return P.transpose(Copy()(P.transpose(words, order)), inverse(order))


def _stored_order(x: Value) -> list[int]:
    """The axes, from the outermost in memory to the innermost."""
    strides = layout_of(x).strides
    return sorted(
        range(x.ndim), key=lambda k: -math.inf if same(x.shape[k], 1) else -(abs(hint(strides[k])) or math.inf)
    )


def _panels(matrix: Value, axis: int, width: int, column_axis: int = -1) -> Value:
    """[*batch, *summed, column] as [*batch, panel, *summed, column of the panel], with the panel at `axis`.

    In a matrix of words, one more axis follows the columns.
    """
    at, columns = matrix.ndim + column_axis, matrix.shape[column_axis]
    if not isinstance(columns, int) or columns <= width:
        return Copy()(P.expand_dims(matrix, axis))
    count, rest = divmod(columns, width)
    cut = (*matrix.shape[:at], count, width, *matrix.shape[at + 1 :])
    whole = P.moveaxis(P.reshape(P.slice_axis(matrix, at, 0, count * width), cut), at, axis)
    if not rest:
        return Copy()(whole)
    last = P.expand_dims(P.slice_axis(matrix, at, count * width, None), axis)
    return P.concat([whole, P.pad(last, replaced([(0, 0)] * last.ndim, at + 1, (0, width - rest)))], axis)
