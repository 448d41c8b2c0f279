"""Scheduling: every value gets a region, and every computation becomes a step.

Outside a loop's carries and a scatter's sums, each element of a buffer is written once, before any step reads it. So a
view is a region of its source's buffer, and stays right for as long as it is read. Reusing memory is the planner's job.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from regluon import primitives as P
from regluon.ir import Graph, Origin, Output, Primitive, Shape, TensorType, Value, placeholder, same
from regluon.plan.regions import Buffer, Region
from regluon.plan.steps import Border, Schedule, Step
from regluon.primitives.assembly import Assembly, Pad
from regluon.primitives.constants import Constant, Full, Iota
from regluon.primitives.control import Cond, OpenWhile, Scan, While
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.indexing import ScatterAdd
from regluon.primitives.lowered import Copy, Fused, Producer
from regluon.primitives.procedures import Procedure
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose, View, inverse, replaced


def schedule(
    graph: Graph, overwrites: dict[int, int], layouts: Sequence[Region] | None = None, origins: tuple[Origin, ...] = ()
) -> Schedule:
    """Inputs are row-major, or have the strides of `layouts`. Outputs are row-major.

    `origins` are for the steps that serve the graph as a whole, such as the copies of its results.
    """
    return _Scheduler(graph, overwrites, layouts, origins).result


class _Scheduler:
    def __init__(
        self, graph: Graph, overwrites: dict[int, int], layouts: Sequence[Region] | None, origins: tuple[Origin, ...]
    ) -> None:
        inputs = [_rebased(layout) for layout in layouts] if layouts else [Region.whole(x.type) for x in graph.inputs]
        self.result = Schedule([region.buffer for region in inputs], overwrites)
        self.regions: dict[Value, Any] = dict(zip(graph.inputs, inputs))
        """A Region for each value, and a list of them for a node that has several results."""
        self.homes = _homes(graph)
        self._origins = origins
        results: dict[Value, Region | None] = dict.fromkeys(graph.outputs)
        for node in graph.thrifty_order:
            parts = node.op.body.nodes if isinstance(node.op, Fused) else (node,)
            self._origins = tuple({part.origin: None for part in parts if part.origin}) or self._origins
            self.regions[node] = self._visit(node)
            if node in results:  # Copy it at once if need be, while it is in the cache, and so that its source can go.
                results[node] = self.regions[node] if self.regions[node].is_whole else self._copy(self.regions[node])
        self._origins = origins
        self._deliver([results[output] or self.regions[output] for output in graph.outputs])

    def _emit(
        self,
        op: Primitive,
        reads: Sequence[Region],
        writes: Sequence[Region],
        in_step: Sequence[bool] = (),
        inner: Sequence[Schedule] = (),
    ) -> None:
        self.result.steps.append(Step(op, tuple(reads), tuple(writes), tuple(in_step), tuple(inner), self._origins))

    def _copy(self, source: Region, target: Region | None = None) -> Region:
        target = target or Region.whole(source.type)
        self._emit(Copy(), [source], [target], in_step=[True])
        return target

    def _reshaped_copy(self, source: Region, target: Region) -> Region:
        """For a reshape that strides cannot express. It lands in `target`, if that can take the source's shape."""
        if not target.reshaped(source.shape):
            target = Region.whole(target.type)
        self._copy(source, target.reshaped(source.shape))
        return target

    def _move(self, source: Region, target: Region) -> Region:
        """Copy, unless it was computed in place."""
        return target if source.buffer is target.buffer and source.same_as(target) else self._copy(source, target)

    def _fill(self, target: Region, number: float) -> None:
        self._copy(self._visit(P.full(target.shape, number, target.buffer.dtype)), target)

    def _in_memory(self, region: Region) -> Region:
        return self._copy(region) if region.buffer.counts else region

    def _home(self, producer: Value, index: int = 0) -> Region:
        return self.homes.get((producer, index)) or Region.whole(
            producer.type[index] if producer.is_tuple else producer.type
        )

    def _visit(self, node: Value) -> Any:
        op, reads = node.op, [self.regions[operand] for operand in node.inputs]
        match op:
            case Output(index):
                return reads[0][index]
            case View():
                return reads[0].view(op) or self._reshaped_copy(reads[0], self._home(node))
            case Full():
                return Region(Buffer(1, node.dtype, op.scalar), 0, node.shape, (0,) * node.ndim)
            case Constant(array):
                return Region.whole(node.type, array)
            case Iota(start, length):
                return Region(Buffer(start + length, node.dtype, counts=True), start, (length,), (1,))
            case Copy():
                return self._move(reads[0], self._home(node))
            case Assembly():
                return self._assemble(op, reads, self._home(node))
            case Fused():
                return self._fused(node, op, reads)
            case Scan():
                return self._loop(op, list(map(self._in_memory, reads)), node.type)
        reads = list(map(self._in_memory, reads))
        writes = [Region.whole(result) for result in (node.type if node.is_tuple else [node.type])]
        inner: tuple[Schedule, ...] = ()
        match op:
            case ScatterAdd():
                self._fill(writes[0], 0)
            case Procedure():
                reads = list(map(self._with_unit_stride, reads))
            case Cond(then, otherwise):
                inner = tuple(schedule(branch, {}, reads[1:], self._origins) for branch in (then, otherwise))
        self._emit(op, reads, writes, inner=inner)
        return writes if node.is_tuple else writes[0]

    def _with_unit_stride(self, region: Region) -> Region:
        return region if region.has_unit_stride and not region.buffer.counts else self._copy(region)

    def _fused(self, node: Value, op: Fused, reads: list[Region]) -> list[Region]:
        in_step = []
        for at, value in enumerate(op.body.inputs):
            user = op.body.users[value][0]
            is_first = user.inputs[0] is value
            if isinstance(user.op, Producer) and value in [user.inputs[k] for k in user.op.vector_operands]:
                reads[at] = self._with_unit_stride(reads[at])
            elif not isinstance(user.op, Elementwise) and is_first:
                reads[at] = self._in_memory(reads[at])
            in_step.append(isinstance(user.op, Elementwise) and not op.axes)
        writes = [self._home(node, index) for index in range(len(node.type))]
        self._emit(op, reads, writes, in_step)
        return writes

    def _assemble(self, op: Assembly, pieces: list[Region], whole: Region) -> Region:
        places = op.regions(*[piece.shape for piece in pieces])
        for piece, target in zip(pieces, map(whole.sliced, places)):
            self._move(piece, target)
        if isinstance(op, Pad) and whole.is_contiguous and set(op.steps) == {1}:
            self._emit(Border(places[0]), [self._visit(P.full((), op.fill, whole.buffer.dtype))], [whole])
        elif isinstance(op, Pad):
            for part in _surroundings(places[0], op.shape):
                self._fill(whole.sliced(part), op.fill)
        return whole

    def _loop(self, op: Scan, reads: list[Region], types: list[TensorType]) -> list[Region]:
        carries, reads = [self._copy(first) for first in reads[: op.carries]], reads[op.carries :]
        stacks = [Region.whole(result) for result in types[op.carries :]]
        spares = [Region.whole(carry.type) for carry in carries]
        for stack in stacks if isinstance(op, While) and not isinstance(op, OpenWhile) else ():
            self._fill(stack, 0)
        rows = [x._replace(shape=x.shape[1:], strides=x.strides[1:]) for x in reads[: op.sequences]]
        states = [placeholder(*carry.type) for carry in carries]
        body = schedule(op.body, {}, [*carries, *rows, *reads[op.sequences :]], self._origins)
        inner = body, schedule(Graph(states, states), {}, None, self._origins)
        self._emit(op, reads, carries + stacks + spares, inner=inner)
        return carries + stacks

    def _deliver(self, results: list[Region]) -> None:
        """Let each result's own buffer be the output where that is safe, and copy it elsewhere."""
        plan = self.result
        first_write: dict[Buffer, int] = {}
        last_read: dict[Buffer, int] = {}
        for time, step in enumerate(plan.steps):
            last_read.update({read.buffer: time for read in step.reads})
            for write in step.writes:
                first_write.setdefault(write.buffer, time)
        overwritten = {plan.inputs[at] for at in plan.overwrites.values()}
        for at, result in enumerate(results):
            if result.buffer in overwritten:  # Save it before a copy below lands on it.
                last_read[result.buffer] = len(plan.steps)
                results[at] = self._copy(result)
        for at, result in enumerate(results):
            is_own = result.is_whole and result.buffer in first_write
            if is_own and at in plan.overwrites:
                old, time = plan.inputs[plan.overwrites[at]], first_write[result.buffer]
                step = plan.steps[time]
                at_once = any(write.buffer is result.buffer and write.is_whole for write in step.writes)
                is_own = at_once and last_read.get(old, -1) <= time and step.may_overwrite(old, result)
            plan.outputs.append((result if is_own else self._copy(result)).buffer)
            first_write.pop(plan.outputs[-1], None)


