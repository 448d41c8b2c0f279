"""Reading an image between its pixels."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from mxnet._ops.layer import along
from mxnet._ops.onnx.registry import lowers
from mxnet._ops.onnx.sizes import integers, static
from regluon import primitives as P
from regluon.dtypes import promote_types
from regluon.ir import Dim, GraphError, Value

_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _sources(transformation: str, old: int, new: int, scale: float) -> np.ndarray:
    """Where each new element lies among the old ones."""
    places = np.arange(new)
    centred = (places + 0.5) / scale - 0.5
    match transformation:
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + old / 2 * (1 - new / (old * scale))
        case "pytorch_half_pixel":
            return centred * (new > 1)
        case "align_corners":
            return places * (old - 1) / max(new - 1, 1)
        case "asymmetric":
            return places / scale
    raise GraphError(f"the coordinate transformation {transformation!r} is not supported")


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys's kernel, whose slope at 1 is `a`."""
    near, far = np.polyval([a + 2, -a - 3, 0, 1], distance), np.polyval([1, -5, 8, -4], distance) * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


@lowers("Resize")
def resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    """Each axis in turn becomes a weighted sum of a few rows, whose places and weights are found while lowering."""
    listed = [P.normalize_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    olds = np.array([int(x.shape[axis]) for axis in listed])
    if sizes and sizes.size:
        news = np.array(integers(sizes))
        factors = news / olds
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
            news = (factors * olds + 0.5).astype(int)
    elif scales:
        factors = static(scales)
        news = (factors * olds.astype(factors.dtype)).astype(int)
    else:
        raise GraphError("either scales or sizes is needed")
    dtype = x.dtype
    for axis, old, new, scale in zip(listed, olds.tolist(), news.tolist(), factors.tolist(), strict=True):
        sources = _sources(coordinate_transformation_mode, old, new, scale)
        if np.array_equal(sources, np.arange(old)):
            continue
        if mode == "nearest":
            x = P.take(x, P.constant(_ROUNDINGS[nearest_mode](sources), np.int64), axis)
            continue
        shrink = min(scale, 1) if antialias else 1
        radius = int(np.ceil((1 if mode == "linear" else 2) / shrink))
        taps = np.floor(sources) + np.arange(1 - radius, radius + 1)[:, None]
        distance = abs(taps - sources) * shrink
        weights = np.maximum(1 - distance, 0) if mode == "linear" else _cubic(distance, cubic_coeff_a)
        weights *= (taps >= 0) & (taps < old) if exclude_outside else 1
        x = P.cast(x, promote_types(dtype, np.float32))
        first, *others = (
            P.take(x, P.constant(places, np.int64), axis) * along(P.constant(shares, x.dtype), axis, x.ndim)
            for places, shares in zip(taps, weights / weights.sum(0))
        )
        x = sum(others, first)
    return P.cast(x, dtype)


def _pixel_places(places: Value, size: Dim, padding_mode: str, align_corners: int) -> Value:
    """From coordinates of -1 to 1."""
    low, extent = (0, size - 1) if align_corners else (-0.5, size)
    along_image = (places + 1) * extent / 2
    if padding_mode == "reflection" and extent:
        along_image = extent - P.absolute(P.mod(along_image, 2 * extent) - extent)
    return along_image + low if padding_mode == "zeros" else P.clip(along_image + low, 0, size - 1)


@lowers("GridSample")
def sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    if mode not in ("linear", "bilinear", "nearest"):
        raise GraphError(f"mode {mode!r} is not supported")
    (batch, channels, *space), taps = x.shape, []
    points, pixels = P.reshape(grid, (batch, 1, -1, len(space))), P.reshape(x, (batch, channels, -1))
    for axis, size in enumerate(space):
        places = _pixel_places(points[..., -1 - axis], size, padding_mode, align_corners)
        nearby = [P.rint(places)] if mode == "nearest" else [P.floor(places), P.floor(places) + 1]
        shares = [P.full_like(places, 1)] if mode == "nearest" else [nearby[1] - places, places - nearby[0]]
        stride = math.prod(space[axis + 1 :])
        taps.append(
            [(P.cast(at, np.int64) * stride, P.where((at >= 0) & (at < size), k, 0)) for at, k in zip(nearby, shares)]
        )
    total = P.full((), 0, x.dtype)
    for corner in itertools.product(*taps):
        (offset, *offsets), (share, *shares) = zip(*corner)
        total = total + P.gather(pixels, sum(offsets, offset), 2) * P.cast(math.prod(shares, start=share), x.dtype)
    return P.reshape(total, (batch, channels, *grid.shape[1:-1]))
