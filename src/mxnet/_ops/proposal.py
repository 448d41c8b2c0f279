"""Region proposals for Faster R-CNN. Coordinates are inclusive pixels, so a box is x2 - x1 + 1 wide."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mxnet._ops import box_search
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
        operands = [widen(x) for x in (cls_prob[:, anchors:], bbox_pred, im_info)]
        rows = P.host(
            self.name, self._propose, operands, ((im_info.shape[0] * self.rpn_post_nms_top_n, 6), cls_prob.dtype)
        )
        return (rows[:, :5], rows[:, 5:])[: len(self.output_names())]

    def _anchors(self, height: int, width: int) -> np.ndarray:
        """(4, anchor, height, width)."""
        stride, ratios = self.feature_stride, np.array(self.ratios)
        wide = np.floor(np.sqrt(np.floor(stride**2 / ratios)) + 0.5)
        sizes = np.stack([wide, np.floor(wide * ratios + 0.5)])[..., None] * self.scales
        half = (sizes.reshape(2, -1, 1, 1) - 1) / 2
        centers = np.indices((height, width))[::-1, None] * stride + (stride - 1) / 2
        return np.concatenate([centers - half, centers + half])

    def _propose(self, all_scores: np.ndarray, all_offsets: np.ndarray, infos: np.ndarray) -> np.ndarray:
        anchors = self._anchors(*all_scores.shape[2:]).astype(all_scores.dtype)
        results = np.empty((len(infos), self.rpn_post_nms_top_n, 6), all_scores.dtype)
        for image, (scores, offsets, info) in enumerate(zip(all_scores, all_offsets, infos)):
            boxes = self._moved(anchors, offsets.reshape(-1, 4, *scores.shape[1:]).swapaxes(0, 1))
            boxes = np.maximum(np.minimum(boxes, info[[1, 0, 1, 0], None, None, None] - 1), 0)
            least = self.rpn_min_size * info[2]
            small = (boxes[2:] - boxes[:2] + 1 < least).any(axis=0)
            boxes += small * (np.array([-1, -1, 1, 1], boxes.dtype) * least / 2)[:, None, None, None]
            scores = np.where(small, -1, scores)
            rows, columns = (info[:2] / self.feature_stride).astype(int)
            scores[:, rows:] = scores[:, :, columns:] = -1

            scores, boxes = scores.transpose(1, 2, 0).ravel(), boxes.transpose(2, 3, 1, 0).reshape(-1, 4)
            best = box_search.best_first(scores, self.rpn_pre_nms_top_n)
            exclusive = boxes[best] + np.array([0, 0, 1, 1], boxes.dtype)
            kept = box_search.survivors(exclusive, self.threshold, enough=self.rpn_post_nms_top_n)
            kept = np.resize(best[kept], self.rpn_post_nms_top_n)
            results[image] = np.column_stack([np.full(len(kept), image), boxes[kept], scores[kept]])
        return results.reshape(-1, 6)

    def _moved(self, anchors: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if self.iou_loss:
            return anchors + offsets
        sizes = anchors[2:] - anchors[:2] + 1
        centers, half = (anchors[:2] + anchors[2:]) / 2 + offsets[:2] * sizes, (np.exp(offsets[2:]) * sizes - 1) / 2
        return np.concatenate([centers - half, centers + half])


@operator("_contrib_MultiProposal")
class MultiProposal(Proposal):
    """Proposal, under the name that MXNet uses for batches of several images."""
