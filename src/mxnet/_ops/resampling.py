"""Resizing on a GPU. Each of OpenCV's methods makes a row from a few rows, its taps, and then likewise a column.

The taps of one axis are two arrays [image, new position, tap]: old positions, and their weights. One set may serve all
the images.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mxnet._ops import pixels
from regluon import primitives as P
from regluon.ir import TensorType, Value
from regluon.primitives.narrow import saturate

_WIDEST_KERNEL = 8


def most_taps(old: int, new: int) -> int:
    """The area method reads every pixel that a new one covers."""
    return max(_WIDEST_KERNEL, old // new + 2)


def taps_of(box: pixels.Box, size: pixels.Size, flags: Sequence[int], counts: Sequence[int] = ()) -> list[np.ndarray]:
    """The taps of rows and then of columns that resize a box by each method: as few as will do, or `counts`."""
    found = []
    for axis, matrices in enumerate(zip(*(pixels.resize_weights(box[2:], size, flag, np.float64) for flag in flags))):
        weights = np.stack(matrices)
        count = counts[axis] if counts else np.count_nonzero(weights, 2).max()
        weights = np.pad(weights, [(0, 0), (0, 0), (0, count)])
        places = np.argsort(weights == 0, 2, kind="stable")[..., :count]
        found += [places + box[1 - axis], np.take_along_axis(weights, places, 2)]
    return found


def resampled(images: Value, taps: Sequence[Value]) -> Value:
    """[image, row, column, channel]. Integers are rounded to the nearest."""
    x = P.cast(images, np.promote_types(images.dtype, np.float32))
    for places, weights in (taps[:2], taps[2:]):
        read = P.reshape(P.gather(x, _in_line(places), 1), (x.shape[0], *places.shape[1:], *x.shape[2:]))
        x = P.transpose(P.reduce_sum(_weighted(read, weights), 2), (0, 2, 1, 3))
    return saturate(x, images.dtype) if images.dtype.kind in "iu" else x


def spread(heads: Value, taps: Sequence[Value], images: TensorType) -> Value:
    """The adjoint of `resampled`."""
    for (places, weights), length in zip((taps[:2], taps[2:]), images.shape[-3:-1]):
        shares = _weighted(heads[:, :, None], weights)
        shares = P.reshape(shares, (heads.shape[0], math.prod(places.shape[1:]), *heads.shape[2:]))
        heads = P.transpose(P.scatter_add(shares, _in_line(places), 1, length), (0, 2, 1, 3))
    return heads


def _in_line(places: Value) -> Value:
    return P.reshape(places, (places.shape[0], math.prod(places.shape[1:]), 1, 1))


def _weighted(x: Value, weights: Value) -> Value:
    """A spare tap has no weight, and must not pass on an infinity."""
    weights = P.cast(weights, x.dtype)[..., None, None]
    return P.where(P.equal(weights, 0), 0, x * weights)
