"""Host steps written again in primitives, for a GPU, where a copy to the host costs more than the extra arithmetic.

Each function takes the types of its step's results and then the operands, all at fixed sizes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import TensorType, Value, placeholder
from regluon.primitives.control import PREDICATE, Loop, While, scan

Types = Sequence[TensorType]
MOST_COMPARED_BOXES = 1 << 28
"""Suppression compares all pairs at once, so more than this many are left to the host."""


def repeat_while(
    step: Callable[..., Sequence[Value]], states: Sequence[Value], fixed: Sequence[Value], most: int
) -> list[Value]:
    """Apply `goes_on, *states = step(*states, *fixed)` once, and again while it says so, up to `most` times."""
    carries = {placeholder(*PREDICATE): P.full((), True, bool)} | {placeholder(*x.type): x for x in states}
    captured = {placeholder(*x.type): x for x in fixed}
    following = step(*list(carries)[1:], *captured)
    return Loop(carries, list(following), {}, captured, []).run(While, most)[0][1:]


def _any(mask: Value) -> Value:
    return P.reduce_sum(P.cast(mask, np.int32)) > 0


def last_writers(types: Types, positions: Value, _: Value) -> list[Value]:
    """A stable sort leaves the last writer of each position at the end of that position's run."""
    counts = P.scatter_add(P.full_like(positions, 1), positions, 0, types[0].shape[0])
    return [P.where(counts > 0, P.take(P.argsort(positions, 0), P.cumsum(counts, 0) - 1), -1)]


def histogram(types: Types, data: Value, edges: Value) -> list[Value]:
    edges = P.check(edges, edges[:-1] <= edges[1:], "_histogram: the edges of the bins must not fall", MXNetError)
    dtype = np.promote_types(data.dtype, edges.dtype)
    values, edges = P.reshape(P.cast(data, dtype), (1, data.size)), P.cast(edges, dtype)[:, None]
    below = P.concat([values < edges[:-1], values <= edges[-1:]], 0)
    totals = P.reduce_sum(P.cast(below, np.int64), 1)
    return [totals[1:] - totals[:-1]]


def least_common_multiple(types: Types, a: Value, b: Value) -> list[Value]:
    def euclid(x: Value, y: Value) -> list[Value]:
        rest = x % y
        return [_any(P.not_equal(rest, 0)), P.where(P.equal(y, 0), x, y), rest]

    a, b = (P.broadcast_to(P.absolute(x), types[0].shape) for x in (a, b))
    divisor, _ = repeat_while(euclid, [a, b], [], 12 * a.dtype.itemsize)
    return [a / divisor * b]


def sum_over_paths(
    never: float, types: Types, emissions: Value, states: Value, steps: Value, counts: Value, classes: Value
) -> list[Value]:
    """CTC's two recursions, as one loop over the samples and their mirror images."""
    time, batch, width = emissions.shape
    lengths_fit = (steps >= 0) & (steps <= time) & (counts >= 0) & (counts * 2 < width)
    message = f"CTCLoss: data_lengths should be 0 to {time}, and label_lengths 0 to {width // 2}"
    last_step, last_state = P.check(steps, lengths_fit, message, MXNetError)[:, None] - 1, counts[:, None] * 2
    step, state = P.iota(time)[:, None, None], P.iota(width)
    is_label = (state > last_state) | ((states >= 0) & (states < classes))
    states = P.check(states, is_label, "CTCLoss: a label is not one of the classes", MXNetError)
    inside = (step <= last_step) & (state <= last_state)
    emissions = P.where(inside, P.maximum(P.cast(emissions, np.float64), never), never)

    def mirrored(x: Value) -> Value:
        return P.gather(P.gather(x, last_step - step, 0), (last_state - state)[None], 2)

    def shifted(x: Value, by: int, fill: float) -> Value:
        return P.pad(x, [(0, 0), (by, 0)], fill)[:, :width]

    def advance(carries: list[Value], rows: list[Value], captured: list[Value]) -> tuple[list[Value], list[Value]]:
        here = carries[0] + rows[0]
        return [
            _log_sum([here, shifted(here, 1, never), P.where(captured[0], shifted(here, 2, never), never)])
        ], carries

    both = P.concat([states, P.gather(states, last_state - state, 1)], 0)
    start = P.where(state < 2, P.full((2 * batch, width), 0, np.float64), never)
    may_skip = P.not_equal(both, shifted(both, 2, 0))
    _, (arrivals,) = scan(advance, [start], [P.concat([emissions, mirrored(emissions)], 1)], [may_skip])
    through = arrivals[:, :batch] + mirrored(arrivals[:, batch:]) + emissions
    total = _log_sum([through[0, :, at] for at in range(min(2, width))])
    possible = ~(total < never / 2)
    total = P.where(possible, total, 0)
    return [-total, P.where(possible[:, None], P.exp(through - total[:, None]), 0)]


def _log_sum(terms: Sequence[Value]) -> Value:
    stacked = P.stack(terms, 0)
    best = P.reduce_max(stacked, 0)
    return best + P.log(P.reduce_sum(P.exp(stacked - best), 0))


def survivors(boxes: Value, competes: Value, threshold: float, classes: Value | None) -> Value:
    """Non-maximum suppression of (sample, box, corner), given best first: which boxes remain.

    A box's fate depends on better ones alone, so each round settles at least one more, and most take only a few.
    """
    mine, theirs = boxes[:, :, None], boxes[:, None]
    width, height = (
        P.relu(P.minimum(mine[..., at + 2], theirs[..., at + 2]) - P.maximum(mine[..., at], theirs[..., at]))
        for at in range(2)
    )
    areas, shared = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]), width * height
    union = P.maximum(areas[:, :, None] + areas[:, None] - shared, np.finfo(boxes.dtype).tiny)
    ranks = P.iota(boxes.shape[1])
    clashes = (shared / union > threshold) & (ranks[:, None] > ranks)
    if classes is not None:
        clashes = clashes & P.equal(classes[:, :, None], classes[:, None])

    def settle(kept: Value, clashes: Value, competes: Value) -> list[Value]:
        following = competes & ~P.reduce_max(clashes & kept[:, None], 2)
        return [_any(following ^ kept), following]

    return repeat_while(settle, [competes], [clashes, competes], int(boxes.shape[1]))[0]


def interpolate(pixels: Value, images: Value, rows: Value, columns: Value) -> Value:
    """The mean of bilinear samples in each cell: (region, cell row, cell column, channel).

    `rows` and `columns` are (region, cell, sample). A place within one pixel of the map reads its edge, and one further
    out, or in a negative image, reads 0.
    """

    def neighbours(places: Value, size: int) -> tuple[Value, Value]:
        share = P.cast((places >= -1) & (places <= size), places.dtype) / places.shape[2]
        below = P.floor(places := P.clip(places, 0, size - 1))
        above = share * (places - below)
        indices = P.cast(P.concat([below, P.minimum(below + 1, size - 1)], 2), np.int64)
        return indices, P.concat([share - above, above], 2)

    batch, height, width, channels = map(int, pixels.shape)
    (down, down_weights), (across, across_weights) = neighbours(rows, height), neighbours(columns, width)
    images = P.reshape(P.cast(images, np.int64), (images.size, 1, 1, 1, 1))
    places = (images * height + down[:, :, None, :, None]) * width + across[:, None, :, None]
    weights = P.where(images >= 0, down_weights[:, :, None, :, None] * across_weights[:, None, :, None], 0)[..., None]
    samples = P.take(P.reshape(pixels, (batch * height * width, channels)), places)
    return P.reduce_sum(P.where(weights > 0, samples * weights, 0), (3, 4))
