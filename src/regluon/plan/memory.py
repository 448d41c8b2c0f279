"""Memory planning: lifetimes once for a schedule, and then offsets for each set of sizes."""

from __future__ import annotations

import bisect
import itertools
from dataclasses import dataclass

from regluon.ir import Sizes, evaluate
from regluon.plan.regions import Buffer
from regluon.plan.steps import Schedule

ALIGNMENT = 64
MOST_WASTE = 16
"""A buffer leaves a slot that is this many times its size to a larger one."""


@dataclass(frozen=True)
class Layout:
    """Where each temporary buffer lies in the arena, in bytes."""

    offsets: dict[Buffer, int]
    size: int


class Lifetimes:
    """When each temporary is born and dies, and which take over the memory of a buffer that they replace in place."""

    def __init__(self, schedule: Schedule) -> None:
        external = {*schedule.inputs, *schedule.outputs}
        self.last: dict[Buffer, int] = {}
        for time, step in enumerate(schedule.steps):
            for region in (*step.reads, *step.writes):
                if region.buffer not in external and region.buffer.constant is None and not region.buffer.counts:
                    self.last[region.buffer] = time
        self.first: dict[Buffer, int] = {}
        self._events: list[tuple[Buffer, Buffer | None, bool]] = []
        for time, step in enumerate(schedule.steps):
            touched = dict.fromkeys(region.buffer for region in (*step.reads, *step.writes))
            dying = [buffer for buffer in touched if self.last.get(buffer) == time]
            for written in step.writes:
                if written.buffer in self.last and written.buffer not in self.first:
                    donors = (read.buffer for read in step.reads if read.buffer in dying and read.is_whole)
                    donor = next((x for x in donors if written.is_whole and step.may_overwrite(x, written)), None)
                    if donor:
                        dying.remove(donor)
                    self.first[written.buffer] = time
                    self._events.append((written.buffer, donor, True))
            self._events.extend((buffer, None, False) for buffer in dying)

    def layout(self, sizes: Sizes) -> Layout:
        """Buffers take turns in slots, and each lies in the middle of its slot.

        Threads split most steps in order. Around a common middle, each half of the threads meets memory that it wrote
        last, which on processors with several caches is three times faster than taking it over from the others.
        """
        capacities: list[int] = []
        free: list[tuple[int, int]] = []
        tenancies: dict[Buffer, tuple[int, int]] = {}
        for buffer, donor, is_birth in self._events:
            if not is_birth:
                bisect.insort(free, (capacities[tenancies[buffer][0]], tenancies[buffer][0]))
            elif donor:
                tenancies[buffer] = tenancies[donor]
            else:
                length = aligned(evaluate(buffer.length, sizes) * buffer.dtype.itemsize)
                at = bisect.bisect_left(free, (length, 0))
                if at == len(free) or free[at][0] > MOST_WASTE * length:
                    at -= 1  # Grow the largest slot that is too small, if there is one.
                slot = free.pop(at)[1] if at >= 0 else len(capacities)
                capacities[slot : slot + 1] = [max([length, *capacities[slot : slot + 1]])]
                tenancies[buffer] = slot, length
        starts = list(itertools.accumulate(capacities, initial=0))
        offsets = {
            x: starts[slot] + aligned((capacities[slot] - length) // 2) for x, (slot, length) in tenancies.items()
        }
        return Layout(offsets, starts[-1])


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
