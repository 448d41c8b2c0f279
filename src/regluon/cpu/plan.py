"""Compiled plans: a schedule with its kernels, and the table that the driver walks for each set of sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from regluon import settings
from regluon.cpu import driver, jit
from regluon.cpu.driver import ARENA, COMPUTE, JUMP_IF_EQUAL, JUMP_UNLESS, RETURN, RUN, ZERO
from regluon.cpu.launch import Launch
from regluon.cpu.selection import select_kernel
from regluon.cpu.target import Target
from regluon.ir import Expr, Sizes, evaluate
from regluon.plan.checker import check_plan
from regluon.plan.memory import Lifetimes, aligned
from regluon.plan.regions import Buffer, Region
from regluon.plan.steps import Border, Schedule, Step
from regluon.primitives.control import Cond, Scan, While

Address = tuple[int, int]
"""A register, and bytes past the address in it."""


class CompiledStep:
    def __init__(self, launch: Launch, target: Target) -> None:
        self.launch = launch
        self.kernels = [jit.load(launch.spec, target)]
        self.words: list[Any] = [RUN, 0, self.kernels[0].address, launch.tasks, *launch.arguments.items]
        self.symbolic: list[tuple[int, Expr]] = []
        self.regions: list[tuple[int, Region]] = []
        for at, item in enumerate(self.words):
            if isinstance(item, Expr):
                self.symbolic.append((at, item))
            elif isinstance(item, Region):
                self.regions.append((at, item))
            elif hasattr(item, "emit"):
                self.kernels.append(jit.load(item, target))
                self.words[at] = self.kernels[-1].address


def _all_schedules(schedule: Schedule) -> Iterator[Schedule]:
    yield schedule
    for step in schedule.steps:
        for inner in step.inner:
            yield from _all_schedules(inner)


class Plan:
    """For every size. It holds no address of an input or an output."""

    def __init__(self, schedule: Schedule, target: Target) -> None:
        self.schedule, self.target = schedule, target
        self.lifetimes = {inner: Lifetimes(inner) for inner in _all_schedules(schedule)}
        steps = [step for inner in self.lifetimes for step in inner.steps]
        launches = {step: select_kernel(step, target) for step in steps}
        self.compiled = {step: CompiledStep(launch, target) for step, launch in launches.items() if launch}
        self.constants, self.constant_offsets = _gather_constants([x.buffer for step in steps for x in step.reads])
        self.is_checked = False

    def table(self, sizes: Sizes) -> Table:
        table = _Assembler(self, sizes, not self.is_checked or settings.debugging("verify")).finish()
        self.is_checked = True
        return table


def _gather_constants(buffers: Sequence[Buffer]) -> tuple[np.ndarray, dict[Buffer, int]]:
    pool, offsets = bytearray(), {}
    for buffer in buffers:
        if buffer.constant is not None and buffer not in offsets:
            offsets[buffer] = len(pool)
            pool += buffer.constant.tobytes() + bytes(-buffer.constant.nbytes % 8)
    return np.frombuffer(pool, np.uint8).copy(), offsets


@dataclass(frozen=True)
class Table:
    """A plan at one set of sizes. A call's arrays are the inputs, the outputs, the plan's constants, and an arena."""

    plan: Plan
    words: np.ndarray
    arena_size: int
    steps: dict[int, Step]
    """Each step, by the position that follows its instruction."""
    host_steps: list[tuple[Step, Mapping[Buffer, Address]]]


class _Assembler:
    def __init__(self, plan: Plan, sizes: Sizes, checks: bool) -> None:
        self.plan, self.sizes, self.checks = plan, sizes, checks
        self.words = driver.header(0)
        self.steps: dict[int, Step] = {}
        self.host_steps: list[tuple[Step, Mapping[Buffer, Address]]] = []
        self.known: dict[Any, int] = {}
        self.cost = self.arena_size = 0
        self.runs_backward = False
        schedule = plan.schedule
        self.constants_register = driver.FIRST_ARRAY + len(schedule.inputs) + len(schedule.outputs)
        self.register_count = self.constants_register + 2
        self._schedule(schedule, [(register, 0) for register in range(driver.FIRST_ARRAY, self.constants_register)], 0)
        self._emit(RETURN, driver.FINISHED)

    def finish(self) -> Table:
        self.words[0] = aligned(8 * self.register_count)
        size = 64 + self.words[0] + self.arena_size
        if size >= 1 << 62 or max(self.words) >= 1 << 63:
            raise MemoryError("the arrays of this call are too large to address")
        return Table(self.plan, np.array(self.words, np.int64), size, self.steps, self.host_steps)

    def _value(self, dim: Any) -> int:
        if type(dim) is not Expr:
            return dim
        if dim.terms not in self.known:
            self.known[dim.terms] = evaluate(dim, self.sizes)
        return self.known[dim.terms]

    def _emit(self, opcode: int, *operands: int) -> int:
        position = len(self.words)
        self.words += [opcode, position + 2 + len(operands), *operands]
        return position

    def _land(self, jump: int) -> None:
        self.words[jump + 2] = len(self.words)

    def _set(self, base: int, offset: int, register: int | None = None) -> int:
        """Put a sum in a register, which is a new one by default."""
        if register is None:
            register, self.register_count = self.register_count, self.register_count + 1
        self._emit(COMPUTE, register, base, offset, ZERO, 0)
        return register

    def _schedule(self, schedule: Schedule, external: Sequence[Address], floor: int) -> None:
        """Temporaries lie from `floor` up in the arena, and those of inner schedules above them."""
        layout = self.plan.lifetimes[schedule].layout(self.sizes)
        if self.checks:
            check_plan(schedule, layout.offsets, layout.size, self.sizes)
        homes = {buffer: (self.constants_register, offset) for buffer, offset in self.plan.constant_offsets.items()}
        homes.update({buffer: (ARENA, floor + offset) for buffer, offset in layout.offsets.items()})
        homes.update(zip((*schedule.inputs, *schedule.outputs), external, strict=True))
        floor += layout.size
        self.arena_size = max(self.arena_size, floor)

        def locate(region: Region) -> Address:
            register, offset = homes[region.buffer]
            return register, offset + self._value(region.offset) * region.buffer.dtype.itemsize

        for step in schedule.steps:
            if step in self.plan.compiled:
                self._run(step, locate)
            elif isinstance(step.op, Scan):
                self._loop(step.op, step, locate, floor)
            elif isinstance(step.op, Cond):
                self._branch(step, locate, floor)
            else:
                self._emit(RETURN, driver.FIRST_HOST_STEP + len(self.host_steps))
                self.host_steps.append((step, homes))
                self.steps[len(self.words)] = step

    def _run(self, step: Step, locate: Callable[[Region], Address]) -> None:
        compiled = self.plan.compiled[step]
        if not any(math.prod(map(self._value, written.shape)) for written in step.writes):
            return
        words = compiled.words.copy()
        for at, dim in compiled.symbolic:
            words[at] = self._value(dim)
        for at, region in compiled.regions:
            words[at : at + 2] = locate(region)
        words[1] = len(self.words) + len(words)
        self.cost += self._value(compiled.launch.flops) + 10_000 * words[3]
        if words[3] > 1 and not isinstance(step.op, Border):
            # Start where the step before ended, with what is still in the cache.
            self.runs_backward = not (self.runs_backward or compiled.launch.has_direction)
            words[3] *= -1 if self.runs_backward else 1
        self.words += words
        self.steps[len(self.words)] = step

    def _loop(self, op: Scan, step: Step, locate: Callable[[Region], Address], floor: int) -> None:
        length, (body, settle) = self._value(op.length), step.inner
        carries, spares = step.writes[: op.carries], step.writes[len(step.writes) - op.carries :]
        stacked = [*step.reads[: op.sequences], *step.writes[op.carries : len(step.writes) - op.carries]]
        current, following = ([self._set(*locate(region)) for region in side] for side in (carries, spares))
        rows, swap = [self._set(ZERO, 0) for _ in stacked], self._set(ZERO, 0)
        counter, cost = self._set(ZERO, length - 1 if op.reverse else 0), self.cost

        exits = [top := self._emit(JUMP_IF_EQUAL, 0, counter, -1 if op.reverse else length, 0)]
        if isinstance(op, While):
            exits.append(self._emit(JUMP_UNLESS, 0, current[0], 0))
        for row, region in zip(rows, stacked):
            self._emit(
                COMPUTE, row, *locate(region), counter, self._value(region.strides[0]) * region.buffer.dtype.itemsize
            )
        inputs = [(register, 0) for register in (*current, *rows[: op.sequences])] + list(
            map(locate, step.reads[op.sequences :])
        )
        self._schedule(body, inputs + [(register, 0) for register in (*following, *rows[op.sequences :])], floor)
        for a, b in zip(current, following):
            for source, register in (a, swap), (b, a), (swap, b):
                self._set(source, 0, register)
        self._set(counter, -1 if op.reverse else 1, counter)
        self._emit(JUMP_IF_EQUAL, top, ZERO, 0, min(self.cost - cost + 10_000, driver.BUDGET))
        for jump in exits:
            self._land(jump)
        self._schedule(settle, [(register, 0) for register in current] + list(map(locate, carries)), floor)

    def _branch(self, step: Step, locate: Callable[[Region], Address], floor: int) -> None:
        predicate, *external = map(locate, (*step.reads, *step.writes))
        to_otherwise = self._emit(JUMP_UNLESS, 0, *predicate)
        self._schedule(step.inner[0], external, floor)
        to_end = self._emit(JUMP_IF_EQUAL, 0, ZERO, 0, 0)
        self._land(to_otherwise)
        self._schedule(step.inner[1], external, floor)
        self._land(to_end)
