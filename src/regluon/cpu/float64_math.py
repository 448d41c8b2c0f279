"""Functions computed inline in float64, by Taylor's series: `exp` and `log`, and the rest of float32's.

Those are rounded once, at the end, so they can be their textbook formulas. The C library does whatever is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from regluon.cpu.builder import F32, I64, Register, Type
from regluon.cpu.float32_math import polynomial
from regluon.cpu.procedures import any_lane

F64 = Type("f", 64)
_ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest integer in a float's low bits.
_ROUNDER_BITS, _ROOT_HALF_BITS = 0x4338 << 48, 0x3FE6A09E667F3BCD
# Two constants, each in a part so short that its whole multiples are exact, and the rest, with what a float drops.
_LN2_HIGH = round(math.log(2) * 2**32) / 2**32
_LN2_LOW = math.log(2) - _LN2_HIGH + 2.3190468138462996e-17
_QUARTER_HIGH = round(math.pi * 2**31) / 2**32
_QUARTER_LOW = math.pi / 2 - _QUARTER_HIGH + math.cos(math.pi / 2)
_LARGEST_REDUCED_ANGLE, _LARGEST_EXACT_QUOTIENT = 2**20, 2**24
_LINEAR_BELOW = 2**-13
"""An odd function of slope 1 is x itself here, to float32's precision."""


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


def _unless(beyond: Register, result: Register, name: str, *operands: Register) -> Register:
    """`result`, but the library's in the rare lanes that are `beyond` the formula's reach."""
    b, chosen = result.builder, result.builder.variable(result)
    with b.when(any_lane(beyond)):
        chosen.set(beyond.select(_library(name)(*operands), result))
    return chosen.get()


def _magnitude(x: Register) -> Register:
    return x.intrinsic("fabs")


def _signed_as(result: Register, x: Register) -> Register:
    return result.intrinsic("copysign", x)


def _reduced(x: Register, high: float, low: float) -> tuple[Register, Register]:
    """(n, rest) such that x = n (high + low) + rest, with the nearest n."""
    shifted = x.fma(1 / (high + low), _ROUNDER)
    whole = shifted - _ROUNDER
    return shifted.convert("bitcast", I64) - _ROUNDER_BITS, whole.fma(-low, whole.fma(-high, x))


def _reduced_exp(x: Register, limit: float) -> tuple[Register, Register]:
    """(n, p) such that exp(x) = 2^n (1 + p), for x held within the limit. NaN passes."""
    n, rest = _reduced(x.lift(limit).min(x.lift(-limit).max(x)), _LN2_HIGH, _LN2_LOW)
    return n, (rest * rest).fma(polynomial(rest, [1 / math.factorial(k) for k in range(2, 14)]), rest)


def _power_of_two(n: Register) -> Register:
    return ((n + 1023) << 52).convert("bitcast", F64)


def _exp(x: Register) -> Register:
    n, fraction = _reduced_exp(x, 746)
    first = _power_of_two(half := n >> 1)  # In two steps, to reach subnormals and infinity.
    return fraction.fma(first, first) * _power_of_two(n - half)


def _expm1(x: Register) -> Register:
    n, fraction = _reduced_exp(x, 100)
    scale = _power_of_two(n)
    return _signed_as(fraction.fma(scale, scale - 1), x)


def _log(x: Register) -> Register:
    is_subnormal = x < 2.0**-1022
    bits = is_subnormal.select(x * 2.0**52, x).convert("bitcast", I64)
    n = (bits - _ROOT_HALF_BITS) >> 52  # Leaves a mantissa between the roots of 1/2 and of 2.
    excess = (bits - (n << 52)).convert("bitcast", F64) - 1
    # The mantissa's logarithm is 2 artanh(ratio). Its first term is excess - excess * ratio, and excess is exact.
    ratio = excess / (excess + 2)
    tail = ratio * ratio * polynomial(ratio * ratio, [2 / k for k in range(3, 23, 2)])
    whole = (is_subnormal.select(n - 52, n) + _ROUNDER_BITS).convert("bitcast", F64) - _ROUNDER
    result = whole.fma(_LN2_HIGH, ratio.fma(tail - excess, whole * _LN2_LOW) + excess)
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _power(a: Register, b: Register) -> Register:
    is_one = a.equals(1) | b.equals(0) | (a.equals(-1) & b.equals(b))
    size = is_one.select(1, _exp(b * _log(_magnitude(a))))
    is_whole, is_even = (x.intrinsic("trunc").equals(x) for x in (b, b * 0.5))
    is_complex = (a < 0) & (a > -math.inf) & ~is_whole
    return is_complex.select(math.nan, (is_whole & ~is_even).select(_signed_as(size, a), size))


