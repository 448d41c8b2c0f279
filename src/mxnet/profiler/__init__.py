"""Timing operators, kernels and a program's own spans, as a trace for chrome://tracing or Perfetto, or as a table."""

from mxnet.profiler.control import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
)
from mxnet.profiler.marks import Counter, Domain, Event, Frame, Marker, Task, scope

__all__ = [
    "Counter", "Domain", "Event", "Frame", "Marker", "Task", "dump", "dump_profile", "dumps", "pause",
    "profiler_set_config", "profiler_set_state", "resume", "scope", "set_config", "set_state",
]  # fmt: skip
