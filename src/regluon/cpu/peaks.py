"""Measuring what the machine can do at best, to judge kernels by."""

from __future__ import annotations

import functools
import time

import numpy as np

from regluon.backend import Peaks
from regluon.cpu import driver, jit
from regluon.cpu.builder import F32, Builder
from regluon.cpu.launch import Argument, KernelBuilder
from regluon.cpu.target import Target, target
from regluon.cpu.threads import POOL
from regluon.ir.records import record
from regluon.settings import thread_count

CHAINS = 12
"""Enough independent sums to hide the latency of a multiply-add."""
STREAMED_BYTES = 256 << 20


@record
class _Probe:
    """Each task does `steps` rounds of CHAINS multiply-adds, on vectors that it loads if `streams`."""

    streams: bool

    def emit(self, target: Target) -> Builder:
        b, vector = KernelBuilder(), F32._replace(lanes=target.lanes())
        steps, stride = b.size(Argument(2)), CHAINS * vector.lanes
        data = b.address(Argument(0)).offset(b.task * steps * stride if self.streams else 0, F32)
        first = [data.offset(k * vector.lanes, F32).load(vector) for k in range(CHAINS)]
        sums = [b.variable(value) for value in first]
        with b.loop(0, steps) as step:
            for k, total in enumerate(sums):
                term = data.offset(step * stride + k * vector.lanes, F32).load(vector) if self.streams else first[0]
                total.set(term.fma(term, total.get()))
        for k, total in enumerate(sums):
            data.offset(k * vector.lanes, F32).store(total.get())
        return b


def _seconds(probe: _Probe, tasks: int, steps: int, data: np.ndarray) -> float:
    machine = target()
    POOL.start(machine)
    kernel, run = jit.load(probe, machine), driver.load_driver(machine)
    launch = [
        driver.RUN,
        driver.HEADER_WORDS + 7,
        kernel.address,
        tasks,
        driver.FIRST_ARRAY,
        -data.ctypes.data % 64,
        steps,
    ]
    table = np.array([64, 64, POOL.address, 0, *launch, driver.RETURN, 0, driver.FINISHED], np.int64)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        run(table.ctypes.data, (data, np.empty(128, np.uint8)), 0)
        times.append(time.perf_counter() - start)
    return min(times)


@functools.cache
def measure_peaks() -> Peaks:
    tasks, round_bytes = 4 * thread_count(), CHAINS * target().vector_bytes
    data = np.full(STREAMED_BYTES // 4 + 16, 0, np.float32)
    rounds, streamed = 500_000, STREAMED_BYTES // tasks // round_bytes
    flops = tasks * rounds * round_bytes / 2 / _seconds(_Probe(False), tasks, rounds, data)
    return Peaks(flops / 1e9, tasks * streamed * round_bytes / _seconds(_Probe(True), tasks, streamed, data) / 1e9)
