"""Memory planning: lifetimes once for a schedule, and then offsets for each set of sizes."""

from __future__ import annotations

import bisect
import heapq
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from regluon.ir import Dim, Sizes, evaluate

if TYPE_CHECKING:  # Loading a stored plan needs neither.
    from regluon.plan.regions import Buffer
    from regluon.plan.steps import Schedule

ALIGNMENT = 64
MOST_WASTE = 16
"""A buffer leaves a slot that is this many times its size to a larger one."""


class Temporary(NamedTuple):
    """A buffer's bytes, and the first and the last step that use it. Temporaries are listed in order of birth."""

    size: Dim
    first: int
    last: int
    donor: int | None
    """The temporary that it replaces in place, which dies at the step that gives birth to this one."""


class Layout(NamedTuple):
    """Where each temporary lies in the arena, in bytes."""

    offsets: list[int]
    size: int


def lifetimes(schedule: Schedule) -> dict[Buffer, Temporary]:
    external = {*schedule.inputs, *schedule.outputs}
    last = {region.buffer: time for time, step in enumerate(schedule.steps) for region in (*step.reads, *step.writes)}
    temporaries: dict[Buffer, Temporary] = {}
    numbers: dict[Buffer | None, int] = {}
    for time, step in enumerate(schedule.steps):
        dying = [x.buffer for x in step.reads if x.buffer in numbers and last[x.buffer] == time and x.is_whole]
        for written in step.writes:
            buffer = written.buffer
            if buffer not in external and buffer not in numbers:
                donor = next((x for x in dying if written.is_whole and step.may_overwrite(x, written)), None)
                dying, numbers[buffer] = [x for x in dying if x is not donor], len(numbers)
                size = buffer.length * buffer.dtype.itemsize
                temporaries[buffer] = Temporary(size, time, last[buffer], numbers.get(donor))
    return temporaries


def lay_out(temporaries: Sequence[Temporary], sizes: Sizes) -> Layout:
    """Buffers take turns in slots, and each lies in the middle of its slot.

    Threads split most steps in order. Around a common middle, each half of the threads meets memory that it wrote
    last, which on processors with several caches is three times faster than taking it over from the others.
    """
    donors = {temporary.donor for temporary in temporaries}
    capacities: list[int] = []
    free: list[tuple[int, int]] = []  # Sorted pairs of a capacity and a slot.
    busy: list[tuple[int, int]] = []  # A heap of pairs of a last step and a slot.
    tenancies: list[tuple[int, int]] = []  # The slot and the length of each temporary.
    for number, (size, first, last, donor) in enumerate(temporaries):
        while busy and busy[0][0] < first:
            slot = heapq.heappop(busy)[1]
            bisect.insort(free, (capacities[slot], slot))
        if donor is None:
            length = aligned(evaluate(size, sizes))
            at = bisect.bisect_left(free, (length, 0))
            if at == len(free) or free[at][0] > MOST_WASTE * length:
                at -= 1  # Grow the largest slot that is too small, if there is one.
            slot = free.pop(at)[1] if at >= 0 else len(capacities)
            capacities[slot : slot + 1] = [max([length, *capacities[slot : slot + 1]])]
        else:
            slot, length = tenancies[donor]
        tenancies.append((slot, length))
        if number not in donors:
            heapq.heappush(busy, (last, slot))
    starts = list(itertools.accumulate(capacities, initial=0))
    return Layout([starts[slot] + aligned((capacities[slot] - length) // 2) for slot, length in tenancies], starts[-1])


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
