"""Suppressing boxes, and pooling the maxima of regions. A box is (left, top, right, bottom)."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from regluon.dtypes import finfo
from regluon.ir import GraphError, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.elementwise import maximum, minimum, relu
from regluon.primitives.indexing import scatter_add
from regluon.primitives.procedures import Procedure
from regluon.primitives.views import reshape

WINNER = np.dtype(np.int32)


@record
class Survivors(Procedure):
    """Non-maximum suppression: which of the `valid` [batch, box] remain, of boxes [batch, 4, box] given best first.

    A box goes if its intersection over union with a remaining better one, of the same label, exceeds `threshold`. If
    `enough` is positive, only so many remain.
    """

    threshold: float
    enough: int = 0

    def infer(self, boxes: TensorType, labels: TensorType, valid: TensorType) -> list[TensorType]:
        batch, count = valid.shape
        if boxes.shape != (batch, 4, count) or labels != (valid.shape, boxes.dtype) or valid.dtype != bool:
            raise GraphError(f"boxes {boxes} do not suit labels {labels} and flags {valid}")
        return [valid]

    def evaluate(self, boxes: np.ndarray, labels: np.ndarray, valid: np.ndarray) -> list[np.ndarray]:
        kept = np.zeros_like(valid)
        for sides, label, flags, remain in zip(boxes, labels, valid, kept):
            undecided, count = np.flatnonzero(flags), 0
            while len(undecided) and not 0 < self.enough <= count:
                best, rest = undecided[0], undecided[1:]
                clashes = (_overlaps(sides[:, best, None], sides[:, rest]) > self.threshold) & (
                    label[rest] == label[best]
                )
                remain[best], undecided, count = True, rest[~clashes], count + 1
        return [kept]


def overlap(a: Value, b: Value) -> Value:
    """Intersection over union of boxes along the last axis. The other axes broadcast."""
    width, height = (relu(minimum(a[..., at + 2], b[..., at + 2]) - maximum(a[..., at], b[..., at])) for at in range(2))
    first, second = ((x[..., 2] - x[..., 0]) * (x[..., 3] - x[..., 1]) for x in (a, b))
    shared = width * height
    return shared / maximum(first + second - shared, float(finfo(a.dtype).tiny))


def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod(0)
    union = (a[2:] - a[:2]).prod(0) + (b[2:] - b[:2]).prod(0) - shared
    return np.asarray(shared / np.maximum(union, np.finfo(union.dtype).tiny))


@record
class RegionMax(Procedure):
    """The largest pixel in each of the `cells` of each region, and its position among all the pixels.

    Pixels are [image, row, column, channel], and both results [region, cell row, cell column, channel]. A region is its
    image's index and a box, which is multiplied by `scale` and rounded to the first and last pixels. The first NaN, or
    else the first of equals, wins. A cell with no pixels, or of no image, gives 0 and position -1.
    """

    cells: tuple[int, ...]
    scale: float

    def infer(self, pixels: TensorType, regions: TensorType) -> list[TensorType]:
        if regions.shape[1:] != (5,) or regions.dtype != pixels.dtype or len(pixels.shape) != 4:
            raise GraphError(f"{regions} are not regions of {pixels}")
        if pixels.shape[0] * pixels.shape[1] * pixels.shape[2] > np.iinfo(WINNER).max:
            raise GraphError(f"{pixels} has too many pixels to number")
        shape = (regions.shape[0], *self.cells, pixels.shape[3])
        return [TensorType(shape, pixels.dtype), TensorType(shape, WINNER)]

    def evaluate(self, pixels: np.ndarray, regions: np.ndarray) -> list[np.ndarray]:
        shape = (len(regions), *self.cells, pixels.shape[3])
        maxima, winners = np.zeros(shape, pixels.dtype), np.full(shape, -1, WINNER)
        positions = np.arange(np.prod(pixels.shape[:3])).reshape(pixels.shape[:3])
        for region in np.flatnonzero((regions[:, 0] >= 0) & (regions[:, 0] < len(pixels))):
            image, scaled = int(regions[region, 0]), regions[region, 1:] * regions.dtype.type(self.scale)
            box = np.trunc(scaled + np.copysign(np.full_like(scaled, 0.5), scaled))
            down, across = map(_spans, (box[1::2], box[::2]), self.cells, pixels.shape[1:3])
            for i, j in np.ndindex(*self.cells):
                if (cell := pixels[image, down[i], across[j]]).size:
                    maxima[region, i, j] = cell.max((0, 1))
                    winners[region, i, j] = positions[image, down[i], across[j]].flat[
                        cell.reshape(-1, shape[3]).argmax(0)
                    ]
        return [maxima, winners]

    def vjp(self, grads: Sequence[Value | None], outs: Sequence[Value], *operands: Value) -> list[Value | None]:
        (grad, _), (_, winners), (pixels, _) = grads, outs, operands
        if grad is None:
            return [None, None]
        images, height, width, channels = pixels.shape
        flat = (winners.shape[0] * self.cells[0] * self.cells[1], channels)
        # Cells with no winner add to a spare first row.
        sums = scatter_add(reshape(grad, flat), reshape(winners, flat) + 1, 0, images * height * width + 1)
        return [reshape(sums[1:], pixels.shape), None]


def _spans(ends: np.ndarray, cells: int, size: int) -> list[slice]:
    """The pixels of each cell along one axis, given the region's first and last."""
    one = ends.dtype.type(1)
    edges = np.arange(cells + 1, dtype=ends.dtype) * (np.maximum(ends[1] - ends[0] + one, one) / ends.dtype.type(cells))
    bounds = (np.nan_to_num(x + ends[0]).clip(0, size).astype(int) for x in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    return list(map(slice, *bounds))
