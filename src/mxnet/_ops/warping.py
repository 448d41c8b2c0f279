"""Operators that read feature maps at computed positions."""

from __future__ import annotations

from typing import Literal

import numpy as np

from mxnet._ops.convolution import Filtering
from mxnet._ops.layer import along, expect_floats, expect_image, expect_shape, round_half_away, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.windows import MAX_STRIDE, per_axis
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Shape, Value


def sample(maps: Value, which: Value, y: Value, x: Value) -> Value:
    """Interpolate maps (count, height, width, channel), which are 0 outside, at pixel coordinates.

    `which` numbers the map. It broadcasts with `y` and `x`, and the result has one more axis, for the channels.
    """
    count, height, width, channels = maps.shape
    pixels = P.reshape(maps, (count * height * width, channels))

    def neighbours(place: Value, size: Dim) -> list[tuple[Value, Value]]:
        below = P.floor(place)
        pairs = ((below, below + 1 - place), (below + 1, place - below))
        return [(P.cast(P.clip(at, 0, size - 1), np.int64), P.where((at >= 0) & (at < size), w, 0)) for at, w in pairs]

    terms = [
        P.take(pixels, (which * height + row) * width + column) * (row_weight * column_weight)[..., None]
        for row, row_weight in neighbours(y, height)
        for column, column_weight in neighbours(x, width)
    ]
    return sum(terms[1:], terms[0])


def _sample_grid(data: Value, grid: Value) -> Value:
    batch, _, height, width = data.shape
    x, y = ((widen(grid)[:, axis] + 1) * (size - 1) / 2 for axis, size in enumerate((width, height)))
    out = sample(widen(P.moveaxis(data, 1, -1)), along(P.iota(batch), 0, 3), y, x)
    return P.moveaxis(P.cast(out, data.dtype), -1, 1)


def _pixel_grid(height: Dim, width: Dim, dtype: np.dtype) -> Value:
    """Each pixel's own x and y: (2, height, width)."""
    places = (P.iota(width, dtype), P.iota(height, dtype)[:, None])
    return P.stack([P.broadcast_to(place, (height, width)) for place in places], 0)


def _to_unit_range(grid: Value) -> Value:
    last = P.stack([P.size_value(size - 1, grid.dtype) for size in grid.shape[:-3:-1]], 0)
    return grid * (2 / P.maximum(last, 1))[:, None, None] - 1


def _affine_grid(theta: Value, target_shape: tuple[int, ...]) -> Value:
    height, width = per_axis("target_shape", target_shape, 2, 0)
    if min(height, width) < 1:
        raise GraphError("an affine transform needs a target_shape")
    matrix = P.reshape(widen(theta), (theta.shape[0], 2, 3, 1, 1))
    grid = _to_unit_range(_pixel_grid(height, width, matrix.dtype))
    return matrix[:, :, 0] * grid[0] + matrix[:, :, 1] * grid[1] + matrix[:, :, 2]


@operator("BilinearSampler")
class BilinearSampler(Operator):
    """Interpolate at the (x, y) of `grid`, where -1 and 1 are the outermost pixels. `cudnn_off` has no effect."""

    inputs = ("data", "grid")
    hidden_outputs = 1
    cudnn_off: bool | None = None

    def lower(self, data: Value, grid: Value) -> Value:
        expect_image(data)
        expect_shape("grid", grid, data.shape[0], 2, "height", "width")
        expect_floats(data, grid)
        return _sample_grid(data, grid)


@operator("GridGenerator")
class GridGenerator(Operator):
    """A grid for BilinearSampler: of `target_shape` from `affine` matrices (batch, 6), or from a flow in pixels."""

    hidden_outputs = 1
    transform_type: Literal["affine", "warp"]
    target_shape: tuple[int, ...] = (0, 0)

    def lower(self, data: Value) -> Value:
        expect_floats(data)
        if self.transform_type == "affine":
            expect_shape("data", data, "batch", 6)
            return P.cast(_affine_grid(data, self.target_shape), data.dtype)
        expect_shape("data", data, "batch", 2, "height", "width")
        flow = widen(data)
        return P.cast(_to_unit_range(flow + _pixel_grid(data.shape[2], data.shape[3], flow.dtype)), data.dtype)


@operator("SpatialTransformer")
class SpatialTransformer(Operator):
    """Resample to `target_shape` through the affine matrices `loc` (batch, 6). `cudnn_off` has no effect."""

    inputs = ("data", "loc")
    hidden_outputs = 2
    target_shape: tuple[int, ...] = (0, 0)
    transform_type: Literal["affine"]
    sampler_type: Literal["bilinear"]
    cudnn_off: bool | None = None

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"loc": (*data[:1], 6)}

    def lower(self, data: Value, loc: Value) -> Value:
        expect_image(data)
        expect_shape("loc", loc, data.shape[0], 6)
        expect_floats(data, loc)
        return _sample_grid(data, _affine_grid(loc, self.target_shape))


