"""The loops that emitters share. Each is a generator: its caller writes the body, once for each time that it yields."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from regluon.cpu.builder import I32, Builder, Index, Register
from regluon.ir import Dim, ceil_div, hint
from regluon.settings import thread_count

TASK_SIZE = 1 << 14
"""In elements of simple work."""
FEWEST_TASKS = 3
"""Less work than this is done before another core could fetch its share."""
TASKS_PER_THREAD = 4
SEATS_PER_TASK = 16
"""Dealing to this many threads and hearing back takes as long as a task, so a step's best team grows as a root."""


def task_count(work: float) -> int:
    count = int(work // TASK_SIZE)
    if count < FEWEST_TASKS:
        return 1
    team = min(count, math.isqrt(count * SEATS_PER_TASK))
    return team if team < (threads := thread_count()) else min(count // threads, TASKS_PER_THREAD) * threads


def share_out(total: Dim, work_each: float, granule: int = 1) -> int:
    """The number of tasks for `total` items, which are dealt in multiples of `granule`."""
    return max(1, min(task_count(hint(total) * work_each), ceil_div(hint(total), granule)))


def share(task: Register, tasks: Register, total: Index, granule: int = 1) -> tuple[Register, Register]:
    """Where a task's items start and stop. Shares are even, so that the steps of a plan split at the same places."""
    granules = (task.builder.index(total) + (granule - 1)) / granule
    start, stop = (((task + k) * granules / tasks * granule).min(total) for k in (0, 1))
    return start, stop


def dot(indices: Sequence[Index], strides: Sequence[Index]) -> Index:
    return sum(
        index * stride for index, stride in zip(indices, strides) if not _is_zero(index) and not _is_zero(stride)
    )


def _is_zero(number: Index) -> bool:
    return isinstance(number, int) and number == 0


def unravel(position: Register, lengths: Sequence[Index]) -> list[Register]:
    indices = []
    for length in lengths[:0:-1]:
        outer = position / length
        indices.append(position - outer * length)
        position = outer
    return [position, *indices[::-1]] if lengths else []


def runs(
    b: Builder, lengths: Sequence[Index], start: Index, stop: Index
) -> Iterator[tuple[list[Register], Register, Register]]:
    """Positions `start` to `stop` of a row-major grid, a stretch of its last axis at a time.

    Yields the indices along the other axes, and where the stretch starts and stops.
    """
    start = b.index(start)
    with b.when(start < stop):
        if len(lengths) == 1:
            yield [], start, b.index(stop)
            return
        *counters, column = [b.variable(index) for index in unravel(start, lengths)]
        left = b.variable(stop - start)
        with b.forever() as done:
            indices, first = [counter.get() for counter in counters], column.get()
            last = (first + left.get()).min(lengths[-1])
            yield indices, first, last
            left.set(left.get() - (last - first))
            b.jump_if(left.get() <= 0, done)
            column.set(0)
            carry: Index = 1  # Count up as an odometer does, which needs no division.
            for counter, index, length in list(zip(counters, indices, lengths))[:0:-1]:
                wraps = (index + carry).equals(length)
                counter.set(wraps.select(0, index + carry))
                carry = wraps.select(1, 0)
            counters[0].set(indices[0] + carry)


def lane_mask(b: Builder, count: Register, lanes: int) -> Register:
    """The first `count` lanes."""
    return b.vector(I32, range(lanes)) < count.convert("trunc", I32).splat(lanes)


def vectors(
    b: Builder, start: Index, stop: Index, lanes: int, ragged: bool
) -> Iterator[tuple[Register, Register | None]]:
    """Whole vectors from `start`, and then, if `ragged`, the rest under a mask. Yields the position and the mask."""
    stop = b.index(stop)
    whole = stop - ((stop - start) & (lanes - 1)) if ragged else stop
    with b.loop(start, whole, lanes) as position:
        yield position, None
    if ragged:
        with b.when(whole < stop):
            yield whole, lane_mask(b, stop - whole, lanes)
