"""Rough costs for choosing between plans, in nanoseconds of one core. They are constants, so that choices repeat."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from regluon.cpu.nest import TINY_WORK
from regluon.cpu.product import SHARING
from regluon.ir import Dim, ceil_div, hint, same
from regluon.plan.regions import Buffer
from regluon.plan.slicing import Slicing
from regluon.plan.steps import Border, Chain, Step
from regluon.primitives.elementwise import maximum, minimum
from regluon.primitives.lowered import Fused, PanelProduct, SlidingProducer
from regluon.primitives.reduction import Reduce
from regluon.primitives.tiled import TileConv

MULTIPLY_ADD, CACHED_BYTE = 0.01, 0.012
CACHES = (640 << 10, 0.012), (4 << 20, 0.03)
"""The bytes of activations that a core's second- and third-level caches hold, and what each further byte adds."""
RESIDENT_BYTES = 1 << 20
RESIDENT_WEIGHT, STREAMED_WEIGHT = 0.004, 0.02
"""To read a byte of weights once more, if those of the whole plan are within RESIDENT_BYTES, and if they are not."""
CALL, BARRIER = 150, 1000
LEAST_SHARED, LEAST_CHAINED = 3_000, 30_000
UNEVENNESS = 0.06
"""The share of its last task's time for which a thread waits on the others."""


def work(step: Step) -> float:
    """With all operands in the cache."""
    if isinstance(step.op, Border | Chain):
        return 0
    products = 0
    for node in step.op.body.nodes if isinstance(step.op, Fused) else ():
        if isinstance(node.op, PanelProduct):
            products = hint(node.size) * math.prod(map(hint, node.inputs[0].shape[node.ndim :]))
        elif isinstance(node.op, SlidingProducer):
            products = hint(node.size) * hint(node.inputs[1].size) // max(hint(node.shape[-1]), 1)
        elif isinstance(node.op, TileConv):
            products = hint(node.size * node.inputs[0].shape[-1]) * node.op.method.places // node.op.method.tile**2
    return products * MULTIPLY_ADD + sum(map(hint, step.footprints)) * CACHED_BYTE


def misses(size: float, parts: int) -> float:
    """What it adds to go through `size` bytes in equal parts, of which a cache holds one at a time."""
    return sum(max(size - capacity * parts, 0) * cost for capacity, cost in CACHES)


def bytes_read(step: Step) -> dict[Buffer, int]:
    return {region.buffer: hint(size) for region, size in zip(step.reads, step.footprints)}


def bytes_written(step: Step) -> int:
    return sum(map(hint, step.footprints[len(step.reads) :]))


class Load(NamedTuple):
    """What a step that can be cut into slices asks of the machine."""

    work: float
    divided: int
    """The bytes that the slices divide between them."""
    common: int
    """The bytes that each of them reads."""

    @staticmethod
    def of(cut: Slicing) -> Load:
        step, strides = cut.step, () if isinstance(cut.step.op, Border) else cut.strides()
        sizes = [(hint(size), same(stride, 0)) for size, stride in zip(step.footprints, strides)]
        return Load(
            work(step), sum(size for size, stays in sizes if not stays), sum(size for size, stays in sizes if stays)
        )


def may_divide(cut: Slicing, parts: int) -> bool:
    """A tiny sum adds in another order, and results must not depend on how a plan is divided."""
    op = cut.step.op
    if not isinstance(op, Fused) or all(
        x.op.combine in (maximum, minimum) for x in op.body.nodes if isinstance(x.op, Reduce)
    ):
        return True
    return not TINY_WORK <= hint(math.prod(op.shape)) < TINY_WORK * parts


def left_over(count: Dim, threads: int) -> Dim:
    """How many of a chain's parts are too few for a thread each, and so run in turn, with their steps shared."""
    rest = count % threads
    return rest if not isinstance(rest, int) or 2 * rest <= threads else 0


class Model:
    """Times are summed over all the threads, idle or not."""

    def __init__(self, steps: Sequence[Step], threads: int) -> None:
        written = {x.buffer for step in steps for x in step.writes}
        given = {x: size for step in steps[1:] for x, size in bytes_read(step).items() if x not in written}
        self.threads = threads
        self.weight = RESIDENT_WEIGHT if sum(given.values()) <= RESIDENT_BYTES else STREAMED_WEIGHT
        self.barrier = BARRIER * threads * math.log2(threads)

    def toll(self, crossing: int) -> float:
        """For starting or ending a chain, where this many bytes pass. The two make one barrier."""
        return self.barrier / 2 + CALL + 2 * misses(crossing, self.threads)

    def shared(self, time: float) -> float:
        """For a step that all the threads do together."""
        return time * self.threads if time < LEAST_SHARED else time * (1 + UNEVENNESS / 2) + self.barrier

    def spread(self, time: float, count: Dim) -> float:
        """For parts that take `time` in all."""
        rest, each = hint(left_over(count, self.threads)), time / hint(count)
        rounds = ceil_div(hint(count) - rest, self.threads)
        in_turn = rest * self.shared(each)
        return in_turn + (rounds + UNEVENNESS * (rounds > 0 and self.threads > 1)) * each * self.threads

    def alone(self, load: Load) -> float:
        """For the step outside any chain."""
        time, divided, common = load
        readers = self.threads if common < SHARING * divided else 1
        return self.shared(time + misses(divided, self.threads) + common * readers * self.weight + CALL)

    def extra_costs(self, cut: Slicing, counts: Sequence[Dim]) -> Iterator[tuple[Dim, float]]:
        """Each count of parts, and what the step costs in such a chain beyond what it costs alone."""
        time, divided, common = load = Load.of(cut)
        alone = self.alone(load)
        for count in counts:
            if 2 * (parts := hint(count)) > max(self.threads, 2):
                total = time + misses(divided, parts) + parts * (common * self.weight + CALL)
                yield count, self.spread(total, count) - alone