def _distance(a: Value, b: Value) -> Value:
    """|a - b|, with the gradient of a - b where they are equal."""
    return P.maximum(a - b, b - a)


@operator("Correlation")
class Correlation(Operator):
    """Compare patches of `data1`, every `stride1` pixels, with those of `data2` shifted by multiples of `stride2`.

    Each shift within `max_displacement` gives a channel: the mean product, or else the mean absolute difference.
    """

    inputs = ("data1", "data2")
    hidden_outputs = 2
    kernel_size: int = attr(1, minimum=1)
    max_displacement: int = attr(1, minimum=0)
    stride1: int = attr(1, minimum=1, maximum=MAX_STRIDE)
    stride2: int = attr(1, minimum=1)
    pad_size: int = attr(0, minimum=0)
    is_multiply: bool = True

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"data2": data}

    def lower(self, data1: Value, data2: Value) -> Value:
        expect_image(data1, "data1")
        expect_shape("data2", data2, *data1.shape)
        expect_floats(data1, data2)
        margin, pad, kernel = self.max_displacement, (self.pad_size,) * 2, self.kernel_size
        first, second = (P.pad(widen(P.moveaxis(x, 1, -1)), [(0, 0), pad, pad, (0, 0)]) for x in (data1, data2))
        height, width = (size - 2 * margin for size in first.shape[1:3])
        if kernel % 2 == 0 or height < kernel or width < kernel:
            raise GraphError("kernel_size should be odd, and fit in the padded data at every displacement")
        starts = range(margin % self.stride2, 2 * margin + 1, self.stride2)
        patches = first[:, margin : margin + height, margin : margin + width, None]
        columns = P.iota(width)[:, None] + P.constant(starts, np.int64)
        rows = []
        for top in starts:  # One row of shifts at a time bounds the size of the shifted copies.
            shifted = P.take(second[:, top : top + height], columns, 2)
            rows.append(P.reduce_mean(patches * shifted if self.is_multiply else _distance(patches, shifted), -1))
        total = P.sum_pool(P.concat(rows, -1), (kernel, kernel), (self.stride1, self.stride1))
        return P.moveaxis(P.cast(total / kernel**2, data1.dtype), -1, 1)


