"""The single-shot detector's operators: anchors, training targets and detections. Their gradients are zero."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet._ops import box_search, on_device
from mxnet._ops.boxes import best_first, decode, encode, flagged_first, survivors
from mxnet._ops.layer import expect_floats, expect_image, expect_shape, widen
from mxnet._ops.schema import Operator, attr, operator
from regluon import primitives as P
from regluon.ir import GraphError, Value
from regluon.primitives import detection

_VARIANCES = (0.1, 0.1, 0.2, 0.2)
_LEAST_OVERLAP = 1e-6
"""Below this, an anchor is no match even for an object that has no other."""


def _variances(given: tuple[float, ...], dtype: np.dtype) -> Value:
    if len(given) != 4:
        raise GraphError(f"variances should have 4 entries, not {given}")
    return P.constant(given, dtype)


@operator("_contrib_MultiBoxPrior")
class MultiBoxPrior(Operator):
    """Anchors (1, count, 4) around each pixel, as corners in fractions of the image.

    A pixel gets each size at the first ratio, then the first size at each other ratio. `steps` and `offsets` place the
    centres, y first; by default they are the centres of the pixels.
    """

    sizes: tuple[float, ...] = (1.0,)
    ratios: tuple[float, ...] = attr((1.0,), minimum=1e-6)
    clip: bool = False
    steps: tuple[float, ...] = (-1.0, -1.0)
    offsets: tuple[float, ...] = attr((0.5, 0.5), minimum=0, maximum=1)

    def lower(self, data: Value) -> Value:
        expect_image(data)
        if not self.sizes or not self.ratios or len(self.steps) != 2 or len(self.offsets) != 2:
            raise GraphError("expected at least one size and one ratio, two steps and two offsets")
        dtype, (height, width) = widen(data).dtype, data.shape[2:]
        y, x = (
            (P.iota(count, dtype) + offset) * (step if min(self.steps) > 0 else 1 / P.size_value(count, dtype))
            for count, step, offset in zip((height, width), self.steps, self.offsets)
        )
        sizes = np.array(self.sizes + self.sizes[:1] * (len(self.ratios) - 1))
        stretch = np.sqrt(self.ratios[:1] * len(self.sizes) + self.ratios[1:])
        half_width = P.constant(sizes * stretch / 2, dtype) * height / width
        half_height = P.constant(sizes / stretch / 2, dtype)
        x, y = x[:, None], y[:, None, None]
        sides = (x - half_width, y - half_height, x + half_width, y + half_height)
        boxes = P.stack([P.broadcast_to(side, (height, width, len(sizes))) for side in sides], -1)
        boxes = P.reshape(boxes, (1, height * width * len(sizes), 4))
        return P.cast(P.clip(boxes, 0, 1) if self.clip else boxes, data.dtype)


@operator("_contrib_MultiBoxTarget")
class MultiBoxTarget(Operator):
    """Each anchor's offset targets, their mask, and its class target: 0 for background, else the object's class + 1.

    A row of `label` is a class and four corners; class -1 ends a sample's objects. Each object takes its best free
    anchor, and other anchors that overlap one by more than `overlap_threshold` take that. With a positive
    `negative_mining_ratio`, only so many anchors per match are background: those with the least background probability
    among the ones that overlap less than `negative_mining_thresh`. The rest get `ignore_label`.
    """

    inputs = ("anchor", "label", "cls_pred")
    outputs = ("loc_target", "loc_mask", "cls_target")
    overlap_threshold: float = 0.5
    ignore_label: float = -1.0
    negative_mining_ratio: float = -1.0
    negative_mining_thresh: float = 0.5
    minimum_negative_samples: int = 0
    variances: tuple[float, ...] = _VARIANCES

    def lower(self, anchor: Value, label: Value, cls_pred: Value) -> Sequence[Value]:
        expect_shape("anchor", anchor, 1, "anchors", 4)
        expect_shape("label", label, "batch", "objects", "fields")
        batch, count = label.shape[0], anchor.shape[1]
        expect_shape("cls_pred", cls_pred, batch, "classes", count)
        expect_floats(anchor, label, cls_pred)
        if label.shape[2] < 5:
            raise GraphError("a row of label should start with a class and four corners")
        anchor, label = widen(anchor), widen(label)
        background = P.softmax(widen(cls_pred), 1)[:, 0]
        types = [((batch, count, 1), np.int64), ((batch, count), cls_pred.dtype)]
        matches, classes = P.host(
            self.name, self._assign, [anchor[0], label, background], types, on_device=self._assign_on_device
        )
        offsets = encode(P.gather(label[..., 1:5], matches, 1), anchor) / _variances(self.variances, anchor.dtype)
        matched = P.broadcast_to(matches >= 0, offsets.shape)
        flat = (
            P.reshape(P.cast(x, cls_pred.dtype), (batch, 4 * count)) for x in (P.where(matched, offsets, 0), matched)
        )
        return [P.stop_gradient(x) for x in (*flat, classes)]

    def _assign(self, anchors: np.ndarray, labels: np.ndarray, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each anchor's object, or -1, and its class target."""
        matches, targets = np.full(background.shape, -1), np.full(background.shape, self.ignore_label)
        for label, match, target, probability in zip(labels, matches, targets, background):
            objects = label[np.logical_and.accumulate(label[:, 0] != -1)]
            if not len(objects):
                continue
            overlap = box_search.overlaps(objects[:, 1:5], anchors)
            best = overlap.max(axis=0)
            if self.overlap_threshold > 0:
                close = np.flatnonzero(best > self.overlap_threshold)
                match[close] = overlap[:, close].argmax(axis=0)
            (taker,), _ = box_search.match_greedily(overlap.T[None], _LEAST_OVERLAP)
            np.copyto(match, taker, where=taker >= 0)
            positive = match >= 0
            target[positive] = objects[match[positive], 0] + 1
            target[self._negatives(positive, best, probability)] = 0
        return matches[..., None], targets

    def _negatives(self, positive: np.ndarray, overlap: np.ndarray, background: np.ndarray) -> np.ndarray:
        if self.negative_mining_ratio <= 0:
            return np.flatnonzero(~positive)
        count = max(int(positive.sum() * self.negative_mining_ratio), self.minimum_negative_samples)
        candidates = np.flatnonzero(~positive & (overlap < self.negative_mining_thresh))
        return candidates[box_search.best_first(-background[candidates], count)[:count]]

    def _assign_on_device(
        self, types: on_device.Types, anchors: Value, labels: Value, background: Value
    ) -> list[Value]:
        is_object = P.equal(P.cumsum(P.cast(P.equal(labels[..., 0], -1), np.int32), 1), 0)
        overlap = P.where(is_object[:, None], detection.overlap(anchors[:, None], labels[:, None, :, 1:5]), -1)
        best, (matches, _) = P.reduce_max(overlap, 2), on_device.match_greedily(overlap, _LEAST_OVERLAP)
        if self.overlap_threshold > 0:
            matches = P.where((matches < 0) & (best > self.overlap_threshold), P.argmax(overlap, 2), matches)
        positive = matches >= 0
        negative = ~positive & is_object[:, :1]
        if self.negative_mining_ratio > 0:
            count = P.floor(P.reduce_sum(P.cast(positive, np.float64), 1, True) * self.negative_mining_ratio)
            negative = negative & (best < self.negative_mining_thresh)
            order = P.argsort(P.where(negative, background, np.inf), 1)
            places = P.broadcast_to(P.iota(order.shape[1], np.float64), order.shape)
            ranks = P.scatter_add(places, order, 1, order.shape[1])
            negative = negative & (ranks < P.maximum(count, self.minimum_negative_samples))
        targets = P.where(positive, P.gather(labels[..., 0], matches, 1) + 1, self.ignore_label)
        return [matches[..., None], P.where(negative, 0, targets)]


