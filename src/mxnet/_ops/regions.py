"""Pooling regions of interest to a fixed size. A row of `rois` starts with its image's index, negative for none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mxnet._ops.layer import along, expect_floats, expect_image, expect_shape, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.windows import per_axis
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Value
from regluon.primitives.detection import RegionMax
from regluon.primitives.region_mean import FIELDS, RegionMean

LARGEST_TURNED_CELL = 1024
"""In pixels. With a sample for each pixel, a larger one would take minutes."""


def _rounded(x: Value) -> Value:
    return P.trunc(x + P.copysign(P.full_like(x, 0.5), x))


def _upright_means(pixels: Value, cells: tuple[int, ...], samples: int, *fields: Value) -> Value:
    """The fields are each region's image, top, left, height and width. They may broadcast, over any axes."""
    shape = P.broadcast_shapes(*(field.shape for field in fields))
    turn = [P.full(shape, number, pixels.dtype) for number in (1, 0)]
    regions = P.stack([*(P.broadcast_to(field, shape) for field in fields), *turn], -1)
    return RegionMean(cells, max(samples, 0), True)(pixels, P.reshape(regions, (math.prod(shape), FIELDS)))[0]


def _means_by_position(
    data: Value, images: Value, groups: Sequence[int], samples: int, down: Sequence[Value], across: Sequence[Value]
) -> Value:
    """Each cell is a region by itself, in the map of its group. Channels are (channel, group row, group column).

    `down` and `across` are where the cells start, (region, cell), and their lengths.
    """
    batch, channels, height, width = data.shape
    count, cells = groups[0] * groups[1], (int(down[0].shape[1]), int(across[0].shape[1]))
    if channels % count:
        raise GraphError(f"{channels} channels do not divide among {groups[0]} by {groups[1]} positions")
    maps = P.moveaxis(P.reshape(data, (batch, channels // count, count, height, width)), 1, -1)
    pixels = P.reshape(maps, (batch * count, height, width, channels // count))
    row, column = (np.arange(cell) * group // cell for cell, group in zip(cells, groups))
    own = P.floor(images)[:, None, None] * count + P.constant(row[:, None] * groups[1] + column, data.dtype)
    (top, tall), (left, wide) = (x[:, :, None] for x in down), (x[:, None] for x in across)
    means = _upright_means(pixels, (1, 1), samples, own, top, left, tall, wide)
    return P.reshape(means, (images.size, *cells, channels // count))


class RegionPooling(Operator):
    inputs = ("data", "rois")
    fields: ClassVar[int] = 5

    def cells(self) -> tuple[int, ...]:
        return per_axis("pooled_size", self.attributes()["pooled_size"], 2, 1)

    def pool(self, data: Value, rois: Value) -> Value:
        """(region, cell row, cell column, channel)."""
        raise NotImplementedError

    def lower(self, data: Value, rois: Value) -> Value:
        expect_image(data)
        expect_shape("rois", rois, "regions", self.fields)
        expect_floats(data)
        if data.shape[2] < 1 or data.shape[3] < 1:
            raise GraphError("the images have no pixels")
        wide = widen(data)
        rois = P.stop_gradient(P.cast(rois, wide.dtype))
        is_finite = P.absolute(rois * self.attributes()["spatial_scale"]) < math.inf
        message = f"{self.name}: rois should be finite, and start with an index below the number of images"
        rois = P.check(rois, is_finite & (rois[:, :1] < data.shape[0]), message, MXNetError)
        return P.moveaxis(P.cast(self.pool(wide, rois), data.dtype), -1, 1)


@operator("_contrib_ROIAlign")
class ROIAlign(RegionPooling):
    """The mean of bilinear samples in each cell of each region (index, x1, y1, x2, y2), scaled by `spatial_scale`.

    A cell has `sample_ratio` samples a side, or about one a pixel. `aligned` moves regions back half a pixel, and lets
    them be smaller than one. With `position_sensitive` each cell reads channels of its own.
    """

    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float
    sample_ratio: int = -1
    position_sensitive: bool = False
    aligned: bool = False

    def pool(self, data: Value, rois: Value) -> Value:
        left, top, right, bottom = (rois[:, field] * self.spatial_scale - 0.5 * self.aligned for field in range(1, 5))
        height, width = (P.maximum(length, 0 if self.aligned else 1) for length in (bottom - top, right - left))
        cells = self.cells()
        if not self.position_sensitive:
            return _upright_means(
                P.moveaxis(data, 1, -1), cells, self.sample_ratio, rois[:, 0], top, left, height, width
            )
        down, across = (
            (start[:, None] + P.iota(count, rois.dtype) * (length := whole[:, None] / count), length)
            for start, whole, count in zip((top, left), (height, width), cells)
        )
        return _means_by_position(data, rois[:, 0], cells, self.sample_ratio, down, across)


@operator("_contrib_PSROIPooling")
class PSROIPooling(RegionPooling):
    """The mean of each cell of each region, from the `output_dim` channels that belong to the cell's position.

    There are `group_size` positions a side, or by default one for each cell.
    """

    spatial_scale: float
    output_dim: int = attr(minimum=1)
    pooled_size: int = attr(minimum=1)
    group_size: int = attr(0, minimum=0)

    def pool(self, data: Value, rois: Value) -> Value:
        groups = self.group_size or self.pooled_size
        expect_shape("data", data, "batch", self.output_dim * groups**2, "height", "width")
        down, across = (self._spans(rois, axis, data.shape[2 + axis]) for axis in range(2))
        return _means_by_position(data, rois[:, 0], (groups, groups), 0, down, across)

    def _spans(self, rois: Value, axis: int, size: Dim) -> tuple[Value, Value]:
        """Cells of whole pixels, placed so that a sample falls on the centre of each."""
        start, end = (
            (_rounded(rois[:, field - axis, None]) + k) * self.spatial_scale for k, field in enumerate((2, 4))
        )
        step = P.maximum(end - start, 0.1) / self.pooled_size
        edges = start + P.iota(self.pooled_size + 1, rois.dtype) * step
        first, stop = P.clip(P.floor(edges[:, :-1]), 0, size), P.clip(P.ceil(edges[:, 1:]), 0, size)
        return first - 0.5, stop - first


@operator("_contrib_RROIAlign")
class RotatedROIAlign(RegionPooling):
    """ROIAlign of rotated regions: (index, centre x, centre y, width, height, degrees)."""

    fields = 6
    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float
    sampling_ratio: int = -1

    def pool(self, data: Value, rois: Value) -> Value:
        x, y = (rois[:, field] * self.spatial_scale for field in (1, 2))
        width, height = (P.maximum(rois[:, field] * self.spatial_scale, 1) for field in (3, 4))
        cells, cosine, sine = self.cells(), P.cos(angle := rois[:, 5] * (math.pi / 180)), P.sin(angle)
        top, left = y - (height * cosine - width * sine) / 2, x - (width * cosine + height * sine) / 2
        regions = P.stack([rois[:, 0], top, left, height, width, cosine, sine], 1)
        if self.sampling_ratio <= 0:
            fits = P.maximum(height / cells[0], width / cells[1]) <= LARGEST_TURNED_CELL
            regions = P.check(regions, fits, f"{self.name}: so large a region needs a sampling_ratio", MXNetError)
        return RegionMean(cells, max(self.sampling_ratio, 0), False)(P.moveaxis(data, 1, -1), regions)[0]


@operator("ROIPooling")
class ROIPooling(RegionPooling):
    """The maximum of each cell of each region (index, x1, y1, x2, y2), scaled and rounded to whole pixels."""

    hidden_outputs = 1
    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float

    def pool(self, data: Value, rois: Value) -> Value:
        return RegionMax(self.cells(), self.spatial_scale)(P.moveaxis(data, 1, -1), rois)[0]


@operator("_contrib_mrcnn_mask_target")
class MaskTarget(Operator):
    """Mask R-CNN's targets: each region's crop of its matched mask, repeated for every class, and which class counts.

    Both outputs are (batch, num_rois, num_classes, *mask_size), and their gradients are zero.
    """

    inputs = ("rois", "gt_masks", "matches", "cls_targets")
    outputs = ("mask_targets", "mask_cls")
    num_rois: int = attr(minimum=1)
    num_classes: int = attr(minimum=1)
    mask_size: tuple[int, ...] = attr(minimum=1)
    sample_ratio: int = 2
    aligned: bool = False

    def lower(self, rois: Value, gt_masks: Value, matches: Value, cls_targets: Value) -> list[Value]:
        expect_image(gt_masks, "gt_masks")
        batch, count, *space = gt_masks.shape
        expect_shape("rois", rois, batch, self.num_rois, 4)
        expect_shape("matches", matches, batch, self.num_rois)
        expect_shape("cls_targets", cls_targets, batch, self.num_rois)
        boxes = widen(rois)
        which = P.clip(P.cast(matches, boxes.dtype), 0, count - 1) + P.iota(batch, boxes.dtype)[:, None] * count
        regions = P.reshape(P.concat([which[..., None], boxes], 2), (batch * self.num_rois, 5))
        align = ROIAlign(
            pooled_size=self.mask_size, spatial_scale=1, sample_ratio=self.sample_ratio, aligned=self.aligned
        )
        crops = align.lower(P.reshape(P.cast(gt_masks, boxes.dtype), (batch * count, 1, *space)), regions)
        crops = P.reshape(P.stop_gradient(crops), (batch, self.num_rois, *crops.shape[1:]))
        counts = P.equal(cls_targets[..., None, None, None], along(P.iota(self.num_classes, cls_targets.dtype), 2, 5))
        shape = (batch, self.num_rois, self.num_classes, *self.mask_size)
        return [P.broadcast_to(P.cast(x, rois.dtype), shape) for x in (crops, counts)]
