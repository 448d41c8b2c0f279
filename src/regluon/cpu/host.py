"""What LLVM says of this machine. That is kept on disk, so that a process which compiles nothing need not load LLVM."""

from __future__ import annotations

import functools
import itertools
import json
import sys
from types import ModuleType
from typing import NamedTuple

import numpy as np

from regluon.backend import disk_cache

_LASTING = ("vendor_id", "cpu family", "model", "stepping", "flags", "Features", "CPU ")
"""The lines of /proc/cpuinfo that tell one kind of processor from another."""


class Host(NamedTuple):
    triple: str
    cpu: str
    flags: dict[str, bool]
    llvm_version: list[int]


@functools.cache
def llvm() -> ModuleType:
    """llvmlite's binding, ready to generate code."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def describe_host() -> Host:
    key = (identity := _identity()) and disk_cache.key(identity.encode())
    if key and (entry := disk_cache.read(key)):
        return Host(*json.loads(entry))
    binding = llvm()
    try:
        flags = dict(binding.get_host_cpu_features())
    except RuntimeError:
        flags = {}
    host = Host(binding.get_process_triple(), binding.get_host_cpu_name(), flags, list(binding.llvm_version_info))
    if key:
        disk_cache.write(key, json.dumps(host).encode())
    return host


def _identity() -> str | None:
    """What Linux says of the processor, and what NumPy found by asking it, which under an emulator differs."""
    core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules.get("numpy.core._multiarray_umath")
    try:
        with open("/proc/cpuinfo") as file:
            lines = [line for line in itertools.takewhile(str.strip, file) if line.startswith(_LASTING)]
        return f"{lines} {getattr(core, '__cpu_features__')} {np.intp}" if lines else None  # noqa: B009
    except (OSError, AttributeError):
        return None
