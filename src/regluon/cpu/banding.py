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
from regluon.plan.regions import Buffer
from regluon.plan.slicing import Slicing
from regluon.plan.steps import Border, Schedule, Step

MOST_STEPS = 7
MOST_BANDS = 128
LEAST_GAIN = 0.03


class _Option(NamedTuple):
    """A chain that could start at some step, or with no cuts, none."""

    saving: float
    cuts: Sequence[Slicing] = ()
    height: int = 0


def chain_bands(schedule: Schedule, threads: int) -> Schedule:
    """Take the stretches, and the height of band for each, that save the most in all."""
    steps, model, uses = schedule.steps, costs.Model(schedule.steps, threads), Uses(schedule)
    cut_at = functools.cache(lambda at: None if schedule.overwrites_in(steps[at]) else by_rows(steps[at]))
    best = [_Option(0)] * (len(steps) + 1)  # Each saving includes those of the steps that follow.
    for start in reversed(range(len(steps))):
        best[start] = _Option(best[start + 1].saving)
        if 2 * sum(hint(x.bytes_touched) for x in steps[start].writes) > costs.CACHES[0][0] * threads:
            run = list(itertools.takewhile(bool, map(cut_at, range(len(steps))[start : start + MOST_STEPS])))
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


def _options(run: Sequence[Slicing], start: int, uses: Uses, model: costs.Model) -> Iterator[_Option]:
    """The chains that keep the first step's results to themselves."""
    capacity = costs.CACHES[0][0]
    for length in range(2, len(run) + 1):
        cuts, outside = run[:length], set.union(*uses.around(start, start + length))
        first, last = ({x.buffer for x in cuts[at].step.writes} for at in (0, -1))
        if first & outside or not last & outside or isinstance(cuts[-1].step.op, Border):
            continue
        alone = sum(map(model.alone, cuts))
        rounds = ceil_div(max(costs.traffic(cut)[0] for cut in cuts), capacity * model.threads)
        counts = (min(n * model.threads, MOST_BANDS) for n in (ceil_div(rounds, 2), rounds, 2 * rounds))
        for height in sorted({ceil_div(int(cuts[-1].count), count) for count in counts}):
            if (cost := _cost(cuts, outside, height, model)) < alone * (1 - LEAST_GAIN):
                yield _Option(alone - cost, cuts, height)


def _cost(cuts: Sequence[Slicing], outside: set[Buffer], height: int, model: costs.Model) -> float:
    """As if every band were like the middle one."""
    count = ceil_div(int(cuts[-1].count), height)
    middle = band(cuts, outside, height, (count - 1) // 2)
    if count < 2 or not middle or not all(costs.may_divide(cut, count) for cut in cuts):
        return float("inf")
    own = {x.buffer for cut in cuts for x in cut.step.writes} - outside
    traffics = list(map(costs.traffic, cuts))
    weight = costs.RESIDENT_WEIGHT if 2 * sum(x[1] for x in traffics) <= costs.CACHES[0][0] else costs.STREAMED_WEIGHT
    total = 0.0
    for cut, (divided, common), slices in zip(cuts, traffics, middle.slices):
        repeats = len(slices) * count / int(cut.count)
        near = min(sum(hint(x.bytes_touched) for x in cut.step.regions if x.buffer in own) / max(divided, 1), 1)
        total += repeats * (costs.work(cut.step) + (1 - near) * costs.misses(divided, model.threads))
        total += near * costs.misses(divided * repeats, count) + count * (common * weight + costs.CALL)
    return ceil_div(count, model.threads) * model.threads * total / count + model.barrier
