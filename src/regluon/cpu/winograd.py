"""Winograd's minimal filtering (Lavin and Gray, 2016) for 3 by 3 convolutions of unit stride, and their gradients.

A tile of m by m outputs takes (m + 2)^2 products for each pair of channels, instead of 9 m^2. But each output's
rounding error is then in proportion to the whole tile's inputs, which would show beside an outlier, an infinity or a
blank region. So every result is guarded, and is summed directly where the method would show: see TileConv.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from regluon import primitives as P
from regluon.cpu.packing import layout_of
from regluon.cpu.tap_products import MOST_TILES, has_wide_registers, packed_taps
from regluon.cpu.target import Target
from regluon.cpu.tile_convolution import TALL_BLOCK, filter_matrix
from regluon.cpu.tile_gradient import gradient_parts
from regluon.cpu.tiles import panel_width
from regluon.ir import Graph, Shape, Value, ceil_div, hint, placeholder, transform
from regluon.primitives.control import Cond
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.lowered import Copy
from regluon.primitives.sliding import Geometry
from regluon.primitives.tiled import TAPS, Matrix, Method, TileConv, TileFilters, TileGradient
from regluon.primitives.views import Windows

Padding = tuple[tuple[int, int], ...]
POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 1, -1, 2, -2)}
"""For each tile size, where polynomials are evaluated, besides infinity."""

# Costs are counted in multiply-adds: how many a core does in the time that it takes to...
MOVE_ACTIVATION = 12
"""...transform an activation, and read it back,"""
VISIT_PIXEL = 250
"""...find and guard a transformed pixel, however few its channels,"""
STREAM_WEIGHT = 18
"""...fetch a weight from main memory, which overlaps with the arithmetic,"""
STORE_WEIGHT = 40
"""...transform or pack a weight into memory, as training must at every step,"""
MAKE_WEIGHT = 14
"""...and transform it in the cache instead, for one block of tiles."""
TILE_IN_REGISTERS, FILTER_IN_REGISTERS = 42, 50
"""The cost for a pair of channels in TapProducts: of each tile, and of transforming the filter for a few."""

MOST_GROUPS, NARROWEST_GROUP = 8, 64
LEAST_GROUP_WORK = 1 << 19
"""A group's pixels times its channels times its filters."""

MOST_CONTRAST = 32.0
"""How many times larger than a window's own inputs those that reach it through rounding may be."""
MOST_TOTAL_CONTRAST = 8.0
"""The same for a filter's gradient, where chance differences even out over the batch."""
MOST_REPEATS = 1 / 8
"""The share of a filter's weights that may equal a neighbouring filter's, for it to pass as learned."""


def _table(rows: np.ndarray) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)


@functools.cache
def toom_cook(tile: int) -> Method:
    """Evaluate at the points, multiply, and interpolate, all transposed.

    The divisors go into the output's matrix, which is applied least often.
    """
    points = POINTS[tile]

    def evaluation(terms: int) -> np.ndarray:
        return np.array([[Fraction(x) ** k for k in range(terms)] for x in points] + [[0] * (terms - 1) + [1]])

    others = [[y for y in points if y != x] for x in points]
    basis = [[*np.poly(roots)[::-1], 0] for roots in others] + [list(np.poly(points)[::-1])]
    scales = [int(np.prod([x - y for y in roots])) for x, roots in zip(points, others)] + [1]
    return Method(_table(np.array(basis)), _table(evaluation(3)), _table(evaluation(tile).T / np.array(scales)))


def _cost_in_cache(tiles: int) -> int:
    return MAKE_WEIGHT * ceil_div(tiles, TALL_BLOCK)


class Way(NamedTuple):
    """The side of a tile of results, and whether TapProducts multiplies."""

    tile: int
    in_registers: bool = False


def best_way(shape: Shape, channels: int, training: bool, target: Target, direct_speed: int = 1) -> Way | None:
    """For results of `shape`. None if the direct method is cheapest, whose instructions may be so many times faster."""
    batch, height, width, filters = map(hint, shape)

    def tiles(side: int) -> int:
        return batch * ceil_div(height, side) * ceil_div(width, side)

    def cost(tile: int, products: int, per_pixel: int) -> float:
        count = tiles(tile)
        preparing = min(STORE_WEIGHT, _cost_in_cache(count)) if tile > 1 else STORE_WEIGHT
        per_weight = count + preparing if training else max(count, STREAM_WEIGHT) + 2
        return products * (channels * filters * per_weight + per_pixel * count)

    moved = VISIT_PIXEL + MOVE_ACTIVATION * (channels + filters)
    costs: dict[Way | None, float] = {Way(tile): cost(tile, (tile + 2) ** 2, moved) for tile in POINTS}
    if has_wide_registers(target) and not training:
        count = tiles(tile := max(POINTS))
        arithmetic = count * TILE_IN_REGISTERS + ceil_div(count, MOST_TILES) * FILTER_IN_REGISTERS
        per_filter = max(arithmetic, TAPS * STREAM_WEIGHT) + 2 * TAPS
        costs[Way(tile, in_registers=True)] = channels * filters * per_filter + (tile + 2) ** 2 * moved * count
    costs[None] = 0.9 * cost(1, TAPS, 0) / direct_speed
    return min(costs, key=costs.__getitem__)


