"""Operators on bounding boxes: overlap, suppression, matching, and offsets from anchors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxnet._ops import box_search, on_device
from mxnet._ops.common import numbered
from mxnet._ops.layer import expect_floats, expect_rank, expect_shape, widen
from mxnet._ops.schema import Dtypes, Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Built, Dim, GraphError, Value
from regluon.primitives.detection import Survivors

Format = Literal["center", "corner"]


def as_corners(boxes: Value, form: str) -> tuple[Value, Value]:
    """The top left and the bottom right corners."""
    first, second = boxes[..., :2], boxes[..., 2:]
    return (first, second) if form == "corner" else (first - second / 2, first + second / 2)


def as_centers(boxes: Value, form: str) -> tuple[Value, Value]:
    """The centres and the sizes."""
    first, second = boxes[..., :2], boxes[..., 2:]
    return (first, second) if form == "center" else ((first + second) / 2, second - first)


def encode(boxes: Value, anchors: Value) -> Value:
    """Each box as a shift of its anchor's centre, in units of the anchor's size, and the logarithm of a stretch."""
    (center, size), (anchor_center, anchor_size) = as_centers(boxes, "corner"), as_centers(anchors, "corner")
    return P.concat([(center - anchor_center) / anchor_size, P.log(size / anchor_size)], -1)


def decode(offsets: Value, anchors: Value, form: str, most_stretch: float | None = None) -> Value:
    """The inverse of `encode`, giving corners."""
    (anchor_center, anchor_size), stretch = as_centers(anchors, form), offsets[..., 2:]
    center = offsets[..., :2] * anchor_size + anchor_center
    half = P.exp(stretch if most_stretch is None else P.minimum(stretch, most_stretch)) * anchor_size / 2
    return P.concat([center - half, center + half], -1)


def best_first(scores: Value, count: Dim) -> Value:
    """Positions of each sample's `count` highest scores, or of all if it is not positive. Ties keep their order."""
    order = P.argsort(scores, 1, descending=True)
    return order[:, :count] if count > 0 else order


def flagged_first(flags: Value) -> Value:
    """All the positions of each sample, in order, but with those that are flagged before the rest."""
    return P.argsort(P.cast(~flags, np.int32), 1)


def survivors(boxes: Value, valid: Value, threshold: float, classes: Value | None = None, enough: int = 0) -> Value:
    """Non-maximum suppression of (sample, box, corner), given best first: which of the `valid` boxes remain."""
    labels = classes or P.full(valid.shape, 0, boxes.dtype)
    return Survivors(threshold, enough)(P.moveaxis(boxes, 2, 1), labels, valid)[0]


def _area(sides: Value) -> Value:
    return P.relu(sides[..., 0]) * P.relu(sides[..., 1])


@operator("_contrib_box_iou")
class BoxOverlap(Operator):
    """Intersection over union of every box of `lhs` with every box of `rhs`. Its gradient is zero."""

    inputs = ("lhs", "rhs")
    format: Format = "corner"

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect_floats(lhs, rhs)
        for name, boxes in zip(self.inputs, (lhs, rhs)):
            expect_shape(name, boxes, *boxes.shape[:-1], 4)
        low, high = as_corners(widen(lhs)[(..., *[None] * (rhs.ndim - 1), slice(None))], self.format)
        other_low, other_high = as_corners(widen(rhs), self.format)
        width, height = (
            P.relu(P.minimum(high[..., i], other_high[..., i]) - P.maximum(low[..., i], other_low[..., i]))
            for i in range(2)
        )
        shared = width * height
        ratio = P.where(shared > 0, shared / (_area(high - low) + _area(other_high - other_low) - shared), 0)
        return P.stop_gradient(P.cast(P.reshape(ratio, ratio.shape or (1,)), lhs.dtype))


