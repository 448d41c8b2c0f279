"""Pooling over windows, and over whole feature maps."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

from mxnet._ops.convolution import Layout
from mxnet._ops.layer import along, expect_floats, expect_image, expect_rank, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.windows import Window, channel_axis
from regluon import primitives as P
from regluon.dtypes import finfo, is_float
from regluon.ir import GraphError, Value, ceil_div, same


@operator("Pooling")
class Pooling(Operator):
    """The maximum, mean, sum or Lp norm of each window, or with `global_pool` of each whole feature map.

    `valid` keeps whole windows, `full` also a last one that overhangs, and `same` one for each stride of the input.
    Means count padding unless `count_include_pad` is false, and never count overhang. `cudnn_off` has no effect.
    """

    kernel: tuple[int, ...] = ()
    pool_type: Literal["avg", "lp", "max", "sum"] = "max"
    global_pool: bool = False
    cudnn_off: bool = False
    pooling_convention: Literal["full", "same", "valid"] = "valid"
    stride: tuple[int, ...] = ()
    pad: tuple[int, ...] = attr((), minimum=0)
    p_value: int | None = None
    count_include_pad: bool | None = None
    layout: Layout | None = None

    def lower(self, data: Value) -> Value:
        expect_rank(data.shape, 3)
        axis = channel_axis(self.layout, data.ndim)
        pixels = P.moveaxis(data, axis, -1)
        return P.moveaxis(self._whole(pixels) if self.global_pool else self._windowed(pixels), -1, axis)

    def _whole(self, x: Value) -> Value:
        space = range(1, x.ndim - 1)
        if self.pool_type == "max":
            return _global_max(x)
        if self.pool_type == "avg":
            return _global_mean(x)
        return self._summed(x, lambda terms: P.reduce_sum(terms, space, True))

    def _windowed(self, x: Value) -> Value:
        same_size = self.pooling_convention == "same"
        if same_size and any(self.pad):
            raise GraphError("the same convention chooses its own padding, so pad should be 0")
        window = Window.of(self.kernel, self.stride, () if same_size else self.pad)
        window.check_rank(x.shape)
        if not same_size:
            window.positions(x.shape[1:-1])
        padding = _padding(window, self.pooling_convention)
        if self.pool_type == "max":
            out = P.max_pool(x, window.kernel, window.stride, padding)
            may_be_empty = any(after >= taps for (_, after), taps in zip(padding, window.kernel))
            return P.maximum(out, float(finfo(x.dtype).min)) if may_be_empty and is_float(x.dtype) else out
        if self.pool_type == "avg":
            total = P.sum_pool(widen(x), window.kernel, window.stride, padding)
            return P.cast(total * self._mean_weights(window, x, total), x.dtype)
        return self._summed(x, lambda terms: P.sum_pool(terms, window.kernel, window.stride, padding))

    def _summed(self, x: Value, add_up: Callable[[Value], Value]) -> Value:
        if self.pool_type == "sum" or self.p_value == 1:
            return add_up(x)
        if self.p_value not in (2, 3):
            raise GraphError(f"lp pooling needs a p_value of 1, 2 or 3, not {self.p_value}")
        total = add_up(widen(x) ** self.p_value)
        empty = P.equal(total, 0)  # The root has no gradient there.
        root = (P.sqrt if self.p_value == 2 else P.cbrt)(P.where(empty, 1, total))
        return P.cast(P.where(empty, 0, root), x.dtype)

    def _mean_weights(self, window: Window, x: Value, total: Value) -> Value | float:
        """One over the number of elements that each window counts."""
        counts: Value | int = 1
        for axis, (taps, stride, pad, _) in enumerate(zip(*window), 1):
            margin = 0 if self.count_include_pad is False else pad
            if margin == pad and self.pooling_convention == "valid":
                counts = counts * taps
                continue
            starts = P.iota(total.shape[axis]) * stride - pad
            covered = P.minimum(starts + taps, x.shape[axis] + margin) - P.maximum(starts, -margin)
            counts = counts * along(P.cast(P.maximum(covered, 1), total.dtype), axis, x.ndim)
        return 1 / counts


def _padding(window: Window, convention: str) -> list[tuple[int, int]]:
    """Padding under which rounding the number of windows down gives the convention's count, at every size."""
    axes = zip(window.kernel, window.stride, window.pad)
    return [(pad, pad + {"valid": 0, "full": stride - 1, "same": taps - 1}[convention]) for taps, stride, pad in axes]


def _global_mean(x: Value) -> Value:
    return P.cast(P.reduce_mean(widen(x), range(1, x.ndim - 1), True), x.dtype)


def _global_max(x: Value) -> Value:
    """As in a window, the first of equal maxima gets the gradient."""

    def gradient(grad: Value, out: Value, x: Value) -> list[Value]:
        flat = P.reshape(x, (x.shape[0], math.prod(x.shape[1:-1]), x.shape[-1]))
        wins = P.equal(P.iota(flat.shape[1])[:, None], P.argmax(flat, 1, True))
        return [P.where(P.reshape(wins, x.shape), grad, 0)]

    return P.custom_vjp(P.reduce_max(x, range(1, x.ndim - 1), True), [x], gradient)


@operator("Pooling_v1")
class PoolingV1(Operator):
    """The older pooling, in which padding and overhang are zeros that take part."""

    kernel: tuple[int, ...] = ()
    pool_type: Literal["avg", "max", "sum"] = "max"
    global_pool: bool = False
    pooling_convention: Literal["full", "valid"] = "valid"
    stride: tuple[int, ...] = ()
    pad: tuple[int, ...] = attr((), minimum=0)

    def lower(self, data: Value) -> Value:
        if not self.global_pool:
            window = Window.of(self.kernel, self.stride, self.pad)
            window.check_rank(data.shape)
            window.positions(data.shape[2:])
            data = P.pad(data, [(0, 0), (0, 0), *_padding(window, self.pooling_convention)])
        return Pooling(**self.attributes() | {"pad": (), "pooling_convention": "valid"}).lower(data)


@operator("_contrib_AdaptiveAvgPooling2D")
class AdaptiveAvgPooling(Operator):
    """Means over a grid of `output_size` cells, each widened to whole pixels. One number gives a square; none, 1."""

    output_size: tuple[int, ...] = attr((), minimum=1)

    def lower(self, data: Value) -> Value:
        expect_image(data)
        expect_floats(data)
        if len(self.output_size) > 2:
            raise GraphError(f"output_size should have at most 2 entries, not {self.output_size}")
        rows, columns = (self.output_size * 2 or (1, 1))[:2]
        pixels = P.moveaxis(data, 1, -1)
        if rows == columns == 1:
            return P.moveaxis(_global_mean(pixels), -1, 1)
        return P.moveaxis(P.cast(_cell_means(_cell_means(widen(pixels), 1, rows), 2, columns), data.dtype), -1, 1)


def _cell_means(x: Value, axis: int, cells: int) -> Value:
    size = x.shape[axis]
    if same(size % cells, 0):
        return P.reduce_mean(P.reshape(x, (*x.shape[:axis], cells, size // cells, *x.shape[axis + 1 :])), axis + 1)
    cell = P.iota(cells)[:, None]
    starts, ends = cell * size / cells, ((cell + 1) * size + cells - 1) / cells
    places = starts + P.iota(ceil_div(size, cells) + 1)
    trailing = (..., *[None] * (x.ndim - axis - 1))
    total = P.reduce_sum(P.where((places < ends)[trailing], P.take(x, places, axis), 0), axis + 1)
    return total / along(P.cast(ends - starts, x.dtype), axis, x.ndim)
