"""Elementwise primitives on vectors. The common float32 functions are inline, and keep NaN and infinity right."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

from regluon.cpu.builder import BF16, F16, F32, I32, I64, Register, Type
from regluon.cpu.target import target

_LN2_HIGH = 0.693359375  # So few bits that its product with any exponent is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # Adding this leaves the nearest integer in a float's low bits.
_EXP_TAIL = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
"""(expm1(x) - x) / x^2 for |x| up to log(2) / 2, fitted so that expm1 has a relative error under 3e-8."""
_ERF_EXPONENT = (
    1.12837921,
    0.636616496,
    0.102814412,
    -0.0193217197,
    2.0571994e-4,
    1.25174484e-3,
    -3.8100039e-4,
    4.0707947e-5,
)
"""-log(erfc(x)) / x on [0, 4], fitted so that erf has a relative error under 4e-8."""


def _polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.lift(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total


def _reduced_exp(x: Register) -> tuple[Register, Register]:
    """(n, p) such that exp(x) = 2^n (1 + p)."""
    shifted = x.fma(1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = whole.fma(-_LN2_LOW, whole.fma(-_LN2_HIGH, x))
    return shifted.convert("bitcast", I32) - 0x4B400000, (rest * rest).fma(_polynomial(rest, _EXP_TAIL), rest)


def _power_of_two(n: Register) -> Register:
    return ((n + 127) << 23).convert("bitcast", F32)


def _clamped(x: Register, low: float, high: float) -> Register:
    return x.lift(high).min(x.lift(low).max(x))  # In this order, NaN passes.


def _exp(x: Register) -> Register:
    n, fraction = _reduced_exp(_clamped(x, -104, 89))
    first = _power_of_two(half := n >> 1)  # In two steps, to reach subnormals and infinity.
    return fraction.fma(first, first) * _power_of_two(n - half)


def _moderate_expm1(x: Register) -> Register:
    """For x between -80 and 80."""
    n, fraction = _reduced_exp(x)
    scale = _power_of_two(n)
    return fraction.fma(scale, scale - 1)


def _tanh(x: Register) -> Register:
    grown = _moderate_expm1(x.lift(20).min(x.intrinsic("fabs") * 2))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def _sigmoid(x: Register) -> Register:
    n, fraction = _reduced_exp(_clamped(-x, -80, 89))  # At 89 the power is infinite, and the result 0.
    return 1 / (fraction + 1).fma(_power_of_two(n), 1)


def _erf(x: Register) -> Register:
    size = x.lift(4).min(x.intrinsic("fabs"))
    return _moderate_expm1(-size * _polynomial(size, _ERF_EXPONENT)).intrinsic("copysign", x)


def _log(x: Register) -> Register:
    is_subnormal = x < 2.0**-126
    bits = is_subnormal.select(x * 2.0**23, x).convert("bitcast", I32)
    n = (bits - 0x3F3504F3) >> 23  # Leaves a mantissa between the roots of 1/2 and of 2.
    mantissa = (bits - (n << 23)).convert("bitcast", F32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / k for k in (1, 3, 5, 7, 9)])
    result = is_subnormal.select(n - 23, n).convert("sitofp", F32).fma(math.log(2), series)
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _log1p(x: Register) -> Register:
    rounded = x + 1
    return (rounded.equals(1) | x.equals(math.inf)).select(x, _log(rounded) * (x / (rounded - 1)))


def _library(name: str) -> Callable[..., Register]:
    """A function of the C library, lane by lane."""

    def apply(*operands: Register) -> Register:
        builder, vector = operands[0].builder, operands[0].type
        slots = [builder.stack(vector.element, max(vector.lanes, 2)) for _ in operands]
        for slot, operand in zip(slots, operands):
            slot.store(operand)
        with builder.loop(0, vector.lanes) as lane:
            scalars = [slot.offset(lane, vector).load(vector.element) for slot in slots]
            result = builder.call(f"@{name}{'f' * (vector.bits == 32)}", vector.element, *scalars)
            slots[0].offset(lane, vector).store(result)
        return slots[0].load(vector)

    return apply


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
    rest = _library("fmod")(a, b) if a.type.kind == "f" else a % _safe_divisor(b)[1]
    return (rest.differs(0) & ((rest < 0) ^ (b < 0))).select(rest + b, rest)


def _power(a: Register, b: Register) -> Register:
    if a.type.kind == "f":
        return _library("pow")(a, b)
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
_INLINE_FLOAT32 = {"exp": _exp, "log": _log, "log1p": _log1p, "tanh": _tanh, "sigmoid": _sigmoid, "erf": _erf}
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
    "round": lambda x: (x + _ROUNDER).convert("bitcast", I32) - 0x4B400000,
    "whole": lambda x: x.convert("fptosi", I32),
    **{name: _intrinsic(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{name: _library(symbol) for name, symbol in _LIBRARY_NAMES.items()},
}


_EXACT = {"maximum", "minimum", "maximum_with_number", "minimum_with_number", "negative", "absolute", "relu", "where"}
"""These give one of their operands or its negative, which needs no rounding."""


def is_polynomial(name: str, result: Type) -> bool:
    """Whether a primitive becomes a long run of inline steps, each of which waits for the last."""
    return result.element == F32 and name in _INLINE_FLOAT32


def pointwise(name: str, *operands: Register) -> Register:
    element = operands[-1].type.element
    if element in (F16, BF16):  # Computed in float32, and rounded after each step as NumPy does.
        result = pointwise(name, *[cast(x, F32) if x.type.element == element else x for x in operands])
        if result.type.element != F32:
            return result
        return _upper_half(result) if element == BF16 and name in _EXACT else cast(result, element)
    return (element == F32 and _INLINE_FLOAT32.get(name) or _FUNCTIONS[name])(*operands)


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
