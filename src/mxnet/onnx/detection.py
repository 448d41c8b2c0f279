"""Suppression and the pooling of regions in forms that ONNX has, to take the place of host steps."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from mxnet._ops.boxes import BoxSuppression, as_corners
from mxnet._ops.multibox import MultiBoxDetection
from mxnet._ops.regions import RegionPooling, ROIAlign, ROIPooling
from regluon import primitives as P
from regluon.ir import Graph, TensorType, Value, placeholder, transform
from regluon.primitives.control import Loop, While
from regluon.primitives.exported import OnnxOperator
from regluon.primitives.host import Host
from regluon.transforms.pipeline import nested


def _first(flags: Value) -> Value:
    """The positions along axis 1, those that are flagged first and in order."""
    return P.argsort(P.cast(~flags, np.int32), 1)


def _ranked(scores: Value, valid: Value, most: int) -> Value:
    """Positions along axis 1: the valid ones from the best down, then others. A positive `most` limits them."""
    order = P.argsort(P.where(valid, P.maximum(scores, float(np.finfo(scores.dtype).min)), -np.inf), 1, descending=True)
    return order[:, :most] if most > 0 else order


def _any(flags: Value) -> Value:
    return P.reduce_max(flags)


def _survivors(boxes: Value, valid: Value, classes: Value | None, clashes: Callable[[Value], Value]) -> Value:
    """Which of the `valid` [batch, box, 1] remain of boxes given best first, if a rival whose overlap `clashes` goes.

    Each step keeps every sample's best undecided box, so there are as many steps as survivors.
    """
    count, sides = boxes.shape[1], boxes[..., 2:] - boxes[..., :2]
    outer = [boxes[..., :2], boxes[..., 2:], sides[..., :1] * sides[..., 1:], classes or P.zeros_like(valid)]
    low, high, area, label = inner = [placeholder(*value.type) for value in outer]
    goes_on, undecided, kept = placeholder((), bool), placeholder(*valid.type), placeholder(*valid.type)

    positions = P.iota(count)[:, None]
    best = P.reduce_min(P.where(undecided, positions, count), 1, True)
    best_low, best_high, best_area, best_label = (P.gather(value, best, 1) for value in inner)
    shared = P.reduce_prod(P.relu(P.minimum(high, best_high) - P.maximum(low, best_low)), 2, True)
    beaten = clashes(shared / P.maximum(area + best_area - shared, float(np.finfo(area.dtype).tiny)))
    if classes is not None:
        beaten = beaten & P.equal(label, best_label)
    is_best = P.equal(positions, best)
    left = undecided & ~(beaten | is_best)

    carries = {goes_on: _any(valid), undecided: valid, kept: P.zeros_like(valid)}
    loop = Loop(carries, [_any(left), left, kept | is_best], {}, dict(zip(inner, outer)), [])
    return loop.run(While, count)[0][2]


def _chosen_boxes(op: BoxSuppression, rows: Value) -> Value:
    """The positions of each sample's survivors, then -1."""
    scores = rows[..., op.score_index, None]
    classes = P.trunc(rows[..., op.id_index, None]) if op.id_index >= 0 else None
    valid = scores > op.valid_thresh
    if classes is not None:
        valid = valid & P.not_equal(classes, op.background_id)
    order = _ranked(scores, valid, op.topk)
    boxes = P.concat(as_corners(P.gather(rows[..., op.coord_start : op.coord_start + 4], order, 1), op.in_format), -1)
    rivals = None if classes is None or op.force_suppress else P.gather(classes, order, 1)
    kept = _survivors(boxes, P.gather(valid, order, 1), rivals, lambda overlap: overlap > op.overlap_thresh)
    return P.gather(P.where(kept, order, -1), _first(kept), 1)


