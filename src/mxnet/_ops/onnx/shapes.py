"""Operators that make tensors, measure them, or rearrange their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops.creation import diagonal_offsets
from mxnet._ops.onnx.registry import element_type, lowers
from mxnet._ops.onnx.sizes import Sizes, dims, integers, is_static, static
from mxnet._ops.reshaping import as_vector
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, GraphError, Value, ceil_div, same
from regluon.primitives.reduction import normalize_axes
from regluon.primitives.views import broadcast_shapes

_BEYOND_ANY_SIZE = 1 << 31
"""Exporters write "to the end" as the largest int32 or int64."""


@lowers("Constant")
def constant(*, value: Value) -> Value:
    return value


@lowers("ConstantOfShape")
def constant_of_shape(shape: Value, *, value: Value | None = None) -> Value:
    return P.broadcast_to(P.reshape(value or P.constant(0, np.float32), ()), dims(shape))


@lowers("Range")
def steps(start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    (first,), (stop,), (step,) = map(dims, (start, limit, delta))
    count = math.ceil((stop - first) / step) if is_float(start.dtype) else ceil_div(stop - first, step)
    return P.iota(max(count, 0), start.dtype) * delta + start


@lowers("EyeLike")
def eye_like(x: Value, *, dtype: int | None = None, k: int = 0) -> Value:
    return P.cast(P.equal(diagonal_offsets(*x.shape), k), element_type(dtype) if dtype else x.dtype)


@lowers("Shape")
def shape_of(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return as_vector(x.shape[start:end])


@lowers("Size")
def size_of(x: Value) -> Value:
    return P.size_value(x.size, np.int64)


@lowers("Reshape")
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    return P.reshape(x, [x.shape[at] if same(dim, 0) and not allowzero else dim for at, dim in enumerate(dims(shape))])


@lowers("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    return P.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@lowers("Squeeze")
def squeeze(x: Value, axes: Sizes | None = None) -> Value:
    gone = normalize_axes(integers(axes), x.ndim) if axes else [at for at, dim in enumerate(x.shape) if dim == 1]
    return P.reshape(x, [dim for at, dim in enumerate(x.shape) if at not in gone])


@lowers("Unsqueeze")
def unsqueeze(x: Value, axes: Sizes) -> Value:
    listed = integers(axes)
    for axis in normalize_axes(listed, x.ndim + len(listed)):
        x = P.expand_dims(x, axis)
    return x


@lowers("Transpose")
def transpose(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return P.transpose(x, perm)


@lowers("Expand")
def expand(x: Value, shape: Value) -> Value:
    return P.broadcast_to(x, broadcast_shapes(x.shape, tuple(dims(shape))))


@lowers("Tile")
def tile(x: Value, repeats: Value) -> Value:
    pairs = list(zip(dims(repeats), x.shape, strict=True))
    spread = P.broadcast_to(P.reshape(x, [k for dim in x.shape for k in (1, dim)]), [k for pair in pairs for k in pair])
    return P.reshape(spread, [count * dim for count, dim in pairs])


@lowers("Concat")
def concat(*pieces: Value, axis: int) -> Value:
    return P.concat(pieces, axis)


@lowers("Split")
def split(
    x: Value, lengths: Sizes | None = None, *, outputs: int, axis: int = 0, num_outputs: int = 0
) -> Sequence[Value]:
    size = ceil_div(x.shape[axis], outputs)
    even = [size] * (outputs - 1) + [x.shape[axis] - size * (outputs - 1)]
    return P.split(x, dims(lengths) if lengths else even, axis)


@lowers("Slice")
def sliced(x: Value, starts: Value, ends: Value, axes: Value | None = None, strides: Value | None = None) -> Value:
    firsts = dims(starts)
    listed, gaps = integers(axes or range(len(firsts))), integers(strides or [1] * len(firsts))
    for axis, start, end, step in zip(listed, firsts, dims(ends), gaps, strict=True):
        is_open = isinstance(end, int) and end * step > 0 and abs(end) >= _BEYOND_ANY_SIZE - 1
        x = P.slice_axis(x, axis, start, None if is_open else end, step)
    return x


@lowers("Pad")
def pad(
    x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    listed, numbers = integers(axes or range(x.ndim)), dims(pads)
    widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
    for axis, before, after in zip(listed, numbers, numbers[len(listed) :]):
        widths[axis] = before, after
    if mode == "constant" and fill and not is_static(fill):
        return P.where(P.pad(P.full(x.shape, True, bool), widths), P.pad(x, widths), P.reshape(fill, ()))
    if mode == "constant":
        return P.pad(x, widths, static(fill).item() if fill else 0)
    if mode not in ("edge", "reflect", "wrap"):
        raise GraphError(f"mode {mode!r} is not supported")
    x = P.pad(x, [(min(before, 0), min(after, 0)) for before, after in widths])
    for axis, pair in enumerate(widths):
        before, after = (max(width, 0) for width in pair)
        if before or after:
            size = x.shape[axis]
            places, period = P.iota(before + size + after) - before, max(2 * size - 2, 1)
            mirrored = size - 1 - P.absolute(places % period - (size - 1))
            x = P.take(x, {"edge": places, "wrap": places % size, "reflect": mirrored}[mode], axis)
    return x


@lowers("Trilu")
def triangle(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    above = diagonal_offsets(*x.shape[-2:]) - (k or 0)
    return P.where(above >= 0 if upper else above <= 0, x, 0)


@lowers("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (batch, _, height, width), block = x.shape, (blocksize, blocksize)
    depth, order = ((*block, -1), (0, 3, 4, 1, 5, 2)) if mode == "DCR" else ((-1, *block), (0, 1, 4, 2, 5, 3))
    moved = P.transpose(P.reshape(x, (batch, *depth, height, width)), order)
    return P.reshape(moved, (batch, -1, height * blocksize, width * blocksize))


@lowers("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.shape
    blocks = P.reshape(x, (batch, channels, height // blocksize, blocksize, width // blocksize, blocksize))
    moved = P.transpose(blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return P.reshape(moved, (batch, -1, *moved.shape[4:]))
