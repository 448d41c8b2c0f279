"""The process's one store of profile events and their running statistics."""

from __future__ import annotations

import functools
import json
import math
import os
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass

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


@functools.lru_cache(4096)
def _place(category: str, name: str, thread: int) -> str:
    return json.dumps({"name": name, "cat": category, "pid": os.getpid(), "tid": thread % 2**31})[1:-1]


class Recorder:
    def __init__(self) -> None:
        self.active = False
        self.events: deque[str] = deque(maxlen=MAX_EVENTS)
        self.times: Summaries = defaultdict(lambda: defaultdict(Summary))
        self.counts: Summaries = defaultdict(lambda: defaultdict(Summary))
        self.lock = threading.RLock()
        """Reentrant, since a signal handler may run operators or dump the trace."""
        self._origin_ns = time.perf_counter_ns()

    def span(self, category: str, name: str, start_ns: int, duration_ns: int, **details: int) -> None:
        fields = f'"ph":"X","dur":{duration_ns / 1e3},"args":{json.dumps(details, default=int)}'
        self._add(category, name, start_ns, fields, (self.times, duration_ns / 1e6))

    def count(self, category: str, name: str, value: int) -> None:
        self._add(category, name, time.perf_counter_ns(), f'"ph":"C","args":{{"value":{value}}}', (self.counts, value))

    def instant(self, category: str, name: str, scope: str) -> None:
        self._add(category, name, time.perf_counter_ns(), f'"ph":"i","s":"{scope}"', None)

    def _add(self, category: str, name: str, at_ns: int, fields: str, tally: tuple[Summaries, float] | None) -> None:
        """Events are kept as JSON text, which is compact and makes repeated dumps cheap."""
        if not self.active:
            return
        place = _place(category, name, threading.get_ident())
        with self.lock:
            self.events.append(f'{{{place},"ts":{(at_ns - self._origin_ns) / 1e3},{fields}}}')
            if tally:
                tally[0][category][name].add(tally[1])

    def trace(self) -> str:
        """The events in Chrome's trace format."""
        with self.lock:
            return '{"displayTimeUnit":"ms","traceEvents":[\n' + ",\n".join(self.events) + "\n]}\n"

    def forget_after_fork(self) -> None:
        """A child's events could not reach its parent's trace, and the lock may have been held."""
        self.active, self.lock = False, threading.RLock()
        self.events.clear()
        _place.cache_clear()


recorder = Recorder()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=recorder.forget_after_fork)
