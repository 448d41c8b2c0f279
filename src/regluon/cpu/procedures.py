"""What the kernels of procedures share: arrays that are indexed by their strides, and tasks that divide the items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from regluon.cpu.builder import BOOL, BYTE, Builder, Index, Register, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, share, share_out
from regluon.cpu.target import Target
from regluon.ir import Dim
from regluon.ir.records import record
from regluon.plan.regions import Region


class Array(NamedTuple):
    """Its last axis has unit stride. Booleans are bytes."""

    element: Type
    address: Register
    shape: Sequence[Register]
    strides: Sequence[Index]

    def at(self, *indices: Index) -> Register:
        return self.address.offset(dot(indices, self.strides), self.element)

    def part(self, *indices: Index) -> Array:
        return Array(self.element, self.at(*indices), self.shape[len(indices) :], self.strides[len(indices) :])

    def get(self, *indices: Index) -> Register:
        return self.at(*indices).load(self.element)

    def vector(self, lanes: int, mask: Register | None, *indices: Index) -> Register:
        return self.at(*indices).load(self.element._replace(lanes=lanes), mask)


class ItemWriter:
    """Subclasses are frozen dataclasses, with whatever their code depends on."""

    write: Callable[..., None]
    """(builder, target, item, *arrays) emits the work for one item. The arrays are the operands and the results."""


class _Operand(NamedTuple):
    element: Type
    address: Argument
    shape: Numbers
    strides: Numbers


@record
class EachItem:
    writer: ItemWriter
    operands: tuple[_Operand, ...]
    items: Argument
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b = KernelBuilder()
        arrays = [
            Array(x.element, b.address(x.address), b.sizes(x.shape), [*b.sizes(x.strides), 1]) for x in self.operands
        ]
        with b.loop(*share(b.task, b.size(self.tasks), b.size(self.items))) as item:
            self.writer.write(b, target, item, *arrays)
        return b


def launch_items(writer: ItemWriter, regions: Sequence[Region], work_each: float, items: Dim | None = None) -> Launch:
    """By default there is an item for each index along the first axis of the results."""
    items = regions[-1].shape[0] if items is None else items
    arguments, tasks = Arguments(), share_out(items, work_each)
    operands = tuple(
        _Operand(
            BYTE if (element := Type.of(x.buffer.dtype)) == BOOL else element,
            arguments.address(x),
            arguments.add_all(x.shape),
            arguments.add_all(x.strides[:-1]),
        )
        for x in regions
    )
    return Launch(EachItem(writer, operands, arguments.add(items), arguments.add(tasks)), arguments, tasks)


def any_lane(flags: Register) -> Register:
    return flags.builder.call(f"@llvm.vector.reduce.or.{flags.type.mangled}", BOOL, flags)
