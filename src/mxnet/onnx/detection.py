"""Suppression and the pooling of regions in forms that ONNX has, to take the place of procedures."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from regluon import primitives as P
from regluon.ir import Graph, TensorType, Value, placeholder, transform
from regluon.primitives.control import Loop, While
from regluon.primitives.detection import RegionMax, Survivors
from regluon.primitives.exported import OnnxOperator
from regluon.primitives.region_mean import RegionMean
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


def _region_means(op: RegionMean, pixels: Value, regions: Value) -> Value | None:
    if not op.upright:
        return None
    corner, sides = regions[:, 2:0:-1] + 0.5, regions[:, 4:2:-1]
    if not op.samples:  # Rounding must not lift a side of so many whole pixels to one more sample.
        cells, slack = P.constant(op.cells[::-1], sides.dtype), 4 * float(np.finfo(sides.dtype).eps)
        is_lifted = P.ceil(((corner + sides - 0.5) - (corner - 0.5)) / cells) > P.ceil(sides / cells)
        sides = P.where(is_lifted, sides - (P.absolute(corner) + sides) * slack, sides)
    pooled = _pooled_regions(
        op.cells,
        "RoiAlign",
        pixels,
        P.concat([corner, corner + sides], 1),
        P.maximum(P.cast(regions[:, 0], np.int64), 0),
        output_height=op.cells[0],
        output_width=op.cells[1],
        sampling_ratio=op.samples,
        coordinate_transformation_mode="half_pixel",
    )
    return P.where(regions[:, 0, None, None, None] >= 0, pooled, 0)


def _region_maxima(op: RegionMax, pixels: Value, rois: Value) -> Value:
    pixels, rois = P.cast(pixels, np.float32), P.cast(rois, np.float32)  # Runtimes have no other type for it.
    present = P.concat([P.relu(rois[:, :1]), rois[:, 1:]], 1)
    pooled = _pooled_regions(op.cells, "MaxRoiPool", pixels, present, pooled_shape=op.cells, spatial_scale=op.scale)
    return P.where(rois[:, 0, None, None, None] >= 0, pooled, 0)


_STAND_INS: dict[type, Callable[..., Value | None]] = {
    Survivors: _survivors,
    RegionMean: _region_means,
    RegionMax: _region_maxima,
}


@nested
def with_stand_ins(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        stand_in = _STAND_INS.get(type(node.op))
        result = stand_in(node.op, *operands) if stand_in else None
        return [P.cast(result, node.type[0].dtype)] if result else None

    return transform(graph, visit)
