"""Doing a step for some of its images, or some of its rows. The result is a smaller step of the same kind."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from regluon.ir import Dim, Graph, Primitive, TensorType, Value, placeholder, same
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.plan.steps import Border, Step
from regluon.primitives.indexing import Gather
from regluon.primitives.lowered import Copy, Fused, PanelProduct, Producer, SlidingProducer
from regluon.primitives.tiled import TileConv
from regluon.primitives.views import Broadcast, replaced


class Reach(NamedTuple):
    """Slices `a` to `b` of a step touch indices `a * pace` to `b * pace + overlap` of a region, or to its end."""

    pace: int = 1
    overlap: int = 0


@record
class Slicing:
    """A step as `count` independent slices along an axis."""

    step: Step
    axis: int
    count: Dim
    reaches: tuple[Reach | None, ...]
    """For each of the step's regions. None where every slice uses all of it."""

    def strides(self) -> list[Dim]:
        """How many elements each region moves by, from one slice to the next."""
        pairs = zip(self.step.regions, self.reaches)
        return [reach.pace * region.strides[self.axis] if reach else 0 for region, reach in pairs]

    def regions(self, start: int, stop: Dim) -> list[Region]:
        """What the slices touch. Only along axis 0 may `stop` be symbolic."""
        regions = []
        for region, reach, stride in zip(self.step.regions, self.reaches, self.strides()):
            if reach:
                length = (stop - start) * reach.pace + reach.overlap
                if reach.pace > 1:
                    length = min(length, region.shape[self.axis] - start * reach.pace)
                shape = replaced(region.shape, self.axis, length)
                region = Region(region.buffer, region.offset + start * stride, shape, region.strides)
            regions.append(region)
        return regions

    def cut(self, start: int, stop: Dim) -> Step:
        op, axis, regions = self.step.op, self.axis, self.regions(start, stop)
        reads, writes = regions[: len(self.step.reads)], regions[len(self.step.reads) :]
        if isinstance(op, Fused):
            op = _resized(op, reads, axis, writes[0].shape[axis])
        elif isinstance(op, Border):
            op = self.border(op, start, stop)
        return replace(self.step, op=op, reads=tuple(reads), writes=tuple(writes))

    def border(self, op: Border, start: int, stop: Dim) -> Border:
        inside, axis, length = op.inside, self.axis, stop - start
        first: Dim = 0
        count = length
        if not same(inside.shape[axis], self.count):
            top = inside.starts[axis] - start
            first = min(max(top, 0), length)
            count = min(max(top + inside.shape[axis], 0), length) - first
        starts, shape = replaced(inside.starts, axis, first), replaced(inside.shape, axis, count)
        return Border(replace(inside, starts=starts, shape=shape))


def slicing(step: Step, axis: int) -> Slicing | None:
    """None if the step cannot be cut along this axis. The axes before it must have length 1."""
    if not isinstance(step.op, Fused | Copy | Border):
        return None
    shape = step.op.shape if isinstance(step.op, Fused) else step.writes[0].shape
    if axis >= len(shape) or not same(shape[:axis], (1,) * axis):
        return None
    count = shape[axis]
    found: Slicing | None = Slicing(step, axis, count, (Reach(), Reach()))
    if isinstance(step.op, Fused):
        found = _fused(step, step.op, axis)
    elif isinstance(step.op, Border):
        start, length = step.op.inside.starts[axis], step.op.inside.shape[axis]
        is_known = same(length, count) or all(isinstance(x, int) for x in (start, length, count))
        found = Slicing(step, axis, count, (None, Reach())) if is_known else None
    # A buffer that counts has no address that could move.
    if found and any(x.buffer.counts and not same(stride, 0) for x, stride in zip(step.regions, found.strides())):
        return None
    return found


def _fused(step: Step, op: Fused, axis: int) -> Slicing | None:
    if op.parts or axis in op.axes:
        return None
    count, pointwise = op.shape[axis], Reach()
    special: dict[Value, Reach | None] = {}
    for node in op.body.nodes:
        match node.op:
            case Gather() | PanelProduct():
                if isinstance(node.op, PanelProduct) and axis == node.ndim - 1:
                    return None
                operands = node.inputs[:1] if isinstance(node.op, Gather) else node.inputs
                is_indexed = isinstance(node.op, Gather) and node.op.axis == axis
                if not (is_indexed or all(same(x.shape[axis], 1) or same(x.shape[axis], count) for x in operands)):
                    return None
                special |= {x: None if is_indexed or same(x.shape[axis], 1) else Reach() for x in operands}
            case SlidingProducer(windows) if axis < 2:
                pace, window = windows.strides[0], (windows.kernel[0] - 1) * windows.dilation[0] + 1
                special = dict.fromkeys(node.inputs) | {node.inputs[0]: Reach(pace, window - pace) if axis else Reach()}
            case TileConv(method, space) if axis < 2 and len(node.inputs) > 4:  # Or each slice would make its filters.
                image, _, magnitudes, *_ = node.inputs
                count, pointwise = (method.counts(space)[0], Reach(method.tile)) if axis else (count, pointwise)
                reach = Reach(method.tile, 2) if axis else Reach()
                special = dict.fromkeys(node.inputs) | {image: reach, magnitudes: reach}
            case Producer():
                return None
    reaches = [special.get(x, pointwise) for x in op.body.inputs] + [pointwise] * len(step.writes)
    return Slicing(step, axis, count, tuple(reaches))


def _resized(op: Fused, reads: list[Region], axis: int, length: Dim) -> Fused:
    inputs = [placeholder(*read.type) for read in reads]
    new = dict(zip(op.body.inputs, inputs))
    for node in op.body.nodes:
        result = TensorType(replaced(node.shape, axis, length), node.dtype)
        new[node] = Value(_giving(node.op, result), tuple(new[x] for x in node.inputs), result, node.origin)
    return replace(op, body=Graph(inputs, [new[x] for x in op.body.outputs]), shape=replaced(op.shape, axis, length))


def _giving(op: Primitive, result: TensorType) -> Primitive:
    match op:
        case Broadcast():
            return Broadcast(result.shape)
        case SlidingProducer(windows):
            return replace(op, windows=replace(windows, positions=result.shape[1:-1]))
        case TileConv():
            return replace(op, space=result.shape[1:-1])
    return op