@operator("_contrib_box_nms", "_contrib_box_non_maximum_suppression")
class BoxSuppression(Operator):
    """Non-maximum suppression of rows that hold a score, a box and optionally a class. Survivors come best first.

    Rows that score above `valid_thresh` and are not `background_id` compete, at most the `topk` best. One goes if it
    overlaps a better survivor of its class (any class under `force_suppress`) by more than `overlap_thresh`. Rows of
    -1 fill the rest. A `topk` of 0 switches all this off, and leaves the data as it is.
    """

    outputs = numbered(1)
    hidden_outputs = 1
    overlap_thresh: float = 0.5
    valid_thresh: float = 0.0
    topk: int = -1
    coord_start: int = attr(2, minimum=0)
    score_index: int = attr(1, minimum=0)
    id_index: int = -1
    background_id: int = -1
    force_suppress: bool = False
    in_format: Format = "corner"
    out_format: Format = "corner"

    def lower(self, data: Value) -> Value:
        expect_rank(data.shape, 2)
        expect_floats(data)
        count, width = data.shape[-2:]
        box = range(self.coord_start, self.coord_start + 4)
        columns = [*box, self.score_index, *[self.id_index] * (self.id_index >= 0)]
        if max(columns) >= width or len(set(columns)) < len(columns):
            raise GraphError(f"the box, score and class should be separate columns among {width}, not {columns}")
        if self.topk == 0:
            return data
        rows = P.reshape(data, (math.prod(data.shape[:-2]), count, width))
        places = min(count, self.topk) if self.topk > 0 else count
        chosen = self._choose(widen(rows), places)[..., None]
        kept = P.gather(rows, chosen, 1)
        if self.in_format != self.out_format:
            convert = as_corners if self.out_format == "corner" else as_centers
            converted = convert(kept[..., box.start : box.stop], self.in_format)
            kept = P.concat([kept[..., : box.start], *converted, kept[..., box.stop :]], -1)
        return P.reshape(P.pad(P.where(chosen >= 0, kept, -1), [(0, 0), (0, count - places), (0, 0)], -1), data.shape)

    def _choose(self, rows: Value, places: Dim) -> Value:
        """The positions of each sample's survivors, then -1."""
        scores, classes = rows[..., self.score_index], P.trunc(rows[..., self.id_index])
        valid = scores > self.valid_thresh
        if self.id_index >= 0:
            valid = valid & P.not_equal(classes, self.background_id)
        order = best_first(P.where(valid, scores, -math.inf), places)
        boxes = P.gather(rows[..., self.coord_start : self.coord_start + 4], order[..., None], 1)
        rivals = None if self.force_suppress or self.id_index < 0 else P.gather(classes, order, 1)
        corners = P.concat(as_corners(boxes, self.in_format), -1)
        kept = survivors(corners, P.gather(valid, order, 1), self.overlap_thresh, rivals)
        return P.gather(P.where(kept, order, -1), flagged_first(kept), 1)


@operator("_contrib_bipartite_matching")
class BipartiteMatching(Operator):
    """Pair rows with columns greedily, best score first, while scores are better than `threshold`.

    Gives each row's column and each column's row, or -1. `topk` limits the number of pairs.
    """

    outputs = numbered(2)
    is_ascend: bool = False
    threshold: float
    topk: int = -1

    def lower(self, data: Value) -> Sequence[Value]:
        expect_rank(data.shape, 2)
        shapes = [data.shape[:-1], data.shape[:-2] + data.shape[-1:]]
        types = [(shape, data.dtype) for shape in shapes]
        return P.host(self.name, self._match, [widen(data)], types, on_device=self._match_on_device)

    def _match_on_device(self, types: on_device.Types, scores: Value) -> list[Value]:
        sign = -1 if self.is_ascend else 1
        samples = P.reshape(sign * scores, (math.prod(scores.shape[:-2]), *scores.shape[-2:]))
        pairs = on_device.match_greedily(samples, sign * self.threshold, self.topk)
        return [P.reshape(x, shape) for x, (shape, _) in zip(pairs, types)]

    def _match(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (*batch, height, width), sign = scores.shape, -1 if self.is_ascend else 1
        samples = (sign * scores).reshape(math.prod(batch), height, width)
        of_rows, of_columns = box_search.match_greedily(samples, sign * self.threshold, self.topk)
        return of_rows.reshape(*batch, height), of_columns.reshape(*batch, width)


@operator("_contrib_box_encode")
class BoxEncode(Operator):
    """Regression targets: the standardised offsets from each anchor to the one of `refs` that `matches` names.

    Also gives a mask of the anchors whose sample is positive. The others' targets are 0, and so are all gradients.
    """

    inputs = ("samples", "matches", "anchors", "refs", "means", "stds")
    outputs = numbered(2)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [inputs[2]] * 2

    def lower(self, samples: Value, matches: Value, anchors: Value, refs: Value, means: Value, stds: Value) -> Built:
        expect_shape("samples", samples, "batch", "anchors")
        expect_shape("matches", matches, *samples.shape)
        expect_shape("anchors", anchors, *samples.shape, 4)
        expect_shape("refs", refs, samples.shape[0], "boxes", 4)
        expect_shape("means", means, 4)
        expect_shape("stds", stds, 4)
        positive = P.broadcast_to(widen(samples)[..., None] > 0.5, anchors.shape)
        targets = (encode(P.gather(refs, matches[..., None], 1), anchors) - means) / stds
        return P.stop_gradient(P.where(positive, targets, 0)), P.cast(positive, anchors.dtype)


@operator("_contrib_box_decode")
class BoxDecode(Operator):
    """Corners, from offsets and their anchors. A positive `clip` bounds the log of the stretch. Gradients are zero."""

    inputs = ("data", "anchors")
    std0: float = 1.0
    std1: float = 1.0
    std2: float = 1.0
    std3: float = 1.0
    clip: float = -1.0
    format: Format = "center"

    def lower(self, data: Value, anchors: Value) -> Value:
        expect_shape("data", data, "batch", "anchors", 4)
        expect_shape("anchors", anchors, 1, *data.shape[1:])
        offsets = data * P.constant([self.std0, self.std1, self.std2, self.std3], data.dtype)
        return P.stop_gradient(decode(offsets, anchors, self.format, self.clip if self.clip > 0 else None))
