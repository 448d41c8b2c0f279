"""Pooling of regions, in primitives. All cells advance together, in a loop that ends with the largest."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from regluon import primitives as P
from regluon.ir import Dim, Shape, Value
from regluon.primitives.control import repeat_while
from regluon.primitives.detection import WINNER, RegionMax
from regluon.primitives.region_mean import FIELDS, SPARE_SAMPLES, RegionMean, RegionSpread

SAMPLES_AT_ONCE = 4
MOST_SAMPLES = 1 << 15
"""Along a side of a cell. It bounds the loop for a region of infinite size."""


def region_maxima(op: RegionMax, pixels: Value, regions: Value) -> list[Value]:
    """The axes are the region, and the cell's row and column."""
    images, height, width, channels = pixels.shape
    image, scaled = regions[:, 0, None, None], regions[:, 1:] * op.scale
    box = P.trunc(scaled + P.copysign(P.full_like(scaled, 0.5), scaled))

    def spans(first: Value, last: Value, cells: int, size: Dim) -> tuple[Value, Value]:
        edges = P.iota(cells + 1, box.dtype) * (P.maximum(last - first + 1, 1) / cells)
        start, stop = (
            P.cast(P.clip(x + first, 0, size), WINNER) for x in (P.floor(edges[:, :-1]), P.ceil(edges[:, 1:]))
        )
        return start, P.relu(stop - start)

    def step(at: Value, maxima: Value, winners: Value, *fixed: Value) -> Sequence[Value]:
        pixels, corners, widths, areas = fixed
        places = corners + at / widths * width + at % widths
        found = P.take(pixels, places)
        is_better = P.equal(at, 0) | (found > maxima) | (P.isnan(found) & ~P.isnan(maxima))
        wins = is_better & (at < areas)[..., None]
        following = P.where(wins, found, maxima), P.where(wins, places[..., None], winners)
        return at + 1 < P.reduce_max(areas), at + 1, *following

    tops, heights = (x[:, :, None] for x in spans(box[:, 1:2], box[:, 3:], op.cells[0], height))
    lefts, widths = (x[:, None] for x in spans(box[:, :1], box[:, 2:3], op.cells[1], width))
    corners = (P.cast(image, WINNER) * height + tops) * width + lefts
    areas = P.where((image >= 0) & (image < images), heights * widths, 0)
    shape = (*areas.shape, channels)
    states = [P.full((), 0, WINNER), P.full(shape, 0, pixels.dtype), P.full(shape, -1, WINNER)]
    return repeat_while(step, states, [_as_rows(pixels), corners, widths, areas], int(height * width))[1:]


def region_means(op: RegionMean, pixels: Value, regions: Value) -> Value:
    def part(rows: Value, places: Value, weights: Value) -> Value:
        return P.reduce_sum(P.where(weights > 0, P.take(rows, places) * weights, 0), (3, 4, 5))

    zeros = P.full((regions.shape[0], *op.cells, pixels.shape[3]), 0, pixels.dtype)
    return _over_samples(op, pixels.shape, regions, part, _as_rows(pixels), zeros)


def region_spread(op: RegionSpread, grad: Value, regions: Value) -> Value:
    zeros = _as_rows(P.full(op.shape, 0, grad.dtype))

    def part(grad: Value, places: Value, weights: Value) -> Value:
        shares = P.where(weights > 0, grad[:, :, :, None, None, None] * weights, 0)
        return P.scatter_add(_as_rows(shares), P.reshape(places, (places.size, 1)), 0, zeros.shape[0])

    return P.reshape(_over_samples(op.mean, op.shape, regions, part, grad, zeros), op.shape)


def _as_rows(x: Value) -> Value:
    return P.reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _over_samples(
    op: RegionMean, shape: Shape, regions: Value, part: Callable[..., Value], operand: Value, zeros: Value
) -> Value:
    """The sum of `part(operand, places, weights)` over all the samples of each cell."""
    if op.samples:
        return part(operand, *_stencil(op, shape, regions, P.iota(op.samples**2)))

    def step(done: Value, total: Value, operand: Value, regions: Value, most: Value) -> Sequence[Value]:
        total = total + part(operand, *_stencil(op, shape, regions, done + P.iota(SAMPLES_AT_ONCE)))
        return done + SAMPLES_AT_ONCE < most, done + SAMPLES_AT_ONCE, total

    most = P.reduce_max(P.reduce_prod(_sample_counts(op, shape, regions)[1], 1))
    return repeat_while(step, [P.zeros_like(most), zeros], [operand, regions, most], MOST_SAMPLES**2)[1]


def _sample_counts(op: RegionMean, shape: Shape, regions: Value) -> tuple[Value, Value]:
    """[region, side]: how many samples a cell has, and how many of those are visited."""
    sides = regions[:, 3:5]
    counts = P.full_like(sides, op.samples) if op.samples else P.ceil(sides / P.constant(op.cells, sides.dtype))
    most = [2 * size + SPARE_SAMPLES if op.upright and not op.samples else MOST_SAMPLES for size in shape[1:3]]
    return counts, P.cast(P.clip(counts, 0, P.constant(most, sides.dtype)), np.int64)


def _stencil(op: RegionMean, shape: Shape, regions: Value, samples: Value) -> tuple[Value, Value]:
    """The pixels that these samples of each cell read, and their weights, which have one more axis for channels.

    The axes are the region, the cell's row and column, the sample, and the row and column of its four pixels.
    """

    def columns(x: Value, count: int) -> list[Value]:
        return [x[:, at, None, None, None, None, None] for at in range(count)]

    image, top, left, height, width, cosine, sine = columns(regions, FIELDS)
    counts, visited = (columns(x, 2) for x in _sample_counts(op, shape, regions))

    def offsets(start: Value, length: Value, cells: Value, side: int, sample: Value) -> tuple[Value, Value]:
        cell, count = length / op.cells[side], P.maximum(counts[side], 1)
        edges, step, steps = cells * cell, cell / count, P.cast(sample, length.dtype)
        if op.upright and not op.samples:  # Those that lie before the image are skipped.
            steps = steps + P.relu(P.floor((-2 - (start + edges)) / step))
        return edges + (steps + 0.5) * step, P.cast(steps < counts[side], length.dtype) / count

    def neighbours(places: Value, size: Dim, is_second: Value) -> tuple[Value, Value]:
        is_near = (places >= -1) & (places <= size)
        below = P.floor(places := P.clip(places, 0, size - 1))
        index = P.where(is_second, P.minimum(below + 1, size - 1), below)
        return P.cast(index, np.int64), P.where(is_near, P.where(is_second, places - below, 1 - (places - below)), 0)

    samples, is_second = samples[:, None, None], P.iota(2) > 0
    cell_rows, cell_columns = (P.iota(cells, regions.dtype)[:, None, None, None] for cells in op.cells)
    down, row_share = offsets(top, height, cell_rows[..., None], 0, samples / visited[1])
    across, column_share = offsets(left, width, cell_columns, 1, samples % visited[1])
    ys, by_row = neighbours(top + (down * cosine - across * sine), shape[1], is_second[:, None])
    xs, by_column = neighbours(left + (across * cosine + down * sine), shape[2], is_second)
    counts_at_all = (image >= 0) & (image < shape[0]) & (samples < visited[0] * visited[1])
    weights = P.where(counts_at_all, row_share * column_share * by_row * by_column, 0)
    return (P.cast(image, np.int64) * shape[1] + ys) * shape[2] + xs, weights[..., None]
