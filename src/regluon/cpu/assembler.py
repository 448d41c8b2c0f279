"""From a schedule to an Executable: the driver's table, with a relocation for each word that is not known yet."""

from __future__ import annotations

import contextlib
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from regluon import settings
from regluon.cpu import driver
from regluon.cpu.codegen import KernelBatch, Spec
from regluon.cpu.driver import (
    ARENA,
    COMPUTE,
    FORK,
    JUMP_IF_EQUAL,
    JUMP_IF_PAST,
    JUMP_UNLESS,
    RETURN,
    RUN,
    RUN_ALONE,
    SCRATCH,
    ZERO,
)
from regluon.cpu.executable import HostStep, NativeExecutable, Relocations, StepRecord, Tier, as_words
from regluon.cpu.launch import Launch, Workspace
from regluon.cpu.selection import describe, select_kernel
from regluon.cpu.strands import Strand
from regluon.cpu.target import Target
from regluon.cpu.threads import Worker
from regluon.ir import Dim, Expr, Sizes, TensorType, hint, same
from regluon.ir.dims import Terms
from regluon.plan.checker import check_plan
from regluon.plan.memory import Temporary, aligned, lay_out, lifetimes
from regluon.plan.regions import Buffer, Region
from regluon.plan.steps import Border, Chain, Schedule, Series, Step
from regluon.primitives.control import Cond, Scan, While

STEP_COST = 10_000
"""What a task, or a turn of a loop, counts for against the driver's budget, beside its arithmetic."""


class Address(NamedTuple):
    """Two words: a register, and bytes past the address in it. A temporary's offset in the arena is added to those."""

    register: int
    offset: Dim = 0
    temporary: int | None = None


Parts = list[tuple[Series, Schedule]]
Locate = Callable[[Region | Workspace], Address]
Nested = partial[None]
"""Assembles an inner schedule, given the addresses of its inputs and outputs."""


def assemble(
    schedule: Schedule, output_types: Sequence[TensorType], sizes: Sizes, target: Target, flushes: bool
) -> NativeExecutable:
    """The memory plan is checked at `sizes`."""
    batch = KernelBatch(target)
    batch.add(driver.Driver())  # These are no part of the plan, but its first call should not wait for them.
    if settings.thread_count() > 1:
        batch.add(Worker())
    table = _Assembler(schedule, target, batch)
    table.words[driver.FLUSH_WORD] = int(flushes)
    audit = partial(_audit, table.lifetimes)
    audit(sizes)
    if settings.debugging("plan"):
        print("# plan", *("  " * step.depth + step.name for step in table.steps), sep="\n", file=sys.stderr)
    codes = batch.finish()
    return NativeExecutable(
        target=target,
        words=as_words(table.words),
        kernels=tuple(codes[symbol] for _, symbol in table.kernels.values()),
        kernel_uses=_relocations(table.kernel_uses),
        dims=tuple(dim for _, dim in table.dims.values()),
        dim_uses=_relocations(table.dim_uses),
        task_conditions=_relocations(table.task_conditions),
        tiers=tuple(table.tiers),
        temporary_uses=_relocations(table.temporary_uses),
        tier_uses=_relocations(table.tier_uses),
        constants=np.frombuffer(table.constants, np.uint8).copy(),
        output_types=tuple(output_types),
        host_steps=tuple(table.host_steps),
        steps=tuple(table.steps),
        audit=audit if settings.debugging("verify") else None,
    )


def _relocations(sources: dict[int, int]) -> Relocations:
    return Relocations(np.array(list(sources), np.int32), np.array(list(sources.values()), np.int32))


def _audit(schedules: dict[Schedule, dict[Buffer, Temporary]], sizes: Sizes) -> None:
    for schedule, temporaries in schedules.items():
        layout = lay_out(list(temporaries.values()), sizes)
        check_plan(schedule, dict(zip(temporaries, layout.offsets)), layout.size, sizes)


