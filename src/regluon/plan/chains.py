"""Joining consecutive steps into a Chain, which takes them all through one part of the data before the next."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from regluon.ir import Dim, same
from regluon.ir.dims import exact_quotient, formula
from regluon.ir.records import record
from regluon.plan.regions import Buffer, Region
from regluon.plan.slicing import Slicing
from regluon.plan.steps import Chain, Schedule, Series, Step, Walk


class Share(NamedTuple):
    """The slices of a step that a part takes, and how many slices further on the next part's lie."""

    start: int
    stop: Dim
    pace: Dim


@record
class Parts:
    """Consecutive parts of one form, described by the first."""

    count: Dim
    shares: Sequence[Share]
    windows: Mapping[Buffer, tuple[int, Dim]]
    """Of each buffer that the chain writes, the stretch that the part uses: its first element and its length."""
    follows: Dim | None = None
    """For parts that all threads share: how many parts of the same form come before them."""


class Uses:
    """When a schedule first and last uses each buffer. The caller's use comes before all steps, or after them."""

    def __init__(self, schedule: Schedule) -> None:
        self._steps = schedule.steps
        times = [(x.buffer, time) for time, step in enumerate(self._steps) for x in step.regions]
        self._first = dict(reversed(times)) | dict.fromkeys(schedule.inputs, -1)
        self._last = dict(times) | dict.fromkeys(schedule.outputs, len(self._steps))

    def around(self, start: int, stop: int) -> tuple[set[Buffer], set[Buffer]]:
        """Of the buffers that these steps write, those that are used before them, and those that are used after."""
        written = {x.buffer for step in self._steps[start:stop] for x in step.writes}
        return {x for x in written if self._first[x] < start}, {x for x in written if self._last[x] >= stop}


def fills_slabs(cut: Slicing) -> list[bool]:
    """For each region, whether slice `k` keeps within the `k`th of `count` equal slabs of its buffer, at every size.

    It does if it moves by a slab's length, since the first slice and the last both lie within the buffer.
    """
    return [same(stride * cut.count, x.buffer.length) for x, stride in zip(cut.step.regions, cut.strides())]


def equal_parts(cuts: Sequence[Slicing], count: Dim, shared: Dim) -> list[Parts]:
    """For steps that use what they write in slabs only, and whose counts of slices `count` divides.

    The last few parts are `shared`.
    """
    shares, windows = [], {}
    for cut in cuts:
        pace = exact_quotient(cut.count, count)
        assert pace is not None
        shares.append(Share(0, pace, pace))
        for region, stride in list(zip(cut.step.regions, cut.strides()))[len(cut.step.reads) :]:
            windows[region.buffer] = 0, stride * pace
    own = Parts(count - shared, shares, windows)
    return [own] if same(shared, 0) else [own, Parts(shared, shares, windows, own.count)]


def join(cuts: Sequence[Slicing], forms: Sequence[Parts], before: set[Buffer], after: set[Buffer]) -> Step:
    """Buffers that are used neither `before` nor `after` become each part's temporaries, and shrink to its window."""
    outside = before | after
    reads: list[Region] = []
    writes: list[Region] = []
    written: set[Buffer] = set()
    for cut in cuts:
        reads += [x for x in cut.step.reads if x.buffer not in written or x.buffer in before]
        writes += [x for x in cut.step.writes if x.buffer in outside]
        written.update(x.buffer for x in cut.step.writes)
    series, schedules = zip(*[_series(cuts, parts, outside) for parts in forms])
    origins = tuple({origin: None for cut in cuts for origin in cut.step.origins})
    return Step(Chain(series), tuple(reads), tuple(writes), (), schedules, origins)


def _series(cuts: Sequence[Slicing], parts: Parts, outside: Container[Buffer]) -> tuple[Series, Schedule]:
    schedule, walks = Schedule([], {}), []
    stand_ins: dict[tuple[Buffer, str], Buffer] = {}

    def inside(region: Region, stride: Dim) -> Region:
        buffer = region.buffer
        if buffer.counts:
            return region
        first, length = parts.windows.get(buffer, (0, buffer.length))
        key = (
            buffer,
            "" if buffer in parts.windows else formula(stride),
        )  # Readers may cross a buffer at their own pace.
        if key not in stand_ins:
            stand_ins[key] = replace(buffer, length=length)
            if buffer in outside or buffer not in parts.windows:
                schedule.inputs.append(stand_ins[key])
                walks.append(Walk(buffer, first if parts.follows is None else first + parts.follows * stride, stride))
        return region._replace(buffer=stand_ins[key], offset=region.offset - first)

    for cut, (start, stop, pace) in zip(cuts, parts.shares):
        step = cut.cut(start, stop)
        if same(math.prod(step.writes[0].shape), 0):
            continue
        regions = [inside(region, stride * pace) for region, stride in zip(step.regions, cut.strides())]
        reads, writes = regions[: len(step.reads)], regions[len(step.reads) :]
        schedule.steps.append(replace(step, reads=tuple(reads), writes=tuple(writes)))
    return Series(parts.count, tuple(walks), parts.follows is not None), schedule
