"""What a schedule is made of."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from regluon.ir import Dim, Origin, Primitive
from regluon.ir.records import record, unique_record
from regluon.plan.regions import Buffer, Region
from regluon.primitives.views import Slice


@record
class Border(Primitive):
    """As a step, writes the one number that it reads all over a contiguous region, except `inside`."""

    inside: Slice


class Walk(NamedTuple):
    """Where an input or output of a chain's schedule lies: for the first part, and then `stride` further on."""

    buffer: Buffer
    offset: Dim
    stride: Dim


@record
class Series:
    """Consecutive parts of a chain that run the same schedule."""

    count: Dim
    walks: tuple[Walk, ...]
    is_shared: bool = False
    """Whether its parts run in turn, each on all the threads, because they are too few to go round. These come last."""


@record
class Chain(Primitive):
    """As a step, runs an inner schedule for each of its parts, such as the images of a batch or bands of rows.

    No part touches what another writes, so a thread can take a whole part without waiting. The schedules' temporaries
    are that thread's own. There is an inner schedule for each series, and none has a host step.
    """

    series: tuple[Series, ...]


@unique_record
class Step:
    """A primitive applied to regions.

    A loop reads its sequences and captured values. It writes its carries, which hold their first values already, then
    its stacked rows, then a spare for each carry. Its `inner` schedules are the body, and a copy of the carries.
    """

    op: Primitive
    reads: tuple[Region, ...]
    writes: tuple[Region, ...]
    in_step: tuple[bool, ...] = ()
    """For each read, whether the step is done with an element by the time it writes the elements at that index."""
    inner: tuple[Schedule, ...] = ()
    origins: tuple[Origin, ...] = ()

    @property
    def regions(self) -> tuple[Region, ...]:
        return self.reads + self.writes

    @functools.cached_property
    def footprints(self) -> list[Dim]:
        """The bytes that it touches of each region."""
        return [region.bytes_touched for region in self.regions]

    def may_overwrite(self, buffer: Buffer, written: Region) -> bool:
        """Whether `written` could lie where `buffer` does, as far as this step's own reads go."""
        reads = [
            (read, safe)
            for read, safe in zip(self.reads, self.in_step or [False] * len(self.reads))
            if read.buffer is buffer
        ]
        return all(safe and read.same_as(written) and buffer.dtype == written.buffer.dtype for read, safe in reads)


@dataclass(eq=False)
class Schedule:
    """Steps in running order. The caller supplies the inputs and outputs; other buffers are temporary or constant."""

    inputs: list[Buffer]
    overwrites: dict[int, int]
    """Each output that the caller may put where an input lies, and that input."""
    outputs: list[Buffer] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def overwrites_in(self, step: Step) -> bool:
        """Whether the step writes an output that may lie on an input, and so must wait until all of that is read."""
        return any(x.buffer is self.outputs[at] for at in self.overwrites for x in step.writes)