def _fmod(a: Register, b: Register) -> Register:
    quotient = (a / b).intrinsic("trunc")
    is_exact = (_magnitude(quotient) < _LARGEST_EXACT_QUOTIENT) & (_magnitude(b) < math.inf)
    return _unless(~is_exact, _signed_as(a - quotient * b, a), "fmod", a, b)


def _sinh(x: Register) -> Register:
    grown = _expm1(_magnitude(x))
    return _signed_as((grown + grown / (grown + 1)) * 0.5, x)


def _cosh(x: Register) -> Register:
    grown = _expm1(_magnitude(x)) + 1
    return (grown + 1 / grown) * 0.5


def _odd(formula: Callable[[Register], Register]) -> Callable[[Register], Register]:
    return lambda x: (_magnitude(x) < _LINEAR_BELOW).select(x, _signed_as(formula(_magnitude(x)), x))


def _circular(name: str) -> Callable[[Register], Register]:
    def apply(x: Register) -> Register:
        quarters, rest = _reduced(x, _QUARTER_HIGH, _QUARTER_LOW)
        cosine, sine = (
            polynomial(rest * rest, [(-1) ** k / math.factorial(2 * k + first) for k in range(6)]) for first in (0, 1)
        )
        sine, quarters = sine * rest, quarters + int(name == "cos")
        is_turned = (quarters & 1).equals(1)
        if name == "tan":
            result = is_turned.select(-cosine, sine) / is_turned.select(sine, cosine)
        else:
            result = is_turned.select(cosine, sine)
            result = (quarters & 2).equals(2).select(-result, result)
        result = result if name == "cos" else x.equals(0).select(x, result)
        return _unless(_magnitude(x) > _LARGEST_REDUCED_ANGLE, result, name, x)

    return apply


def _arctan2(y: Register, x: Register) -> Register:
    across, up = _magnitude(x), _magnitude(y)
    is_steep = up > across
    # Bounds past float32's range give infinities and zeros their limits. NaN passes.
    low = x.lift(1e150).min(is_steep.select(across, up))
    high = x.lift(1e150).min(x.lift(1e-150).max(is_steep.select(up, across)))
    is_wide = low > high * math.tan(math.pi / 8)  # Then the angle is measured from the diagonal.
    slope = is_wide.select(low - high, low) / is_wide.select(low + high, high)
    angle = slope * polynomial(slope * slope, [(-1) ** k / (2 * k + 1) for k in range(11)])
    angle = is_wide.select(angle + math.pi / 4, angle)
    angle = is_steep.select(math.pi / 2 - angle, angle)
    return _signed_as((x.convert("bitcast", I64) < 0).select(math.pi - angle, angle), y)


def _other_leg(x: Register) -> Register:
    return (1 - x * x).intrinsic("sqrt")


def _rounded_to_float32(formula: Callable[..., Register]) -> Callable[..., Register]:
    return lambda *operands: formula(*(x.convert("fpext", F64) for x in operands)).convert("fptrunc", F32)


_FORMULAS: dict[str, Callable[..., Register]] = {
    "expm1": _expm1,
    "pow": _power,
    "fmod": _fmod,
    "cbrt": lambda x: _signed_as(_exp(_log(_magnitude(x)) * (1 / 3)), x),
    "sinh": _sinh,
    "cosh": _cosh,
    "asinh": _odd(lambda x: _log(x + x.fma(x, 1).intrinsic("sqrt"))),
    "acosh": lambda x: (x < 1).select(math.nan, _log(x + x.fma(x, -1).intrinsic("sqrt"))),
    "atanh": _odd(lambda x: _log((1 + x) / (1 - x)) * 0.5),
    **{name: _circular(name) for name in ("sin", "cos", "tan")},
    "asin": lambda x: _arctan2(x, _other_leg(x)),
    "acos": lambda x: _arctan2(_other_leg(x), x),
    "atan": lambda x: _arctan2(x, x.lift(1)),
    "atan2": _arctan2,
}
_INLINE = {(name, F32): _rounded_to_float32(formula) for name, formula in _FORMULAS.items()}
_INLINE |= {("exp", F64): _exp, ("log", F64): _log}


def function(name: str) -> Callable[..., Register]:
    """What the C library calls `name`, for float32 or float64."""
    return lambda *operands: (_INLINE.get((name, operands[0].type.element)) or _library(name))(*operands)
