"""Memory planning: lifetimes once for a schedule, and then offsets for each set of sizes."""

from __future__ import annotations

import bisect
from dataclasses import dataclass

from regluon.ir import Sizes, evaluate
from regluon.plan.regions import Buffer
from regluon.plan.steps import Schedule

ALIGNMENT = 64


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
        """Give each buffer the smallest gap that holds it when it is born."""
        offsets: dict[Buffer, int] = {}
        lengths: dict[Buffer, int] = {}
        gaps: list[tuple[int, int]] = []
        top = 0
        for buffer, donor, is_birth in self._events:
            if not is_birth:
                _release(gaps, offsets[buffer], offsets[buffer] + lengths[buffer])
            elif donor:
                offsets[buffer], lengths[buffer] = offsets[donor], lengths[donor]
            else:
                length = lengths[buffer] = aligned(max(evaluate(buffer.length, sizes) * buffer.dtype.itemsize, 1))
                fitting = [gap for gap in gaps if gap[1] - gap[0] >= length] or [
                    gap for gap in gaps[-1:] if gap[1] == top
                ]
                start, end = min(fitting, key=lambda gap: gap[1] - gap[0], default=(top, top))
                if fitting:
                    at = bisect.bisect_left(gaps, (start, end))
                    gaps[at : at + 1] = [(start + length, end)] * (start + length < end)
                offsets[buffer], top = start, max(top, start + length)
        return Layout(offsets, top)


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    at = bisect.bisect_left(gaps, (start, end))
    if at < len(gaps) and gaps[at][0] == end:
        end = gaps.pop(at)[1]
    if at and gaps[at - 1][1] == start:
        at -= 1
        start = gaps.pop(at)[0]
    gaps.insert(at, (start, end))
