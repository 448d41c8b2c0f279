"""Where a call's time goes, kernel by kernel."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from regluon.backend import Backend, Peaks, tracing
from regluon.cpu import CPU
from regluon.ir.records import record


class Row(NamedTuple):
    """All the runs of one kind of step for the same layers, in one call."""

    name: str
    runs: int
    seconds: float
    flops: int
    bytes: int
    layers: tuple[str, ...]

    @property
    def gflops(self) -> float:
        return self.flops / max(self.seconds, 1e-9) / 1e9

    @property
    def gbytes(self) -> float:
        return self.bytes / max(self.seconds, 1e-9) / 1e9


@record
class Profile:
    rows: list[Row]
    """The slowest first."""
    seconds: float
    """Of a whole call, Python included, when no step is being timed."""
    peaks: Peaks

    def table(self, most_rows: int | None = None) -> str:
        total = sum(row.seconds for row in self.rows)
        lines = [
            f"{self.seconds * 1e3:.3f} ms a call, {total * 1e3:.3f} ms in {sum(row.runs for row in self.rows)} steps",
            f"peaks: {self.peaks.gflops:.0f} GFLOP/s, {self.peaks.gbytes:.0f} GB/s from main memory",
            "      ms  share  runs  GFLOP/s   GB/s  layers: step",
        ]
        for row in self.rows[:most_rows]:
            figures = (
                f"{row.seconds * 1e3:8.3f} {row.seconds / total:6.1%} {row.runs:5} {row.gflops:8.1f} {row.gbytes:6.1f}"
            )
            lines.append(f"{figures}  {tracing.labelled(row.name, row.layers)}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.table()


def profile(call: Callable[[], object], repeats: int = 10, backend: Backend = CPU) -> Profile:
    """Run `call` repeatedly, and give the median time of each step of every cached graph that it uses."""
    call()
    backend.wait()
    whole, samples = [], []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        backend.wait()
        whole.append(time.perf_counter() - start)
    for _ in range(repeats):
        events: list[tracing.Event] = []
        tracing.listeners.append(events.extend)
        try:
            call()
        finally:
            tracing.listeners.remove(events.extend)
        samples.append(_rows(events))
    rows = [
        row._replace(seconds=float(np.median([sample[key].seconds for sample in samples if key in sample])))
        for key, row in samples[-1].items()
    ]
    return Profile(sorted(rows, key=lambda row: -row.seconds), float(np.median(whole)), backend.measure_peaks())


def _rows(events: list[tracing.Event]) -> dict[Hashable, Row]:
    rows: dict[Hashable, Row] = {}
    for name, _, duration, flops, size, layers in events:
        old = rows.get((name, layers), Row(name, 0, 0, 0, 0, layers))
        seconds = old.seconds + duration / 1e9
        rows[name, layers] = Row(name, old.runs + 1, seconds, old.flops + flops, old.bytes + size, layers)
    return rows