@operator("_contrib_MultiBoxDetection")
class MultiBoxDetection(Operator):
    """Rows of (class, score, four corners), best first, from class probabilities and offsets from anchors.

    Classes are numbered without `background_id`. Anchors that score below `threshold` leave rows of -1 at the end. Rows
    that are suppressed, or lie past the `nms_topk` best, get class -1 and should be ignored.
    """

    inputs = ("cls_prob", "loc_pred", "anchor")
    clip: bool = True
    threshold: float = 0.01
    background_id: int = attr(0, minimum=0)
    nms_threshold: float = 0.5
    force_suppress: bool = False
    variances: tuple[float, ...] = _VARIANCES
    nms_topk: int = -1

    def lower(self, cls_prob: Value, loc_pred: Value, anchor: Value) -> Value:
        expect_shape("cls_prob", cls_prob, "batch", "classes", "anchors")
        batch, classes, count = cls_prob.shape
        expect_shape("loc_pred", loc_pred, batch, 4 * count)
        expect_shape("anchor", anchor, 1, count, 4)
        expect_floats(cls_prob, loc_pred, anchor)
        if classes < 2 or self.background_id >= classes:
            raise GraphError(f"cls_prob should have the background, at {self.background_id}, and another class")
        offsets = P.reshape(widen(loc_pred), (batch, count, 4))
        boxes = decode(offsets * _variances(self.variances, offsets.dtype), widen(anchor), "corner")
        scores = widen(cls_prob)
        parts = [scores[:, : self.background_id], scores[:, self.background_id + 1 :]]
        scores = P.concat(parts, 1) if self.background_id else parts[1]
        winners = [P.cast(P.argmax(scores, 1), scores.dtype), P.reduce_max(scores, 1)]
        rows = P.concat([*(column[..., None] for column in winners), P.clip(boxes, 0, 1) if self.clip else boxes], -1)
        return P.stop_gradient(P.cast(self._suppress(rows), cls_prob.dtype))

    def _suppress(self, rows: Value) -> Value:
        """Rows above the threshold, of which the best lead in order. Those that do not survive get class -1."""
        valid = rows[..., 1] >= self.threshold
        rows = P.gather(P.where(valid[..., None], rows, -1), (places := flagged_first(valid))[..., None], 1)
        if not 0 < self.nms_threshold <= 1:
            return rows
        valid = P.gather(valid, places, 1)
        order = best_first(P.where(valid, rows[..., 1], -np.inf), self.nms_topk)
        best, count = P.gather(rows, order[..., None], 1), order.shape[1]
        just_below = float(np.nextafter(rows.dtype.type(self.nms_threshold), rows.dtype.type(0)))
        kept = survivors(best[..., 2:], valid[:, :count], just_below, None if self.force_suppress else best[..., 0])
        classes = P.pad(P.where(kept, best[..., 0], -1), [(0, 0), (0, rows.shape[1] - count)], -1)
        return P.concat([classes[..., None], P.concat([best[..., 1:], rows[:, count:, 1:]], 1)], -1)
