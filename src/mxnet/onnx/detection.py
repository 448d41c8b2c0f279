"""Suppression and the pooling of regions in forms that ONNX has, to take the place of host steps and procedures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mxnet._ops.regions import ROIAlign
from regluon import primitives as P
from regluon.ir import Graph, TensorType, Value, placeholder, transform
from regluon.primitives.control import Loop, While
from regluon.primitives.detection import RegionMax, Survivors
from regluon.primitives.exported import OnnxOperator
from regluon.primitives.host import Host
from regluon.transforms.pipeline import nested


def _any(flags: Value) -> Value:
    return P.reduce_max(flags)


def _survivors(op: Survivors, boxes: Value, classes: Value, valid: Value) -> Value:
    """Each step keeps every sample's best undecided box, so there are as many steps as survivors."""
    boxes, valid = P.moveaxis(boxes, 1, 2), valid[..., None]
    count, sides = boxes.shape[1], boxes[..., 2:] - boxes[..., :2]
    outer = [boxes[..., :2], boxes[..., 2:], sides[..., :1] * sides[..., 1:], classes[..., None]]
    low, high, area, label = inner = [placeholder(*value.type) for value in outer]
    goes_on, undecided, kept = placeholder((), bool), placeholder(*valid.type), placeholder(*valid.type)

    positions = P.iota(count)[:, None]
    best = P.reduce_min(P.where(undecided, positions, count), 1, True)
    best_low, best_high, best_area, best_label = (P.gather(value, best, 1) for value in inner)
    shared = P.reduce_prod(P.relu(P.minimum(high, best_high) - P.maximum(low, best_low)), 2, True)
    overlap = shared / P.maximum(area + best_area - shared, float(np.finfo(area.dtype).tiny))
    beaten = (overlap > op.threshold) & P.equal(label, best_label)
    is_best = P.equal(positions, best)
    left = undecided & ~(beaten | is_best)

    carries = {goes_on: _any(valid), undecided: valid, kept: P.zeros_like(valid)}
    loop = Loop(carries, [_any(left), left, kept | is_best], {}, dict(zip(inner, outer)), [])
    return loop.run(While, op.enough if op.enough > 0 else count)[0][2][..., 0]


def _pooled_regions(cells: Sequence[int], kind: str, pixels: Value, *regions: Value, **attributes: object) -> Value:
    """ONNX's operator `kind` on the maps of `pixels`, with channels last again."""
    maps = P.moveaxis(pixels, -1, 1)
    result = TensorType((regions[0].shape[0], maps.shape[1], *cells), maps.dtype)
    return P.moveaxis(OnnxOperator(kind, tuple(attributes.items()), result)(maps, *regions), 1, -1)


def _aligned_regions(op: ROIAlign, pixels: Value, rois: Value) -> Value:
    rows, columns = op.cells()
    channels, images, corner = pixels.shape[-1], P.cast(rois[:, 0], np.int64), rois[:, 1:3]
    if op.position_sensitive:  # Every cell is pooled from every map, and then keeps its own.
        pixels = P.transpose(pixels, (0, 3, 4, 1, 2, 5))
        pixels = P.reshape(pixels, (*pixels.shape[:3], rows * columns * channels))
    pooled = _pooled_regions(
        op.cells(),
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


def _region_maxima(op: RegionMax, pixels: Value, rois: Value) -> Value:
    pixels, rois = P.cast(pixels, np.float32), P.cast(rois, np.float32)  # Runtimes have no other type for it.
    present = P.concat([P.relu(rois[:, :1]), rois[:, 1:]], 1)
    pooled = _pooled_regions(op.cells, "MaxRoiPool", pixels, present, pooled_shape=op.cells, spatial_scale=op.scale)
    return P.where(rois[:, 0, None, None, None] >= 0, pooled, 0)


_STAND_INS: dict[type, Callable[..., Value]] = {
    Survivors: _survivors,
    ROIAlign: _aligned_regions,
    RegionMax: _region_maxima,
}


@nested
def with_stand_ins(graph: Graph) -> Graph:
    """The graph with stand-ins for procedures and host steps. A step is known by the operator whose method it is."""

    def visit(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        owner = getattr(node.op.function, "__self__", None) if isinstance(node.op, Host) else node.op
        stand_in = _STAND_INS.get(type(owner))
        return [P.cast(stand_in(owner, *operands), node.type[0].dtype)] if stand_in else None

    return transform(graph, visit)
