"""A program's own entries in the profile."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from mxnet.base import MXNetError
from mxnet.profiler.recorder import recorder


class _Named:
    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A category for tasks, frames, counters and markers."""

    def new_task(self, name: str) -> Task:
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        return Marker(self, name)


class _Member(_Named):
    def __init__(self, domain: Domain, name: str) -> None:
        super().__init__(name)
        self.domain = domain


class Task(_Member):
    """A piece of work, timed from each `start` to the next `stop`."""

    _start_ns: int | None = None

    def start(self) -> None:
        self._start_ns = time.perf_counter_ns()

    def stop(self) -> None:
        if self._start_ns is None:
            raise MXNetError(f"{self.name} cannot stop, since it has not started")
        recorder.span(self.domain.name, self.name, self._start_ns, time.perf_counter_ns() - self._start_ns)
        self._start_ns = None


class Frame(Task):
    """A task that recurs, such as one step of training."""


class Event(Task):
    """A task that needs no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Member):
    """A number that the trace plots over time. `+=` and `-=` change it too."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(domain, name)
        self._value = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        self._value = int(value)
        recorder.count(self.domain.name, self.name, self._value)

    def increment(self, delta: int = 1) -> None:
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        self.set_value(self._value - delta)

    def __iadd__(self, delta: int) -> Counter:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Counter:
        self.decrement(delta)
        return self


class Marker(_Member):
    """An instant."""

    def mark(self, scope: str = "process") -> None:
        """Note the present moment, across the "thread", the "process" or everything ("global")."""
        reaches = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
        if scope not in reaches:
            raise MXNetError(f"scope must be one of {', '.join(reaches)}, not {scope!r}")
        recorder.instant(self.domain.name, self.name, reaches[scope])


@contextlib.contextmanager
def scope(name: str = "<unk>:", append_mode: bool = True) -> Iterator[None]:
    """Show the time inside a `with` block as an event. Those nest by themselves, so `append_mode` has no effect."""
    event = Event(name.rstrip(":"))
    event.start()
    try:
        yield
    finally:
        event.stop()
