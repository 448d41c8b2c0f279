"""The processor as a Backend."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np

from regluon import settings
from regluon.backend import Backend, Executable, Peaks
from regluon.backend.evaluator import EVALUATOR, is_small
from regluon.backend.memory import HostBackend
from regluon.cpu import jit
from regluon.cpu.target import target
from regluon.ir import Graph, Sizes, Value
from regluon.ir.rewrite import has_dtype
from regluon.transforms.rolling import roll


class CpuBackend(HostBackend):
    """It imports the passes and emitters when it needs them, which a process with a warm cache never does."""

    def __init__(self, flushes: bool = True) -> None:
        self._flushes = flushes

    def keeping_subnormals(self) -> Backend:
        return CpuBackend(flushes=False)

    def set_flushing(self, allowed: bool) -> bool:
        """Whether compiled code may take subnormal numbers as zero, on any thread. Returns the setting before."""
        from regluon.cpu.threads import POOL

        return POOL.set_flushing(allowed)

    def delegate(self, graph: Graph, eager: bool = False, recorded: bool = False) -> Backend:
        """NumPy takes eager work that is too small to repay compiling, and whatever could not run here."""
        if (eager and is_small(graph, recorded)) or not settings.enabled("compile"):
            return EVALUATOR
        if not jit.may_execute():
            warnings.warn("this system forbids executable memory, so graphs run on NumPy, which is slow", stacklevel=1)
            return EVALUATOR
        can_compile = target().converts_halves or not has_dtype(graph, lambda dtype: dtype == np.float16)
        return self if can_compile else EVALUATOR

    def signature(self) -> str:
        return f"{target()} {settings.thread_count()} {self._flushes} {list(filter(settings.enabled, settings.STAGES))}"

    def prepare(self, graph: Graph, heads: int) -> Graph:
        return roll(graph, heads) if settings.enabled("roll") else graph

    def optimize(self, graph: Graph, training: bool) -> Graph:
        from regluon.cpu import lowering

        return lowering.optimize(graph, training, target())

    def choose_saved(self, forward: Graph, read: list[Value], checkpoint: bool) -> list[Value]:
        from regluon.transforms import checkpoints, saving

        return (checkpoints.save_checkpoints if checkpoint else saving.save_sparingly)(forward, read)

    def lower(self, graph: Graph, steady: Sequence[Value]) -> tuple[list[Value], Graph]:
        from regluon.cpu import lowering
        from regluon.transforms.invariants import has_fixed_size, split_invariant

        graph = lowering.pack(graph, steady, target())
        return split_invariant(graph, steady, has_fixed_size) if steady else ([], graph)

    def compile(self, graph: Graph, overwrites: dict[int, int], sizes: Sizes) -> Executable:
        from regluon.cpu import assembler, chaining, lowering
        from regluon.plan.schedule import schedule

        plan = schedule(lowering.finish(graph), overwrites)
        if settings.enabled("chain"):
            plan = chaining.chain_steps(plan, settings.thread_count())
        return assembler.assemble(plan, [output.type for output in graph.outputs], sizes, target(), self._flushes)

    def measure_peaks(self) -> Peaks:
        from regluon.cpu import peaks

        return peaks.measure_peaks()


CPU = CpuBackend()
