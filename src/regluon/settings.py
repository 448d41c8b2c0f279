"""Everything that the engine reads from the environment."""

from __future__ import annotations

import os
from pathlib import Path

_thread_limit: int | None = None


def _words(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def enabled(stage: str) -> bool:
    """Whether `compile`, `simplify`, `fuse` or `winograd` is on. REGLUON_DISABLE lists those that are off."""
    if stage == "fuse" and os.environ.get("MXNET_USE_FUSION") == "0":
        return False
    return stage not in _words("REGLUON_DISABLE")


def debugging(topic: str) -> bool:
    """Whether REGLUON_DEBUG lists `passes`, `plan` or `llvm`, to be printed, or `verify`, to check each pass."""
    return topic in _words("REGLUON_DEBUG")


def instruction_set() -> str:
    """REGLUON_ISA: `avx2` or `baseline` holds code generation below what the processor offers."""
    return os.environ.get("REGLUON_ISA", "host")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """OMP_NUM_THREADS if it is set, else this process's share of the cores that it may run on."""
    asked = _words("OMP_NUM_THREADS")
    if asked and asked[0].isdecimal() and int(asked[0]) > 0:
        return int(asked[0])
    return min(usable_cores(), _thread_limit or usable_cores())


def limit_threads(count: int) -> None:
    """Leave the other cores to sibling processes. Call it before the first compiled call."""
    global _thread_limit
    _thread_limit = max(1, count)


def cache_folder() -> Path | None:
    """Where compiled kernels are kept: REGLUON_CACHE, which may be empty for nowhere, or the user's cache folder."""
    if "REGLUON_CACHE" in os.environ:
        return Path(os.environ["REGLUON_CACHE"]) if os.environ["REGLUON_CACHE"] else None
    root = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(root, "regluon") if os.path.isabs(root) else None
