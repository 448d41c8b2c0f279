"""The process's one store of profile events and their running statistics."""

from __future__ import annotations

import json
import math
import os
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

MAX_EVENTS = 1_000_000
"""The trace keeps the latest events up to this number. Statistics cover all of them."""


@dataclass
class Summary:
    count: int = 0
    total: float = 0.0
    min: float = math.inf
    max: float = -math.inf

    def add(self, value: float) -> None:
        self.count, self.total = self.count + 1, self.total + value
        self.min, self.max = min(self.min, value), max(self.max, value)

    @property
    def avg(self) -> float:
        return self.total / self.count


Summaries = dict[str, dict[str, Summary]]
"""By category, then by name."""


class Recorder:
    def __init__(self) -> None:
        self.active = False
        self.events: deque[tuple] = deque(maxlen=MAX_EVENTS)
        self.times: Summaries = {}
        self.counts: Summaries = {}
        self.lock = threading.Lock()
        self._origin_ns = time.perf_counter_ns()

    def span(self, category: str, name: str, start_ns: int, duration_ns: int, **details: Any) -> None:
        fields = {"dur": duration_ns / 1e3, "args": details}
        self._add("X", category, name, start_ns, fields, self.times, duration_ns / 1e6)

    def count(self, category: str, name: str, value: float) -> None:
        self._add("C", category, name, time.perf_counter_ns(), {"args": {name: value}}, self.counts, value)

    def instant(self, category: str, name: str, scope: str) -> None:
        self._add("i", category, name, time.perf_counter_ns(), {"s": scope})

    def _add(
        self,
        phase: str,
        category: str,
        name: str,
        at_ns: int,
        fields: dict,
        into: Summaries | None = None,
        value: float = 0,
    ) -> None:
        if not self.active:
            return
        with self.lock:
            self.events.append(
                (phase, category, name, (at_ns - self._origin_ns) / 1e3, threading.get_native_id(), fields)
            )
            if into is not None:
                into.setdefault(category, {}).setdefault(name, Summary()).add(value)

    def trace(self) -> str:
        """The events in Chrome's trace format."""
        with self.lock:
            events, pid = list(self.events), os.getpid()
        listed = [
            {"name": name, "cat": category, "ph": phase, "ts": at, "pid": pid, "tid": thread, **fields}
            for phase, category, name, at, thread, fields in events
        ]
        return json.dumps({"traceEvents": listed, "displayTimeUnit": "ms"}, default=float)

    def forget_after_fork(self) -> None:
        """A child's events could not reach its parent's trace, and the lock may have been held."""
        self.active, self.lock = False, threading.Lock()
        self.events.clear()


recorder = Recorder()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=recorder.forget_after_fork)
