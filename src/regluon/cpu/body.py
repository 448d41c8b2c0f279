"""A fused kernel's loop body: its elementwise work, apart from the loops around it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regluon.cpu.builder import BOOL, BYTE, I64, Index, Register, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Size
from regluon.cpu.loops import dot
from regluon.cpu.vector_math import cast, pointwise
from regluon.ir import Dim, Graph, Shape, Value
from regluon.ir.records import record
from regluon.plan.regions import Axis, Region
from regluon.primitives.elementwise import Elementwise, Pointwise
from regluon.primitives.indexing import Gather
from regluon.primitives.lowered import PartialReduce, Producer
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, replaced


class Instruction(NamedTuple):
    name: str
    """An elementwise primitive, `load`, `produced` for a producer's result, or `reduce` with what it combines by."""
    type: Type
    sources: tuple[int, ...] = ()
    """Earlier instructions. A load has one if it is indexed by data."""
    operand: int = -1
    combine: str = ""


class Store(NamedTuple):
    source: int
    operand: int
    place: int | None = None
    """For a store that adds at a place given by data, the instruction that gives the place."""


class Operand(NamedTuple):
    type: Type
    address: Argument
    """Or, for an operand that counts, the first number."""
    counts: bool
    strides: tuple[Size, ...]
    """Along each of the kernel's loops."""
    indexed: tuple[Argument, ...]
    """The stride and length of the axis that data indexes, if there is one."""


class Body(NamedTuple):
    """Straight-line code for one element. Instructions are in running order, and name earlier ones by position."""

    instructions: tuple[Instruction, ...]
    stores: tuple[Store, ...]
    operands: tuple[Operand, ...]


