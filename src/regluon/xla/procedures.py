"""Procedures written again in primitives, since a copy to the host costs more than the extra arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from regluon import primitives as P
from regluon.dtypes import finfo
from regluon.ir import Dim, Graph, Value, placeholder
from regluon.primitives.autodiff import linearize
from regluon.primitives.control import repeat_while
from regluon.primitives.detection import Survivors
from regluon.primitives.procedures import Procedure
from regluon.primitives.region_mean import FIELDS, RegionMean, RegionSpread

MOST_COMPARED_BOXES = 1 << 28
"""Suppression compares all pairs at once, so more than this many are left to the host."""


def in_primitives(op: Procedure, operands: Sequence[Value]) -> list[Value] | None:
    """The results at fixed sizes, or None for work that is left to the host."""
    match op:
        case Survivors() if operands[2].size * operands[2].shape[1] <= MOST_COMPARED_BOXES:
            return [_survivors(op, *operands)]
        case RegionMean(samples=samples) if samples:
            return [_region_means(op, *operands)]
        case RegionSpread(mean, shape) if mean.samples:
            grad, regions = operands
            inputs, pixels = [placeholder(shape, grad.dtype), placeholder(*regions.type)], P.full(shape, 0, grad.dtype)
            pull_back = linearize(Graph(inputs, [_region_means(mean, *inputs)]), [pixels, regions], [True, False])[1]
            return [pull_back([grad])[0] or pixels]
    return None


def _survivors(op: Survivors, planes: Value, classes: Value, competes: Value) -> Value:
    """Suppression, with all pairs compared at once.

    A box's fate depends on better ones alone, so each round settles at least one more, and most take only a few.
    """
    boxes = P.moveaxis(planes, 1, 2)
    mine, theirs = boxes[:, :, None], boxes[:, None]
    width, height = (
        P.relu(P.minimum(mine[..., at + 2], theirs[..., at + 2]) - P.maximum(mine[..., at], theirs[..., at]))
        for at in range(2)
    )
    areas, shared = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]), width * height
    union = P.maximum(areas[:, :, None] + areas[:, None] - shared, finfo(boxes.dtype).tiny)
    ranks = P.iota(boxes.shape[1])
    clashes = (
        (shared / union > op.threshold) & (ranks[:, None] > ranks) & P.equal(classes[:, :, None], classes[:, None])
    )

    def settle(kept: Value, clashes: Value, competes: Value) -> list[Value]:
        following = competes & ~P.reduce_max(clashes & kept[:, None], 2)
        return [P.reduce_max(following ^ kept), following]

    (kept,) = repeat_while(settle, [competes], [clashes, competes], int(boxes.shape[1]))
    return kept & (P.cumsum(P.cast(kept, np.int32), 1) <= op.enough) if op.enough > 0 else kept


def _region_means(op: RegionMean, pixels: Value, regions: Value) -> Value:
    """The axes are the region, the cell's row and column, and the row and column of a sample's pixel."""
    batch, *sizes, channels = pixels.shape
    image, top, left, height, width, cosine, sine = (regions[:, at, None, None, None, None] for at in range(FIELDS))
    within = np.tile(np.arange(op.samples) + 0.5, 2) / op.samples
    down, across = (P.constant(np.arange(cells)[:, None] + within, pixels.dtype) / cells for cells in op.cells)
    down, across = down[:, None, :, None] * height, across[:, None, :] * width
    is_beyond = P.iota(2 * op.samples) >= op.samples

    def neighbours(places: Value, size: Dim, is_second: Value) -> tuple[Value, Value]:
        share = P.cast((places >= -1) & (places <= size), places.dtype) / op.samples
        below = P.floor(places := P.clip(places, 0, size - 1))
        index = P.where(is_second, P.minimum(below + 1, size - 1), below)
        return P.cast(index, np.int64), share * P.where(is_second, places - below, 1 - (places - below))

    rows, row_weights = neighbours(top + (down * cosine - across * sine), sizes[0], is_beyond[:, None])
    columns, column_weights = neighbours(left + (across * cosine + down * sine), sizes[1], is_beyond)
    places = (P.cast(image, np.int64) * sizes[0] + rows) * sizes[1] + columns
    weights = P.where((image >= 0) & (image < batch), row_weights * column_weights, 0)[..., None]
    samples = P.take(P.reshape(pixels, (batch * sizes[0] * sizes[1], channels)), places)
    return P.reduce_sum(P.where(weights > 0, samples * weights, 0), (3, 4))
