"""Choosing which steps to chain over bands of rows, where one image's activations do not fit in the cache."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from regluon.cpu import costs
from regluon.ir import ceil_div, hint
from regluon.plan.bands import band, by_rows, in_bands
from regluon.plan.chains import Uses, join
from regluon.plan.slicing import Slicing
from regluon.plan.steps import Border, Schedule, Step

MOST_STEPS = 7
MOST_BANDS = 128
LEAST_GAIN = 0.03


class _Member(NamedTuple):
    cut: Slicing
    load: costs.Load
    alone: float


class _Option(NamedTuple):
    """A chain that could start at some step, or with no cuts, none."""

    saving: float
    cuts: Sequence[Slicing] = ()
    height: int = 0


def chain_bands(schedule: Schedule, threads: int) -> Schedule:
    """Take the stretches, and the height of band for each, that save the most in all."""
    steps, model, uses = schedule.steps, costs.Model(schedule.steps, threads), Uses(schedule)

    @functools.cache
    def member(at: int) -> _Member | None:
        cut = None if schedule.overwrites_in(steps[at]) else by_rows(steps[at])
        return _Member(cut, load := costs.Load.of(cut), model.alone(load)) if cut else None

    best = [_Option(0)] * (len(steps) + 1)  # Each saving includes those of the steps that follow.
    for start in reversed(range(len(steps))):
        best[start] = _Option(best[start + 1].saving)
        if 2 * costs.bytes_written(steps[start]) > costs.CACHES[0][0] * threads:
            run = list(
                filter(None, itertools.takewhile(bool, map(member, range(len(steps))[start : start + MOST_STEPS])))
            )
            for saving, cuts, height in _options(run, start, uses, model):
                if (total := saving + best[start + len(cuts)].saving) > best[start].saving:
                    best[start] = _Option(total, cuts, height)
    chained, start = list[Step](), 0
    while start < len(steps):
        _, cuts, height = best[start]
        before, after = uses.around(start, start + len(cuts))
        forms = in_bands(cuts, before | after, height) if cuts else None
        chained.append(join(cuts, forms, before, after) if forms else steps[start])
        start += len(cuts) if forms else 1
    return replace(schedule, steps=chained)


def _options(run: Sequence[_Member], start: int, uses: Uses, model: costs.Model) -> Iterator[_Option]:
    """The chains that keep the first step's results to themselves."""
    for length in range(2, len(run) + 1):
        cuts, loads, alone = zip(*run[:length])
        outside = set.union(*uses.around(start, start + length))
        first, last = ({x.buffer for x in cuts[at].step.writes} for at in (0, -1))
        if first & outside or not last & outside or isinstance(cuts[-1].step.op, Border):
            continue
        own = {x.buffer for cut in cuts for x in cut.step.writes} - outside
        kept = [
            sum(hint(size) for x, size in zip(cut.step.regions, cut.step.footprints) if x.buffer in own) for cut in cuts
        ]
        rows, goal = int(cuts[-1].count), sum(alone) * (1 - LEAST_GAIN)
        rounds = ceil_div(max(load.divided for load in loads), costs.CACHES[0][0] * model.threads)
        wanted = (min(n * model.threads, MOST_BANDS) for n in (ceil_div(rounds, 2), rounds, 2 * rounds))
        for height in sorted({ceil_div(rows, max(count, 2)) for count in wanted}):
            count = ceil_div(rows, height)
            cost = functools.partial(_cost, loads, kept, count, model)
            if count < 2 or cost([1] * length) >= goal or not all(costs.may_divide(cut, count) for cut in cuts):
                continue
            if middle := band(cuts, outside, height, (count - 1) // 2):  # It stands for all.
                total = cost([len(slices) * count / cut.count for cut, slices in zip(cuts, middle.slices)])
                if total < goal:
                    yield _Option(sum(alone) - total, cuts, height)


def _cost(
    loads: Sequence[costs.Load], kept: Sequence[int], count: int, model: costs.Model, repeats: Sequence[float]
) -> float:
    """Of `count` bands. Each step has some bytes `kept` within the chain, and does its work `repeats` times over."""
    is_resident = 2 * sum(load.common for load in loads) <= costs.CACHES[0][0]
    weight, total = costs.RESIDENT_WEIGHT if is_resident else costs.STREAMED_WEIGHT, 0.0
    for (work, divided, common), own, factor in zip(loads, kept, repeats):
        near = min(own / max(divided, 1), 1)
        total += factor * (work + (1 - near) * costs.misses(divided, model.threads))
        total += near * costs.misses(divided * factor, count) + count * (common * weight + costs.CALL)
    return ceil_div(count, model.threads) * model.threads * total / count + model.barrier
