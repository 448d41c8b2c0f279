"""Primitives that only the last passes make. They say how work is done, and are never differentiated."""

from __future__ import annotations

import math

import numpy as np

from regluon.dtypes import is_float
from regluon.ir import Dim, Graph, GraphError, Primitive, Shape, TensorType, interpret
from regluon.ir.records import record
from regluon.primitives.constants import INDEX, convert
from regluon.primitives.convolution import Conv
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.matmul import Contract
from regluon.primitives.narrow import INT32, UINT8, accumulator
from regluon.primitives.procedures import Procedure
from regluon.primitives.reduction import Reduce, identity
from regluon.primitives.sliding import Geometry
from regluon.primitives.views import Windows


@record
class Copy(Primitive):
    """Its operand, stored in row-major order."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return x


@record
class Round(Elementwise):
    """The lowest byte of the nearest integer to a float32, whose size is below 2^22. NaN gives 0."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, UINT8)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return convert(np.rint(x), UINT8)


@record
class Whole(Elementwise):
    """As int32, a float32 that is known to be one."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, INT32)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return convert(x, INT32)


@record
class PartialReduce(Primitive):
    """A reduction in `parts` pieces, stacked along a new first axis. Which elements go to which piece is left open."""

    reduce: Reduce
    parts: int

    def infer(self, x: TensorType) -> TensorType:
        return TensorType((self.parts, *self.reduce.infer(x).shape), x.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        whole = self.reduce.evaluate(x)
        return np.stack([whole, *[np.full_like(whole, identity(self.reduce.combine, x.dtype))] * (self.parts - 1)])


@record
class Smallest(Procedure):
    """The `count` smallest of each row, or the largest, in stable order with NaN last; and their positions."""

    count: Dim
    descending: bool

    def infer(self, rows: TensorType) -> list[TensorType]:
        return [TensorType((rows.shape[0], self.count), dtype) for dtype in (rows.dtype, INDEX)]

    def evaluate(self, rows: np.ndarray) -> list[np.ndarray]:
        keys = (-rows if is_float(rows.dtype) else ~rows) if self.descending else rows
        positions = np.argsort(keys, kind="stable")[:, : self.count]
        return [np.take_along_axis(rows, positions, 1), positions]


class Producer(Primitive):
    """Has a kernel of its own, which can apply pointwise work to each result before storing it."""

    vector_operands: tuple[int, ...] = (0, 1)
    """The operands that it loads in vectors, whose last axis must have unit stride."""


@record
class PanelProduct(Producer):
    """A contraction whose right operand is cut into panels of columns: [*batch, panel, *summed, column]."""

    depth: int
    columns: Dim
    vector_operands = Producer.vector_operands[1:]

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


@record
class WordProduct(PanelProduct):
    """A PanelProduct whose last summed axis is a word of narrow elements. In the panels it comes after the column."""

    vector_operands = (0, 1)

    def infer(self, lhs: TensorType, panels: TensorType) -> TensorType:
        return super().infer(lhs, TensorType((*panels.shape[:-2], *panels.shape[:-3:-1]), panels.dtype))

    def evaluate(self, lhs: np.ndarray, panels: np.ndarray) -> np.ndarray:
        return super().evaluate(lhs, panels.swapaxes(-1, -2))


@record
class SlidingProducer(Producer):
    """Gives a float32 pixel for each of the `windows` of an image, whose own type may be narrower."""

    windows: Windows


@record
class DirectConv(SlidingProducer):
    """A convolution in `groups`, each of which has `filters`. The filters come cut and padded to vectors:

        [block of groups, panel of filters, *kernel, step, filter of the panel, group of the block, fold]

    A step takes `fold` of a group's channels at once, in neighbouring lanes, which are added together at the end.
    """

    groups: int
    filters: int
    vector_operands: tuple[int, ...]
    """None where a step takes one channel of one group. The image's channels may then lie apart."""

    @property
    def name(self) -> str:
        return "direct"

    def infer(self, image: TensorType, packed: TensorType) -> TensorType:
        blocks, panels, *kernel, steps, width, abreast, fold = packed.shape
        covers = blocks * abreast >= self.groups and panels * width >= self.filters
        if not covers or steps * fold * self.groups < image.shape[-1] or tuple(kernel) != self.windows.kernel:
            raise GraphError(f"filters {packed} do not suit the windows of {image}")
        pixels = self.windows.infer(image).shape[: len(kernel) + 1]
        return TensorType((*pixels, self.groups * self.filters), accumulator(packed.dtype))

    def evaluate(self, image: np.ndarray, packed: np.ndarray) -> np.ndarray:
        blocks, panels, *kernel, steps, width, abreast, fold = packed.shape
        taps, members = math.prod(kernel), image.shape[-1] // self.groups
        w = packed.reshape(blocks, panels, taps, steps, width, abreast, fold).transpose(2, 0, 5, 3, 6, 1, 4)
        w = w.reshape(taps, blocks * abreast, steps * fold, panels * width)[:, : self.groups, :members, : self.filters]
        windows, w = (x.astype(accumulator(w.dtype)) for x in (self.windows.evaluate(image), w))
        sums = np.einsum("ptgm,tgmf->pgf", windows.reshape(-1, taps, self.groups, members), w, optimize=True)
        return sums.reshape(*windows.shape[: len(kernel) + 1], self.groups * self.filters)


