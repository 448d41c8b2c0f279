"""Winograd's minimal filtering (Lavin and Gray, 2016) for 3 by 3 convolutions of unit stride, and their gradients.

A tile of m by m outputs takes (m + 2)^2 products for each pair of channels, instead of 9 m^2. But each output's
rounding error is then in proportion to the whole tile's inputs, which would show beside an outlier, an infinity or a
blank region. So every result is guarded, and is summed directly where the method would show: see TileMerge.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from regluon import primitives as P
from regluon.ir import Graph, Shape, Value, ceil_div, hint, same, transform
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.lowered import Copy, Matrix, TileMerge, TileTransform
from regluon.primitives.matmul import Contract
from regluon.primitives.views import Windows

Padding = tuple[tuple[int, int], ...]
POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 1, -1, 2, -2)}
"""For each tile size, where polynomials are evaluated, besides infinity."""

# Costs are counted in multiply-adds: how many a core does in the time that it takes to...
MOVE_ACTIVATION = 6
"""...write a transformed activation and read it back,"""
VISIT_PIXEL = 1000
"""...find and guard a transformed pixel, however few its channels,"""
STREAM_WEIGHT = 18
"""...fetch a weight from main memory, which overlaps with the arithmetic,"""
TRANSFORM_WEIGHT = 40
"""...and transform a weight, as training must at every step."""

MOST_CONTRAST = 32.0
"""How many times larger than a window's own inputs those that reach it through rounding may be."""
MOST_TOTAL_CONTRAST = 8.0
"""The same for a filter's gradient, where chance differences even out over the batch."""
MOST_REPEATS = 1 / 8
"""The share of a filter's weights that may equal a neighbouring filter's, for it to pass as learned."""


class Matrices(NamedTuple):
    data: Matrix
    filter: Matrix
    output: Matrix


def _table(rows: np.ndarray) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)


@functools.cache
def matrices(tile: int) -> Matrices:
    """The Toom-Cook construction: evaluate at the points, multiply, and interpolate, all transposed."""
    points = POINTS[tile]

    def evaluation(terms: int) -> np.ndarray:
        return np.array([[Fraction(x) ** k for k in range(terms)] for x in points] + [[0] * (terms - 1) + [1]])

    others = [[y for y in points if y != x] for x in points]
    basis = [[*np.poly(roots)[::-1], 0] for roots in others] + [list(np.poly(points)[::-1])]
    scales = [int(np.prod([x - y for y in roots])) for x, roots in zip(points, others)] + [1]
    return Matrices(
        _table(np.array(basis)), _table(evaluation(3) / np.array(scales)[:, None]), _table(evaluation(tile).T)
    )


def best_tile(batch: int, space: Shape, channels: int, filters: int, training: bool) -> int | None:
    """The cheapest tile size, or None if the direct method is."""

    def cost(tile: int, products: int, per_pixel: int) -> float:
        count = hint(batch) * ceil_div(hint(space[0]), tile) * ceil_div(hint(space[1]), tile)
        per_weight = count + TRANSFORM_WEIGHT if training else max(count, STREAM_WEIGHT) + 2
        return products * (channels * filters * per_weight + per_pixel * count)

    moved = VISIT_PIXEL + 2 * MOVE_ACTIVATION * (channels + filters)
    costs: dict[int | None, float] = {tile: cost(tile, (tile + 2) ** 2, moved) for tile in POINTS}
    costs[None] = 0.9 * cost(1, 9, 0)
    return min(costs, key=costs.__getitem__)


