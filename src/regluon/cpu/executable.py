"""A compiled plan as plain data, and running it: one native call, unless the plan has host steps.

The driver's table is stored with holes. Loading fills in the addresses of the kernels and the pool. Binding to sizes
adds the symbolic dimensions and each temporary's offset. A call's arrays are its inputs, its outputs, the plan's
constants and an arena; the table reaches them through registers, and so holds no address of theirs.
"""

from __future__ import annotations

import ctypes
import math
import time
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from regluon.backend import tracing
from regluon.backend.interface import PlannedBuffer, PlannedStep, PlanView
from regluon.backend.memory import allocate, allocate_arena, is_pooled
from regluon.cpu import driver, jit
from regluon.cpu.codegen import ObjectCode
from regluon.cpu.target import Target, target
from regluon.cpu.threads import POOL
from regluon.ir import Dim, Expr, GraphError, Origin, Primitive, Shape, Sizes, TensorType, evaluate, resolve
from regluon.plan.memory import Temporary, lay_out
from regluon.primitives.host import Check

BYTE = np.dtype(np.uint8)
HostOperand = tuple[int, np.dtype, Shape, Shape]
"""Where the table has its address, and its dtype, shape and strides."""


class Relocations(NamedTuple):
    """Words of the table, each listed once, and for each the position of a number in some list."""

    places: np.ndarray
    sources: np.ndarray

    def pick(self, numbers: Sequence[int]) -> np.ndarray:
        return as_words(numbers)[self.sources]


class Tier(NamedTuple):
    """The temporaries of one schedule. They lie above those of the schedule that it is nested in."""

    outer: int | None
    temporaries: tuple[Temporary, ...]
    strands: int
    """How many copies there are of these, and of the tiers nested in them."""


class StepRecord(NamedTuple):
    """What profiles and views show of a step. The first three fields are those of a PlannedStep."""

    name: str
    reads: tuple[int, ...]
    depth: int
    end: int
    """The position that follows its instruction, or 0 for a loop or a branch."""
    flops: Dim
    bytes: Dim
    origins: tuple[Origin, ...]
    strands: int
    """How many threads run it at once, each on a part of a chain."""


class HostStep(NamedTuple):
    op: Primitive
    operands: tuple[HostOperand, ...]
    """The reads, and then the writes."""
    read_count: int
    origins: tuple[Origin, ...]


class NativeExecutable(NamedTuple):
    target: Target
    words: np.ndarray
    kernels: tuple[ObjectCode, ...]
    kernel_uses: Relocations
    dims: tuple[Expr, ...]
    dim_uses: Relocations
    task_conditions: Relocations
    """Counts of tasks that become 0 where a dimension, the size of the step's results, is."""
    tiers: tuple[Tier, ...]
    temporary_uses: Relocations
    """Temporaries are numbered through all the tiers."""
    tier_uses: Relocations
    """Words that hold the bytes from one strand's copy of a tier to the next."""
    constants: np.ndarray
    output_types: tuple[TensorType, ...]
    host_steps: tuple[HostStep, ...]
    steps: tuple[StepRecord, ...]
    audit: Callable[[Sizes], None] | None
    """When debugging, checks the memory plan at each set of sizes."""

    def load(self) -> NativeRoutine:
        if self.target != target():
            raise GraphError(f"this Executable is for another processor, {self.target.cpu}")
        return NativeRoutine(self)


def as_words(numbers: Sequence[int]) -> np.ndarray:
    try:
        return np.array(numbers, np.int64)
    except OverflowError:
        raise MemoryError("the arrays of this call are too large to address") from None


class NativeRoutine:
    """Its kernels stay loaded for as long as it lives."""

    def __init__(self, executable: NativeExecutable) -> None:
        self.executable, self.words = executable, executable.words.copy()
        self._kernels, uses = jit.link(executable.kernels, executable.target), executable.kernel_uses
        self.words[uses.places] = uses.pick([kernel.address for kernel in self._kernels])
        self.words[driver.POOL_WORD] = POOL.address

    def at(self, sizes: Sizes) -> Native:
        return Native(self, sizes)