class _Tiling:
    """An image padded to whole tiles of outputs, each of which reads two more pixels down and across."""

    def __init__(self, x: Value, padding: Padding, space: Shape, tile: int, training: bool) -> None:
        counts = tuple(ceil_div(size, tile) for size in space)
        after = [n * tile + 2 - low - size for n, (low, _), size in zip(counts, padding, x.shape[1:])]
        if not all(isinstance(width, int) for width in after):  # A bound that holds at every size needs no guard.
            after = [high + tile - 1 for _, high in padding]
        widths = [(0, 0), *((low, high) for (low, _), high in zip(padding, after)), (0, 0)]
        self.padded = P.pad(x, widths)
        # In training a sweep has just made the image, and can find its magnitudes on the way.
        self.magnitudes = P.pad(_magnitudes(x), widths) if training else _magnitudes(self.padded)


def _magnitudes(image: Value) -> Value:
    """An image of one channel: each pixel's largest absolute value, or NaN."""
    return P.reduce_max(P.absolute(image), -1, True)


def _windows(padded: Value, space: Shape) -> Value:
    return Windows(space, (3, 3), (1, 1), (1, 1))(padded)


def _looks_learned(w: Value) -> Value:
    """Filters made by hand, such as ones for counting, are expected to give exact sums. They repeat their weights.

    A tap that is zero throughout, beside others that are not, is masked: the pixel under it must not show at all.
    """
    step = hint(w.shape[0]) // 4  # A few filters tell enough, and training asks at every step.
    these, neighbours = w[:-1:step, :-1], w[1::step, 1:]
    present = P.cast(P.not_equal(these, 0), w.dtype)
    repeated = P.cast(P.equal(P.absolute(these), P.absolute(neighbours)), w.dtype)
    is_unmasked = P.equal(P.reduce_min(P.reduce_max(present, (0, 1))), P.reduce_max(present))
    return P.where(is_unmasked, P.reduce_sum(present * (repeated - MOST_REPEATS)), 1) <= 0


def _by_filter(w: Value) -> Value:
    """[3, 3, channel, filter] as [filter, channel, tap], which is how it is usually stored."""
    turned = P.transpose(w, (3, 2, 0, 1))
    return P.reshape(turned if layout_of(turned).is_contiguous else Copy()(turned), (*turned.shape[:2], TAPS))