class _Tiling:
    """An image padded to whole tiles of `tile` by `tile` outputs, each of which reads `side` by `side` pixels."""

    def __init__(self, x: Value, padding: Padding, space: Shape, tile: int, side: int) -> None:
        counts = tuple(ceil_div(size, tile) for size in space)
        after = [n * tile + side - tile - low - size for n, (low, _), size in zip(counts, padding, x.shape[1:])]
        if not all(isinstance(width, int) for width in after):  # A bound that holds at every size needs no guard.
            after = [high + tile - 1 for _, high in padding]
        self.padded = P.pad(x, [(0, 0), *((low, high) for (low, _), high in zip(padding, after)), (0, 0)])
        self.covered = tuple(count * tile for count in counts)
        self.cut = Windows(counts, (side, side), (tile, tile), (1, 1))
        """From an image of the padded size to [batch, row, column, side, side, channel]."""

    def transformed(self, matrix: Matrix) -> Value:
        return TileTransform(matrix)(self.cut(self.padded))

    @functools.cached_property
    def magnitudes(self) -> Value:
        """An image of one channel: each pixel's largest absolute value, or NaN."""
        return P.reduce_max(P.absolute(self.padded), -1, True)


def _windows(padded: Value, space: Shape) -> Value:
    return Windows(space, (3, 3), (1, 1), (1, 1))(padded)


def _looks_learned(w: Value) -> Value:
    """Filters made by hand, such as ones for counting, are expected to give exact sums. They repeat their weights.

    A tap that is zero throughout, beside others that are not, is masked: the pixel under it must not show at all.
    """
    step = hint(w.shape[0]) // 4  # A few channels tell enough, and training asks at every step.
    these, neighbours = w[:-1:step, :, :, :-1], w[1::step, :, :, 1:]
    present = P.cast(P.not_equal(these, 0), w.dtype)
    repeated = P.cast(P.equal(P.absolute(these), P.absolute(neighbours)), w.dtype)
    is_unmasked = P.equal(P.reduce_min(P.reduce_max(present, (0, 3))), P.reduce_max(present))
    return P.where(is_unmasked, P.reduce_sum(present * (repeated - MOST_REPEATS)), 1) <= 0


def _grouped(tiles: Value) -> Value:
    """[batch, row, column, n, n, channel] stored as [group, place in the tile, tile, channel].

    A group is a sample, or a row of the only sample. Threads keep to their own groups, and products read dense rows.
    """
    leading = 2 if same(tiles.shape[0], 1) else 1
    groups, count = math.prod(tiles.shape[:leading]), math.prod(tiles.shape[leading:3])
    return Copy()(P.transpose(P.reshape(tiles, (groups, count, tiles.shape[3] ** 2, tiles.shape[-1])), (0, 2, 1, 3)))