class Native:
    """A plan at one set of sizes."""

    def __init__(self, routine: NativeRoutine, sizes: Sizes) -> None:
        plan = self._plan = routine.executable
        self._routine, self._sizes = routine, sizes
        if plan.audit:
            plan.audit(sizes)
        self._offsets, heights = _stack(plan.tiers, sizes)

        words, dims = routine.words.copy(), [evaluate(dim, sizes) for dim in plan.dims]
        words[plan.dim_uses.places] += plan.dim_uses.pick(dims)
        words[plan.task_conditions.places] *= plan.task_conditions.pick(dims) != 0
        words[plan.temporary_uses.places] += plan.temporary_uses.pick(self._offsets)
        words[plan.tier_uses.places] = plan.tier_uses.pick(heights)
        self._words, self._address, self._constants = words, words.ctypes.data, plan.constants
        self._driver = driver.load_driver(plan.target)
        self._outputs: list[tuple[Callable[..., np.ndarray], Shape, np.dtype]] = [
            (allocate if is_pooled(math.prod(shape) * dtype.itemsize) else np.empty, shape, dtype)
            for shape, dtype in resolve(plan.output_types, sizes)
        ]
        self._arena_size = 64 + int(words[driver.REGISTER_BYTES_WORD]) + heights[0]  # 64 spare bytes, to align it.
        self._make_arena: Callable[..., np.ndarray] = allocate_arena if is_pooled(self._arena_size) else np.empty

    def run(self, inputs: list[np.ndarray], outputs: Sequence[np.ndarray | None] | None) -> list[np.ndarray]:
        if outputs:
            results = [
                make(shape, dtype) if x is None else x for x, (make, shape, dtype) in zip(outputs, self._outputs)
            ]
            results += [make(shape, dtype) for make, shape, dtype in self._outputs[len(outputs) :]]
        else:
            results = []
            for make, shape, dtype in self._outputs:  # A comprehension costs a tenth of a small call.
                results.append(make(shape, dtype))
        arrays = (*inputs, *results, self._constants, self._make_arena(self._arena_size, BYTE))
        if tracing.listeners:
            self._trace(arrays)
        else:
            status = self._driver(self._address, arrays, 0)
            while status:
                self._serve(status, arrays)
                status = self._driver(self._address, arrays, driver.RESUME)
        return results

    def _serve(self, status: int, arrays: tuple[np.ndarray, ...]) -> None:
        if status == driver.NEEDS_THREADS:
            POOL.start(self._plan.target)
        elif status >= driver.FIRST_HOST_STEP:
            op, operands, count, origins = self._plan.host_steps[status - driver.FIRST_HOST_STEP]
            op, operands = resolve((op, operands), self._sizes) if self._sizes else (op, operands)
            reads = [self._array(arrays, operand, False) for operand in operands[:count]]
            try:
                with np.errstate(all="ignore"):
                    results = op.evaluate(*(reads if op.pure else [read.copy() for read in reads]))
            except Exception as error:
                if origins and (isinstance(op, Check) or isinstance(error, GraphError)):  # Not the user's own.
                    error.args = (origins[0].blame(error),)
                raise
            listed = results if isinstance(results, list | tuple) else [results]
            for operand, result in zip(operands[count:], listed, strict=True):
                self._array(arrays, operand, True)[...] = result

    def _array(self, arrays: tuple[np.ndarray, ...], operand: HostOperand, writable: bool) -> np.ndarray:
        """A view of the call's memory, which keeps that memory alive."""
        place, dtype, shape, strides = operand
        register, offset = self._words[place : place + 2].tolist()
        address = _register(arrays, register) + offset
        interface = {"version": 3, "typestr": dtype.str, "shape": shape, "data": (address, not writable)}
        interface["strides"] = tuple(stride * dtype.itemsize for stride in strides)
        return np.asarray(SimpleNamespace(__array_interface__=interface, owners=arrays)).view(dtype)

    def _trace(self, arrays: tuple[np.ndarray, ...]) -> None:
        """A chain's parts run on one thread here, so their times are divided by the threads that would share them."""
        steps = {step.end: step for step in self._plan.steps}
        status, flags, events = driver.PAUSED, driver.ONE_STEP, []
        while status:
            start = time.perf_counter_ns()
            status = self._driver(self._address, arrays, flags)
            self._serve(status, arrays)
            duration, flags = time.perf_counter_ns() - start, driver.ONE_STEP | driver.RESUME
            step = steps.get(_register(arrays, driver.POSITION))
            if step and status not in (driver.FINISHED, driver.NEEDS_THREADS):
                flops, size = resolve((step.flops, step.bytes), self._sizes)
                layers = tuple(dict.fromkeys(origin.name for origin in step.origins))
                events.append(tracing.Event(step.name, start, duration // step.strands, flops, size, layers))
        tracing.report(events)

    def view(self) -> PlanView:
        steps = [PlannedStep(step.name, step.reads, step.depth) for step in self._plan.steps]
        outermost = [at for at, step in enumerate(steps) if not step.depth] + [len(steps)]
        temporaries = [
            PlannedBuffer(offset, evaluate(x.size, self._sizes), outermost[x.first], outermost[x.last + 1] - 1)
            for offset, x in zip(self._offsets, self._plan.tiers[0].temporaries)
        ]
        return PlanView(steps, temporaries, self._arena_size)


def _stack(tiers: Sequence[Tier], sizes: Sizes) -> tuple[list[int], list[int]]:
    """Each temporary's offset, and the bytes of each tier together with those that are nested in it."""
    offsets, tops, heights = list[int](), list[int](), list[int]()
    for outer, temporaries, _ in tiers:
        floor, layout = 0 if outer is None else tops[outer], lay_out(temporaries, sizes)
        offsets += [floor + offset for offset in layout.offsets]
        tops.append(floor + layout.size)
        heights.append(layout.size)
    own = heights.copy()
    for at, (outer, _, strands) in reversed(list(enumerate(tiers))):
        if outer is not None:
            heights[outer] = max(heights[outer], own[outer] + heights[at] * strands)
    return offsets, heights


def _register(arrays: tuple[np.ndarray, ...], index: int) -> int:
    return ctypes.c_int64.from_address(((arrays[-1].ctypes.data + 63) & -64) + 8 * index).value