class _Assembler:
    """It compares dimensions by `hint` and `same` alone, so one table serves every size without a further guard."""

    def __init__(self, schedule: Schedule, target: Target, batch: KernelBatch) -> None:
        self._batch = batch
        self.target, self.words, self.constants = target, [0] * driver.HEADER_WORDS, bytearray()
        self.kernels: dict[Spec, tuple[int, str]] = {}
        """The number and the symbol of each."""
        self.dims: dict[Terms, tuple[int, Expr]] = {}
        self.kernel_uses, self.dim_uses, self.task_conditions, self.temporary_uses, self.tier_uses = (
            dict[int, int]() for _ in range(5)
        )
        self.lifetimes: dict[Schedule, dict[Buffer, Temporary]] = {}
        self.tiers: list[Tier] = []
        self.steps: list[StepRecord] = []
        self.host_steps: list[HostStep] = []
        self._cost, self._runs_backward = 0, False
        self._strands = 1
        """How many threads will run the instructions that are being emitted, each by itself."""
        self._claims: list[int] = []
        self._constants_register = driver.FIRST_ARRAY + len(schedule.inputs) + len(schedule.outputs)
        self._registers = itertools.count(self._constants_register + 2)  # Those that follow the arena's are free.
        self._schedule(schedule, list(map(Address, range(driver.FIRST_ARRAY, self._constants_register))), None, 0)
        self._emit(RETURN, driver.FINISHED)
        self.words[driver.FILE_BYTES_WORD] = size = aligned(8 * next(self._registers))
        self.words[driver.REGISTER_BYTES_WORD] = size * (1 + len(self._claims))

    def _emit(self, opcode: int, *operands: Dim | Address | Spec) -> int:
        start = len(self.words)
        self.words += [opcode, 0]
        for operand in operands:
            if type(operand) is int:
                self.words.append(operand)
            else:
                self._append(operand)
        self.words[start + 1] = len(self.words)
        return start

    def _append(self, operand: Dim | Address | Spec) -> None:
        at = len(self.words)
        if isinstance(operand, Address):
            self.words.append(operand.register)
            self._append(operand.offset)
            if operand.temporary is not None:
                self.temporary_uses[at + 1] = operand.temporary
        elif isinstance(operand, Expr):
            self.words.append(0)
            self.dim_uses[at] = self._number(operand)
        elif isinstance(operand, int | np.integer):
            self.words.append(int(operand))
        else:
            self.words.append(0)
            if (kernel := self.kernels.get(operand)) is None:
                kernel = self.kernels[operand] = len(self.kernels), self._batch.add(operand)
            self.kernel_uses[at] = kernel[0]

    def _number(self, dim: Expr) -> int:
        return self.dims.setdefault(dim.terms, (len(self.dims), dim))[0]

    def _land(self, jump: int) -> None:
        self.words[jump + 2] = len(self.words)

    def _set(self, address: Address, register: int | None = None) -> int:
        """Put an address or a number in a register, which is a new one by default."""
        register = next(self._registers) if register is None else register
        self._emit(COMPUTE, register, address, ZERO, 0)
        return register

    def _schedule(self, schedule: Schedule, external: Sequence[Address], outer: int | None, depth: int) -> None:
        temporaries = self.lifetimes[schedule] = lifetimes(schedule)
        first = sum(len(tier.temporaries) for tier in self.tiers)
        nested = partial(self._schedule, outer=len(self.tiers), depth=depth + 1)
        self.tiers.append(Tier(outer, tuple(temporaries.values()), 1))
        arena = ARENA if self._strands == 1 else SCRATCH
        homes = {buffer: Address(arena, 0, number) for number, buffer in enumerate(temporaries, first)}
        homes.update(zip((*schedule.inputs, *schedule.outputs), external, strict=True))

        def locate(region: Region | Workspace) -> Address:
            if isinstance(region, Workspace):  # It lies above the temporaries, as those of a nested schedule do.
                self.tiers.append(Tier(nested.keywords["outer"], (Temporary(region.size, 0, 0, None),), 1))
                return Address(arena, 0, sum(len(tier.temporaries) for tier in self.tiers) - 1)
            buffer = region.buffer
            if buffer.constant is not None and buffer not in homes:
                homes[buffer] = Address(self._constants_register, len(self.constants))
                self.constants += buffer.constant.tobytes() + bytes(-buffer.constant.nbytes % 8)
            register, offset, temporary = homes[buffer]
            return Address(register, offset + region.offset * buffer.dtype.itemsize, temporary)

        writers: dict[Buffer, list[int]] = defaultdict(list)
        for step in schedule.steps:
            reads = tuple(sorted({writer for region in step.reads for writer in writers[region.buffer]}))
            for region in step.writes:
                writers[region.buffer].append(len(self.steps))
            if step.inner:
                self.steps.append(StepRecord(describe(step), reads, depth, 0, 0, 0, step.origins, self._strands))
                {Cond: self._branch, Chain: self._chain}.get(type(step.op), self._loop)(step, locate, nested)
                continue
            with settings.planning_strand() if self._strands > 1 else contextlib.nullcontext():
                launch = select_kernel(step, self.target)
            if launch:
                end, flops = self._launch(step, launch, locate), launch.flops
            else:
                end, flops = self._call_host(step, locate), 0
            touched = sum(step.footprints)
            self.steps.append(
                StepRecord(describe(step), reads, depth, end, flops, touched, step.origins, self._strands)
            )

    def _launch(self, step: Step, launch: Launch, locate: Locate) -> int:
        """Returns the position after the instruction, or 0 if it needs none."""
        written, tasks = sum(math.prod(region.shape) for region in step.writes), launch.tasks
        if same(written, 0):
            return 0
        self._cost += hint(launch.flops) + STEP_COST * hint(tasks)
        if hint(tasks) > 1 and self._strands == 1 and not isinstance(step.op, Border):
            # Start where the step before ended, with what is still in the cache.
            self._runs_backward = not (self._runs_backward or launch.has_direction)
            tasks = -tasks if self._runs_backward else tasks
        arguments = [locate(x) if isinstance(x, Region | Workspace) else x for x in launch.arguments.items]
        start = self._emit(RUN if self._strands == 1 else RUN_ALONE, launch.spec, tasks, *arguments)
        if isinstance(written, Expr):
            self.task_conditions[start + 3] = self._number(written)
        return len(self.words)

    def _call_host(self, step: Step, locate: Locate) -> int:
        assert self._strands == 1, "a strand cannot return to Python"
        regions = step.regions
        start = self._emit(RETURN, driver.FIRST_HOST_STEP + len(self.host_steps), *map(locate, regions))
        operands = [(start + 3 + 2 * at, x.buffer.dtype, x.shape, x.strides) for at, x in enumerate(regions)]
        self.host_steps.append(HostStep(step.op, tuple(operands), len(step.reads), step.origins))
        return len(self.words)

    def _loop(self, step: Step, locate: Locate, nested: Nested) -> None:
        """The body reads each carry from one buffer and writes it to another, and their registers are then swapped."""
        op, (body, settle) = step.op, step.inner
        assert isinstance(op, Scan)
        carries, spares = step.writes[: op.carries], step.writes[len(step.writes) - op.carries :]
        stacked = [*step.reads[: op.sequences], *step.writes[op.carries : len(step.writes) - op.carries]]
        current, following = ([self._set(locate(region)) for region in side] for side in (carries, spares))
        rows, swap = [self._set(Address(ZERO)) for _ in stacked], self._set(Address(ZERO))
        counter, cost = self._set(Address(ZERO, op.length - 1 if op.reverse else 0)), self._cost

        exits = [top := self._emit(JUMP_IF_EQUAL, 0, counter, -1 if op.reverse else op.length, 0)]
        if isinstance(op, While):
            exits.append(self._emit(JUMP_UNLESS, 0, Address(current[0])))
        for row, region in zip(rows, stacked):
            self._emit(COMPUTE, row, locate(region), counter, region.strides[0] * region.buffer.dtype.itemsize)
        inputs = [*map(Address, current + rows[: op.sequences]), *map(locate, step.reads[op.sequences :])]
        nested(body, [*inputs, *map(Address, following + rows[op.sequences :])])
        for a, b in zip(current, following):
            for source, register in (a, swap), (b, a), (swap, b):
                self._set(Address(source), register)
        self._set(Address(counter, -1 if op.reverse else 1), counter)
        self._emit(JUMP_IF_EQUAL, top, ZERO, 0, min(self._cost - cost + STEP_COST, driver.BUDGET))
        for jump in exits:
            self._land(jump)
        nested(settle, [*map(Address, current), *map(locate, carries)])

    def _branch(self, step: Step, locate: Locate, nested: Nested) -> None:
        predicate, *external = map(locate, (*step.reads, *step.writes))
        to_otherwise = self._emit(JUMP_UNLESS, 0, predicate)
        nested(step.inner[0], external)
        to_end = self._emit(JUMP_IF_EQUAL, 0, ZERO, 0, 0)
        self._land(to_otherwise)
        nested(step.inner[1], external)
        self._land(to_end)

    def _chain(self, step: Step, locate: Locate, nested: Nested) -> None:
        assert isinstance(step.op, Chain)
        listed, part = list(zip(step.op.series, step.inner)), self._set(Address(ZERO))
        own = [pair for pair in listed if not pair[0].is_shared]
        count, threads = sum(series.count for series, _ in own), settings.thread_count()
        if threads == 1 or self._strands > 1:
            self._parts(listed, locate, nested, part, 0)
            return
        self._fork(own, locate, nested, part, threads if isinstance(count, Expr) else max(min(threads, count), 2))
        if shared := listed[len(own) :]:
            self._set(Address(ZERO, count), part)
            self._parts(shared, locate, nested, part, count)

    def _fork(self, listed: Parts, locate: Locate, nested: Nested, part: int, strands: int) -> None:
        count = sum(series.count for series, _ in listed)
        self._claims = self._claims or list(itertools.islice(self._registers, settings.thread_count()))
        for register in self._claims[:strands]:
            self._set(Address(ZERO), register)
        fork = self._emit(FORK, Strand(), strands, 0, 0, 0, count, strands, part, self._claims[0], 0)
        # The series share one tier, which has no temporaries itself, so that a strand's memory suits any of them.
        self.tier_uses[len(self.words) - 1] = tier = len(self.tiers)
        self.tiers.append(Tier(nested.keywords["outer"], (), strands))
        following, self._strands = len(self.words), strands
        body = self._parts(listed, locate, partial(nested, outer=tier), part, 0)
        self.words[fork + 4 : fork + 7], self.words[fork + 1] = (following, *body), len(self.words)
        self._strands = 1

    def _parts(self, listed: Parts, locate: Locate, nested: Nested, part: int, first: Dim) -> tuple[int, int]:
        """A loop that counts `part` on from `first`. Returns where the instructions for one part start and stop."""
        stop = first + sum(series.count for series, _ in listed)
        top, cost, ends = self._emit(JUMP_IF_PAST, 0, part, stop), self._cost, []
        start = len(self.words)
        for series, schedule in listed:
            to_next, external = self._emit(JUMP_IF_PAST, 0, part, first + series.count), []
            for buffer, offset, stride in series.walks:
                address = locate(Region(buffer, offset - first * stride, (), ()))
                if not same(stride, 0):
                    self._emit(COMPUTE, moved := next(self._registers), address, part, stride * buffer.dtype.itemsize)
                    address = Address(moved)
                external.append(address)
            nested(schedule, external)
            ends.append(self._emit(JUMP_IF_EQUAL, 0, ZERO, 0, 0))
            self._land(to_next)
            first += series.count
        for jump in ends:
            self._land(jump)
        body = start, len(self.words)
        self._set(Address(part, 1), part)
        self._emit(JUMP_IF_EQUAL, top, ZERO, 0, min(self._cost - cost, driver.BUDGET))
        self._land(top)
        return body
