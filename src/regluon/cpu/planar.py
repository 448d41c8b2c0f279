"""Convolution with channels first, and vectors along the rows.

An eager operator's image comes that way. Turning it to channels last, and the result back, costs more than a depthwise
convolution, so each plane is convolved where it lies. A layer of a few channels in and out, or a softmax over a few,
has only its rows to fill vectors with.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from regluon import primitives as P
from regluon.cpu.builder import F32, Builder, Register
from regluon.cpu.launch import Launch
from regluon.cpu.loops import lane_mask, unravel, vectors
from regluon.cpu.procedures import Array, ItemWriter, launch_items
from regluon.cpu.target import Target
from regluon.ir import Graph, Value, hint, same, transform
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.lowered import Copy, PlanarConv, PlanarGradient
from regluon.primitives.matmul import Contract
from regluon.primitives.reduction import Reduce
from regluon.primitives.sliding import Geometry
from regluon.primitives.views import Transpose

TO_CHANNELS_LAST = Transpose((0, 2, 3, 1))
SHORTEST_ROW, MOST_TAPS = 12, 25
MOST_CLASSES, FEWEST_PIXELS = 48, 64
MOST_CHANNELS, SHORTEST_PRODUCT_ROW = 4, 48


def keep_planar(graph: Graph) -> Graph:
    inputs, scores = set(graph.inputs), _class_scores(graph)

    def is_planar(x: Value) -> bool:
        return x.op == TO_CHANNELS_LAST and x.inputs[0] in inputs and hint(x.shape[2]) >= SHORTEST_ROW

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if node in scores:
            return Copy()(node.with_inputs(operands))
        match node.op, operands:
            case Conv() as conv, (x, w) if is_planar(x) and _suits(conv, w):
                return _convolved(conv.geometry, x.inputs[0], w)
            case Conv(geometry, 1), (x, w) if x.op == TO_CHANNELS_LAST and _has_few_channels(geometry, w, node):
                return TO_CHANNELS_LAST(_along_rows(geometry, x.inputs[0], w, x.inputs[0] in inputs))
            case ConvData(conv), (grad, w) if is_planar(grad) and _suits(conv, w):
                return _convolved(_adjoint(conv.geometry, w), grad.inputs[0], P.flip(w, [0, 1]))
            case ConvFilter(conv), (x, grad) if is_planar(x) and is_planar(grad) and _suits(conv, node):
                (sums,) = PlanarGradient(conv.geometry, tuple(map(int, node.shape[:2])))(x.inputs[0], grad.inputs[0])
                return P.transpose(P.reduce_sum(sums, 0, True), (2, 3, 0, 1))
        return None

    return transform(graph, visit)


def _class_scores(graph: Graph) -> set[Value]:
    """What a convolutional network gives to a softmax over a few channels. A copy makes it planar from there on."""
    if not any(isinstance(node.op, Conv | ConvData) for node in graph.nodes):
        return set()
    return {
        x
        for x in (node.inputs[0] for node in graph.nodes if node.op == Reduce(P.maximum, (1,)))
        if hint(x.shape[1]) <= MOST_CLASSES
        and hint(math.prod(x.shape[2:])) >= FEWEST_PIXELS
        and any(user.op is P.subtract for user in graph.users[x])
    }


def _suits(conv: Conv, w: Value) -> bool:
    kernel = w.shape[:2]
    is_small = (
        all(isinstance(taps, int) for taps in kernel) and math.prod(kernel) <= MOST_TAPS and w.dtype == np.float32
    )
    is_dense = conv.geometry.strides == conv.geometry.dilation == (1, 1)
    return is_small and conv.groups > 1 and same(w.shape[2:], (1, conv.groups)) and is_dense


def _has_few_channels(geometry: Geometry, w: Value, result: Value) -> bool:
    are_few = all(1 <= hint(size) <= MOST_CHANNELS for size in w.shape[-2:]) and not same(w.shape[-2:], (1, 1))
    is_wide = geometry.strides[-1] == 1 and hint(result.shape[2]) >= SHORTEST_PRODUCT_ROW
    return are_few and is_wide and w.dtype == np.float32


def _along_rows(geometry: Geometry, planes: Value, w: Value, is_stored: bool) -> Value:
    """A matrix product for each row of the image: its rows are the filters, and its columns the pixels."""
    padded = P.pad(planes, [(0, 0), (0, 0), *geometry.padding])
    image = TO_CHANNELS_LAST(padded if is_stored else Copy()(padded))
    windows = Geometry.of(2, geometry.strides, (), geometry.dilation).windows(image, w.shape[:2])
    filters = Copy()(P.transpose(w, (3, 2, 0, 1)))
    return Contract(3)(filters[None, :, None, None], P.transpose(windows, (0, 1, 2, 5, 3, 4))[:, None])


def _adjoint(geometry: Geometry, w: Value) -> Geometry:
    """At unit strides, the data's gradient is a convolution with the filters turned round, and this padding."""
    reaches = (int(taps) - 1 for taps in w.shape)
    padding = tuple((reach - low, reach - high) for reach, (low, high) in zip(reaches, geometry.padding))
    return Geometry(geometry.strides, padding, geometry.dilation)


