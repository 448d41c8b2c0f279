"""Means of bilinear samples in the cells of regions, and their gradient. Each is differentiated by the other.

Pixels are [image, row, column, channel], and means [region, cell row, cell column, channel]. A region is its image's
index, the y and x of its first corner, its height and width, and the cosine and sine of its turn about that corner.
A sample within one pixel of the image reads its edge. One further out, or of no image, reads 0.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from regluon.ir import GraphError, Shape, TensorType, Value
from regluon.ir.records import record
from regluon.primitives.procedures import Procedure

FIELDS = 7
SPARE_SAMPLES = 8
"""Adaptive samples are over half a pixel apart. So a side of the image gets at most twice its size, and these."""


@record
class RegionMean(Procedure):
    cells: tuple[int, ...]
    samples: int
    """Along each side of a cell. 0 is adaptive: about one for each pixel."""
    upright: bool
    """Whether no region is turned. Samples that lie off the image then cost nothing, however many they are."""

    def infer(self, pixels: TensorType, regions: TensorType) -> list[TensorType]:
        if regions.shape[1:] != (FIELDS,) or regions.dtype != pixels.dtype or len(pixels.shape) != 4:
            raise GraphError(f"{regions} are not regions of {pixels}")
        return [TensorType((regions.shape[0], *self.cells, pixels.shape[3]), pixels.dtype)]

    def evaluate(self, pixels: np.ndarray, regions: np.ndarray) -> list[np.ndarray]:
        means = np.zeros((len(regions), *self.cells, pixels.shape[3]), pixels.dtype)
        for region, window, weights in self.stencils(pixels.shape, regions):
            means[region] = np.tensordot(weights, pixels[window])
        return [means]

    def vjp(self, grads: Sequence[Value | None], outs: Sequence[Value], *operands: Value) -> list[Value | None]:
        (grad,), (pixels, regions) = grads, operands
        return [grad and RegionSpread(self, pixels.shape)(grad, regions)[0], None]

    def stencils(
        self, shape: tuple[int, ...], regions: np.ndarray
    ) -> Iterator[tuple[int, tuple[int | slice, ...], np.ndarray]]:
        """Each region's number, the window that it touches, and weights [cell row, cell column, row, column]."""
        for region in np.flatnonzero((regions[:, 0] >= 0) & (regions[:, 0] < shape[0])):
            image, top, left, height, width, cosine, sine = regions[region]
            (down, row_share), (across, column_share) = map(
                self._offsets, (top, left), (height, width), self.cells, shape[1:3]
            )
            down, across = down[:, None, :, None], across[:, None, :]
            y, x = top + (down * cosine - across * sine), left + (across * cosine + down * sine)
            shares = row_share[:, None, :, None] * column_share[:, None, :]
            shares = np.where((y >= -1) & (y <= shape[1]) & (x >= -1) & (x <= shape[2]), shares, 0)
            if shares.any():
                (rows, by_row), (columns, by_column) = (
                    _tents(places.reshape(*self.cells, -1), size) for places, size in zip((y, x), shape[1:3])
                )
                weights = (by_row * shares.reshape(*self.cells, -1, 1)).swapaxes(2, 3) @ by_column
                yield int(region), (int(image), rows, columns), weights

    def _offsets(self, start: np.ndarray, length: np.ndarray, cells: int, size: int) -> tuple[np.ndarray, np.ndarray]:
        """[cell, sample]: distances from the corner along one side, and each one's share of its cell."""
        number = length.dtype.type
        cell = length / number(cells)
        count, edges = number(self.samples) or np.ceil(cell), np.arange(cells, dtype=number)[:, None] * cell
        step, first, taken = cell / np.maximum(count, number(1)), np.zeros_like(edges), count
        if self.upright and not self.samples:
            first, taken = np.fmax(np.floor((-2 - (start + edges)) / step), 0), min(count, 2 * size + SPARE_SAMPLES)
        steps = first + np.arange(taken, dtype=number)
        return edges + (steps + 0.5) * step, (steps < count).astype(number) / np.maximum(count, number(1))


def _tents(places: np.ndarray, size: int) -> tuple[slice, np.ndarray]:
    """The pixels of one axis that the places touch, and the weight that each place gives each of those."""
    places = np.nan_to_num(places).clip(0, size - 1)
    first, last = int(places.min()), int(np.ceil(places.max()))
    distances = np.abs(places[..., None] - np.arange(first, last + 1, dtype=places.dtype))
    return slice(first, last + 1), np.maximum(1 - distances, 0)


@record
class RegionSpread(Procedure):
    """The gradient of `mean` for pixels of `shape`."""

    mean: RegionMean
    shape: Shape

    def infer(self, grad: TensorType, regions: TensorType) -> list[TensorType]:
        pixels = TensorType(self.shape, grad.dtype)
        if self.mean.infer(pixels, regions) != [grad]:
            raise GraphError(f"{grad} is no gradient for the regions of {pixels}")
        return [pixels]

    def evaluate(self, grad: np.ndarray, regions: np.ndarray) -> list[np.ndarray]:
        total = np.zeros(self.shape, grad.dtype)
        for region, window, weights in self.mean.stencils(total.shape, regions):
            total[window] += np.tensordot(weights, grad[region], ((0, 1), (0, 1)))
        return [total]

    def vjp(self, grads: Sequence[Value | None], outs: Sequence[Value], *operands: Value) -> list[Value | None]:
        return [grads[0] and self.mean(grads[0], operands[1])[0], None]
