"""Dot-product instructions. Each lane multiplies two *words*, 32 bits of narrow elements, and adds up the products."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from regluon.cpu.builder import Register, Type
from regluon.cpu.target import Target
from regluon.dtypes import is_bfloat16
from regluon.primitives.narrow import INT8, INT16, UINT8, accumulator, is_byte

WORD_BYTES = 4


class Dot(NamedTuple):
    intrinsic: str
    left: np.dtype
    right: np.dtype
    element_bits: int
    """Of the vectors that the intrinsic is declared to multiply."""
    accumulates: bool = True
    """If not, its result takes a register, and an addition."""

    @property
    def group(self) -> int:
        """How many elements make a word."""
        return WORD_BYTES // self.left.itemsize

    @property
    def total(self) -> Type:
        return Type.of(accumulator(self.left))

    def add_to(self, total: Register, left: Register, right: Register) -> Register:
        b, operand = total.builder, Type("i", self.element_bits, total.type.lanes * 32 // self.element_bits)
        factors = [b.assign(operand, f"bitcast {words} to {operand}") for words in (left, right)]
        if self.accumulates:
            return b.call(f"@llvm.{self.intrinsic}", total.type, total, *factors)
        return total + b.call(f"@llvm.{self.intrinsic}", total.type, *factors)


def add_product(total: Register, left: Register, right: Register, dot: Dot | None) -> Register:
    return dot.add_to(total, left, right) if dot else left.fma(right, total)


def dot_for(dtype: np.dtype, target: Target) -> Dot | None:
    """The best instruction for products of `dtype`, which may first have to become its `left` and `right` types."""
    bits = 8 * target.vector_bytes
    if is_bfloat16(dtype) and target.has("avx512bf16"):
        return Dot(f"x86.avx512bf16.dpbf16ps.{bits}", dtype, dtype, 32)
    if dtype not in (INT8, UINT8, INT16):
        return None
    if is_byte(dtype) and target.has("avx512vnni" if bits == 512 else "avxvnni"):
        return Dot(f"x86.avx512.vpdpbusd.{bits}", UINT8, INT8, 32)
    if is_byte(dtype) and target.has("dotprod"):
        return Dot("aarch64.neon.sdot.v4i32.v16i8", INT8, INT8, 8)
    if target.is_x86 and (bits != 256 or target.has("avx2")):
        # The instruction for pairs of bytes saturates at 16 bits. That for pairs of int16 cannot, given bytes.
        name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
        return Dot(f"x86.{name}", INT16, INT16, 16, accumulates=False)
    return None
