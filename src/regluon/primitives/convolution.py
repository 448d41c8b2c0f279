"""Convolution and its two gradients, each of which is differentiated by the other two.

Data is [batch, *space, channel], and filters are [*kernel, channels of a group, filter].
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from regluon.ir import GraphError, Primitive, Shape, TensorType, Value, hint
from regluon.ir.records import record
from regluon.primitives.constants import as_shape, checked_type
from regluon.primitives.elementwise import cast
from regluon.primitives.matmul import Contract
from regluon.primitives.narrow import accumulator, can_multiply, multiply_matrices
from regluon.primitives.reduction import reduce_sum
from regluon.primitives.sliding import Geometry, Padding
from regluon.primitives.views import moveaxis, reshape, transpose

ApplyFilters = Callable[[Value, Value], Value]
"""Does what `apply_filters` does, perhaps by another method."""


@record
class Conv(Primitive):
    geometry: Geometry
    groups: int

    def infer(self, x: TensorType, w: TensorType) -> TensorType:
        positions = self.geometry.positions(x.shape, w.shape[:-2])
        if x.shape[-1] != w.shape[-2] * self.groups or w.shape[-1] % self.groups or not can_multiply(x.dtype, w.dtype):
            raise GraphError(f"filters {w} in {self.groups} groups do not suit data {x} (channels last)")
        return TensorType((x.shape[0], *positions, w.shape[-1]), accumulator(x.dtype))

    def evaluate(self, x: np.ndarray, w: np.ndarray) -> np.ndarray:
        positions, padded = self.geometry.positions(x.shape, w.shape[:-2]), self.geometry.pad_array(x)
        taps = self.geometry.taps(w.shape[:-2], positions)
        total = sum(
            multiply_matrices(_by_group(padded[region], self.groups), _by_group(w[tap], self.groups))
            for tap, region in taps
        )
        return _ungrouped(np.asarray(total), (len(x), *positions, w.shape[-1]))

    def vjp(self, grad: Value, out: Value, x: Value, w: Value) -> tuple[Value, Value]:
        grad = cast(grad, x.dtype)
        return cast(ConvData(self, x.shape[1:-1])(grad, w), x.dtype), cast(
            ConvFilter(self, w.shape[:-2])(x, grad), w.dtype
        )

    def expand(self, x: Value, w: Value) -> Value:
        return self.expand_by(apply_filters, x, w)

    def expand_by(self, apply: ApplyFilters, x: Value, w: Value) -> Value:
        return apply(self.geometry.windows(x, w.shape[:-2]), _split_channels(w, self.groups))


@record
class ConvData(Primitive):
    """The gradient of `conv` for data of `space`, also known as transposed convolution."""

    conv: Conv
    space: Shape

    def infer(self, grad: TensorType, w: TensorType) -> TensorType:
        x = checked_type((*grad.shape[:1], *self.space, w.shape[-2] * self.conv.groups), grad.dtype)
        if self.conv.infer(x, w).shape != grad.shape:
            raise GraphError(f"filters {w} cannot spread {grad} (channels last) over {self.space}")
        return TensorType(x.shape, accumulator(x.dtype))

    def evaluate(self, grad: np.ndarray, w: np.ndarray) -> np.ndarray:
        groups, channels = self.conv.groups, w.shape[-2] * self.conv.groups
        rows = _by_group(grad, groups)

        def share(tap: tuple[int, ...]) -> np.ndarray:
            sums = multiply_matrices(rows, _by_group(w[tap], groups).swapaxes(1, 2))
            return _ungrouped(sums, (*grad.shape[:-1], channels))

        shape = (len(grad), *self.space, channels)
        return self.conv.geometry.spread_array(shape, accumulator(grad.dtype), w.shape[:-2], share)

    def vjp(self, grad: Value, out: Value, source: Value, w: Value) -> tuple[Value, Value]:
        grad = cast(grad, source.dtype)
        return cast(self.conv(grad, w), source.dtype), cast(ConvFilter(self.conv, w.shape[:-2])(grad, source), w.dtype)

    def expand(self, grad: Value, w: Value) -> Value:
        taps_met = hint(math.prod(w.shape[:-2])) // math.prod(self.conv.geometry.strides)
        if self.conv.groups == 1 and taps_met > 16 * hint(math.prod(grad.shape[1:-1])):
            return self._expand_commuted(grad, w)
        return self.expand_by(apply_filters, grad, w)

    def expand_by(self, apply: ApplyFilters, grad: Value, w: Value) -> Value:
        kernel, rank = w.shape[:-2], w.ndim - 2
        swapped = transpose(_split_channels(w, self.conv.groups), (*range(rank), -1, -2, -3))
        result = self.infer(grad.type, w.type)
        return self.conv.geometry.spread([grad], kernel, result, lambda taps, near: apply(near, swapped[taps]))

    def _expand_commuted(self, grad: Value, w: Value) -> Value:
        """Convolution commutes. Sliding the gradient over a much larger filter avoids multiplying mostly padding."""
        geometry = self.conv.geometry
        axes = zip(self.space, grad.shape[1:], w.shape, geometry.strides, geometry.dilation, geometry.padding)
        padding = tuple(
            (low, int((n - 1) * step + (taps - 1) * gap + 1 - low - size))
            for size, n, taps, step, gap, (low, _) in axes
        )
        commuted = ConvData(Conv(Geometry(geometry.dilation, padding, geometry.strides), 1), self.space)
        result = commuted.expand(moveaxis(w, -2, 0), moveaxis(grad, 0, -2))
        return transpose(result, (-1, *range(1, result.ndim - 1), 0))


@record
class ConvFilter(Primitive):
    """The gradient of `conv` for filters of size `kernel`."""

    conv: Conv
    kernel: Shape

    def infer(self, x: TensorType, grad: TensorType) -> TensorType:
        w = TensorType((*self.kernel, x.shape[-1] // self.conv.groups, grad.shape[-1]), grad.dtype)
        if self.conv.infer(x, w).shape != grad.shape:
            raise GraphError(f"no filters of size {self.kernel} take {x} to {grad}")
        return TensorType(w.shape, accumulator(w.dtype))

    def evaluate(self, x: np.ndarray, grad: np.ndarray) -> np.ndarray:
        geometry, groups = self.conv.geometry, self.conv.groups
        w = np.empty((*self.kernel, x.shape[-1] // groups, grad.shape[-1]), accumulator(x.dtype))
        padded, rows = geometry.pad_array(x), _by_group(grad, groups)
        for tap, region in geometry.taps(self.kernel, grad.shape[1:-1]):
            w[tap] = _ungrouped(multiply_matrices(_by_group(padded[region], groups).swapaxes(1, 2), rows), w.shape[-2:])
        return w

    def vjp(self, grad: Value, out: Value, x: Value, source: Value) -> tuple[Value, Value]:
        grad = cast(grad, x.dtype)
        return cast(ConvData(self.conv, x.shape[1:-1])(source, grad), x.dtype), cast(self.conv(x, grad), source.dtype)

    def expand(self, x: Value, grad: Value) -> Value:
        return self.correlate(self.conv.geometry.windows(x, self.kernel), grad)

    def correlate(self, near: Value, grad: Value) -> Value:
        """Windows [*places, *kernel, channel] times gradients [*places, filter], summed over the places."""
        rank, groups, places = len(self.kernel), self.conv.groups, range(grad.ndim - 1)
        shape = (*self.kernel, near.shape[-1] // groups, grad.shape[-1])
        if shape[-2:] == (1, groups):
            return reshape(reduce_sum(_times(near, grad[(..., *[None] * rank, slice(None))]), places), shape)
        # The result is [group, channel, *kernel, filter]: one matrix transposition away from how filters are stored.
        lhs = transpose(_split_channels(near, groups), (-2, -1, *range(len(places), near.ndim - 1), *places))
        rhs = transpose(_split_channels(grad, groups), (-2, -1, *places))
        keep = slice(None)
        product = Contract(len(places))(lhs[(*[keep] * (rank + 2), None)], rhs[(keep, *[None] * (rank + 1))])
        return moveaxis(moveaxis(reshape(moveaxis(product, -1, 1), (shape[-1], *product.shape[1:-1])), 1, -1), 0, -1)


def _by_group(x: np.ndarray, groups: int) -> np.ndarray:
    """[..., channel] as a matrix for each group."""
    return x.reshape(np.prod(x.shape[:-1], dtype=int), groups, x.shape[-1] // groups).swapaxes(0, 1)


def _ungrouped(matrices: np.ndarray, shape: Shape) -> np.ndarray:
    return matrices.swapaxes(0, 1).reshape(shape)


def _split_channels(x: Value, groups: int) -> Value:
    return reshape(x, (*x.shape[:-1], groups, x.shape[-1] // groups))


def _times(a: Value, b: Value) -> Value:
    return cast(a, accumulator(a.dtype)) * cast(b, accumulator(b.dtype))


def apply_filters(windows: Value, w: Value) -> Value:
    """Windows [batch, *positions, *kernel, channel] times filters [*kernel, channel, group, filter]."""
    rank, (channels, groups, filters) = w.ndim - 3, w.shape[-3:]
    places, taps = range(rank + 1), range(rank + 1, 2 * rank + 1)
    if channels == 1 and filters == 1:
        result = reduce_sum(_times(windows, reshape(w, (*w.shape[:rank], groups))), taps, True)
    else:
        lhs = transpose(_split_channels(windows, groups), (*places, -2, *taps, -1))
        rhs = transpose(w, (-2, -1, *range(rank + 1)))
        result = Contract(rank + 1)(lhs[(*[slice(None)] * (rank + 2), None)], rhs[(None,) * (rank + 1)])
    return reshape(result, (*windows.shape[: rank + 1], groups * filters))


def _checked(x: Value, w: Value, strides: Sequence[int], padding: Padding, dilation: Sequence[int]) -> Geometry:
    if x.ndim < 3 or w.ndim != x.ndim or not can_multiply(x.dtype, w.dtype):
        raise GraphError(f"filters {w.type} do not suit data {x.type} (channels last)")
    return Geometry.of(x.ndim - 2, strides, padding, dilation)


def conv(
    x: Value,
    w: Value,
    strides: Sequence[int] = (),
    padding: Padding = (),
    dilation: Sequence[int] = (),
    groups: int = 1,
    wide: bool = False,
) -> Value:
    """Correlate [batch, *space, channel] with [*kernel, channel / groups, filter]. See `Geometry.of` for padding.

    If `wide`, the sums stay in the accumulator's type.
    """
    sums = Conv(_checked(x, w, strides, padding, dilation), groups)(x, w)
    return sums if wide else cast(sums, x.dtype)


def conv_transpose(
    x: Value,
    w: Value,
    strides: Sequence[int] = (),
    padding: Padding = (),
    dilation: Sequence[int] = (),
    groups: int = 1,
) -> Value:
    """The adjoint of `conv`, with filters [*kernel, output channels / groups, input channels].

    An axis gets stride (n - 1) + dilated kernel - before - after elements. Lower `after`, below 0 if need be, for more.
    """
    geometry = _checked(x, w, strides, padding, dilation)
    axes = zip(x.shape[1:], w.shape, geometry.strides, geometry.padding, geometry.dilation)
    space = [stride * (n - 1) + (taps - 1) * gap + 1 - sum(width) for n, taps, stride, width, gap in axes]
    return cast(ConvData(Conv(geometry, groups), as_shape(space))(x, w), x.dtype)
