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
    layers: tuple[str, ...] = ()
    """Those that it does work for, in order."""


def labelled(step: str, layers: tuple[str, ...]) -> str:
    """A step's name, after a few of its layers: the kernel of a recurrent cell serves dozens."""
    shown = layers if len(layers) <= 4 else (*layers[:2], "...", layers[-1])
    return f"{', '.join(shown)}: {step}" if layers else step


Listener = Callable[[list[Event]], None]
listeners: list[Listener] = []
"""Each is given the events of every call, when the call ends."""


def report(events: list[Event]) -> None:
    for callback in list(listeners):
        callback(events)
