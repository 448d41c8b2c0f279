"""Pooling regions of interest to a fixed size. A row of `rois` starts with its image's index, negative for none.

Most are host steps, since the work depends on the size of each region. Averaging and interpolation are linear, so
each region becomes small matrices of weights over the window of pixels that it touches.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import ClassVar

import numpy as np

from mxnet._ops import on_device
from mxnet._ops.common import last_derivative
from mxnet._ops.layer import along, expect_floats, expect_image, expect_shape, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.windows import per_axis
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Graph, GraphError, Value, placeholder
from regluon.primitives.autodiff import linearize
from regluon.primitives.detection import RegionMax

Index = tuple[int | slice | EllipsisType, ...]
Region = tuple[int, Index, np.ndarray, np.ndarray]
"""Its number; the index of its window; and weights for the window's rows and for its columns."""


def _rounded(x: np.ndarray) -> np.ndarray:
    return np.trunc(x + np.copysign(np.full_like(x, 0.5), x))


def _cell_edges(start: np.ndarray, size: np.ndarray, cells: int) -> np.ndarray:
    return start[:, None] + np.arange(cells + 1, dtype=size.dtype) * (size / cells)[:, None]


def _interpolation(places: np.ndarray, shares: np.ndarray, size: int) -> np.ndarray:
    """The weight on each of `size` pixels of the sum, over the last axis, of `shares` times the value at `places`.

    A place within one pixel of the map reads its edge, and one further out reads 0.
    """
    shares = np.where((places >= -1) & (places <= size), shares, 0)
    places = np.nan_to_num(places).clip(0, size - 1)
    below, count = places.astype(np.intp), int(np.prod(places.shape[:-1]))
    slots = (below + (size + 1) * np.arange(count).reshape(*places.shape[:-1], 1)).ravel()
    above = shares * (places - below)
    sums = [np.bincount(slots + i, part.ravel(), count * (size + 1)) for i, part in enumerate((shares - above, above))]
    return (sums[0] + sums[1]).reshape(*places.shape[:-1], size + 1)[..., :size].astype(places.dtype)


def _supports(weights: np.ndarray) -> list[slice]:
    """For each region, the pixels between the first and the last that have any weight."""
    used = np.asarray(weights.any(axis=tuple(range(1, weights.ndim - 1))))
    ends = np.where(used.any(axis=1), used.shape[1] - used[:, ::-1].argmax(axis=1), 0)
    return list(map(slice, used.argmax(axis=1).tolist(), ends.tolist()))


