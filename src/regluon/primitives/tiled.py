"""Convolution by 3 by 3 filters, and its filters' gradient, to be done a tile at a time by Winograd's method.

Only the last passes make these. Images are float32, and padded to whole tiles. Weights are [channel, filter, tap].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from regluon.ir import GraphError, Shape, TensorType, ceil_div
from regluon.ir.records import record
from regluon.primitives.lowered import Producer
from regluon.primitives.procedures import Procedure
from regluon.primitives.views import Windows

Matrix = tuple[tuple[float, ...], ...]
TAPS = 9


class Method(NamedTuple):
    """A tile of results is O ((D x D') * (F w F')) O', for these three matrices."""

    data: Matrix
    filter: Matrix
    output: Matrix

    @property
    def tile(self) -> int:
        """The side of a tile of results. Its inputs reach two pixels further."""
        return len(self.output)

    @property
    def places(self) -> int:
        """How many products a tile takes, for each pair of channels."""
        return len(self.data) ** 2

    def counts(self, space: Shape) -> Shape:
        return tuple(ceil_div(size, self.tile) for size in space)


def _windows(image: np.ndarray, space: Shape) -> np.ndarray:
    return Windows(space, (3, 3), (1, 1), (1, 1)).evaluate(image)


def _require_cover(image: TensorType, method: Method, space: Shape, reach: int) -> None:
    if any(size < count * method.tile + reach for size, count in zip(image.shape[1:], method.counts(space))):
        raise GraphError(f"{image} is not padded to whole tiles of {space}")


@record
class TileFilters(Procedure):
    """F w F' for each 3 by 3 filter, as [panel, place, channel, filter of the panel].

    A spare channel keeps the places from lying a power of two apart. It is left open, as is the rest of the last panel.
    """

    matrix: Matrix
    width: int

    def infer(self, w: TensorType) -> list[TensorType]:
        channels, filters, _ = w.shape
        return [TensorType((ceil_div(filters, self.width), len(self.matrix) ** 2, channels + 1, self.width), w.dtype)]

    def evaluate(self, w: np.ndarray) -> list[np.ndarray]:
        filled = np.pad(w, [(0, 1), (0, -w.shape[1] % self.width), (0, 0)])
        both_ways = np.kron(self.matrix, self.matrix).astype(w.dtype)
        return [np.einsum("pt,cnft->npcf", both_ways, filled.reshape(len(filled), -1, self.width, TAPS))]


@record
class TileConv(Producer):
    """Gives [batch, *space, filter]. If `mirrored`, the taps apply in reverse order, as for the data's gradient.

    Rounding spreads an input over its whole tile. So a tile is transformed only if its largest input is at most `limit`
    times the largest of each window in it. A window of zeros does not count, and gives zero. Any other tile is summed
    directly. The operands are:

        image       [batch, row, column, channel]
        weights
        magnitudes  [batch, row, column], each pixel's largest input
        limit       a scalar
        filters     optionally, the weights' TileFilters. Otherwise the kernel makes them, a block at a time.
                    If it makes them `in_registers`, these are the weights as [vector, channel, tap, lane].
    """

    method: Method
    space: Shape
    mirrored: bool
    in_registers: bool
    vector_operands = (0, 1, 2)

    def infer(self, image: TensorType, w: TensorType, *others: TensorType) -> TensorType:
        _require_cover(image, self.method, self.space, 2)
        return TensorType((image.shape[0], *self.space, w.shape[1]), image.dtype)

    def evaluate(self, image: np.ndarray, w: np.ndarray, *others: np.ndarray) -> np.ndarray:
        taps = w[..., ::-1] if self.mirrored else w
        return np.tensordot(_windows(image, self.space), taps.reshape(*w.shape[:2], 3, 3), ((3, 4, 5), (2, 3, 0)))


@record
class TileGradient(Procedure):
    """From an image and the gradient of its convolution, padded with zeros, to [part, filter, channel, tap].

    Which tiles go to which of the `parts` is left open. Nothing guards the rounding.
    """

    method: Method
    space: Shape
    parts: int

    def infer(self, image: TensorType, grad: TensorType) -> list[TensorType]:
        _require_cover(image, self.method, self.space, 2)
        _require_cover(grad, self.method, self.space, 0)
        return [TensorType((self.parts, grad.shape[-1], image.shape[-1], TAPS), image.dtype)]

    def evaluate(self, image: np.ndarray, grad: np.ndarray) -> list[np.ndarray]:
        heads = grad[:, : self.space[0], : self.space[1]]
        whole = np.einsum("nyxijc,nyxf->fcij", _windows(image, self.space), heads, optimize=True)
        return [np.stack([whole, *[np.zeros_like(whole)] * (self.parts - 1)]).reshape(-1, *whole.shape[:2], TAPS)]
