"""Products, convolution, pooling, normalisation and quantization."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops.layer import along
from mxnet._ops.normalization import LocalResponseNorm
from mxnet._ops.numpy.products import Einsum
from mxnet._ops.onnx.registry import element_type, lowers
from mxnet._ops.onnx.sizes import static
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, GraphError, Scope, Shape, Value, ceil_div
from regluon.primitives.reduction import identity

Numbers = Sequence[int]


@lowers("MatMul")
def matmul(a: Value, b: Value) -> Value:
    product = P.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return product[..., 0 if a.ndim == 1 else slice(None), 0 if b.ndim == 1 else slice(None)]


@lowers("Gemm")
def gemm(
    a: Value, b: Value, c: Value | None = None, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0
) -> Value:
    product = P.matmul(P.moveaxis(a, -1, -2) if transA else a, P.moveaxis(b, -1, -2) if transB else b) * alpha
    return product + c * beta if c else product


@lowers("Einsum")
def einsum(*operands: Value, equation: str) -> Value:
    return Einsum(num_args=len(operands), subscripts=equation).lower(*operands)


def _halves(total: Dim, auto_pad: str) -> tuple[Dim, Dim]:
    return (total // 2, total - total // 2) if auto_pad == "SAME_UPPER" else (total - total // 2, total // 2)


class _Window:
    """The attributes that convolution and pooling share, with their defaults."""

    def __init__(
        self,
        auto_pad: str,
        kernel_shape: Sequence[Dim],
        strides: Numbers = (),
        dilations: Numbers = (),
        pads: Numbers = (),
    ) -> None:
        rank = len(kernel_shape)
        self.kernel, self.strides, self.dilations = kernel_shape, strides or [1] * rank, dilations or [1] * rank
        self.reach = [(taps - 1) * gap + 1 for taps, gap in zip(kernel_shape, self.dilations)]
        self.stated: list[tuple[Dim, Dim]] = (
            list(zip(pads[:rank], pads[rank:])) if pads and auto_pad == "NOTSET" else [(0, 0)] * rank
        )
        self.auto_pad = auto_pad

    def padding(self, space: Shape) -> Sequence[tuple[Dim, Dim]]:
        if not self.auto_pad.startswith("SAME"):
            return self.stated
        axes = zip(space, self.strides, self.reach)
        return [_halves(max(0, (ceil_div(n, step) - 1) * step + reach - n), self.auto_pad) for n, step, reach in axes]

    def overhang(self, space: Shape) -> list[Dim]:
        """The further padding that rounds the number of windows up, unless the last would then hold only padding."""
        extras = []
        for size, step, reach, (before, after) in zip(space, self.strides, self.reach, self.padding(space)):
            last = min(ceil_div(before + size + after - reach, step), (before + size - 1) // step)
            extras.append(max(0, last * step + reach - before - size - after))
        return extras


def _filters(weight: Value) -> Value:
    return P.transpose(weight, (*range(2, weight.ndim), 1, 0))


def _biased(result: Value, bias: Value | None) -> Value:
    return P.moveaxis(result + bias if bias else result, -1, 1)


@lowers("Conv")
def convolve(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Numbers = (),
    auto_pad: str = "NOTSET",
    **window: Numbers,
) -> Value:
    w = _Window(auto_pad, weight.shape[2:], **window)
    padding = w.padding(x.shape[2:])
    return _biased(P.conv(P.moveaxis(x, 1, -1), _filters(weight), w.strides, padding, w.dilations, group), bias)


@lowers("ConvTranspose")
def convolve_transposed(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    group: int = 1,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    auto_pad: str = "NOTSET",
    **window: Numbers,
) -> Value:
    w, padding = _Window(auto_pad, weight.shape[2:], **window), []
    for axis, (size, step, reach) in enumerate(zip(x.shape[2:], w.strides, w.reach)):
        (before, after), extra = w.stated[axis], output_padding[axis] if output_padding else 0
        if output_shape or w.auto_pad.startswith("SAME"):
            wanted = output_shape[axis - len(w.reach)] if output_shape else size * step
            excess = (size - 1) * step + reach + extra - wanted
            before, after = _halves(excess, w.auto_pad) if excess > 0 else (0, excess)
        padding.append((before, after - extra))
    result = P.conv_transpose(P.moveaxis(x, 1, -1), _filters(weight), w.strides, padding, w.dilations, group)
    return _biased(result, bias)


def _pooled(x: Value, w: _Window, padding: Sequence[tuple[Dim, Dim]], largest: bool) -> Value:
    x = P.moveaxis(x, 1, -1)
    if max(w.dilations) == 1:
        return P.moveaxis(
            (P.max_pool if largest else P.sum_pool)(x, list(map(int, w.kernel)), w.strides, padding), -1, 1
        )
    combine = P.maximum if largest else P.add
    x = P.pad(x, [(0, 0), *padding, (0, 0)], identity(combine, x.dtype))
    for axis, (step, gap, reach) in enumerate(zip(w.strides, w.dilations, w.reach), 1):
        taps = [P.slice_axis(x, axis, at, x.shape[axis] - reach + at + 1, step) for at in range(0, reach, gap)]
        x = functools.reduce(combine, taps)
    return P.moveaxis(x, -1, 1)


def _rounded_padding(x: Value, w: _Window, ceil_mode: int) -> list[tuple[Dim, Dim]]:
    extras = w.overhang(x.shape[2:]) if ceil_mode else [0] * len(w.reach)
    return [(before, after + extra) for (before, after), extra in zip(w.padding(x.shape[2:]), extras)]


@lowers("MaxPool")
def max_pool(
    x: Value, *, ceil_mode: int = 0, storage_order: int = 0, auto_pad: str = "NOTSET", **window: Numbers
) -> Value:
    w = _Window(auto_pad, **window)
    return _pooled(x, w, _rounded_padding(x, w, ceil_mode), largest=True)


@lowers("AveragePool")
def average_pool(
    x: Value, *, ceil_mode: int = 0, count_include_pad: int = 0, auto_pad: str = "NOTSET", **window: Numbers
) -> Value:
    w = _Window(auto_pad, **window)
    padding = _rounded_padding(x, w, ceil_mode)
    counted = w.padding(x.shape[2:]) if count_include_pad else [(0, 0)] * len(padding)
    ones = P.full((1, 1, *(size + sum(pair) for size, pair in zip(x.shape[2:], counted))), 1, x.dtype)
    rest = [(before - low, after - high) for (before, after), (low, high) in zip(padding, counted)]
    return _pooled(x, w, padding, largest=False) / _pooled(ones, w, rest, largest=False)


@lowers("LpPool")
def norm_pool(x: Value, *, ceil_mode: int = 0, p: int = 2, auto_pad: str = "NOTSET", **window: Numbers) -> Value:
    w = _Window(auto_pad, **window)
    return _pooled(P.absolute(x) ** p, w, _rounded_padding(x, w, ceil_mode), largest=False) ** (1 / p)


@lowers("GlobalAveragePool")
def global_average(x: Value) -> Value:
    return P.reduce_mean(x, range(2, x.ndim), True)


@lowers("GlobalMaxPool")
def global_maximum(x: Value) -> Value:
    return P.reduce_max(x, range(2, x.ndim), True)


@lowers("GlobalLpPool")
def global_norm(x: Value, *, p: int = 2) -> Value:
    return P.reduce_sum(P.absolute(x) ** p, range(2, x.ndim), True) ** (1 / p)


@lowers("BatchNormalization")
def batch_norm(
    x: Value, *vectors: Value, epsilon: float = 1e-5, momentum: float = 0.9, training_mode: int = 0
) -> list[Value]:
    scale, shift, mean, variance = (along(P.cast(vector, x.dtype), 1, x.ndim) for vector in vectors)
    if not training_mode:
        return [(x - mean) * (scale * P.rsqrt(variance + epsilon)) + shift]
    unit, *latest = P.normalize(x, [0, *range(2, x.ndim)], epsilon)
    moving = (P.reshape(old * momentum + new * (1 - momentum), (-1,)) for old, new in zip((mean, variance), latest))
    return [unit * scale + shift, *moving]


@lowers("InstanceNormalization")
def instance_norm(x: Value, scale: Value, shift: Value, *, epsilon: float = 1e-5) -> Value:
    return P.normalize(x, range(2, x.ndim), epsilon)[0] * along(scale, 1, x.ndim) + along(shift, 1, x.ndim)


@lowers("GroupNormalization")
def group_norm(
    x: Value, scale: Value, shift: Value, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1
) -> Value:
    """`scale` and `shift` have an entry for each channel, or before opset 21 for each group."""
    unit = P.normalize(P.reshape(x, (x.shape[0], num_groups, -1)), 2, epsilon)[0]
    return P.reshape(P.reshape(unit, (x.shape[0], scale.size, -1)) * scale[:, None] + shift[:, None], x.shape)


@lowers("LayerNormalization")
def layer_norm(
    x: Value, scale: Value, shift: Value | None = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> list[Value]:
    unit, mean, variance = P.normalize(x, range(P.normalize_axis(axis, x.ndim), x.ndim), epsilon)
    statistics = (P.cast(each, element_type(stash_type)) for each in (mean, P.rsqrt(variance + epsilon)))
    return [unit * scale + shift if shift else unit * scale, *statistics]


@lowers("LpNormalization")
def unit_norm(x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = P.reduce_sum(P.absolute(x), axis, True) if p == 1 else P.sqrt(P.reduce_sum(x * x, axis, True))
    return x / P.where(P.equal(norm, 0), 1, norm)


@lowers("LRN")
def local_response(x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Value:
    return LocalResponseNorm(nsize=size, alpha=alpha, beta=beta, knorm=bias).lower(x)


@lowers("Dropout")
def dropout(
    x: Value, ratio: Value | None = None, always: Value | None = None, *, scope: Scope, seed: int = 0
) -> list[Value]:
    """It also drops whenever the caller trains, as MXNet's does."""
    share = static(ratio).item() if ratio else 0.5
    if not share or not (scope.training or (always and static(always).item())):
        return [x, P.full(x.shape, True, bool)]
    kept = P.uniform(scope.draw_key(), x.shape) >= share
    return [P.where(kept, x / (1 - share), 0), kept]


def _spread(x: Value, factor: Value, axis: int, block_size: int) -> Value:
    """A scale or a zero point for the whole of `x`, for each slice along `axis`, or for each block of those."""
    if block_size:
        return P.take(factor, P.iota(x.shape[axis]) / block_size, axis)
    return along(factor, axis, x.ndim) if math.prod(factor.shape) > 1 else P.reshape(factor, ())


@lowers("QuantizeLinear")
def quantize(
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 2,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else element_type(output_dtype or 2)
    if is_float(dtype):
        raise GraphError("only integers are supported")
    steps = P.cast(P.rint(x / _spread(x, scale, axis, block_size)), np.float32)
    steps = steps + _spread(x, P.cast(zero, np.float32), axis, block_size) if zero else steps
    return P.cast(P.clip(steps, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


@lowers("DequantizeLinear")
def dequantize(x: Value, scale: Value, zero: Value | None = None, *, axis: int = 1, block_size: int = 0) -> Value:
    steps = P.cast(x, np.int32) - (_spread(x, P.cast(zero, np.int32), axis, block_size) if zero else 0)
    return P.cast(steps, scale.dtype) * _spread(x, scale, axis, block_size)
