"""Convolution, its transpose, and the rearrangement of windows into columns."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar, Literal

from mxnet._ops.layer import Layer, along, biased, expect_shape, expect_weight_dtype, misfit
from mxnet._ops.schema import Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import merge
from mxnet._ops.windows import Window, channel_axis, per_axis
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Shape, Value

Layout = Literal["NCDHW", "NCHW", "NCW", "NDHWC", "NHWC", "NWC"]
Tuning = Literal["fastest", "limited_workspace", "off"]


class Sliding(Operator):
    kernel: tuple[int, ...] = attr(minimum=1)
    stride: tuple[int, ...] = attr((), minimum=1)
    dilate: tuple[int, ...] = attr((), minimum=1)
    pad: tuple[int, ...] = attr((), minimum=0)

    def window(self) -> Window:
        return Window.of(self.kernel, self.stride, self.pad, self.dilate)


class Filtering(Sliding, Layer):
    """Base of layers with filters."""

    inputs: ClassVar[tuple[str, ...]] = ("data", "weight", "bias")
    if TYPE_CHECKING:  # Each subclass declares these, in its own order.
        num_filter: int
        num_group: int
        no_bias: bool
        layout: str | None

    def input_names(self) -> tuple[str, ...]:
        return self.inputs[:-1] if self.no_bias else self.inputs

    def channel_axis(self) -> int:
        return channel_axis(self.layout, len(self.kernel) + 2)

    def laid_out(self, first: Dim | None, channels: Dim | None, space: Shape) -> Shape:
        return (first, channels, *space) if self.channel_axis() == 1 else (first, *space, channels)

    def space(self, shape: Shape) -> Shape:
        return shape[2:] if self.channel_axis() == 1 else shape[1:-1]

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        self.window().check_rank(data)
        channels, filters, groups = data[self.channel_axis()], self.num_filter, self.num_group
        if filters % groups or channels % groups:
            raise GraphError(f"num_group={groups} should divide both {channels} channels and {filters} filters")
        weight = self.laid_out(*self.weight_channels(channels, filters, groups), self.kernel)
        return {"weight": weight} | ({} if self.no_bias else {"bias": (filters,)})

    def weight_channels(self, channels: Dim, filters: int, groups: int) -> tuple[Dim, Dim]:
        return filters, channels // groups

    def channels_taken(self, weight: Shape) -> Dim:
        return weight[self.channel_axis()] * self.num_group

    def relate(self, data: PartialShape, output: PartialShape) -> tuple[PartialShape, PartialShape]:
        unknown = (None,) * (len(self.kernel) + 2)
        if data is None and output is None:
            return None, None
        data, output = data or unknown, output or unknown
        self.window().check_rank(data)
        before, after = self.relate_space(self.space(data), self.space(output))
        filters = self.num_filter
        return merge(data, self.laid_out(output[0], None, before)), merge(
            output, self.laid_out(data[0], filters, after)
        )

    def relate_space(self, before: Shape, after: Shape) -> tuple[Shape, Shape]:
        """Only at unit stride does the output's size give the input's."""
        window = self.window()
        axes = zip(after, window.spans, window.pad, window.stride)
        sizes = tuple(None if size is None or step > 1 else size + span - 1 - 2 * pad for size, span, pad, step in axes)
        return sizes, window.positions(before)

    def check_parameters(self, data: Value, weight: Value, bias: Value | None) -> None:
        self.window().check_rank(data.shape)
        if weight.ndim == data.ndim:
            axis, channels = self.channel_axis(), self.channels_taken(weight.shape)
            fitting = self.laid_out(*self.weight_channels(channels, self.num_filter, self.num_group), self.kernel)
            if data.shape[axis] != channels and weight.shape == fitting:
                raise misfit(data.shape[axis], f"channels on axis {axis}", "weight", channels)
        shapes = self.parameter_shapes(data.shape)
        expect_shape("weight", weight, *shapes["weight"])
        if bias is not None:
            expect_shape("bias", bias, *shapes["bias"])


class Convolving(Filtering):
    """Base of layers that are one convolution primitive, and a bias."""

    mixes_dtypes = False

    def lower(self, data: Value, weight: Value, bias: Value | None = None) -> Value:
        self.check_parameters(data, weight, bias)
        expect_weight_dtype(data, weight)
        axis = self.channel_axis()
        out = self.slide(P.moveaxis(data, axis, -1), P.moveaxis(P.moveaxis(weight, axis, -1), 0, -1))
        return P.moveaxis(biased(out, bias, data.dtype), -1, axis)

    def slide(self, data: Value, weight: Value) -> Value:
        """The layer without its bias, in the engine's channels-last layout. Its sums may be wider than the data."""
        window = self.window()
        window.positions(data.shape[1:-1])
        space, filters = data.shape[1:-1], weight.shape[-1]
        is_fixed = all(isinstance(size, int) for size in space)  # Comparing a symbolic size would add a guard.
        if is_fixed and space == self.kernel and math.prod(space) > 1 and self.num_group == 1 and not any(self.pad):
            # One window covers it all. As a convolution, the data gradient would multiply little but padding.
            features = math.prod(weight.shape[:-1])
            rows, columns = P.reshape(data, (data.shape[0], features)), P.reshape(weight, (features, filters))
            product = P.matmul(rows, columns, wide=True)
            return P.reshape(product, (data.shape[0], *(1,) * len(space), filters))
        return P.conv(data, weight, window.stride, window.pad, window.dilate, self.num_group, wide=True)