class RegionPooling(Operator):
    """Base of operators with host functions `pool(pixels, rois)` and its gradient, `spread(grad, pixels, rois)`.

    Pixels are (batch, height, width, channel), with two axes for the cell after the first if each has its own map.
    Pooled values are (region, cell row, cell column, channel).
    """

    inputs = ("data", "rois")
    fields: ClassVar[int] = 5

    def cells(self) -> tuple[int, ...]:
        return per_axis("pooled_size", self.attributes()["pooled_size"], 2, 1)

    def pixels(self, data: Value) -> Value:
        return P.moveaxis(data, 1, -1)

    def lower(self, data: Value, rois: Value) -> Value:
        expect_image(data)
        expect_shape("rois", rois, "regions", self.fields)
        expect_floats(data)
        if data.shape[2] < 1 or data.shape[3] < 1:
            raise GraphError("the images have no pixels")
        pixels = self.pixels(widen(data))
        return P.moveaxis(P.cast(self.pooled(pixels, P.cast(rois, pixels.dtype)), data.dtype), -1, 1)

    def pooled(self, pixels: Value, rois: Value) -> Value:
        def gradient(grad: Value, out: Value, pixels: Value, rois: Value) -> tuple[Value, None]:
            spread = P.host(
                f"{self.name} gradient", self.spread, [grad, pixels, rois], pixels.type, on_device=self.spread_on_device
            )
            return last_derivative(self.name, spread, [grad, pixels]), None

        shape = (rois.shape[0], *self.cells(), pixels.shape[-1])
        return P.host(
            self.name, self.pool, [pixels, rois], (shape, pixels.dtype), gradient, on_device=self.pool_on_device
        )

    def images(self, pixels: np.ndarray, rois: np.ndarray) -> list[tuple[int, int]]:
        """The number of each real region, with that of its image."""
        if not np.isfinite(rois).all() or (rois[:, 0] >= len(pixels)).any():
            raise MXNetError(f"{self.name}: rois should be finite, and start with an index below {len(pixels)}")
        return [(region, int(image)) for region, image in enumerate(rois[:, 0].tolist()) if image >= 0]

    def pool(self, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def spread(self, grad: np.ndarray, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def pool_on_device(self, types: on_device.Types, pixels: Value, rois: Value) -> list[Value] | None:
        return None

    def spread_on_device(self, types: on_device.Types, grad: Value, pixels: Value, rois: Value) -> list[Value] | None:
        inputs = [placeholder(*pixels.type), placeholder(*rois.type)]
        if (pooled := self.pool_on_device([grad.type], *inputs)) is None:
            return None
        gradient, _ = linearize(Graph(inputs, pooled), [pixels, rois], [True, False])[1]([grad])
        return [gradient or P.zeros_like(pixels)]


class SeparablePooling(RegionPooling):
    """Base of operators in which a pixel's weight is the product of one for its row and one for its column."""

    def weights(self, rois: np.ndarray, axis: int, size: int) -> np.ndarray:
        """(region, cell, pixel): how much each cell takes from each of `size` rows, if `axis` is 0, or columns."""
        raise NotImplementedError

    def regions(self, pixels: np.ndarray, rois: np.ndarray) -> Iterator[Region]:
        images = self.images(pixels, rois)
        down, across = (self.weights(rois, axis, size) for axis, size in enumerate(pixels.shape[-3:-1]))
        all_rows, all_columns = _supports(down), _supports(across)
        for region, image in images:
            rows, columns = all_rows[region], all_columns[region]
            yield region, (image, ..., rows, columns, slice(None)), down[region, :, rows], across[region, :, columns]

    def pool(self, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        pooled = np.zeros((len(rois), *self.cells(), pixels.shape[-1]), pixels.dtype)
        for region, index, down, across in self.regions(pixels, rois):
            window = pixels[index]
            *own_cell, height, width, channels = window.shape
            flat = window.reshape(*own_cell, height, width * channels)
            if own_cell:
                strips = (down[:, None, None] @ flat).reshape(*own_cell, width, channels)
                pooled[region] = (across[:, None] @ strips)[:, :, 0]
            else:
                np.matmul(across, (down @ flat).reshape(len(down), width, channels), out=pooled[region])
        return pooled

    def spread(self, grad: np.ndarray, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        total = np.zeros_like(pixels)
        for region, index, down, across in self.regions(pixels, rois):
            if pixels.ndim > 4:
                total[index] += (
                    down[:, None, :, None, None] * (across[..., None] * grad[region, :, :, None])[:, :, None]
                )
            else:
                total[index] += np.tensordot(down.T, across.T @ grad[region], 1)
        return total


def _maps_by_cell(data: Value, groups: Sequence[int]) -> Value:
    """Channels ordered as (channel, group row, group column), as pixels in which each group has its own map."""
    batch, channels, height, width = data.shape
    if channels % (groups[0] * groups[1]):
        raise GraphError(f"{channels} channels do not divide among {groups[0]} by {groups[1]} positions")
    return P.moveaxis(P.reshape(data, (batch, channels // (groups[0] * groups[1]), *groups, height, width)), 1, -1)


@operator("_contrib_ROIAlign")
class ROIAlign(SeparablePooling):
    """The mean of bilinear samples in each cell of each region (index, x1, y1, x2, y2), scaled by `spatial_scale`.

    A cell has `sample_ratio` samples a side, or about one a pixel. `aligned` moves regions back half a pixel, and lets
    them be smaller than one. With `position_sensitive` each cell reads channels of its own.
    """

    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float
    sample_ratio: int = -1
    position_sensitive: bool = False
    aligned: bool = False

    def pixels(self, data: Value) -> Value:
        return _maps_by_cell(data, self.cells()) if self.position_sensitive else super().pixels(data)

    def pool_on_device(self, types: on_device.Types, pixels: Value, rois: Value) -> list[Value] | None:
        if self.sample_ratio <= 0 or self.position_sensitive:  # The first makes the work depend on the data.
            return None
        message = f"{self.name}: rois should be finite, and start with an index below {pixels.shape[0]}"
        is_finite = P.absolute(rois * self.spatial_scale) < np.inf
        rois = P.check(rois, is_finite & (rois[:, :1] < pixels.shape[0]), message, MXNetError)

        def places(axis: int, cells: int) -> Value:
            start, end = (rois[:, None, None, at - axis] * self.spatial_scale - 0.5 * self.aligned for at in (2, 4))
            within = (P.iota(self.sample_ratio, rois.dtype) + 0.5) / self.sample_ratio
            cell = P.maximum(end - start, 0 if self.aligned else 1) / cells
            return start + (P.iota(cells, rois.dtype)[:, None] + within) * cell

        return [on_device.interpolate(pixels, P.floor(rois[:, 0]), *map(places, range(2), self.cells()))]

    def weights(self, rois: np.ndarray, axis: int, size: int) -> np.ndarray:
        start, end = (rois[:, field - axis] * self.spatial_scale - 0.5 * self.aligned for field in (2, 4))
        length, cells = np.maximum(end - start, 0 if self.aligned else 1), self.cells()[axis]
        if not np.isfinite(length).all():
            raise MXNetError(f"{self.name}: rois should be finite once scaled by spatial_scale")
        edges, cell = _cell_edges(start, length, cells)[:, :-1, None], (length / cells)[:, None, None]
        if self.sample_ratio > 0:
            counts, steps = np.full_like(cell, self.sample_ratio), np.arange(self.sample_ratio, dtype=cell.dtype)
        else:
            # Samples are over half a pixel apart, so however large a cell is, only so many fall on the map.
            counts = np.ceil(cell)
            first = np.maximum(np.floor((-2 - edges) * counts / np.maximum(cell, 1)), 0)
            steps = first + np.arange(min(counts.max(initial=1), 2 * size + 8), dtype=cell.dtype)
        share = 1 / np.maximum(counts, 1)
        return _interpolation(edges + (steps + 0.5) * cell * share, share * (steps < counts), size)


@operator("_contrib_PSROIPooling")
class PSROIPooling(SeparablePooling):
    """The mean of each cell of each region, from the `output_dim` channels that belong to the cell's position.

    There are `group_size` positions a side, or by default one for each cell.
    """

    spatial_scale: float
    output_dim: int = attr(minimum=1)
    pooled_size: int = attr(minimum=1)
    group_size: int = attr(0, minimum=0)

    def cells(self) -> tuple[int, ...]:
        return self.pooled_size, self.pooled_size

    def pixels(self, data: Value) -> Value:
        groups = self.group_size or self.pooled_size
        expect_shape("data", data, "batch", self.output_dim * groups**2, "height", "width")
        maps = _maps_by_cell(data, (groups, groups))
        if groups == self.pooled_size:
            return maps
        group = P.constant(np.arange(self.pooled_size) * groups // self.pooled_size)
        return P.take(P.take(maps, group, 1), group, 2)

    def weights(self, rois: np.ndarray, axis: int, size: int) -> np.ndarray:
        start, end = (
            _rounded(rois[:, 2 - axis]) * self.spatial_scale,
            (_rounded(rois[:, 4 - axis]) + 1) * self.spatial_scale,
        )
        edges, pixel = _cell_edges(start, np.maximum(end - start, 0.1), self.pooled_size)[..., None], np.arange(size)
        covered = (pixel >= np.floor(edges[:, :-1])) & (pixel < np.ceil(edges[:, 1:]))
        return (covered / np.maximum(covered.sum(axis=2, keepdims=True), 1)).astype(rois.dtype)


@operator("_contrib_RROIAlign")
class RotatedROIAlign(RegionPooling):
    """ROIAlign of rotated regions: (index, centre x, centre y, width, height, degrees)."""

    fields = 6
    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float
    sampling_ratio: int = -1

    def _stencils(self, pixels: np.ndarray, rois: np.ndarray) -> Iterator[tuple[int, Index, np.ndarray]]:
        """Rows and columns do not separate here: each region's weights are (cell row, cell column, row, column)."""
        for region, image in self.images(pixels, rois):
            x, y, width, height = rois[region, 1:5] * self.spatial_scale
            down, across = (self._offsets(max(size, 1), cells) for size, cells in zip((height, width), self.cells()))
            down, across, angle = down[:, None, :, None], across[:, None, :], np.radians(float(rois[region, 5]))
            places = (
                y + down * np.cos(angle) - across * np.sin(angle),
                x + across * np.cos(angle) + down * np.sin(angle),
            )
            by_row, by_column = (
                _interpolation(place.reshape(*self.cells(), -1, 1), np.ones(1), size)
                for place, size in zip(places, pixels.shape[1:3])
            )
            (rows,), (columns,) = _supports(by_row[None]), _supports(by_column[None])
            stencil = by_row[..., rows].swapaxes(2, 3) @ by_column[..., columns] / by_row.shape[2]
            yield region, (image, rows, columns), stencil

    def _offsets(self, length: float, cells: int) -> np.ndarray:
        """(cell, sample): distances from the centre along one side."""
        count = self.sampling_ratio if self.sampling_ratio > 0 else int(np.ceil(length / cells))
        return ((np.arange(cells * count) + 0.5) / (cells * count) - 0.5).reshape(cells, count) * length

    def pool(self, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        pooled = np.zeros((len(rois), *self.cells(), pixels.shape[-1]), pixels.dtype)
        for region, index, stencil in self._stencils(pixels, rois):
            pooled[region] = np.tensordot(stencil, pixels[index])
        return pooled

    def spread(self, grad: np.ndarray, pixels: np.ndarray, rois: np.ndarray) -> np.ndarray:
        total = np.zeros_like(pixels)
        for region, index, stencil in self._stencils(pixels, rois):
            total[index] += np.tensordot(stencil, grad[region], ((0, 1), (0, 1)))
        return total


@operator("ROIPooling")
class ROIPooling(RegionPooling):
    """The maximum of each cell of each region (index, x1, y1, x2, y2), scaled and rounded to whole pixels."""

    hidden_outputs = 1
    pooled_size: tuple[int, ...] = attr(minimum=1)
    spatial_scale: float

    def pooled(self, pixels: Value, rois: Value) -> Value:
        message = f"{self.name}: rois should be finite, and start with an index below the number of images"
        rois = P.check(rois, (P.absolute(rois) < np.inf) & (rois[:, :1] < pixels.shape[0]), message, MXNetError)
        return RegionMax(self.cells(), self.spatial_scale)(pixels, rois)[0]


@operator("_contrib_mrcnn_mask_target")
class MaskTarget(Operator):
    """Mask R-CNN's targets: each region's crop of its matched mask, repeated for every class, and which class counts.

    Both outputs are (batch, num_rois, num_classes, *mask_size), and their gradients are zero.
    """

    inputs = ("rois", "gt_masks", "matches", "cls_targets")
    num_rois: int = attr(minimum=1)
    num_classes: int = attr(minimum=1)
    mask_size: tuple[int, ...] = attr(minimum=1)
    sample_ratio: int = 2
    aligned: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("mask_targets", "mask_cls")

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