def _detections(op: MultiBoxDetection, rows: Value) -> Value:
    """Rows above the threshold, of which the best lead in order. Those that do not survive get class -1."""
    valid = rows[..., 1:2] >= op.threshold
    listed = P.gather(P.where(valid, rows, -1), _first(valid), 1)
    if not 0 < op.nms_threshold <= 1:
        return listed
    order = _ranked(rows[..., 1:2], valid, op.nms_topk)
    valid = P.gather(valid, order, 1)
    best = P.where(valid, P.gather(rows, order, 1), -1)
    rivals = None if op.force_suppress else best[..., :1]
    kept = _survivors(best[..., 2:], valid, rivals, lambda overlap: overlap >= op.nms_threshold)
    rest = rows.shape[1] - best.shape[1]
    classes = P.pad(P.where(kept, best[..., :1], -1), [(0, 0), (0, rest), (0, 0)], -1)
    return P.concat([classes, P.concat([best[..., 1:], listed[:, best.shape[1] :, 1:]], 1)], -1)


def _pooled_regions(op: RegionPooling, kind: str, pixels: Value, *regions: Value, **attributes: object) -> Value:
    """ONNX's operator `kind` on the maps of `pixels`, with channels last again."""
    maps = P.moveaxis(pixels, -1, 1)
    result = TensorType((regions[0].shape[0], maps.shape[1], *op.cells()), maps.dtype)
    return P.moveaxis(OnnxOperator(kind, tuple(attributes.items()), result)(maps, *regions), 1, -1)


def _aligned_regions(op: ROIAlign, pixels: Value, rois: Value) -> Value:
    rows, columns = op.cells()
    channels, images, corner = pixels.shape[-1], P.cast(rois[:, 0], np.int64), rois[:, 1:3]
    if op.position_sensitive:  # Every cell is pooled from every map, and then keeps its own.
        pixels = P.transpose(pixels, (0, 3, 4, 1, 2, 5))
        pixels = P.reshape(pixels, (*pixels.shape[:3], rows * columns * channels))
    pooled = _pooled_regions(
        op,
        "RoiAlign",
        pixels,
        P.concat([corner, P.maximum(corner, rois[:, 3:])], 1),
        P.maximum(images, 0),
        output_height=rows,
        output_width=columns,
        spatial_scale=op.spatial_scale,
        sampling_ratio=max(op.sample_ratio, 0),
        coordinate_transformation_mode="half_pixel" if op.aligned else "output_half_pixel",
    )
    if op.position_sensitive:
        pairs = P.reshape(pooled, (rois.shape[0], (rows * columns) ** 2, channels))
        pooled = P.reshape(pairs[:, :: rows * columns + 1], (rois.shape[0], rows, columns, channels))
    return P.where(rois[:, 0, None, None, None] >= 0, pooled, 0)


def _region_maxima(op: ROIPooling, pixels: Value, rois: Value) -> Value:
    pixels, rois = P.cast(pixels, np.float32), P.cast(rois, np.float32)  # Runtimes have no other type for it.
    present = P.concat([P.relu(rois[:, :1]), rois[:, 1:]], 1)
    pooled = _pooled_regions(op, "MaxRoiPool", pixels, present, pooled_shape=op.cells(), spatial_scale=op.spatial_scale)
    return P.where(rois[:, 0, None, None, None] >= 0, pooled, 0)


_STAND_INS: dict[type, Callable[..., Value]] = {
    BoxSuppression: _chosen_boxes,
    MultiBoxDetection: _detections,
    ROIAlign: _aligned_regions,
    ROIPooling: _region_maxima,
}


@nested
def with_stand_ins(graph: Graph) -> Graph:
    """The graph with stand-ins for host steps, which are known by the operator that they are methods of."""

    def visit(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        owner = getattr(node.op.function, "__self__", None) if isinstance(node.op, Host) else None
        stand_in = _STAND_INS.get(type(owner))
        return [P.cast(stand_in(owner, *operands), node.type[0].dtype)] if stand_in else None

    return transform(graph, visit)
