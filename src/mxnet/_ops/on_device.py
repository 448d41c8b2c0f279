"""Host steps written again in primitives, for a GPU, where a copy to the host costs more than the extra arithmetic.

Each function takes the types of its step's results and then the operands, all at fixed sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import TensorType, Value
from regluon.primitives.control import repeat_while

Types = Sequence[TensorType]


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
