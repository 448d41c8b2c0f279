"""Region proposals for Faster R-CNN. Coordinates are inclusive pixels, so a box is x2 - x1 + 1 wide."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet._ops.boxes import best_first, flagged_first, survivors
from mxnet._ops.layer import expect_floats, expect_shape, widen
from mxnet._ops.schema import Operator, attr, operator
from regluon import primitives as P
from regluon.ir import Value


@operator("_contrib_Proposal")
class Proposal(Operator):
    """`rpn_post_nms_top_n` regions (index, x1, y1, x2, y2) for each image, repeating if too few survive suppression.

    Each position has an anchor for each ratio and scale. `cls_prob` holds their background, then their object
    probabilities, and `bbox_pred` their offsets: plain shifts of the corners under `iou_loss`. A row of `im_info` is
    (height, width, scale). Boxes in padding, or under scale * `rpn_min_size` a side, score -1. Gradients are zero.
    """

    inputs = ("cls_prob", "bbox_pred", "im_info")
    rpn_pre_nms_top_n: int = 6000
    rpn_post_nms_top_n: int = attr(300, minimum=1)
    threshold: float = 0.7
    rpn_min_size: int = 16
    scales: tuple[float, ...] = (4.0, 8.0, 16.0, 32.0)
    ratios: tuple[float, ...] = attr((0.5, 1.0, 2.0), minimum=1e-6)
    feature_stride: int = attr(16, minimum=1)
    output_score: bool = False
    iou_loss: bool = False

    @property
    def hidden_outputs(self) -> int:  # type: ignore[override]
        return int(not self.output_score)

    def output_names(self) -> tuple[str, ...]:
        return ("output", "score") if self.output_score else ("output",)

    def parameter_shapes(self, data: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
        return {"bbox_pred": (data[0], 2 * data[1], *data[2:]), "im_info": (data[0], 3)}

    def lower(self, cls_prob: Value, bbox_pred: Value, im_info: Value) -> Sequence[Value]:
        anchors = len(self.scales) * len(self.ratios)
        expect_shape("cls_prob", cls_prob, "batch", 2 * anchors, "height", "width")
        for (name, shape), value in zip(self.parameter_shapes(cls_prob.shape).items(), (bbox_pred, im_info)):
            expect_shape(name, value, *shape)
        expect_floats(cls_prob, bbox_pred, im_info)
        batch, _, height, width = cls_prob.shape
        offsets = P.transpose(P.reshape(widen(bbox_pred), (batch, anchors, 4, height, width)), (2, 0, 3, 4, 1))
        info = P.moveaxis(P.cast(im_info, offsets.dtype), 1, 0)[..., None, None, None]
        least, dtype = self.rpn_min_size * info[2], offsets.dtype
        across, down = P.iota(width, dtype)[:, None], P.iota(height, dtype)[:, None, None]
        (left, right), (top, bottom) = (
            [P.relu(P.minimum(side, info[1 - axis] - 1)) for side in self._sides(place, axis, offsets)]
            for axis, place in enumerate((across, down))
        )
        small = (right - left + 1 < least) | (bottom - top + 1 < least)
        margin = P.where(small, least / 2, 0)
        boxes = P.stack([left - margin, top - margin, right + margin, bottom + margin], -1)
        padding = (down >= P.trunc(info[0] / self.feature_stride)) | (across >= P.trunc(info[1] / self.feature_stride))
        scores = P.where(small | padding, -1, P.moveaxis(P.cast(cls_prob[:, anchors:], dtype), 1, -1))
        count = height * width * anchors
        rows = self._choose(P.reshape(boxes, (batch, count, 4)), P.reshape(scores, (batch, count)))
        rows = P.stop_gradient(P.cast(P.reshape(rows, (batch * self.rpn_post_nms_top_n, 6)), cls_prob.dtype))
        return (rows[:, :5], rows[:, 5:])[: len(self.output_names())]

    def _sides(self, place: Value, axis: int, offsets: Value) -> tuple[Value, Value]:
        """The first and last pixels of each moved anchor: along x for `axis` 0, and along y for 1."""
        stride, ratios = self.feature_stride, np.array(self.ratios)
        wide = np.floor(np.sqrt(np.floor(stride**2 / ratios)) + 0.5)
        size = P.constant(np.outer(np.floor(wide * ratios + 0.5) if axis else wide, self.scales).ravel(), place.dtype)
        center, first, second = place * stride + (stride - 1) / 2, offsets[axis], offsets[axis + 2]
        if self.iou_loss:
            return center - (size - 1) / 2 + first, center + (size - 1) / 2 + second
        center, half = center + first * size, (P.exp(second) * size - 1) / 2
        return center - half, center + half

    def _choose(self, boxes: Value, scores: Value) -> Value:
        """(image, region, field): the image's index, the box and its score."""
        order, wanted = best_first(scores, self.rpn_pre_nms_top_n), self.rpn_post_nms_top_n
        exclusive = P.gather(boxes, order[..., None], 1) + P.constant([0, 0, 1, 1], boxes.dtype)
        kept = survivors(exclusive, P.full(order.shape, True, bool), self.threshold, enough=wanted)
        turns = P.iota(wanted) % P.reduce_sum(P.cast(kept, np.int64), 1, True)
        chosen = P.gather(order, P.gather(flagged_first(kept), turns, 1), 1)[..., None]
        images = P.broadcast_to(P.iota(boxes.shape[0], boxes.dtype)[:, None, None], chosen.shape)
        return P.concat([images, P.gather(boxes, chosen, 1), P.gather(scores[..., None], chosen, 1)], -1)


@operator("_contrib_MultiProposal")
class MultiProposal(Proposal):
    """Proposal, under the name that MXNet uses for batches of several images."""
