"""Elementwise primitives on vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable

from regluon.cpu import float32_math, float64_math
from regluon.cpu.builder import BF16, BYTE, F16, F32, I32, I64, Register, Type
from regluon.cpu.target import target


def _extreme(pick: Callable[[Register, Register], Register]) -> Callable[[Register, Register], Register]:
    return lambda a, b: a.differs(a).select(a, pick(a, b)) if a.type.kind == "f" else pick(a, b)


def _safe_divisor(b: Register) -> tuple[Register, Register]:
    """The processor traps on division by 0, and of the lowest integer by -1."""
    traps = b.equals(0) | b.equals(-1) if b.type.kind == "i" else b.equals(0)
    return traps, traps.select(1, b)


def _divide(a: Register, b: Register) -> Register:
    if a.type.kind == "f":
        return a / b
    traps, divisor = _safe_divisor(b)
    return traps.select(a * b, a / divisor)


def _mod(a: Register, b: Register) -> Register:
    """The result has the divisor's sign."""
    rest = float64_math.function("fmod")(a, b) if a.type.kind == "f" else a % _safe_divisor(b)[1]
    return (rest.differs(0) & ((rest < 0) ^ (b < 0))).select(rest + b, rest)


def _power(a: Register, b: Register) -> Register:
    if a.type.kind == "f":
        return float64_math.function("pow")(a, b)
    builder, size = a.builder, _absolute(b)
    result, square, bits = builder.variable(a.lift(1)), builder.variable(a), builder.variable(size)
    with builder.loop(0, a.type.bits):
        result.set((bits.get() & 1).equals(1).select(result.get() * square.get(), result.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    return ((b < 0) & _absolute(a).differs(1)).select(0, result.get())


def _absolute(x: Register) -> Register:
    return x.intrinsic("fabs") if x.type.kind == "f" else (x < 0).select(-x, x)


def _shift(left: bool) -> Callable[[Register, Register], Register]:
    def apply(a: Register, b: Register) -> Register:
        beyond = a >> (a.type.bits - 1) if a.type.kind == "i" and not left else 0
        return ((b >= 0) & (b < a.type.bits)).select(a << b if left else a >> b, beyond)

    return apply


def _intrinsic(name: str) -> Callable[..., Register]:
    return lambda x, *others: x.intrinsic(name, *others)


_LIBRARY_NAMES = {name: name for name in ("exp", "expm1", "log", "log1p", "cbrt", "erf", "sin", "cos", "tan")}
_LIBRARY_NAMES |= {name: name for name in ("sinh", "cosh", "tanh")}
_LIBRARY_NAMES |= {f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")}
_FUNCTIONS: dict[str, Callable[..., Register]] = {
    "add": lambda a, b: a | b if a.type.kind == "b" else a + b,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "mod": _mod,
    "power": _power,
    "maximum": _extreme(Register.max),
    "minimum": _extreme(Register.min),
    "multiply_add": Register.fma,
    "maximum_with_number": lambda x, number: number.max(x),
    "minimum_with_number": lambda x, number: number.min(x),
    "negative": operator.neg,
    "absolute": _absolute,
    "relu": lambda x: x.lift(0).max(x),
    "sign": lambda x: (x > 0).select(1, (x < 0).select(-1, x)),
    "sigmoid": lambda x: 1 / (1 + pointwise("exp", -x)),
    "equal": Register.equals,
    "not_equal": Register.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "invert": operator.invert,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "left_shift": _shift(left=True),
    "right_shift": _shift(left=False),
    "where": Register.select,
    "round": lambda x: (x + float32_math.ROUNDER).convert("bitcast", I32).convert("trunc", BYTE),
    "whole": lambda x: x.convert("fptosi", I32),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{name: float64_math.function(symbol) for name, symbol in _LIBRARY_NAMES.items()},
}


_EXACT = {"maximum", "minimum", "maximum_with_number", "minimum_with_number", "negative", "absolute", "relu", "where"}
"""These give one of their operands or its negative, which needs no rounding."""


def is_polynomial(name: str, result: Type) -> bool:
    """Whether a primitive becomes a long run of inline steps, each of which waits for the last."""
    return result.element == F32 and name in float32_math.FUNCTIONS


def pointwise(name: str, *operands: Register) -> Register:
    element = operands[-1].type.element
    if element in (F16, BF16):  # Computed in float32, and rounded after each step as NumPy does.
        result = pointwise(name, *[cast(x, F32) if x.type.element == element else x for x in operands])
        if result.type.element != F32:
            return result
        return _upper_half(result) if element == BF16 and name in _EXACT else cast(result, element)
    return (element == F32 and float32_math.FUNCTIONS.get(name) or _FUNCTIONS[name])(*operands)


def cast(x: Register, element: Type) -> Register:
    source = x.type.element
    if source == element:
        return x
    if F32 not in (source, element) and {F16, BF16} & {source, element}:
        return cast(cast(x, F32), element)
    if source == BF16:
        return (x.convert("zext", I32) << 16).convert("bitcast", F32)
    if element == BF16:
        return _to_bfloat16(x)
    if element.kind == "b":
        return x.differs(0)
    if source.kind == "f" and element.kind == "f":
        return x.convert("fpext" if element.bits > source.bits else "fptrunc", element)
    if source.kind == "f":
        return cast(_saturated(x, element if element == Type("u", 64) else I64), element)
    if element.kind == "f":
        return x.convert("sitofp" if source.kind == "i" else "uitofp", element)
    if element.bits == source.bits:
        return Register(x.builder, x.type.like(element), x.name)
    return x.convert("trunc" if element.bits < source.bits else "sext" if source.kind == "i" else "zext", element)


def _upper_half(x: Register) -> Register:
    return (x.convert("bitcast", Type("u", 32)) >> 16).convert("trunc", BF16)


def _to_bfloat16(x: Register) -> Register:
    """Rounds to the nearest, and ties to even. AVX-512's instruction takes subnormal numbers as zero."""
    if x.type.lanes >= 8 and "+avx512bf16" in target().features:
        llvm_type = f"<{x.type.lanes} x bfloat>"
        rounded = x.builder.assign(x.type.like(BF16), f"fptrunc {x} to {llvm_type}")
        return x.builder.assign(rounded.type, f"bitcast {llvm_type} {rounded.name} to {rounded.type}")
    bits = x.convert("bitcast", I32)
    # The carry could turn a NaN into an infinity, or into zero.
    return _upper_half(x.differs(x).select(0x7FC00000, bits + 0x7FFF + (bits >> 16 & 1)))


def _saturated(x: Register, wide: Type) -> Register:
    low, high = (-(2**63), 2**63) if wide.kind == "i" else (0, 2**64)
    inside = ((x > low) & (x < high)).select(x, 0).convert("fptosi" if wide.kind == "i" else "fptoui", wide)
    return (x >= high).select(high - 1, (x <= low).select(low, inside))