class _Layer:
    """Builds a convolution, or one of its gradients, by one size of tile."""

    def __init__(self, weights: Shape, padding: Padding, way: Way, training: bool, target: Target) -> None:
        self.padding, (self.tile, self.in_registers), self.training, self.target = padding, way, training, target
        self.method = toom_cook(self.tile)
        self.channels, self.filters = map(int, weights[-2:])  # Pinned, since the kernels are cut to their measure.

    def _tiles(self, shape: Shape) -> int:
        return hint(shape[0] * math.prod(self.method.counts(shape[1:3])))

    def _tiling(self, x: Value, space: Shape, mirrored: bool) -> _Tiling:
        padding = tuple((2 - low, 2 - high) for low, high in self.padding) if mirrored else self.padding
        return _Tiling(x, padding, space, self.tile, self.training)

    def convolve(self, x: Value, w: Value, shape: Shape, mirrored: bool) -> Value:
        """Gives `shape`: the convolution or, if `mirrored`, the gradient of its data."""
        image, stored = self._tiling(x, shape[1:3], mirrored), _by_filter(w)
        weights = stored if mirrored else P.transpose(stored, (1, 0, 2))
        op = TileConv(self.method, shape[1:3], mirrored, self.in_registers)
        limit = P.cast(_looks_learned(stored), w.dtype) * MOST_CONTRAST
        magnitudes = P.reshape(image.magnitudes, image.magnitudes.shape[:-1])
        return op(image.padded, weights, magnitudes, limit, *self._prepared(weights, shape, mirrored))

    def _prepared(self, weights: Value, shape: Shape, mirrored: bool) -> Sequence[Value]:
        """What is made of the weights ahead of the kernel, if anything."""
        if self.in_registers:
            return [packed_taps(weights, self.target)]
        if self.training and _cost_in_cache(self._tiles(shape)) <= STORE_WEIGHT:
            return []
        width = panel_width(self.channels if mirrored else self.filters, self.target)
        return TileFilters(filter_matrix(self.method.filter, mirrored), width)(weights)

    def filter_gradient(self, x: Value, grad: Value) -> Value:
        """The taps are summed over the whole batch, so one choice of method serves them all."""
        space, shape = grad.shape[1:3], (grad.shape[-1], x.shape[-1], 3, 3)
        image = self._tiling(x, space, False)
        # With the usual padding, this is the very array that the data's gradient reads.
        heads = _Tiling(grad, ((1, 1), (1, 1)), space, self.tile, self.training)
        operands = image.padded, heads.padded[:, 1:, 1:]
        pixels, grads = inputs = [placeholder(*operand.type) for operand in operands]

        count = gradient_parts(self._tiles(grad.shape), self.channels, self.target)
        (parts,) = TileGradient(self.method, space, count)(pixels, grads)
        by_tiles = P.reshape(P.reduce_sum(parts, 0), shape)
        directly = ConvFilter(Conv(Geometry.of(2, (), (), ()), 1), (3, 3))(
            pixels[:, : space[0] + 2, : space[1] + 2], grads[:, : space[0], : space[1]]
        )
        choice = Cond(Graph(inputs, [by_tiles]), Graph(inputs, [P.transpose(directly, (3, 2, 0, 1))]))
        (taps,) = choice(self._has_low_contrast(image.magnitudes, heads.magnitudes[:, 1:, 1:], space), *operands)
        return P.transpose(taps, (2, 3, 1, 0))

    def _has_low_contrast(self, pixels: Value, heads: Value, space: Shape) -> Value:
        """From magnitudes: whether the products that rounding mixes into a gradient are small beside each tap's own.

        They are not where a loss ignores the windows around an outlier.
        """
        largest_pixel, largest_head = (
            P.reduce_max(Windows(self.method.counts(space), (side, side), (self.tile,) * 2, (1, 1))(x), (3, 4))
            for x, side in ((pixels, self.tile + 2), (heads, self.tile))
        )
        met = heads[:, : space[0], : space[1], None, None]
        own = P.reduce_min(P.reduce_sum(_windows(pixels, space) * met, (0, 1, 2)))
        mixed = P.reduce_sum(largest_pixel * largest_head)
        return mixed - own * MOST_TOTAL_CONTRAST <= 0  # As a difference, so that two infinities give False.


def way_for(node: Value, training: bool, target: Target, direct_speed: int = 1) -> Way | None:
    """For a convolution or a gradient of one. None if the method does not apply or pay."""
    op = node.op
    assert isinstance(op, Conv | ConvData | ConvFilter)
    conv, w = op if isinstance(op, Conv) else op.conv, node if isinstance(op, ConvFilter) else node.inputs[1]
    output = node if isinstance(op, Conv) else node.inputs[1 if isinstance(op, ConvFilter) else 0]
    channels, filters = map(hint, w.shape[-2:])
    plain = conv.groups == 1 and conv.geometry.strides == conv.geometry.dilation == (1, 1)
    if not plain or w.shape[:-2] != (3, 3) or min(channels, filters) < 16 or not hint(output.size):
        return None
    way = best_way(output.shape, channels, training, target, direct_speed)
    return way if all(0 <= width <= 2 for pair in conv.geometry.padding for width in pair) else None


def _wide_groups(op: Conv, x: Value, w: Value) -> list[Value]:
    """A convolution for each group, if they are few, and large enough to be a step each."""
    if not 1 < op.groups <= MOST_GROUPS or not isinstance(w.shape[-1], int):
        return []
    channels, filters, plain = w.shape[-2], w.shape[-1] // op.groups, Conv(op.geometry, 1)
    if min(hint(channels), filters) < NARROWEST_GROUP or hint(x.size) // op.groups * filters < LEAST_GROUP_WORK:
        return []
    return [
        plain(x[..., k * channels : (k + 1) * channels], w[..., k * filters : (k + 1) * filters])
        for k in range(op.groups)
    ]


def winograd(training: bool, target: Target) -> Callable[[Graph], Graph]:
    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        op = node.op
        if not isinstance(op, Conv | ConvData | ConvFilter) or {node.dtype, operands[0].dtype} != {np.dtype("f4")}:
            return None
        if isinstance(op, Conv) and (groups := _wide_groups(op, *operands)) and way_for(groups[0], training, target):
            return P.concat([visit(group, group.inputs) or group for group in groups], -1)
        if (way := way_for(node, training, target)) is None:
            return None
        conv, w = op if isinstance(op, Conv) else op.conv, node if isinstance(op, ConvFilter) else operands[1]
        layer = _Layer(w.shape, conv.geometry.padding, way, training, target)
        if isinstance(op, ConvFilter):
            return layer.filter_gradient(*operands)
        return layer.convolve(operands[0], w, node.shape, isinstance(op, ConvData))

    def apply_winograd(graph: Graph) -> Graph:
        return transform(graph, visit)

    return apply_winograd
