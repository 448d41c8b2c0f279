"""Splitting a loop by the samples of its batch, so that a thread can run the whole recurrence without waiting."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from regluon.ir import Dim, same
from regluon.plan.regions import Buffer
from regluon.plan.slicing import Slicing, slicing
from regluon.plan.steps import Chain, Schedule, Series, Step, Walk
from regluon.primitives.control import Scan
from regluon.primitives.views import replaced


class Recurrence(NamedTuple):
    """A loop in which no sample depends on another."""

    step: Step
    samples: int
    cuts: list[list[Slicing]]
    """For each of its inner schedules."""
    axes: list[int | None]
    """For each of the step's regions, the axis of the samples, or None if they all use the whole of it."""

    def chained(self, parts: int) -> Step:
        """The parts differ by a sample at most."""
        size, larger = divmod(self.samples, parts)
        forms = [(larger, 0, size + 1), (parts - larger, larger * (size + 1), size)]
        series, schedules = zip(*[self._series(*form) for form in forms if form[0]])
        step = self.step
        assert isinstance(step.op, Scan)
        return Step(
            Chain(series), step.reads + step.writes[: step.op.carries], step.writes, (), schedules, step.origins
        )

    def _series(self, count: int, first: int, size: int) -> tuple[Series, Schedule]:
        walks, regions = [], []
        for region, axis in zip(self.step.regions, self.axes):
            stride, shape = (
                (0, region.shape) if axis is None else (region.strides[axis], replaced(region.shape, axis, size))
            )
            walks.append(Walk(region.buffer, first * stride, size * stride))
            regions.append(region._replace(buffer=replace(region.buffer), shape=shape))
        inner = tuple(
            replace(schedule, steps=[cut.cut(0, size) for cut in cuts])
            for schedule, cuts in zip(self.step.inner, self.cuts)
        )
        reads, writes = regions[: len(self.step.reads)], regions[len(self.step.reads) :]
        loop = replace(self.step, reads=tuple(reads), writes=tuple(writes), inner=inner)
        return Series(count, tuple(walks)), Schedule([x.buffer for x in regions], {}, [], [loop])


def recurrence(step: Step) -> Recurrence | None:
    """None unless the step is such a loop, with the samples along the first axis of all that its body computes."""
    op = step.op
    if type(op) is not Scan or not op.carries or not step.writes[0].shape:
        return None
    samples, (body, _) = step.writes[0].shape[0], step.inner
    cuts = [[slicing(inner, 0) for inner in schedule.steps] for schedule in step.inner]
    if not isinstance(samples, int) or not all(cut and same(cut.count, samples) for part in cuts for cut in part):
        return None
    sliced = [list(filter(None, part)) for part in cuts]
    paces = _paces(sliced[0], samples)
    if paces is None:
        return None
    axes: list[int | None] = []
    for at, (region, (buffer, axis)) in enumerate(zip(step.regions, _seen(op, body), strict=True)):
        pace, has_samples = paces.get(buffer), len(region.shape) > axis and same(region.shape[axis], samples)
        if at < len(step.reads) and (pace is None or same(pace, 0)):
            axes.append(None)
        elif has_samples and (pace is None or same(pace, region.strides[axis])):
            axes.append(axis)
        else:
            return None
    return Recurrence(step, samples, sliced, axes)


def _seen(op: Scan, body: Schedule) -> list[tuple[Buffer, int]]:
    """For each region of the loop's step: the body's buffer for it, and which of its axes is the body's first."""
    carries, captured = op.carries, op.carries + op.sequences
    groups = [
        (body.inputs[carries:captured], 1),
        (body.inputs[captured:] + body.inputs[:carries], 0),
        (body.outputs[carries:], 1),
        (body.outputs[:carries], 0),
    ]
    return [(buffer, axis) for buffers, axis in groups for buffer in buffers]


def _paces(cuts: Sequence[Slicing], samples: int) -> dict[Buffer, Dim] | None:
    """How far apart the samples lie in each buffer. None if steps disagree, or if a sample could see another's."""
    paces: dict[Buffer, Dim] = {}
    for cut in cuts:
        for at, (region, stride) in enumerate(zip(cut.step.regions, cut.strides())):
            buffer = region.buffer
            is_slab = at < len(cut.step.reads) or same(stride * samples, buffer.length)
            can_move = buffer.constant is None or same(stride, 0)
            if not (is_slab and can_move and same(paces.setdefault(buffer, stride), stride)):
                return None
    return paces