class BodyBuilder:
    """A body whose operands are still regions, all of the shape that the kernel sweeps over."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.instructions: list[Instruction] = []
        self.stores: list[Store] = []
        self.regions: list[Region] = []
        self.indexed: dict[int, tuple[Dim, Dim]] = {}

    @staticmethod
    def of(graph: Graph, shape: Shape, reads: Sequence[Region], writes: Sequence[Region]) -> BodyBuilder:
        builder, regions = BodyBuilder(shape), dict(zip(graph.inputs, reads))
        known: dict[Value, int] = {}

        def source(value: Value) -> int:
            return known[value] if value in known else known.setdefault(value, builder.load(regions[value]))

        for node in graph.nodes:
            element = Type.of(node.dtype)
            match node.op:
                case Broadcast():
                    known[node] = source(node.inputs[0])
                case Producer():
                    known[node] = builder.add(Instruction("produced", element))
                case Gather(axis):
                    known[node] = builder.load(regions[node.inputs[0]], axis, source(node.inputs[1]))
                case Reduce(combine) | PartialReduce(Reduce(combine)):
                    known[node] = builder.add(
                        Instruction("reduce", element, (source(node.inputs[0]),), -1, combine.name)
                    )
                case Pointwise("maximum" | "minimum" as name) if _is_number(regions.get(node.inputs[1])):
                    known[node] = builder.add(
                        Instruction(f"{name}_with_number", element, tuple(map(source, node.inputs)))
                    )
                case Elementwise():
                    known[node] = builder.add(Instruction(node.op.name, element, tuple(map(source, node.inputs))))
                case _:
                    raise NotImplementedError(node)
        for output, region in zip(graph.outputs, writes):
            builder.store(known[output], region)
        return builder

    def add(self, instruction: Instruction) -> int:
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _operand(self, region: Region, axis: int | None) -> int:
        if axis is not None:
            self.indexed[len(self.regions)] = region.strides[axis], region.shape[axis]
            region = region._replace(shape=replaced(region.shape, axis, 1))
        self.regions.append(region.broadcast(self.shape))
        return len(self.regions) - 1

    def load(self, region: Region, axis: int | None = None, *index: int) -> int:
        return self.add(Instruction("load", Type.of(region.buffer.dtype), index, self._operand(region, axis)))

    def store(self, source: int, region: Region, axis: int | None = None, index: int | None = None) -> None:
        self.stores.append(Store(source, self._operand(region, axis), index))

    def axes(self) -> list[Axis]:
        """A loop for each axis, with none merged."""
        return [Axis(*axis) for axis in zip(self.shape, zip(*[region.strides for region in self.regions]))]

    def finish(self, arguments: Arguments, loops: Sequence[Axis], vector_loop: int) -> Body:
        """The first strides of each loop are those of `regions`."""
        operands = []
        for at, region in enumerate(self.regions):
            counts = region.buffer.counts
            address = arguments.add(region.offset) if counts else arguments.address(region)
            strides = tuple(arguments.stride(loop.strides[at], k == vector_loop) for k, loop in enumerate(loops))
            indexed = arguments.add_all(self.indexed.get(at, ()))
            operands.append(Operand(Type.of(region.buffer.dtype), address, counts, strides, indexed))
        return Body(tuple(self.instructions), tuple(self.stores), tuple(operands))


def _is_number(region: Region | None) -> bool:
    """Whether the region is constant and free of NaN, which makes comparing with it cheaper."""
    constant = region and region.buffer.constant
    return isinstance(constant, np.ndarray) and not np.isnan(constant).any()


def dependencies(
    instructions: Sequence[Instruction], strides: Sequence[Sequence[Size]], reduced: set[int]
) -> list[set[int]]:
    """For each instruction, the loops along which its value changes."""
    loops: list[set[int]] = []
    for instruction in instructions:
        found = set().union(*[loops[source] for source in instruction.sources])
        if instruction.name == "load":
            found |= {k for k, stride in enumerate(strides[instruction.operand]) if stride != 0}
        elif instruction.name in ("reduce", "produced"):
            found = set(range(len(strides[-1]))) - reduced
        loops.append(found)
    return loops


@record
class Place:
    """A point in a kernel's loops, with the values known there. Each is computed as far out as it can be."""

    b: KernelBuilder
    body: Body
    lanes: int
    vector_loop: int
    varies: list[set[int]]
    strides: list[list[Index]]
    indexed: list[list[Register]]
    origins: list[Register]
    """Each operand's address at this point."""
    values: dict[int, Register]
    entered: frozenset[int] = frozenset()
    mask: Register | None = None

    @staticmethod
    def start(b: KernelBuilder, body: Body, lanes: int, vector_loop: int, reduced: Sequence[int] = ()) -> Place:
        operands = body.operands
        varies = dependencies(body.instructions, [operand.strides for operand in operands], set(reduced))
        origins = [b.size(x.address) if x.counts else b.address(x.address) for x in operands]
        strides, indexed = [b.indices(x.strides) for x in operands], [b.sizes(x.indexed) for x in operands]
        return Place(b, body, lanes, vector_loop, varies, strides, indexed, origins, {}).enter({})

    def enter(self, indices: Mapping[int, Index], mask: Register | None = None) -> Place:
        """The place inside more loops, given the index along each."""
        offsets = [dot(list(indices.values()), [strides[loop] for loop in indices]) for strides in self.strides]
        return self.shift(offsets, list(indices), mask)

    def shift(self, offsets: Sequence[Index], loops: Sequence[int], mask: Register | None = None) -> Place:
        """The same, given how many elements each operand moves by."""
        origins = [
            origin + offset if operand.counts else origin.offset(offset, operand.type)
            for origin, offset, operand in zip(self.origins, offsets, self.body.operands)
        ]
        entered, mask = self.entered.union(loops), self.mask if mask is None else mask
        return replace(self, origins=origins, entered=entered, mask=mask).knowing({})

    def knowing(self, results: Mapping[int, Register]) -> Place:
        """The same place, once reductions or a producer have given these results."""
        place = replace(self, values={**self.values, **results})
        for at, instruction in enumerate(self.body.instructions):
            is_ready = self.varies[at] <= self.entered and all(x in place.values for x in instruction.sources)
            if at not in place.values and is_ready and instruction.name not in ("reduce", "produced"):
                place.values[at] = place._compute(instruction)
        return place

    def _compute(self, instruction: Instruction) -> Register:
        if instruction.name == "load":
            return self._load(instruction.operand, *instruction.sources)
        sources = [self.values[source] for source in instruction.sources]
        return (
            cast(sources[0], instruction.type) if instruction.name == "cast" else pointwise(instruction.name, *sources)
        )

    def _steps(self, stride: Index) -> Register:
        return self.b.vector(I64, range(self.lanes)) * self.b.index(stride).splat(self.lanes)

    def _locate(self, at: int, index: int | None) -> tuple[Register, Index | None]:
        """The first lane's address and the stride between lanes; or every lane's address and None."""
        origin, stride, element = self.origins[at], self.strides[at][self.vector_loop], self.body.operands[at].type
        if index is None:
            return origin, stride
        step, length = self.indexed[at]
        if self.lanes == 1 or self.vector_loop not in self.varies[index]:
            return origin.offset(self.values[index].lane(0).min(length - 1).max(0) * step, element), stride
        clipped = self.values[index].min((length - 1).splat(self.lanes)).max(0)
        return origin.offset(clipped * step.splat(self.lanes) + self._steps(stride), element), None

    def _load(self, at: int, index: int | None = None) -> Register:
        operand = self.body.operands[at]
        origin, stride = self._locate(at, index)
        if operand.counts:
            return origin.splat(self.lanes) + self._steps(self.strides[at][self.vector_loop])
        element = BYTE if operand.type == BOOL else operand.type
        vector = element._replace(lanes=self.lanes)
        if stride is None:
            loaded = origin.load(vector, self.b.constant(vector.like(BOOL), 1) if self.mask is None else self.mask)
        elif isinstance(stride, int):
            loaded = origin.load(vector, self.mask) if stride else origin.load(element).splat(self.lanes)
        elif self.mask is not None:
            loaded = origin.offset(self._steps(stride), element).load(vector, self.mask)
        else:  # Gather instructions are slower than this.
            loaded = self.b.undefined(vector)
            for lane in range(self.lanes):
                loaded = loaded.insert(lane, origin.offset(stride * lane, element).load(element))
        return cast(loaded, operand.type)

    def store(self, store: Store) -> None:
        value = self.values[store.source]
        if store.place is not None:
            value = pointwise("add", self._load(store.operand, store.place), value)
        origin, stride = self._locate(store.operand, store.place)
        assert stride is not None  # A scatter whose lanes could differ in their index runs on one lane.
        value = cast(value, BYTE) if value.type.kind == "b" else value
        if isinstance(stride, int):
            origin.store(*((value, self.mask) if stride else (value.lane(0),)))
        elif self.mask is not None:
            origin.offset(self._steps(stride), value.type).store(value, self.mask)
        else:
            for lane in range(self.lanes):
                origin.offset(stride * lane, value.type).store(value.lane(lane))

    def finish(self, produced: Register) -> None:
        """Apply the whole body to a producer's result, and store what it gives."""
        (at,) = (at for at, instruction in enumerate(self.body.instructions) if instruction.name == "produced")
        place = self.knowing({at: produced})
        for store in self.body.stores:
            place.store(store)
