"""What a cached graph compiled to, as plain data for tools that show it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from regluon.cpu.selection import describe
from regluon.ir import Value, evaluate
from regluon.ir.rewrite import subgraphs
from regluon.plan.regions import Buffer
from regluon.plan.steps import Schedule
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.matmul import MatMul
from regluon.runtime.cached_graph import CachedGraph
from regluon.runtime.native import Native
from regluon.runtime.storage import Tensor


class PlannedStep(NamedTuple):
    name: str
    """As in a profile."""
    reads: tuple[int, ...]
    """The positions of the steps whose results it reads."""
    depth: int
    """How many loops and branches it lies in."""


class Temporary(NamedTuple):
    """Bytes of the arena, and the positions of the first and the last step that use them."""

    offset: int
    size: int
    first: int
    last: int


class PlanView(NamedTuple):
    steps: list[PlannedStep]
    temporaries: list[Temporary]
    """Those of the outermost steps. A loop's own lie above them."""
    arena_size: int


def view_plan(graph: CachedGraph, data: Sequence[Tensor], parameters: Sequence[Tensor]) -> PlanView | None:
    """The plan that predicts from these inputs, or None if the graph is interpreted."""
    routine = graph._bind(data, parameters, False, None)[0].forward
    if not isinstance(routine, Native):
        return None
    plan, sizes = routine.table.plan, routine.sizes
    steps: list[PlannedStep] = []
    positions = _list_steps(plan.schedule, steps, 0)
    lives = plan.lifetimes[plan.schedule]
    temporaries = [
        Temporary(
            offset,
            evaluate(buffer.length, sizes) * buffer.dtype.itemsize,
            positions[lives.first[buffer]],
            positions[lives.last[buffer] + 1] - 1,
        )
        for buffer, offset in lives.layout(sizes).offsets.items()
    ]
    return PlanView(steps, temporaries, routine.table.arena_size)


def _list_steps(schedule: Schedule, listed: list[PlannedStep], depth: int) -> list[int]:
    """Append the steps, each before its inner ones. Returns their positions, and the one after the last."""
    writers: dict[Buffer, list[int]] = defaultdict(list)
    positions = []
    for step in schedule.steps:
        positions.append(len(listed))
        reads = {writer for region in step.reads for writer in writers[region.buffer]}
        listed.append(PlannedStep(describe(step), tuple(sorted(reads)), depth))
        for region in step.writes:
            writers[region.buffer].append(positions[-1])
        for inner in step.inner:
            _list_steps(inner, listed, depth + 1)
    return [*positions, len(listed)]


def product_flops(nodes: Iterable[Value]) -> int:
    """The additions and multiplications in matrix products and convolutions, done the direct way."""
    total = 0
    for node in nodes:
        if isinstance(node.op, MatMul):
            total += 2 * node.size * node.inputs[0].shape[-1]
        elif isinstance(node.op, Conv | ConvData):
            filtered = node if isinstance(node.op, Conv) else node.inputs[0]
            total += 2 * filtered.size * math.prod(node.inputs[1].shape[:-1])
        elif inner := subgraphs(node.op):
            total += getattr(node.op, "length", 1) * max(product_flops(graph.nodes) for graph in inner.values())
    return total
