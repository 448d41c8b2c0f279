"""Choosing which steps to chain over groups of images, so that activations stay in the cache and threads apart."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from regluon.cpu import costs
from regluon.cpu.banding import chain_bands
from regluon.ir import Dim, hint
from regluon.ir.dims import formula
from regluon.plan.chains import Uses, equal_parts, fills_slabs, join
from regluon.plan.recurrences import recurrence
from regluon.plan.regions import Buffer
from regluon.plan.slicing import Slicing, slicing
from regluon.plan.steps import Schedule, Step
from regluon.primitives.control import Scan

MOST_PARTS = 512
FEWEST_SAMPLES = 2
LONGEST_STRAND = 2e8
"""In nanoseconds. A signal is not handled until a strand ends."""
LOOKAHEAD = 3
"""What this many steps read of earlier results is taken to be what a break before them sends through memory."""


def chain_steps(schedule: Schedule, threads: int) -> Schedule:
    """Split loops by their samples. Chain over images, and then over bands of rows, within and between those."""
    schedule = replace(schedule, steps=[_split_loop(step, threads) or step for step in schedule.steps])
    steps = schedule.steps
    if len(steps) < 2 or sum(map(costs.work, steps)) < costs.LEAST_CHAINED:
        return schedule
    cuts = [None if schedule.overwrites_in(step) else _by_images(step) for step in steps]
    chained, uses = list[Step](), Uses(schedule)
    for start, stop, count in _stretches(steps, cuts, threads):
        if count is None or stop - start < 2:
            chained += steps[start:stop]
            continue
        members = list(filter(None, cuts[start:stop]))
        forms = equal_parts(members, count, costs.left_over(count, threads))
        chain = join(members, forms, *uses.around(start, stop))
        inner = (chain_bands(part, 1 if form.follows is None else threads) for part, form in zip(chain.inner, forms))
        chained.append(replace(chain, inner=tuple(inner)))
    return chain_bands(replace(schedule, steps=chained), threads)


def _split_loop(step: Step, threads: int) -> Step | None:
    loop = recurrence(step) if threads > 1 else None
    if not (loop and isinstance(step.op, Scan)):
        return None
    parts, (body, _), turns = min(threads, loop.samples // FEWEST_SAMPLES), loop.cuts, hint(step.op.length)
    if 2 * parts <= threads or not all(costs.may_divide(cut, parts) for cut in body):
        return None
    model = costs.Model([step, *step.inner[0].steps], threads)
    change = turns * sum(extra for cut in body for _, extra in model.extra_costs(cut, [parts]))
    is_brief = turns * sum(costs.work(cut.step) for cut in body) <= LONGEST_STRAND * parts
    return loop.chained(parts) if is_brief and change + 2 * model.toll(0) < 0 else None


def _by_images(step: Step) -> Slicing | None:
    shape = step.writes[0].shape if step.writes else ()
    cut = slicing(step, 0) if shape and hint(shape[0]) > 1 else None
    return cut if cut and _crossed(cut).isdisjoint(x.buffer for x in step.writes) else None


def _crossed(cut: Slicing) -> set[Buffer]:
    """The buffers in which a slice leaves its own slab."""
    return {x.buffer for x, fits in zip(cut.step.regions, fills_slabs(cut)) if not fits}


def _part_counts(cut: Slicing) -> list[Dim]:
    total = cut.count
    counts: list[Dim] = []
    if isinstance(total, int):
        counts += [count for count in range(2, min(total, MOST_PARTS) + 1) if total % count == 0]
    elif len(total.terms) == 1:
        counts += [total.symbols[atom] for atom in total.terms[0][0]]
    return [count for count in counts if costs.may_divide(cut, hint(count))]


def _stretches(steps: list[Step], cuts: list[Slicing | None], threads: int) -> Iterator[tuple[int, int, Dim | None]]:
    """The cheapest division of the steps, by Viterbi's method: each stretch, and a chain's count of parts."""
    if not any(all(pair) for pair in itertools.pairwise(cuts)):
        return iter([(0, len(steps), None)])
    model, counts = costs.Model(steps, threads), dict[str, Dim]()
    best: dict[str, float] = {"": 0}
    """For each count of parts, and for none, the least cost of the steps so far if the last runs that way."""
    origins: list[dict[str, str | None]] = []
    """For each step and way: the way of the step before, or None if it goes on with that step's chain."""
    for cut, must_break, crossing in zip(cuts, _breaks(cuts), _crossings(steps)):
        toll = model.toll(crossing)
        leader = min(best, key=best.__getitem__)
        ending = min(best, key=lambda way: best[way] + toll * bool(way))
        following = {"": best[ending] + toll * bool(ending)}
        origins.append({"": ending})
        for count, extra in model.extra_costs(cut, _part_counts(cut)) if cut else ():
            counts[way := formula(count)] = count
            goes_on = not must_break and best.get(way, math.inf) <= best[leader] + toll
            following[way] = (best[way] if goes_on else best[leader] + toll) + extra
            origins[-1][way] = None if goes_on else leader
        best = following
    toll = model.toll(costs.bytes_written(steps[-1]))
    way, stop, found = min(best, key=lambda way: best[way] + toll * bool(way)), len(steps), []
    for at in reversed(range(len(steps))):
        if (before := origins[at][way]) is not None:
            found.append((at, stop, counts.get(way)))
            way, stop = before, at
    return reversed(found)


def _breaks(cuts: list[Slicing | None]) -> Iterator[bool]:
    """Whether a chain must end before each step: no part may read across the slabs of a buffer that one writes."""
    written, crossed = set[Buffer](), set[Buffer]()
    for cut in cuts:
        writes, crosses = ({x.buffer for x in cut.step.writes}, _crossed(cut)) if cut else (set(), set())
        must_break = not cut or bool(crosses & written or writes & crossed)
        yield must_break
        written, crossed = (writes, crosses) if must_break else (written | writes, crossed | crosses)


def _crossings(steps: list[Step]) -> Iterator[int]:
    reads = list(map(costs.bytes_read, steps))
    written: set[Buffer] = set()
    for at, step in enumerate(steps):
        wanted = dict(itertools.chain.from_iterable(x.items() for x in reads[at : at + LOOKAHEAD]))
        yield sum(size for buffer, size in wanted.items() if buffer in written)
        written.update(x.buffer for x in step.writes)
