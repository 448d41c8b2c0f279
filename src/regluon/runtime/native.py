"""Running a compiled plan: one native call, unless the plan has host steps."""

from __future__ import annotations

import ctypes
import math
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from regluon import settings
from regluon.cpu import driver, lowering
from regluon.cpu.plan import Address, Plan, Table
from regluon.cpu.selection import describe
from regluon.cpu.target import Target
from regluon.cpu.threads import POOL
from regluon.ir import Graph, Shape, Sizes, TensorType, evaluate, resolve
from regluon.plan.regions import Buffer, Region
from regluon.plan.schedule import schedule
from regluon.plan.steps import Step
from regluon.runtime import tracing
from regluon.runtime.memory import allocate, allocate_arena, is_pooled

BYTE = np.dtype(np.uint8)


class NativeRoutine:
    """A packed graph, compiled for every size."""

    def __init__(self, graph: Graph, overwrites: dict[int, int], target: Target) -> None:
        self.graph = lowering.finish(graph)
        self.plan = Plan(schedule(self.graph, overwrites), target)
        if settings.debugging("plan"):
            print("# plan", *map(describe, self.plan.schedule.steps), sep="\n", file=sys.stderr)

    def at(self, sizes: Sizes) -> Native:
        return Native(self.plan.table(sizes), [resolve(output.type, sizes) for output in self.graph.outputs], sizes)


class Native:
    """A plan at one set of sizes. Any number of threads may call it at once."""

    def __init__(self, table: Table, output_types: list[TensorType], sizes: Sizes) -> None:
        self.table, self.sizes = table, sizes
        self._address, self._constants = table.words.ctypes.data, table.plan.constants
        self._driver = driver.load_driver(table.plan.target)
        self._outputs: list[tuple[Callable[..., np.ndarray], Shape, np.dtype]] = [
            (allocate if is_pooled(math.prod(shape) * dtype.itemsize) else np.empty, shape, dtype)
            for shape, dtype in output_types
        ]
        self._make_arena: Callable[..., np.ndarray] = allocate_arena if is_pooled(table.arena_size) else np.empty

    def run(self, inputs: list[np.ndarray], outputs: Sequence[np.ndarray | None] | None) -> list[np.ndarray]:
        """Results go into `outputs` where one is given, and into new arrays elsewhere."""
        if outputs:
            results = [
                make(shape, dtype) if x is None else x for x, (make, shape, dtype) in zip(outputs, self._outputs)
            ]
            results += [make(shape, dtype) for make, shape, dtype in self._outputs[len(outputs) :]]
        else:
            results = []
            for make, shape, dtype in self._outputs:  # A comprehension costs a tenth of a small call.
                results.append(make(shape, dtype))
        arrays = (*inputs, *results, self._constants, self._make_arena(self.table.arena_size, BYTE))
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
            POOL.start(self.table.plan.target)
        elif status >= driver.FIRST_HOST_STEP:
            step, homes = self.table.host_steps[status - driver.FIRST_HOST_STEP]
            operands = [self._array(region, homes, arrays, writable=False) for region in step.reads]
            op = resolve(step.op, self.sizes) if self.sizes else step.op
            with np.errstate(all="ignore"):
                results = op.evaluate(*(operands if op.pure else [operand.copy() for operand in operands]))
            for region, result in zip(
                step.writes, results if isinstance(results, list | tuple) else [results], strict=True
            ):
                self._array(region, homes, arrays, writable=True)[...] = result

    def _array(
        self, region: Region, homes: Mapping[Buffer, Address], arrays: tuple[np.ndarray, ...], writable: bool
    ) -> np.ndarray:
        """A view of the call's memory, which keeps that memory alive."""
        (register, offset), dtype = homes[region.buffer], region.buffer.dtype
        first, shape, strides = resolve(region[1:], self.sizes)
        address = _register(arrays, register) + offset + first * dtype.itemsize
        interface = {"version": 3, "typestr": dtype.str, "shape": shape, "data": (address, not writable)}
        interface["strides"] = tuple(stride * dtype.itemsize for stride in strides)
        return np.asarray(SimpleNamespace(__array_interface__=interface, owners=arrays))

    def _trace(self, arrays: tuple[np.ndarray, ...]) -> None:
        status, flags, spans = driver.PAUSED, driver.ONE_STEP, []
        while status:
            start = time.perf_counter_ns()
            status = self._driver(self._address, arrays, flags)
            self._serve(status, arrays)
            duration, flags = time.perf_counter_ns() - start, driver.ONE_STEP | driver.RESUME
            if status not in (driver.FINISHED, driver.NEEDS_THREADS):
                spans.append((self.table.steps.get(_register(arrays, driver.POSITION)), start, duration))
        tracing.report(
            [tracing.Event(describe(step), start, length, *self._work(step)) for step, start, length in spans if step]
        )

    def _work(self, step: Step) -> tuple[int, int]:
        """Floating-point operations, and bytes touched."""
        compiled, total = self.table.plan.compiled.get(step), 0
        for region in (*step.reads, *step.writes):
            shape, strides = resolve(region[2:], self.sizes)
            span = 1 + sum((count - 1) * abs(stride) for count, stride in zip(shape, strides))
            total += min(span, math.prod(shape)) * region.buffer.dtype.itemsize
        return evaluate(compiled.launch.flops, self.sizes) if compiled else 0, total


def _register(arrays: tuple[np.ndarray, ...], index: int) -> int:
    return ctypes.c_int64.from_address(((arrays[-1].ctypes.data + 63) & -64) + 8 * index).value
