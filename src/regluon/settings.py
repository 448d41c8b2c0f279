"""Everything that the engine reads from the environment."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

STAGES = ("compile", "roll", "simplify", "fuse", "winograd", "chain")

_thread_limit: int | None = None
_has_one_thread = False
_is_planning_strand = ContextVar("is_planning_strand", default=False)


def _words(variable: str) -> list[str]:
    return os.environ.get(variable, "").replace(",", " ").split()


def enabled(stage: str) -> bool:
    """Whether one of the STAGES is on. REGLUON_DISABLE lists those that are off."""
    if stage == "fuse" and os.environ.get("MXNET_USE_FUSION") == "0":
        return False
    return stage not in _words("REGLUON_DISABLE")


def debugging(topic: str | None = None) -> bool:
    """Whether REGLUON_DEBUG lists `passes`, `plan` or `llvm`, to be printed, or `verify`, to check each pass.

    Without a topic, whether it lists any.
    """
    return topic in _words("REGLUON_DEBUG") if topic else bool(_words("REGLUON_DEBUG"))


def instruction_set() -> str:
    """REGLUON_ISA: `avxvnni`, `avx2` or `baseline` holds code generation below what the processor offers."""
    return os.environ.get("REGLUON_ISA", "host")


def emulated_gpus() -> int:
    """REGLUON_GPU_EMULATE: how many of XLA's CPU devices stand in for GPUs."""
    return _count("REGLUON_GPU_EMULATE") or 0


def allows_tensor_float() -> bool:
    """Whether a GPU may round the operands of float32 products to TensorFloat-32, as MXNet lets it by default."""
    return "0" not in (os.environ.get("MXNET_CUDA_ALLOW_TENSOR_CORE"), os.environ.get("NVIDIA_TF32_OVERRIDE"))


def _count(variable: str) -> int | None:
    words = _words(variable)
    return int(words[0]) or None if words and words[0].isdecimal() else None


@functools.cache
def cpu_quota(membership: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> int | None:
    """How many cores' worth of time a container allows: the least quota of our control group and of those above it."""
    quotas = []
    with contextlib.suppress(OSError, ValueError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # Versions 1 and 2.
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                with contextlib.suppress(OSError, ValueError):  # A group without a quota says "max", or has no file.
                    quota, period = " ".join((mount / controllers / group / x).read_text() for x in files).split()
                    quotas.append(math.ceil(int(quota) / int(period)))
    return min((cores for cores in quotas if cores > 0), default=None)


def thread_count() -> int:
    """OMP_NUM_THREADS if it is set. Otherwise this process's share of the cores, up to MXNET_OMP_MAX_THREADS."""
    if asked := 1 if _has_one_thread or _is_planning_strand.get() else _count("OMP_NUM_THREADS"):
        return asked
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(filter(None, (cores, cpu_quota(), _thread_limit, _count("MXNET_OMP_MAX_THREADS"))))


@contextlib.contextmanager
def planning_strand() -> Iterator[None]:
    """Meanwhile, this thread counts one thread, and so chooses kernels' tasks for work that will not be shared."""
    token = _is_planning_strand.set(True)
    try:
        yield
    finally:
        _is_planning_strand.reset(token)


def use_one_thread() -> None:
    """For a worker process, whose environment describes its parent. Call it before the first compiled call."""
    global _has_one_thread
    _has_one_thread = True


def limit_threads(count: int) -> None:
    """Leave the other cores to sibling processes. Call it before the first compiled call."""
    global _thread_limit
    _thread_limit = max(1, count)


def cache_folder() -> Path | None:
    """Where compiled code is kept: REGLUON_CACHE, which may be empty for nowhere, or the user's cache folder."""
    if "REGLUON_CACHE" in os.environ:
        return Path(os.environ["REGLUON_CACHE"]) if os.environ["REGLUON_CACHE"] else None
    import platformdirs

    folder = platformdirs.user_cache_path("regluon", appauthor=False)
    return folder if folder.is_absolute() else None  # It is not if the user has no home.