@operator("Convolution")
class Convolution(Convolving):
    """Correlate 1, 2 or 3 spatial axes with `num_filter` filters, and add a bias.

    `weight` is (num_filter, channels / num_group, *kernel), with the channels last if `layout` has them so.
    `workspace`, `cudnn_tune` and `cudnn_off` have no effect.
    """

    num_filter: int = attr(minimum=1)
    num_group: int = attr(1, minimum=1)
    workspace: int = 1024
    no_bias: bool = False
    cudnn_tune: Tuning | None = None
    cudnn_off: bool = False
    layout: Layout | None = None


@operator("Convolution_v1")
class ConvolutionV1(Convolution):
    """Convolution, under its older name."""


@operator("Deconvolution")
class Deconvolution(Convolving):
    """Transposed convolution. `weight` is (channels, num_filter / num_group, *kernel).

    An axis of n elements becomes stride (n - 1) + dilated kernel - 2 pad + adj. `target_shape` chooses `pad` and `adj`
    to give that size. `workspace`, `cudnn_tune` and `cudnn_off` have no effect.
    """

    adj: tuple[int, ...] = attr((), minimum=0)
    target_shape: tuple[int, ...] = attr((), minimum=0)
    num_filter: int = attr(minimum=1)
    num_group: int = attr(1, minimum=1)
    workspace: int = 512
    no_bias: bool = True
    cudnn_tune: Tuning | None = None
    cudnn_off: bool = False
    layout: Layout | None = None

    def weight_channels(self, channels: Dim, filters: int, groups: int) -> tuple[Dim, Dim]:
        return channels, filters // groups

    def channels_taken(self, weight: Shape) -> Dim:
        return weight[0]

    def relate_space(self, before: Shape, after: Shape) -> tuple[Shape, Shape]:
        return before, after

    def slide(self, data: Value, weight: Value) -> Value:
        window = self.window()
        return P.conv_transpose(data, weight, window.stride, self._trim(data), window.dilate, self.num_group)

    def _trim(self, data: Value) -> list[tuple[Dim, Dim]]:
        """How much to cut from each end of each axis of the full result."""
        window, rank = self.window(), len(self.kernel)
        full = tuple(step * (n - 1) + span for n, step, span in zip(data.shape[1:], window.stride, window.spans))
        if any(self.target_shape):
            excess = [size - target for size, target in zip(full, per_axis("target_shape", self.target_shape, rank, 0))]
            if any(total < 0 for total in excess):
                raise GraphError(f"target_shape {self.target_shape} exceeds the largest possible output, {full}")
            return [((total + 1) // 2, total // 2) for total in excess]
        adj = per_axis("adj", self.adj, rank, 0)
        if any(extra >= step for extra, step in zip(adj, window.stride)):
            raise GraphError(f"adj {adj} should be smaller than stride {window.stride}")
        if any(size + extra <= 2 * pad for size, pad, extra in zip(full, window.pad, adj)):
            raise GraphError(f"pad {window.pad} leaves nothing of an output of {full}")
        return [(pad, pad - extra) for pad, extra in zip(window.pad, adj)]


def _column_places(window: Window, space: Shape) -> Value:
    """For each tap (row) and window position (column), the flat index of the element in the padded space."""
    rank, positions = len(space), window.positions(space)
    places = P.full((), 0, "int64")
    for axis, size in enumerate(space):
        taps = along(P.iota(window.kernel[axis]) * window.dilate[axis], axis, 2 * rank)
        starts = along(P.iota(positions[axis]) * window.stride[axis], axis, rank)
        places = places * (size + 2 * window.pad[axis]) + taps + starts
    return P.reshape(places, (math.prod(window.kernel), math.prod(positions)))


@operator("im2col")
class ImageToColumns(Sliding):
    """Each window as a column: (batch, channels * kernel elements, windows)."""

    def lower(self, data: Value) -> Value:
        window = self.window()
        window.check_rank(data.shape)
        batch, channels = data.shape[:2]
        places = _column_places(window, data.shape[2:])
        padded = P.pad(data, [(0, 0), (0, 0), *zip(window.pad, window.pad)])
        columns = P.take(P.reshape(padded, (batch, channels, math.prod(padded.shape[2:]))), places, 2)
        return P.reshape(columns, (batch, channels * places.shape[0], places.shape[1]))


class _SizedOutput(Operator):
    output_size: tuple[int, ...] = attr(minimum=1)


@operator("col2im")
class ColumnsToImage(Sliding, _SizedOutput):
    """The adjoint of im2col: add each column back at its window, in a space of `output_size`."""

    def lower(self, data: Value) -> Value:
        window = self.window()
        space = per_axis("output_size", self.output_size, len(self.kernel), 1)
        places = _column_places(window, space)
        taps, count = places.shape
        expect_shape("data", data, "batch", "channels * kernel elements", count)
        if data.shape[1] % taps:
            raise GraphError(f"{data.shape[1]} rows are not a multiple of the kernel's {taps} elements")
        leading, padded = (data.shape[0], data.shape[1] // taps), [n + 2 * pad for n, pad in zip(space, window.pad)]
        updates, indices = P.reshape(data, (*leading, places.size)), P.reshape(places, (1, 1, places.size))
        image = P.reshape(P.scatter_add(updates, indices, 2, math.prod(padded)), (*leading, *padded))
        return P.pad(image, [(0, 0), (0, 0), *((-pad, -pad) for pad in window.pad)])