def _convolved(geometry: Geometry, planes: Value, w: Value) -> Value:
    return TO_CHANNELS_LAST(*PlanarConv(geometry)(planes, P.moveaxis(w[:, :, 0], -1, 0)))


@record
class _Sliding(ItemWriter):
    """An item is a plane. A vector of columns goes down it, and loads each row once for all the windows that hold it.

    Masks, and a blank row, stand in for padding.
    """

    padding: tuple[tuple[int, int], ...]
    kernel: tuple[int, ...]

    def rows(
        self, b: Builder, lanes: int, plane: Array, result: Array, x: Register
    ) -> Iterator[tuple[Register, list[Register]]]:
        """A loop over the padded rows. Yields each one's index, and the pixels that each column of taps meets there."""
        ((top, _), (left, _)), (tall, wide) = self.padding, self.kernel
        vector, blank = F32._replace(lanes=lanes), b.stack(F32, wide + lanes)
        masks = []
        for j in range(wide):
            blank.offset(j, F32).store(b.constant(vector, 0))
            stop = (plane.shape[1] + (left - j)).min(result.shape[1]) - x
            masks.append(lane_mask(b, stop, lanes) & ~lane_mask(b, left - j - x, lanes))
        with b.loop(0, result.shape[0] + (tall - 1)) as y:
            for array in plane, result:  # The processor does not follow columns, so fetch the next planes in order.
                array.at(array.shape[0], x * result.shape[0] + y * lanes).prefetch(level=2)
            start = ((y >= top) & (y - top < plane.shape[0])).select(plane.at(y - top, x - left), blank)
            yield y, [start.offset(j, F32).load(vector, mask) for j, mask in enumerate(masks)]


class PlaneFiltering(_Sliding):
    def write(self, b: Builder, target: Target, item: Register, planes: Array, filters: Array, results: Array) -> None:
        lanes, (sample, channel), (tall, wide) = target.lanes(), unravel(item, planes.shape[:2]), self.kernel
        weights = [[filters.get(channel, i, j).splat(lanes) for j in range(wide)] for i in range(tall)]
        result, zero = results.part(sample, channel), weights[0][0].lift(0)
        for x, mask in vectors(b, 0, result.shape[1], lanes, True):
            begun = [b.variable(zero) for _ in range(tall - 1)]
            for y, pixels in self.rows(b, lanes, planes.part(sample, channel), result, x):
                sums = [zero, *(total.get() for total in begun)]
                for i, j in np.ndindex(self.kernel):
                    sums[i] = pixels[j].fma(weights[i][j], sums[i])
                for total, following in zip(begun, sums):
                    total.set(following)
                with b.when(y >= tall - 1):
                    result.at(y - (tall - 1), x).store(sums[-1], mask)


class PlaneSums(_Sliding):
    def write(self, b: Builder, target: Target, item: Register, planes: Array, grads: Array, sums: Array) -> None:
        lanes, plane = target.lanes(), unravel(item, planes.shape[:2])
        zero, grad = b.constant(F32._replace(lanes=lanes), 0), grads.part(*plane)
        totals = {tap: b.variable(zero) for tap in np.ndindex(self.kernel)}
        for x, mask in vectors(b, 0, grad.shape[1], lanes, True):
            for y, pixels in self.rows(b, lanes, planes.part(*plane), grad, x):
                for i in range(self.kernel[0]):
                    with b.when((y >= i) & (y - i < grad.shape[0])):
                        head = grad.vector(lanes, mask, y - i, x)
                        for j, pixel in enumerate(pixels):
                            totals[i, j].set(pixel.fma(head, totals[i, j].get()))
        for tap, total in totals.items():
            vector = total.get()
            while (half := vector.type.lanes // 2) > 0:
                vector = vector.shuffle(vector, range(half)) + vector.shuffle(vector, range(half, 2 * half))
            sums.at(*plane, *tap).store(vector)


def launch_planar(op: PlanarConv | PlanarGradient, regions: Sequence[Region]) -> Launch:
    batch, channels, height, width = regions[0].shape
    if isinstance(op, PlanarConv):
        writer: _Sliding = PlaneFiltering(op.geometry.padding, tuple(map(int, regions[1].shape[1:])))
    else:
        writer = PlaneSums(op.geometry.padding, op.kernel)
    products = height * width * math.prod(writer.kernel)
    launch = launch_items(writer, regions, hint(products) / 3, batch * channels)
    return launch._replace(flops=2 * batch * channels * products)
