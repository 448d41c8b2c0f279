"""Configuring, starting and stopping the profiler, and reading its results."""

from __future__ import annotations

import atexit
import json
import time
from typing import Any

from mxnet._formats.files import write_text
from mxnet._ops.schema import Operator
from mxnet._tape import calls
from mxnet._tape.nodes import Source
from mxnet.base import MXNetError
from mxnet.profiler.recorder import Summaries, recorder
from regluon.runtime import tracing

_DEFAULTS: dict[str, Any] = {
    "filename": "profile.json",
    "profile_all": False,
    "profile_symbolic": True,
    "profile_imperative": True,
    "continuous_dump": True,
    **dict.fromkeys(("profile_memory", "profile_api", "aggregate_stats", "dump_period"), None),
}
_COLUMNS = ("count", "total", "min", "max", "avg")
_config = dict(_DEFAULTS)


def _check_process(profile_process: str) -> None:
    if profile_process != "worker":
        raise MXNetError(f'profile_process must be "worker", not {profile_process!r}: there are no server processes')


def _on_kernels(events: list[tracing.Event]) -> None:
    if _config["profile_symbolic"] or _config["profile_all"]:
        for event in events:
            name = tracing.labelled(event.name, event.layers)
            recorder.span("kernel", name, event.start_ns, event.duration_ns, flops=event.flops, bytes=event.bytes)


def _on_call(source: Source, start_ns: int) -> None:
    if start_ns and (_config["profile_imperative"] or _config["profile_all"]):
        name = source.name if isinstance(source, Operator) else "CachedOp"
        recorder.span("operator", name, start_ns, time.perf_counter_ns() - start_ns)


def _running() -> bool:
    return _on_call in calls.observers


def set_config(profile_process: str = "worker", **kwargs: Any) -> None:
    """Choose what is recorded, and the trace's `filename`. Settings left out go back to their defaults.

    `profile_imperative` times each call of an operator or hybridized block, `profile_symbolic` each kernel within
    any call, under the names of its layers, and `profile_all` both.
    With `continuous_dump`, the trace is also saved on stopping and at exit.
    `profile_memory`, `profile_api` and `dump_period` have no effect, nor has `aggregate_stats`: `dumps` always works.
    """
    _check_process(profile_process)
    if unknown := sorted(kwargs.keys() - _DEFAULTS.keys()):
        raise MXNetError(f"the profiler has no setting {', '.join(unknown)}; it has {', '.join(_DEFAULTS)}")
    if not _running():
        recorder.events.clear()
    _config.update(_DEFAULTS | kwargs)


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start ("run") or "stop" recording."""
    _check_process(profile_process)
    if state not in ("run", "stop"):
        raise ValueError(f'state must be "run" or "stop", not {state!r}')
    recorder.active = state == "run"
    if recorder.active and not _running():
        tracing.listeners.append(_on_kernels)
        calls.observers.append(_on_call)
    elif not recorder.active and _running():
        tracing.listeners.remove(_on_kernels)
        calls.observers.remove(_on_call)
        if _config["continuous_dump"] and recorder.events:
            write_text(_config["filename"], recorder.trace())


atexit.register(set_state, "stop")


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _check_process(profile_process)
    recorder.active = False


def resume(profile_process: str = "worker") -> None:
    """Go on after `pause`."""
    _check_process(profile_process)
    recorder.active = _running()


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Save the trace so far. If `finished`, also stop, and start any later trace afresh."""
    _check_process(profile_process)
    write_text(_config["filename"], recorder.trace())
    if finished:
        recorder.events.clear()
        set_state("stop")


def _sorted(summaries: Summaries, columns: list[str], sort_by: str, ascending: bool) -> dict[str, dict]:
    return {
        category: {
            name: {column.title(): getattr(summary, column) for column in columns}
            for name, summary in sorted(
                named.items(), key=lambda item: getattr(item[1], sort_by), reverse=not ascending
            )
        }
        for category, named in summaries.items()
    }


def _table(category: str, rows: dict[str, dict], unit: str) -> str:
    width = max(map(len, ["Name", *rows]))
    heading = f"{'Name':<{width}}" + "".join(f"{column:>16}" for column in next(iter(rows.values())))
    lines = [
        f"{name:<{width}}" + "".join(f"{round(value, 4):>16}" for value in row.values()) for name, row in rows.items()
    ]
    return "\n".join([f"{category}{unit}", "=" * len(heading), heading, *lines, ""])


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """Statistics for each name as a "table" or as "json", where counters come under "Memory". `reset` clears them.

    `sort_by` is "count", "total", "min", "max" or "avg".
    """
    assert format in ("table", "json"), f'format must be "table" or "json", not {format!r}'
    assert sort_by in _COLUMNS, f"sort_by must be one of {', '.join(_COLUMNS)}, not {sort_by!r}"
    with recorder.lock:
        times = _sorted(recorder.times, list(_COLUMNS), sort_by, ascending)
        counts = _sorted(recorder.counts, [column for column in _COLUMNS if column != "total"], sort_by, ascending)
        if reset:
            recorder.times.clear()
            recorder.counts.clear()
    if format == "json":
        return json.dumps(
            {"Time": times, "Memory": counts, "Unit": {"Time": "ms", "Memory": ""}}, indent=4, default=float
        )
    tables = [_table(*item, " (ms)") for item in times.items()] + [_table(*item, "") for item in counts.items()]
    return "\n".join(["Profile Statistics:", "", *tables])


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """`set_config` as MXNet 1.0 spelled it. `mode` is "symbolic" or "all"."""
    set_config(filename=filename, profile_imperative=mode == "all")


profiler_set_state, dump_profile = set_state, dump
