"""The functions that networks use most, inline in float32. They keep NaN and infinity right."""

from __future__ import annotations

import math
from collections.abc import Sequence

from regluon.cpu.builder import F32, I32, Register

_LN2_HIGH = 0.693359375  # So few bits that its product with any exponent is exact.
_LN2_LOW = math.log(2) - _LN2_HIGH
ROUNDER = 1.5 * 2**23  # Adding this leaves the nearest integer in a float's low bits.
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


def polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    total = x.lift(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.fma(x, coefficient)
    return total


def _reduced_exp(x: Register) -> tuple[Register, Register]:
    """(n, p) such that exp(x) = 2^n (1 + p)."""
    shifted = x.fma(1 / math.log(2), ROUNDER)
    whole = shifted - ROUNDER
    rest = whole.fma(-_LN2_LOW, whole.fma(-_LN2_HIGH, x))
    return shifted.convert("bitcast", I32) - 0x4B400000, (rest * rest).fma(polynomial(rest, _EXP_TAIL), rest)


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
    return _moderate_expm1(-size * polynomial(size, _ERF_EXPONENT)).intrinsic("copysign", x)


def _log(x: Register) -> Register:
    is_subnormal = x < 2.0**-126
    bits = is_subnormal.select(x * 2.0**23, x).convert("bitcast", I32)
    n = (bits - 0x3F3504F3) >> 23  # Leaves a mantissa between the roots of 1/2 and of 2.
    mantissa = (bits - (n << 23)).convert("bitcast", F32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * polynomial(ratio * ratio, [2 / k for k in (1, 3, 5, 7, 9)])
    result = is_subnormal.select(n - 23, n).convert("sitofp", F32).fma(math.log(2), series)
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _log1p(x: Register) -> Register:
    rounded = x + 1
    return (rounded.equals(1) | x.equals(math.inf)).select(x, _log(rounded) * (x / (rounded - 1)))


FUNCTIONS = {"exp": _exp, "log": _log, "log1p": _log1p, "tanh": _tanh, "sigmoid": _sigmoid, "erf": _erf}
