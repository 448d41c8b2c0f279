"""Procedures written again in primitives, since a copy to the host costs more than the extra arithmetic."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.control import repeat_while
from regluon.primitives.detection import RegionMax, Survivors, overlap
from regluon.primitives.procedures import Procedure
from regluon.primitives.region_mean import RegionMean, RegionSpread
from regluon.xla.regions import region_maxima, region_means, region_spread

MOST_COMPARED_BOXES = 1 << 28
"""Suppression compares all pairs at once if there are no more than this."""


def in_primitives(op: Procedure, operands: Sequence[Value]) -> list[Value] | None:
    """The results at fixed sizes, or None for a procedure that a library does."""
    match op:
        case Survivors():
            planes, classes, competes = operands
            suppress = _all_at_once if competes.size * competes.shape[1] <= MOST_COMPARED_BOXES else _one_by_one
            kept = suppress(op, P.moveaxis(planes, 1, 2), classes, competes)
            return [kept & (P.cumsum(P.cast(kept, np.int32), 1) <= op.enough) if op.enough > 0 else kept]
        case RegionMax():
            return region_maxima(op, *operands)
        case RegionMean():
            return [region_means(op, *operands)]
        case RegionSpread():
            return [region_spread(op, *operands)]
    return None


def _all_at_once(op: Survivors, boxes: Value, classes: Value, competes: Value) -> Value:
    """A box's fate depends on better ones alone, so each round settles at least one more, and most take only a few."""
    ranks = P.iota(boxes.shape[1])
    are_rivals = (ranks[:, None] > ranks) & P.equal(classes[:, :, None], classes[:, None])
    clashes = are_rivals & (overlap(boxes[:, :, None], boxes[:, None]) > op.threshold)

    def settle(kept: Value, clashes: Value, competes: Value) -> list[Value]:
        following = competes & ~P.reduce_max(clashes & kept[:, None], 2)
        return [P.reduce_any(following ^ kept), following]

    return repeat_while(settle, [competes], [clashes, competes], int(boxes.shape[1]))[0]


def _one_by_one(op: Survivors, boxes: Value, classes: Value, competes: Value) -> Value:
    """Each round keeps the best box that is undecided, and drops those that clash with it."""

    def keep_best(kept: Value, undecided: Value, boxes: Value, classes: Value) -> list[Value]:
        best = P.argmax(P.cast(undecided, np.int32), 1, keepdims=True)
        is_best = undecided & P.equal(P.iota(boxes.shape[1]), best)
        is_close = overlap(P.gather(boxes, best[..., None], 1), boxes) > op.threshold
        left = undecided & ~is_best & ~(is_close & P.equal(P.gather(classes, best, 1), classes))
        return [P.reduce_any(left), kept | is_best, left]

    most = op.enough if op.enough > 0 else int(boxes.shape[1])
    return repeat_while(keep_best, [P.zeros_like(competes), competes], [boxes, classes], most)[0]
