"""A thread's floating-point control word, which says whether subnormal numbers count as zero."""

from __future__ import annotations

from regluon.cpu.builder import I32, I64, Builder, Register
from regluon.cpu.target import Target


def flush_bits(target: Target) -> int:
    """Those that flush both operands and results. 0 for a processor whose word we leave alone."""
    return 0x8040 if target.is_x86 else 1 << 24 if target.is_arm else 0


def read_mode(b: Builder, target: Target) -> Register:
    if target.is_x86:
        b.call("@llvm.x86.sse.stmxcsr", None, slot := b.stack(I32, 1))
        return slot.load(I32).convert("zext", I64)
    return b.call("@llvm.aarch64.get.fpcr", I64) if target.is_arm else b.index(0)


def set_mode(mode: Register, target: Target) -> None:
    b = mode.builder
    if target.is_x86:
        (slot := b.stack(I32, 1)).store(mode.convert("trunc", I32))
        b.call("@llvm.x86.sse.ldmxcsr", None, slot)
    elif target.is_arm:
        b.call("@llvm.aarch64.set.fpcr", None, mode)
