"""Primitives that only the last passes make. They say how work is done, and are never differentiated."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from regluon.ir import Dim, Graph, GraphError, Primitive, Shape, TensorType, ceil_div, interpret
from regluon.primitives.matmul import Contract
from regluon.primitives.reduction import Reduce, identity
from regluon.primitives.views import Windows

Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Copy(Primitive):
    """Its operand, stored in row-major order."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x


@dataclass(frozen=True)
class PartialReduce(Primitive):
    """A reduction in `parts` pieces, stacked along a new first axis. Which elements go to which piece is left open."""

    reduce: Reduce
    parts: int

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((self.parts, *self.reduce.infer(x).shape), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        whole = self.reduce.evaluate(x)
        return np.stack([whole, *[np.full_like(whole, identity(self.reduce.combine, x.dtype))] * (self.parts - 1)])


class Producer(Primitive):
    """Has a kernel of its own, which can apply pointwise work to each result before storing it."""

    vector_operands: ClassVar[tuple[int, ...]] = (0, 1)
    """The operands that it loads in vectors, whose last axis must have unit stride."""


@dataclass(frozen=True)
class PanelProduct(Producer):
    """A contraction whose right operand is cut into panels of columns: [*batch, panel, *summed, column]."""

    depth: int
    columns: Dim
    vector_operands = (1,)

    @property
    def name(self) -> str:
        return "product"

    def infer(self, lhs: TensorType, panels: TensorType) -> TensorType:
        *batch, count = panels.shape[: -self.depth - 1]
        if count * panels.shape[-1] < self.columns or lhs.shape[len(batch)] != 1:
            raise GraphError(f"{panels} are not panels of {self.columns} columns for {lhs}")
        rhs = TensorType((*batch, self.columns, *panels.shape[-self.depth - 1 : -1]), panels.dtype)
        return Contract(self.depth).infer(lhs, rhs)

    def evaluate(self, lhs: np.ndarray, panels: np.ndarray) -> np.ndarray:
        axis = panels.ndim - self.depth - 2
        cut = np.moveaxis(panels, -1, axis + 1)
        rhs = cut.reshape(*cut.shape[:axis], cut.shape[axis] * cut.shape[axis + 1], *cut.shape[axis + 2 :])
        return Contract(self.depth).evaluate(lhs, rhs[(*[slice(None)] * axis, slice(self.columns))])


@dataclass(frozen=True)
class Depthwise(Producer):
    """The `windows` of a float32 image, whose taps are in adjacent rows, times filters [down, across, channel]."""

    windows: Windows

    def infer(self, image: TensorType, filters: TensorType) -> TensorType:
        batch, height, width, *taps = self.windows.infer(image).shape
        if filters != TensorType(tuple(taps), image.dtype):
            raise GraphError(f"filters {filters} do not suit the windows of {image}")
        return TensorType((batch, height, width, taps[-1]), image.dtype)

    def evaluate(self, image: np.ndarray, filters: np.ndarray) -> np.ndarray:
        return (self.windows.evaluate(image) * filters).sum((3, 4))


@dataclass(frozen=True)
class TileTransform(Primitive):
    """M X M' for each square tile X: [*tiles, n, n, channel] to [*tiles, m, m, channel], for M of m by n."""

    matrix: Matrix

    def infer(self, x: TensorType) -> TensorType:
        if x.shape[-3:-1] != (len(self.matrix[0]),) * 2:
            raise GraphError(f"{x} has no tiles of {len(self.matrix[0])}")
        return TensorType((*x.shape[:-3], len(self.matrix), len(self.matrix), x.shape[-1]), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        matrix = np.array(self.matrix, x.dtype)
        return np.einsum("ai,bj,...ijc->...abc", matrix, matrix, x, optimize=True)


@dataclass(frozen=True)
class TileMerge(Producer):
    """Winograd's last step: transforms tiles of products, and lays them out as an image cropped to `space`.

    Rounding spreads an input over its whole tile. So a tile is transformed only if its largest input is at most `limit`
    times the largest of each window in it. A window of zeros does not count, and gives zero. Any other tile is summed
    directly, as `windows` times `factors`. The operands are, for tiles of m by m results:

        products    [batch, row, column, m + 2, m + 2, channel]
        factors     [*three summed axes, channel]
        windows     [batch, row * m, column * m, *three summed axes]
        magnitudes  [batch, row, column, m + 2, m + 2], each pixel's largest input
        limit       a scalar
    """

    transform: TileTransform
    space: Shape

    def infer(self, products: TensorType, *others: TensorType) -> TensorType:
        batch, *counts, side, _, channels = self.transform.infer(products).shape
        if counts != [ceil_div(size, side) for size in self.space]:
            raise GraphError(f"the tiles of {products} do not cover {self.space}")
        return TensorType((batch, *self.space, channels), products.dtype)

    def evaluate(
        self, products: np.ndarray, factors: np.ndarray, windows: np.ndarray, *guard: np.ndarray
    ) -> np.ndarray:
        return np.tensordot(windows[:, : self.space[0], : self.space[1]], factors, 3)


@dataclass(frozen=True)
class Fused(Primitive):
    """Work that one kernel does in one sweep over `shape`.

    The body has elementwise work and gathers; and either one Producer, or reductions over `axes` whose results may be
    broadcast back. With `parts`, those are partial reductions, and nothing in the body uses them.
    """

    body: Graph
    shape: Shape
    axes: tuple[int, ...] = ()
    parts: int = 0

    def infer(self, *operands: TensorType) -> list[TensorType]:
        if list(operands) != [value.type for value in self.body.inputs]:
            raise GraphError(f"a fused kernel takes {[value.type for value in self.body.inputs]}, not {operands}")
        return [value.type for value in self.body.outputs]

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        return interpret(self.body, operands)
