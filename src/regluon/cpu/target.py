"""The processor that code is generated for."""

from __future__ import annotations

import functools
from typing import NamedTuple

from regluon import settings
from regluon.cpu.host import describe_host


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int
    converts_halves: bool
    llvm_version: tuple[int, ...]

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    def has(self, feature: str) -> bool:
        """By LLVM's name for it."""
        return f"+{feature}" in self.features.split(",")

    def lanes(self, item_size: int = 4) -> int:
        return self.vector_bytes // item_size


def target() -> Target:
    return _describe(settings.instruction_set())


@functools.cache
def _describe(instruction_set: str) -> Target:
    triple, cpu, flags, release = describe_host()
    version = tuple(release)
    if triple.startswith("x86_64") and instruction_set == "avx2" and flags.get("avx2") and flags.get("fma"):
        cpu, flags = "x86-64-v3", dict.fromkeys(["avx", "avx2", "fma", "f16c"], True)
    elif triple.startswith("x86_64") and instruction_set == "avxvnni" and flags.get("avxvnni"):
        cpu, flags = "x86-64-v3", dict.fromkeys(["avx", "avx2", "fma", "f16c", "avxvnni"], True)
    elif triple.startswith("x86_64") and instruction_set == "baseline":
        cpu, flags = "x86-64", {}
    features = ",".join(f"{'+' if present else '-'}{name}" for name, present in sorted(flags.items()))
    if triple.startswith(("aarch64", "arm64")):
        return Target(triple, cpu, features, 16, 32, True, version)
    width = 64 if flags.get("avx512bw") else 32 if flags.get("avx") else 16
    return Target(triple, cpu, features, width, 32 if width == 64 else 16, bool(flags.get("f16c")), version)