def _rebased(layout: Region) -> Region:
    """A region with the same strides, at the start of a buffer of unknown extent."""
    return Region(Buffer(-1, layout.buffer.dtype), 0, layout.shape, layout.strides)


def _homes(graph: Graph) -> dict[tuple[Value, int], Region]:
    """Where to compute results that would otherwise be copied: into an assembly, or into another order of axes.

    Consumers are visited first, so a piece of a piece lands in the outermost assembly. A result has one home, and any
    other consumer reads it there.
    """
    homes: dict[tuple[Value, int], Region] = {}
    outputs = set(graph.outputs)

    def place(value: Value, region: Region | None) -> None:
        while region and value not in outputs and isinstance(value.op, Reshape | Transpose):
            source = value.inputs[0]
            if isinstance(source.op, Broadcast) and region.has_contiguous_rows:  # Repeated pixels take a copy.
                homes.setdefault((value, 0), region)
            region = region.view(
                Transpose(inverse(value.op.axes)) if isinstance(value.op, Transpose) else Reshape(source.shape)
            )
            value = source
        producer, index = (value.inputs[0], value.op.index) if isinstance(value.op, Output) else (value, 0)
        is_flexible = isinstance(producer.op, Assembly | Copy | Fused) and not getattr(producer.op, "parts", 0)
        if region and is_flexible and value not in outputs and region.has_contiguous_rows:
            homes.setdefault((producer, index), region)

    for node in reversed(graph.nodes):
        if isinstance(node.op, Assembly):
            whole = homes.setdefault((node, 0), Region.whole(node.type))
            for part, piece in zip(node.op.regions(*[piece.shape for piece in node.inputs]), node.inputs):
                place(piece, whole.sliced(part))
        elif isinstance(node.op, Copy):
            place(node.inputs[0], homes.setdefault((node, 0), Region.whole(node.type)))
        elif isinstance(node.op, Reshape) and isinstance(node.inputs[0].op, Transpose):
            moved = Region.whole(node.inputs[0].inputs[0].type).view(node.inputs[0].op)
            if moved and not moved.reshaped(node.shape):
                place(node.inputs[0], Region.whole(node.inputs[0].type))
    return homes


def _surroundings(inside: Slice, shape: Shape) -> Iterator[Slice]:
    """Regions that together cover what `inside` leaves out."""
    starts, steps, lengths = (0,) * len(shape), (1,) * len(shape), shape
    for axis, (start, step, count) in enumerate(zip(inside.starts, inside.steps, inside.shape)):
        if same(count, 0):
            yield Slice(starts, steps, lengths)
            return
        end = start + (count - 1) * step + 1
        gaps = [(start + shift, step, count - 1) for shift in range(1, step)] if not same(count, 1) else []
        for first, stride, length in [(0, 1, start), *gaps, (end, 1, shape[axis] - end)]:
            if not same(length, 0):
                yield Slice(
                    replaced(starts, axis, first), replaced(steps, axis, stride), replaced(lengths, axis, length)
                )
        starts, steps, lengths = (
            replaced(starts, axis, start),
            replaced(steps, axis, step),
            replaced(lengths, axis, count),
        )
