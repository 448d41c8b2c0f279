"""How a kernel is called: `kernel(arguments, bases, task)`, once for each task, on any thread.

Sizes and strides are arguments, so one kernel serves many shapes. An address is two arguments: which of the call's base
pointers, and how many bytes past it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regluon.cpu.builder import I64, POINTER, Builder, Index, Register, Type
from regluon.cpu.codegen import Spec
from regluon.ir import Dim, same
from regluon.plan.regions import Region


class Argument(NamedTuple):
    """Stands, in a kernel's description, for a number that comes at run time."""

    position: int


class Workspace(NamedTuple):
    """Memory that a kernel has to itself while it runs."""

    size: int


Size = int | Argument
Numbers = tuple[Argument, ...]


@dataclass
class Arguments:
    """Collects a launch's arguments: dimensions, regions, which fill two places, and descriptions of functions."""

    items: list[Dim | Region | Workspace | Spec] = field(default_factory=list)
    words: int = 0

    def add(self, item: Dim | Region | Workspace | Spec, words: int = 1) -> Argument:
        self.items.append(item)
        self.words += words
        return Argument(self.words - words)

    def add_all(self, dims: Sequence[Dim]) -> tuple[Argument, ...]:
        return tuple(map(self.add, dims))

    def stride(self, stride: Dim, is_vector: bool = False) -> Size:
        """Strides that allow cheaper code are built in."""
        return 0 if same(stride, 0) else 1 if is_vector and same(stride, 1) else self.add(stride)

    def address(self, region: Region | Workspace) -> Argument:
        return self.add(region, 2)


class Launch(NamedTuple):
    spec: Spec
    arguments: Arguments
    tasks: Dim
    flops: Dim = 0
    has_direction: bool = False
    """Whether its tasks do best in rising order, because each prefetches for the next."""


class KernelBuilder(Builder):
    def __init__(self, more: Sequence[Type] = ()) -> None:
        """A function that a kernel `delegate`s to may have `more` parameters."""
        super().__init__([POINTER, POINTER, I64, *more])
        self._arguments, self._bases, self.task = self.parameters[:3]

    def delegate(self, function: Argument, *given: Index) -> None:
        """Call a function that reads this kernel's arguments too. The first of `given` takes the task's place."""
        self.call(self.function(function), None, self._arguments, self._bases, *given)

    def size(self, argument: Argument) -> Register:
        return self._arguments.offset(argument.position, I64).load()

    def table(self, first: Argument) -> Register:
        """The address of some consecutive arguments."""
        return self._arguments.offset(first.position, I64)

    def sizes(self, arguments: Sequence[Argument]) -> list[Register]:
        return list(map(self.size, arguments))

    def indices(self, sizes: Sequence[Size]) -> list[Index]:
        """Those that are built in stay Python's integers."""
        return [self.size(size) if isinstance(size, Argument) else size for size in sizes]

    def function(self, argument: Argument) -> Register:
        return self._arguments.offset(argument.position, I64).load(POINTER)

    def address(self, argument: Argument) -> Register:
        base = self._bases.offset(self.size(argument), I64).load(POINTER)
        return base.offset(self.size(Argument(argument.position + 1)))
