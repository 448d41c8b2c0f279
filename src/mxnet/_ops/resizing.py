"""Enlarging, shrinking and cropping feature maps."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from mxnet._ops.convolution import Deconvolution
from mxnet._ops.layer import along, expect_floats, expect_image, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.windows import per_axis
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Shape, Value, same


@operator("UpSampling")
class UpSampling(Operator):
    """Enlarge height and width `scale` times.

    `nearest` repeats the pixels of any number of inputs up to the size of the first's result, then joins their channels
    or sums them. `bilinear` is a deconvolution of each channel with its own `weight`. `workspace` has no effect.
    """

    variadic = "num_args"
    inputs = ("data", "weight")
    variable_attributes = {"weight": {"__init__": '["bilinear", {}]'}}
    scale: int = attr(minimum=1)
    num_filter: int = attr(0, minimum=0)
    sample_type: Literal["bilinear", "nearest"]
    multi_input_mode: Literal["concat", "sum"] = "concat"
    num_args: int = attr(minimum=1)
    workspace: int = 512

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.sample_type == "bilinear" else super().input_names()

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return self._deconvolution(data).parameter_shapes(data) if self.sample_type == "bilinear" else {}

    def _deconvolution(self, data: Shape) -> Deconvolution:
        scale, channels = self.scale, int(data[1])
        kernel, stride, pad = ((size, size) for size in (2 * scale - scale % 2, scale, scale // 2))
        return Deconvolution(kernel=kernel, stride=stride, pad=pad, num_filter=channels, num_group=channels)

    def lower(self, *maps: Value) -> Value:
        expect_image(maps[0])
        if self.sample_type == "bilinear":
            return self._deconvolution(maps[0].shape).lower(*maps)
        height, width = (size * self.scale for size in maps[0].shape[2:])
        enlarged = [_repeat_pixels(x, height, width) for x in maps]
        if self.multi_input_mode == "concat":
            return P.concat(enlarged, 1)
        if any(x.shape != enlarged[0].shape for x in enlarged):
            raise GraphError("inputs that are summed should have the same batch size and channels")
        return functools.reduce(P.add, enlarged)


def _repeat_pixels(x: Value, height: Dim, width: Dim) -> Value:
    expect_image(x)
    batch, channels, rows, columns = x.shape
    if height % rows or width % columns:
        raise GraphError(f"{rows} by {columns} pixels cannot be repeated to give {height} by {width}")
    blocks = (batch, channels, rows, height // rows, columns, width // columns)
    return P.reshape(P.broadcast_to(x[:, :, :, None, :, None], blocks), (batch, channels, height, width))


@operator("Crop")
class Crop(Operator):
    """Cut out `h_w` pixels, or as many as a second input has, from `offset` (y, x) or from the centre."""

    variadic = "num_args"
    num_args: int = attr(minimum=1, maximum=2)
    offset: tuple[int, ...] = attr((0, 0), minimum=0)
    h_w: tuple[int, ...] = (0, 0)
    center_crop: bool = False

    def lower(self, data: Value, like: Value | None = None) -> Value:
        expect_image(data)
        if like is not None:
            expect_image(like, "the second input")
        space, size = data.shape[2:], per_axis("h_w", self.h_w, 2, 0) if like is None else like.shape[2:]
        corner = per_axis("offset", self.offset, 2, 0)
        if self.center_crop:
            corner = tuple((whole - part) // 2 for whole, part in zip(space, size))
        if any(part < 1 or start < 0 or start + part > whole for start, part, whole in zip(corner, size, space)):
            raise GraphError(f"cannot cut {size} pixels at {corner} out of {space}")
        return data[:, :, corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]]


@operator("_contrib_BilinearResize2D")
class BilinearResize(Operator):
    """Resample height and width by linear interpolation.

    In `size` mode the result is `height` by `width`, unless both scales are given. `odd_scale` scales the gaps between
    an odd number of pixels, `like` takes a second input's size, and the other modes round to an even or odd size.
    `align_corners` aligns the centres of the corner pixels, and not their outer edges.
    """

    inputs = ("data", "like")
    height: int = attr(1, minimum=1)
    width: int = attr(1, minimum=1)
    scale_height: float | None = None
    scale_width: float | None = None
    mode: Literal["like", "odd_scale", "size", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size"
    align_corners: bool = True

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.mode == "like" else self.inputs[:1]

    def lower(self, data: Value, like: Value | None = None) -> Value:
        expect_image(data)
        expect_floats(data)
        if like is not None:
            expect_image(like, "like")
        height, width = self._size(data.shape[2:]) if like is None else like.shape[2:]
        if height < 1 or width < 1:
            raise GraphError(f"cannot resize to {height} by {width}")
        wide = _interpolate(widen(data), 3, width, self.align_corners)
        return P.cast(_interpolate(wide, 2, height, self.align_corners), data.dtype)

    def _size(self, space: Shape) -> Sequence[Dim]:
        if self.mode.startswith("to_"):
            step = 1 if self.mode.endswith("up") else -1
            return [size + step * ((size + ("odd" in self.mode)) % 2) for size in space]
        if self.mode == "size" and self.scale_height is None:
            return self.height, self.width
        if self.scale_height is None or self.scale_width is None:
            raise GraphError("scaling needs both scale_height and scale_width")
        odd = [size % 2 if self.mode == "odd_scale" else 0 for size in space]
        scales = (self.scale_height, self.scale_width)
        return [_scaled(size - extra, scale) + extra for size, extra, scale in zip(space, odd, scales)]


def _scaled(size: Dim, scale: float) -> Dim:
    """size * scale, rounded down as MXNet's float32 product is. Where that is exact, the size stays symbolic."""
    ratio = Fraction(scale)
    if ratio.denominator <= 256:
        return size * ratio.numerator // ratio.denominator
    return int(np.float32(int(size)) * np.float32(scale))


def _interpolate(x: Value, axis: int, count: Dim, align_corners: bool) -> Value:
    size, steps = x.shape[axis], P.iota(count, x.dtype)
    if same(size, count):
        return x
    if align_corners:
        places = steps * (P.size_value(size - 1, x.dtype) / P.maximum(P.size_value(count - 1, x.dtype), 1))
    else:
        places = P.relu((steps + 0.5) * (P.size_value(size, x.dtype) / count) - 0.5)
    below = P.floor(places)
    share = along(places - below, axis, x.ndim)
    return P.take(x, below, axis) * (1 - share) + P.take(x, below + 1, axis) * share
