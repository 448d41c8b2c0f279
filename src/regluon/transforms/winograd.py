"""Winograd's minimal filtering (Lavin and Gray, 2016) for 3 by 3 convolutions of unit stride, and their gradients.

A tile of m by m outputs takes (m + 2)^2 products for each pair of channels, instead of 9 m^2. This changes rounding,
and lets a NaN or an infinity spread through the tile that holds it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from regluon import primitives as P
from regluon.ir import Graph, Shape, Value, ceil_div, hint, transform
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.lowered import Copy, Matrix, TileMerge, TileTransform
from regluon.primitives.matmul import Contract, MatMul
from regluon.primitives.views import Windows

Padding = tuple[tuple[int, int], ...]
POINTS = {2: (0, 1, -1), 3: (0, 1, -1, 2), 4: (0, 1, -1, 2, -2)}
"""For each tile size, where polynomials are evaluated, besides infinity."""

# Costs are counted in multiply-adds: how many a core does in the time that it takes to...
MOVE_ACTIVATION = 6
"""...write a transformed activation and read it back,"""
STREAM_WEIGHT = 18
"""...fetch a weight from main memory, which overlaps with the arithmetic,"""
TRANSFORM_WEIGHT = 40
"""...and transform a weight, as training must at every step."""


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

    def cost(tile: int, products: int, moved: int) -> float:
        count = hint(batch) * ceil_div(hint(space[0]), tile) * ceil_div(hint(space[1]), tile)
        per_weight = count + TRANSFORM_WEIGHT if training else max(count, STREAM_WEIGHT) + 2
        return products * (channels * filters * per_weight + moved * count * (channels + filters))

    costs: dict[int | None, float] = {tile: cost(tile, (tile + 2) ** 2, MOVE_ACTIVATION * 2) for tile in POINTS}
    costs[None] = 0.9 * cost(1, 9, 0)
    return min(costs, key=costs.__getitem__)


def _tiles(x: Value, padding: Padding, space: Shape, tile: int, side: int) -> Value:
    """[batch, row, column, side, side, channel], `tile` apart, enough of them for an output of `space`."""
    counts = tuple(ceil_div(size, tile) for size in space)
    after = [count * tile + side - tile - low - size for count, (low, _), size in zip(counts, padding, x.shape[1:])]
    if not all(isinstance(width, int) for width in after):  # A bound that holds at every size needs no guard.
        after = [high + tile - 1 for _, high in padding]
    padded = P.pad(x, [(0, 0), *((low, high) for (low, _), high in zip(padding, after)), (0, 0)])
    return Windows(counts, (side, side), (tile, tile), (1, 1))(padded)


def _flat(x: Value) -> Value:
    """[tile, place in the tile, channel]."""
    return P.reshape(x, (math.prod(x.shape[:-3]), x.shape[-3] * x.shape[-2], x.shape[-1]))


def _convolve(x: Value, w: Value, padding: Padding, space: Shape, tile: int) -> Value:
    """`w` is [channel, 3, 3, filter]."""
    for_data, for_filter, for_output = matrices(tile)
    data = TileTransform(for_data)(_tiles(x, padding, space, tile, tile + 2))
    filters = Copy()(P.transpose(_flat(TileTransform(for_filter)(w)), (1, 0, 2)))
    products = Contract(1)(_flat(data)[:, :, None], P.transpose(filters, (0, 2, 1))[None])
    return TileMerge(TileTransform(for_output), space)(P.reshape(products, (*data.shape[:-1], w.shape[-1])))


def _filter_gradient(x: Value, grad: Value, padding: Padding, tile: int) -> Value:
    side, space, (for_data, for_filter, for_output) = tile + 2, grad.shape[1:3], matrices(tile)
    data = TileTransform(for_data)(_tiles(x, padding, space, tile, side))
    heads = TileTransform(tuple(zip(*for_output)))(_tiles(grad, ((0, 0), (0, 0)), space, tile, tile))
    products = MatMul()(P.transpose(_flat(data), (1, 2, 0)), P.transpose(_flat(heads), (1, 0, 2)))
    tiles = P.transpose(P.reshape(products, (side, side, x.shape[-1], grad.shape[-1])), (2, 0, 1, 3))
    return P.moveaxis(TileTransform(tuple(zip(*for_filter)))(tiles), 0, 2)


def winograd(training: bool) -> Callable[[Graph], Graph]:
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
            return _convolve(operands[0], Copy()(P.transpose(w, (2, 0, 1, 3))), padding, node.shape[1:3], tile)
        mirrored = P.flip(Copy()(P.transpose(w, (3, 0, 1, 2))), (1, 2))
        return _convolve(operands[0], mirrored, tuple((2 - low, 2 - high) for low, high in padding), op.space, tile)

    def apply_winograd(graph: Graph) -> Graph:
        return transform(graph, visit)

    return apply_winograd
