"""Cutting consecutive steps into bands of rows. Rows that two bands both read are computed by both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from regluon.ir import ceil_div
from regluon.plan.chains import Parts, Share
from regluon.plan.regions import Buffer, Region
from regluon.plan.slicing import Slicing, slicing
from regluon.plan.steps import Border, Step


class Band(NamedTuple):
    slices: list[range]
    """Of each step."""
    windows: dict[Buffer, range]
    """The elements that it uses of each buffer that the steps write."""


def by_rows(step: Step) -> Slicing | None:
    """Along the first axis that is longer than 1. None where sizes are symbolic, since edge bands differ with them."""
    if not step.writes or not all(isinstance(n, int) for x in step.regions for n in (x.offset, *x.shape, *x.strides)):
        return None
    shape = getattr(step.op, "shape", step.writes[0].shape)
    cut = slicing(step, next((axis for axis, size in enumerate(shape) if size != 1), 0))
    if not cut or not math.prod(shape):
        return None
    return cut if all(stride > 0 for stride in cut.strides()[len(step.reads) :]) else None


def band(cuts: Sequence[Slicing], outside: set[Buffer], height: int, number: int) -> Band | None:
    """The band that has these `height` slices of the last step. None if it needs what another has to write."""
    written = {x.buffer for cut in cuts for x in cut.step.writes}
    found, total = Band([], {}), int(cuts[-1].count)
    wanted: dict[Buffer, range] = {}
    for cut in reversed(cuts):
        count, reads = int(cut.count), len(cut.step.reads)
        slices = range(0)
        for region, stride in zip(cut.regions(0, 1)[reads:], cut.strides()[reads:]):
            if elements := wanted.get(region.buffer):
                own = _extent(region)
                first, stop = (elements.start - own.stop) // stride + 1, ceil_div(elements.stop - own.start, stride)
                slices = _hull(slices, range(max(first, 0), min(stop, count)))
        if any(x.buffer in outside for x in cut.step.writes):
            share = range(*(min((number + k) * height * count // total, count) for k in (0, 1)))
            if _hull(slices, share) != share:
                return None
            slices = share
        found.slices.insert(0, slices)
        for at, region in enumerate(cut.regions(slices.start, slices.stop) if slices else ()):
            if region.buffer in written:
                for extents in (found.windows, wanted) if at < reads else (found.windows,):
                    extents[region.buffer] = _hull(extents.get(region.buffer, range(0)), _extent(region))
    return found


def in_bands(cuts: Sequence[Slicing], outside: set[Buffer], height: int) -> list[Parts] | None:
    """All the bands, with those that are alike taken together. None if two would meet in a buffer."""
    runs: list[list[Band]] = []
    reached: dict[Buffer, int] = {}
    for number in range(ceil_div(int(cuts[-1].count), height)):
        if not (new := band(cuts, outside, height, number)):
            return None
        for buffer in outside.intersection(new.windows):
            if new.windows[buffer].start < reached.get(buffer, 0):
                return None
            reached[buffer] = new.windows[buffer].stop
        if runs and _continues(cuts, runs[-1], new):
            runs[-1].append(new)
        else:
            runs.append([new])
    return [
        Parts(
            len(run),
            [Share(x.start, x.stop, pace) for x, pace in zip(run[0].slices, _paces(run[0], run[len(run) > 1]))],
            {buffer: (window.start, len(window)) for buffer, window in run[0].windows.items()},
        )
        for run in runs
    ]


def _continues(cuts: Sequence[Slicing], run: list[Band], new: Band) -> bool:
    keeps_pace = len(run) == 1 or _paces(run[0], run[1]) == _paces(run[-1], new)
    return keeps_pace and _form(cuts, run[0]) == _form(cuts, new)


def _paces(first: Band, second: Band) -> list[int]:
    return [b.start - a.start for a, b in zip(first.slices, second.slices)]


def _form(cuts: Sequence[Slicing], one: Band) -> list[object]:
    """All that its schedule depends on."""
    form: list[object] = [len(window) for window in one.windows.values()]
    for cut, slices in zip(cuts, one.slices):
        for region in cut.regions(slices.start, slices.stop) if slices else ():
            form += region.shape, region.buffer in one.windows and region.offset - one.windows[region.buffer].start
        form.append(isinstance(op := cut.step.op, Border) and cut.border(op, slices.start, slices.stop))
    return form


def _extent(region: Region) -> range:
    reaches = [(size - 1) * stride for size, stride in zip(region.shape, region.strides)]
    low, high = (region.offset + sum(side(x, 0) for x in reaches) for side in (min, max))
    return range(low, high + 1)


def _hull(a: range, b: range) -> range:
    return range(min(a.start, b.start), max(a.stop, b.stop)) if a and b else a or b or range(0)