class Deformable(Filtering):
    num_filter: int = attr(minimum=1)
    num_group: int = attr(1, minimum=1)
    num_deformable_group: int = attr(1, minimum=1)
    workspace: int = 1024
    no_bias: bool = False

    def places(self, data: Value, offset: Value) -> tuple[Value, Value]:
        """The y and x that each tap reads, as (batch, height, width, tap, deformable group)."""
        window, groups = self.window(), self.num_deformable_group
        expect_image(data)
        window.check_rank(data.shape)
        if data.shape[1] % groups:
            raise GraphError(f"{data.shape[1]} channels do not divide into {groups} deformable groups")
        space, taps = window.positions(data.shape[2:]), np.indices(self.kernel).reshape(2, -1, 1)
        expect_shape("offset", offset, data.shape[0], groups * taps.size, *space)
        shifts = P.reshape(widen(offset), (data.shape[0], groups, taps.shape[1], 2, *space))
        y, x = (
            along(P.iota(space[axis], shifts.dtype) * window.stride[axis], axis + 1, 5)
            + P.constant(taps[axis] * window.dilate[axis] - window.pad[axis], shifts.dtype)
            + P.transpose(shifts[:, :, :, axis], (0, 3, 4, 2, 1))
            for axis in range(2)
        )
        return y, x

    def filtered(self, data: Value, y: Value, x: Value, gain: Value, weight: Value, bias: Value | None) -> Value:
        """Read the data at the taps' places, scale by `gain`, and apply the filters as a 1 by 1 convolution."""
        self.check_parameters(data, weight, bias)
        expect_floats(data, weight)
        (batch, channels, *space), groups = data.shape, self.num_deformable_group
        maps = P.moveaxis(P.reshape(widen(data), (batch * groups, channels // groups, *space)), 1, -1)
        read = sample(maps, along(P.iota(batch) * groups, 0, 5) + P.iota(groups), y, x) * gain[..., None]
        by_group = P.moveaxis(P.reshape(read, (*y.shape[:4], self.num_group, channels // self.num_group)), 4, 3)
        columns = P.reshape(P.cast(by_group, data.dtype), (*y.shape[:3], y.shape[3] * channels))
        filters = P.reshape(P.transpose(weight, (2, 3, 1, 0)), (1, 1, -1, self.num_filter))
        out = P.conv(columns, filters, groups=self.num_group)
        return P.moveaxis(out if bias is None else out + bias, -1, 1)


@operator("_contrib_DeformableConvolution")
class DeformableConvolution(Deformable):
    """Convolution whose taps move by `offset`: for each deformable group and tap, a channel of y and one of x.

    `workspace` has no effect.
    """

    inputs = ("data", "offset", "weight", "bias")
    layout: Literal["NCHW"] | None = None

    def lower(self, data: Value, offset: Value, weight: Value, bias: Value | None = None) -> Value:
        (y, x), (height, width) = self.places(data, offset), data.shape[2:]
        # This first version reads nothing before the first pixel, and the last pixel whole until the next would start.
        inside = P.cast((y >= 0) & (x >= 0) & (y < height) & (x < width), y.dtype)
        return self.filtered(data, P.minimum(y, height - 1), P.minimum(x, width - 1), inside, weight, bias)


@operator("_contrib_ModulatedDeformableConvolution")
class ModulatedDeformableConvolution(Deformable):
    """Deformable convolution in which `mask` also scales each tap. `workspace` and `im2col_step` have no effect."""

    inputs = ("data", "offset", "mask", "weight", "bias")
    im2col_step: int = 64
    layout: Literal["NCHW"] | None = None

    def lower(self, data: Value, offset: Value, mask: Value, weight: Value, bias: Value | None = None) -> Value:
        y, x = self.places(data, offset)
        batch, height, width, taps, groups = y.shape
        expect_shape("mask", mask, batch, groups * taps, height, width)
        gain = P.transpose(P.reshape(widen(mask), (batch, groups, taps, height, width)), (0, 3, 4, 2, 1))
        return self.filtered(data, y, x, gain, weight, bias)


@operator("_contrib_DeformablePSROIPooling")
class DeformablePSROIPooling(Operator):
    """Position-sensitive means of `sample_per_part` squared samples, in cells that `trans` moves.

    `trans` is (regions, 2 * classes, part_size, part_size): shifts in x and y, in units of trans_std * region size.
    """

    inputs = ("data", "rois", "trans")
    hidden_outputs = 1
    spatial_scale: float
    output_dim: int = attr(minimum=1)
    group_size: int = attr(minimum=1)
    pooled_size: int = attr(minimum=1)
    part_size: int = attr(0, minimum=0)
    sample_per_part: int = attr(1, minimum=1)
    trans_std: float = 0.0
    no_trans: bool = False

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:2] if self.no_trans else self.inputs

    def lower(self, data: Value, rois: Value, trans: Value | None = None) -> Value:
        groups, cells = self.group_size, self.pooled_size
        expect_shape("data", data, "batch", self.output_dim * groups**2, "height", "width")
        expect_shape("rois", rois, "regions", 5)
        expect_floats(data)
        batch, _, height, width = data.shape
        x, y = self._places(P.cast(rois, widen(data).dtype), trans)
        classes = y.shape[1]
        inside = P.cast((y >= -0.5) & (y + 0.5 <= height) & (x >= -0.5) & (x + 0.5 <= width), y.dtype)
        split = P.reshape(widen(data), (batch * classes, self.output_dim // classes, groups**2, height, width))
        maps = P.reshape(P.moveaxis(split, 1, -1), (batch * classes * groups**2, height, width, split.shape[1]))
        group = np.arange(cells) * groups // cells
        which = along(P.cast(rois[:, 0], np.int64) * classes, 0, 6) + along(P.iota(classes), 1, 6)
        which = which * groups**2 + P.constant((group[:, None] * groups + group)[..., None, None], np.int64)
        read = sample(maps, which, P.clip(y, 0, height - 1), P.clip(x, 0, width - 1)) * inside[..., None]
        means = P.reduce_sum(read, (4, 5)) / P.maximum(P.reduce_sum(inside, (4, 5)), 1)[..., None]
        return P.cast(P.reshape(P.moveaxis(means, -1, 2), (rois.shape[0], self.output_dim, cells, cells)), data.dtype)

    def _places(self, rois: Value, trans: Value | None) -> list[Value]:
        """Each sample's x and y, along the axes (region, class, cell row, cell column, sample row, sample column)."""
        cells, parts, samples = self.pooled_size, self.part_size or self.pooled_size, self.sample_per_part
        corners = round_half_away(rois[:, 1:])
        start = corners[:, :2] * self.spatial_scale - 0.5
        size = P.maximum((corners[:, 2:] + 1) * self.spatial_scale - 0.5 - start, 0.1)
        places = []
        for axis in range(2):
            share = (
                along(P.iota(cells, rois.dtype), 3 - axis, 6)
                + along(P.iota(samples, rois.dtype), 5 - axis, 6) / samples
            )
            share = share / cells
            if trans is not None:
                expect_shape("trans", trans, rois.shape[0], "2 * classes", parts, parts)
                if trans.shape[1] % 2 or self.output_dim % (trans.shape[1] // 2):
                    raise GraphError(f"trans should have 2 channels for each of classes that divide {self.output_dim}")
                part = P.constant(np.arange(cells) * parts // cells)
                share = (
                    share + P.take(P.take(widen(trans)[:, axis::2], part, 2), part, 3)[..., None, None] * self.trans_std
                )
            places.append(along(start[:, axis], 0, 6) + along(size[:, axis], 0, 6) * share)
        return places
