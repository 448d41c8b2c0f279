"""An independent check of a memory plan. It plays the steps in order, and tracks whose data each byte holds."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Mapping

from regluon.ir import Sizes, evaluate
from regluon.plan.regions import Buffer, Region
from regluon.plan.steps import Chain, Schedule, Step
from regluon.primitives.control import Scan


class PlanError(AssertionError):
    """A plan would compute a wrong result, or touch memory that is not its own. This is always a fault of ours."""


def check_plan(schedule: Schedule, offsets: Mapping[Buffer, int], arena_size: int, sizes: Sizes) -> None:
    _Replay(schedule, offsets, arena_size, sizes).run()


def _stacks(step: Step) -> tuple[Region, ...]:
    return step.writes[step.op.carries : len(step.writes) - step.op.carries] if isinstance(step.op, Scan) else ()


def _hull(a: range, b: range | None) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop)) if a and b else a or b or range(0)


class _Replay:
    def __init__(self, schedule: Schedule, offsets: Mapping[Buffer, int], arena_size: int, sizes: Sizes) -> None:
        self.schedule, self.sizes = schedule, sizes
        self.spans = {buffer: (start, start + self._bytes(buffer)) for buffer, start in offsets.items()}
        if any(start < 0 or end > arena_size for start, end in self.spans.values()):
            raise PlanError("a buffer lies outside the arena")
        # The caller's arrays are placed past the arena, with each overwritten input under its output.
        top = arena_size
        for buffer in (*schedule.inputs, *schedule.outputs):
            self.spans[buffer] = (top, top := top + max(self._bytes(buffer), 1))
        for output, overwritten in schedule.overwrites.items():
            self.spans[schedule.outputs[output]] = self.spans[schedule.inputs[overwritten]]
        self.intact = set(schedule.inputs)
        self.residents = sorted((*self.spans[buffer], id(buffer), buffer) for buffer in self.intact)
        self.lost: set[Buffer] = set()

    def _bytes(self, buffer: Buffer) -> int:
        return evaluate(buffer.length, self.sizes) * buffer.dtype.itemsize

    def _walk(self, region: Region) -> tuple[int, list[tuple[int, int]]]:
        """The first element's index, and each loop's (count, stride), with loops that continue others joined."""
        loops: list[tuple[int, int]] = []
        for dim, step in zip(region.shape, region.strides):
            count, stride = evaluate(dim, self.sizes), evaluate(step, self.sizes)
            if count != 1:
                loops.append((count * loops.pop()[0] if loops and loops[-1][1] == count * stride else count, stride))
        return evaluate(region.offset, self.sizes), loops

    def run(self) -> None:
        for time, step in enumerate(self.schedule.steps):
            for region in (*step.reads, *step.writes):
                self._check_bounds(region, time)
            for read in step.reads:
                if read.buffer.constant is None and not read.buffer.counts and read.buffer not in self.intact:
                    raise PlanError(f"step {time} reads a buffer that is overwritten or was never written")
            if isinstance(step.op, Chain):
                self._check_chain(step, step.op, time)
            for written in step.writes:
                self._write(written, step, time)
        if not self.intact.issuperset(self.schedule.outputs):
            raise PlanError("an output is overwritten or is never written")

    def _extent(self, region: Region) -> range:
        """From the lowest element's index to the highest."""
        first, loops = self._walk(region)
        if not all(count > 0 for count, _ in loops):
            return range(0)
        reaches = [(count - 1) * stride for count, stride in loops]
        return range(first + sum(min(0, x) for x in reaches), first + sum(max(0, x) for x in reaches) + 1)

    def _check_bounds(self, region: Region, time: int) -> None:
        extent, length = self._extent(region), evaluate(region.buffer.length, self.sizes)
        if length >= 0 and extent and (extent.start < 0 or extent.stop > length):
            raise PlanError(f"step {time} reaches outside a buffer")

    def _check_chain(self, step: Step, chain: Chain, time: int) -> None:
        """The parts do what the step declares, and keep apart. Each inner schedule also has a check of its own."""
        readable, unwritten = {x.buffer for x in step.reads}, Counter[Buffer]()
        for region in step.writes:
            unwritten[region.buffer] += evaluate(math.prod(region.shape), self.sizes)
        claims: list[dict[Buffer, range]] = []
        periods: dict[Buffer, int] = {}  # Parts of a loop share each row of a stack. The first row stands for all.
        for series, schedule in zip(chain.series, step.inner, strict=True):
            count, walks = (
                evaluate(series.count, self.sizes),
                dict(zip(schedule.inputs + schedule.outputs, series.walks)),
            )
            extents = self._used_extents(schedule, [x for x, walk in walks.items() if walk.buffer in readable], time)
            for region in (x for inner in schedule.steps for x in inner.writes if x.buffer in walks):
                if (buffer := walks[region.buffer].buffer) not in unwritten:
                    raise PlanError(f"step {time} writes to a buffer that it does not declare")
                unwritten[buffer] -= count * evaluate(math.prod(region.shape), self.sizes)
            for stack in (x for inner in schedule.steps for x in _stacks(inner) if x.buffer in walks):
                periods[walks[stack.buffer].buffer] = evaluate(stack.strides[0], self.sizes)
            # Strides are constant, so the first two parts and the last stand for all.
            for part in sorted({*range(count)[:2], *range(count)[-1:]}):
                claims.append({})
                for inner, (buffer, offset, stride) in walks.items():
                    if extent := extents.get(inner):
                        first = evaluate(offset + part * stride, self.sizes) + extent.start
                        self._check_bounds(Region(buffer, first, (len(extent),), (1,)), time)
                        length = (len(extent) - 1) % periods.get(buffer, len(extent)) + 1
                        claims[-1][buffer] = _hull(range(first, first + length), claims[-1].get(buffer))
        for buffer, left in unwritten.items():
            if any(a.stop > b.start for a, b in itertools.pairwise(x[buffer] for x in claims if buffer in x)):
                raise PlanError(f"the parts of step {time} meet in a buffer that they write")
            if left:
                raise PlanError(f"the parts of step {time} do not write all that it declares")

    def _used_extents(self, schedule: Schedule, given: list[Buffer], time: int) -> dict[Buffer, range]:
        """What a part uses of each buffer. Of those that are not `given`, it may read only what it has written."""
        extents: dict[Buffer, range] = {}
        for step in schedule.steps:
            uses = [(x, True) for x in step.reads] + [(x, False) for x in step.writes]
            # A nested chain may complete a concatenation and then read it, so its writes count first. It has a check of
            # its own, as any chain has.
            for region, is_read in reversed(uses) if isinstance(step.op, Chain) else uses:
                buffer, known = region.buffer, extents.get(region.buffer, range(0))
                extents[buffer] = _hull(self._extent(region), known)
                is_new = is_read and extents[buffer] != known
                if is_new and buffer.constant is None and not buffer.counts and buffer not in given:
                    raise PlanError(f"a part of step {time} reads what it has not written")
        return extents

    def _write(self, written: Region, step: Step, time: int) -> None:
        buffer = written.buffer
        if buffer in self.lost or buffer not in self.spans:
            raise PlanError(f"step {time} writes to a buffer that has lost its memory, or has none")
        if buffer in self.intact:
            return
        start, end = self.spans[buffer]
        self.intact.add(buffer)
        if start == end:
            return
        high = bisect.bisect_left(self.residents, (end,))
        low = high
        while low and self.residents[low - 1][1] > start:
            low -= 1
        for other_start, _, _, other in self.residents[low:high]:
            if any(sibling.buffer is other for sibling in step.writes):
                raise PlanError(f"step {time} writes two buffers to one place")
            for at, read in enumerate(step.reads):
                if read.buffer is other:
                    aligned = other_start == start and other.dtype.itemsize == buffer.dtype.itemsize
                    if not (aligned and step.in_step and step.in_step[at] and self._walk(read) == self._walk(written)):
                        raise PlanError(f"step {time} overwrites what it has yet to read")
            self.intact.remove(other)
            self.lost.add(other)
        self.residents[low:high] = [(start, end, id(buffer), buffer)]
