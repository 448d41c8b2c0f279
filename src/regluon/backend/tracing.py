"""Timing of every step of every call, for whoever listens."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Event(NamedTuple):
    name: str
    start_ns: int
    """On the clock of `time.perf_counter_ns`."""
    duration_ns: int
    flops: int = 0
    bytes: int = 0
    """The size of what the step reads and writes, counted once."""


Listener = Callable[[list[Event]], None]
listeners: list[Listener] = []
"""Each is given the events of every call, when the call ends."""


def report(events: list[Event]) -> None:
    for callback in list(listeners):
        callback(events)