def _transformed_filters(w: Value, matrix: Matrix, panel: int) -> Value:
    """[channel, 3, 3, filter] to [place in the tile, panel, channel, filter of the panel]."""
    channels, filters = w.shape[0], w.shape[-1]
    panel = panel if filters % panel == 0 else filters
    tiles = TileTransform(matrix)(P.moveaxis(P.reshape(w, (channels, 3, 3, filters // panel, panel)), 3, 0))
    planes = P.moveaxis(P.reshape(tiles, (filters // panel, channels, len(matrix) ** 2, panel)), 2, 0)
    # A spare row keeps the planes from lying a power of two apart, where they would evict each other from the cache.
    return P.pad(planes, [(0, 0), (0, 0), (0, 1), (0, 0)])[:, :, :channels]


def _convolve(x: Value, w: Value, padding: Padding, space: Shape, tile: int, panel: int) -> Value:
    """`w` is [channel, 3, 3, filter]."""
    for_data, for_filter, for_output = matrices(tile)
    image = _Tiling(x, padding, space, tile, tile + 2)
    tiles = image.transformed(for_data)
    data, filters = _grouped(tiles), P.transpose(_transformed_filters(w, for_filter, panel), (0, 1, 3, 2))
    products = P.reshape(
        Contract(1)(data[:, :, :, None, None], filters[None, :, None]), (*data.shape[:-1], w.shape[-1])
    )
    by_tile = P.reshape(P.transpose(products, (0, 2, 1, 3)), (*data.shape[::2], *tiles.shape[3:5], w.shape[-1]))
    return TileMerge(TileTransform(for_output), space)(
        P.reshape(by_tile, (*tiles.shape[:-1], w.shape[-1])),
        P.moveaxis(w, 0, 2),
        _windows(image.padded, image.covered),
        P.reshape(image.cut(image.magnitudes), tiles.shape[:-1]),
        P.cast(_looks_learned(w), w.dtype) * MOST_CONTRAST,
    )


def _filter_gradient(x: Value, grad: Value, padding: Padding, tile: int) -> Value:
    """Each channel's 3 by 3 taps make one tile, and are summed over the whole batch."""
    side, space, (for_data, for_filter, for_output) = tile + 2, grad.shape[1:3], matrices(tile)
    image, heads = _Tiling(x, padding, space, tile, side), _Tiling(grad, ((0, 0), (0, 0)), space, tile, tile)
    transformed = image.transformed(for_data), heads.transformed(tuple(zip(*for_output)))
    lhs, rhs = (P.transpose(_grouped(operand), (1, 3, 0, 2)) for operand in transformed)
    tiles = (x.shape[-1], 1, 1, side, side)
    products = P.reshape(Contract(2)(lhs[:, :, None], rhs[:, None]), (side, side, x.shape[-1], grad.shape[-1]))
    taps = TileMerge(TileTransform(tuple(zip(*for_filter))), (3, 3))(
        P.reshape(P.moveaxis(products, 2, 0), (*tiles, grad.shape[-1])),
        grad,
        P.transpose(_windows(image.padded, space), (5, 3, 4, 0, 1, 2)),
        P.full(tiles, 1, x.dtype),
        P.cast(_has_low_contrast(image, heads), x.dtype),
    )
    return P.moveaxis(taps, 0, 2)


def _has_low_contrast(image: _Tiling, heads: _Tiling) -> Value:
    """Whether the products that rounding mixes into a filter's gradient are small beside each tap's own.

    They are not where a loss ignores the windows around an outlier.
    """
    largest_pixel, largest_head = (P.reduce_max(x.cut(x.magnitudes), (3, 4)) for x in (image, heads))
    met = heads.magnitudes[:, : heads.covered[0], : heads.covered[1], None, None]
    own = P.reduce_min(P.reduce_sum(_windows(image.magnitudes, heads.covered) * met, (0, 1, 2)))
    mixed = P.reduce_sum(largest_pixel * largest_head)
    return mixed - own * MOST_TOTAL_CONTRAST <= 0  # As a difference, so that two infinities give False.


def winograd(training: bool, panel: int) -> Callable[[Graph], Graph]:
    """The pass. `panel` is how many filters the back end's products like to have side by side."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        op = node.op
        if not isinstance(op, Conv | ConvData | ConvFilter) or node.dtype != np.float32:
            return None
        conv = op if isinstance(op, Conv) else op.conv
        w = node if isinstance(op, ConvFilter) else operands[1]
        output = node if isinstance(op, Conv) else operands[1 if isinstance(op, ConvFilter) else 0]
        padding, (channels, filters) = conv.geometry.padding, map(hint, w.shape[-2:])
        plain = conv.groups == 1 and conv.geometry.strides == conv.geometry.dilation == (1, 1)
        if not plain or w.shape[:-2] != (3, 3) or min(channels, filters) < 16 or not hint(output.size):
            return None
        tile = best_tile(output.shape[0], output.shape[1:3], channels, filters, training)
        if tile is None or not all(0 <= width <= 2 for pair in padding for width in pair):
            return None
        if isinstance(op, ConvFilter):
            return _filter_gradient(operands[0], operands[1], padding, tile)
        if isinstance(op, Conv):
            return _convolve(operands[0], Copy()(P.transpose(w, (2, 0, 1, 3))), padding, node.shape[1:3], tile, panel)
        mirrored = P.flip(Copy()(P.transpose(w, (3, 0, 1, 2))), (1, 2))
        return _convolve(
            operands[0], mirrored, tuple((2 - low, 2 - high) for low, high in padding), op.space, tile, panel
        )

    def apply_winograd(graph: Graph) -> Graph:
        return transform(graph, visit)

    return apply_winograd