@record
class Depthwise(SlidingProducer):
    """Each channel's windows, whose taps are in adjacent rows, times its own filter: [down, across, channel]."""

    def infer(self, image: TensorType, filters: TensorType) -> TensorType:
        batch, height, width, down, across, channels = self.windows.infer(image).shape
        if filters.shape != (down, across, channels):
            raise GraphError(f"filters {filters} do not suit the windows of {image}")
        return TensorType((batch, height, width, channels), filters.dtype)

    def evaluate(self, image: np.ndarray, filters: np.ndarray) -> np.ndarray:
        return (self.windows.evaluate(image.astype(filters.dtype)) * filters).sum((3, 4))


@record
class DepthwiseGradient(Procedure):
    """Sums of the `windows` of a float32 image times the gradient at each member of the channel's group.

    The result is [part, down, across, member, channel]. Which windows go to which of the `parts` is left open.
    """

    windows: Windows
    members: int
    parts: int

    def infer(self, image: TensorType, grad: TensorType) -> list[TensorType]:
        batch, height, width, down, across, channels = self.windows.infer(image).shape
        if grad != TensorType((batch, height, width, channels), image.dtype) or channels % self.members:
            raise GraphError(f"{grad} is no gradient for the windows of {image}")
        return [TensorType((self.parts, down, across, self.members, channels), image.dtype)]

    def evaluate(self, image: np.ndarray, grad: np.ndarray) -> list[np.ndarray]:
        whole = np.einsum("nyxijc,nyxmc->ijmc", self.windows.evaluate(image), _each_member(grad, self.members))
        return [np.stack([whole, *[np.zeros_like(whole)] * (self.parts - 1)])]


@record
class PlanarConv(Procedure):
    """Each float32 plane of [batch, channel, row, column], convolved at unit strides with [channel, down, across]."""

    geometry: Geometry

    def infer(self, planes: TensorType, filters: TensorType) -> list[TensorType]:
        space = self.geometry.positions((1, *planes.shape[2:], 1), filters.shape[1:])
        return [TensorType((*planes.shape[:2], *space), planes.dtype)]

    def evaluate(self, planes: np.ndarray, filters: np.ndarray) -> list[np.ndarray]:
        result = Conv(self.geometry, len(filters)).evaluate(
            np.moveaxis(planes, 1, -1), filters.transpose(1, 2, 0)[:, :, None]
        )
        return [np.moveaxis(result, -1, 1)]


@record
class PlanarGradient(Procedure):
    """Each sample's gradient for the filters of a PlanarConv: [batch, channel, down, across]."""

    geometry: Geometry
    kernel: tuple[int, ...]

    def infer(self, planes: TensorType, grad: TensorType) -> list[TensorType]:
        return [TensorType((*planes.shape[:2], *self.kernel), planes.dtype)]

    def evaluate(self, planes: np.ndarray, grad: np.ndarray) -> list[np.ndarray]:
        padded = self.geometry.pad_array(np.moveaxis(planes, 1, -1))
        taps = self.geometry.taps(self.kernel, grad.shape[2:])
        sums = np.stack([np.einsum("nyxc,ncyx->nc", padded[region], grad) for _, region in taps], -1)
        return [sums.reshape(*planes.shape[:2], *self.kernel)]


def _each_member(x: np.ndarray, members: int) -> np.ndarray:
    """From [..., channel] to [..., member, channel]: that member of the channel's group."""
    return x[..., np.arange(x.shape[-1]) // members * members + np.arange(members)[:, None]]


@record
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
