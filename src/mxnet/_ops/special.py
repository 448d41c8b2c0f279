"""Special functions of float64 values, built from primitives so that they compile and differentiate."""

from __future__ import annotations

import math
import sys

from regluon import primitives as P
from regluon.ir import Value

# B(2k) / (2k (2k - 1)), for Stirling's series. These terms reach float64 precision from _SHIFT upward.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_SHIFT = 8
_HALF_ROOT_PI = math.sqrt(math.pi) / 2


def _rounded_where(condition: Value, x: Value) -> Value:
    """Removes the rounding error from results that are known to be whole. The gradient stays that of `x`."""
    return x + P.stop_gradient(P.where(condition & (P.absolute(x) < math.inf), P.rint(x) - x, 0))


def logarithm(x: Value, base: float) -> Value:
    y = P.log(x) / math.log(base)
    return _rounded_where(P.absolute(P.rint(y) - y) <= P.absolute(y) * (2 * sys.float_info.epsilon), y)


def _log_gamma_of_positive(x: Value) -> Value:
    """Stirling's series at x + _SHIFT, brought back by gamma(x + 1) = x gamma(x)."""
    z = x + _SHIFT
    inverse = 1 / z
    square, series = inverse * inverse, P.full_like(x, _STIRLING[-1])
    for coefficient in _STIRLING[-2::-1]:
        series = series * square + coefficient
    factors = x * inverse  # Each is scaled by 1 / z, so that the product cannot overflow.
    for k in range(1, _SHIFT):
        factors = factors * ((x + k) * inverse)
    value = (x - 0.5) * P.log(z) - z + math.log(2 * math.pi) / 2 + series * inverse - P.log(factors)
    return P.where(P.equal(x, math.inf), x, value)


def log_gamma(x: Value) -> Value:
    """log |gamma(x)|. At a pole it is infinite, and so, as in MXNet, is its slope."""
    pole = _is_pole(x)
    spike = P.custom_vjp(P.full_like(x, math.inf), [x], lambda grad, out, x: [P.where(_is_pole(x), grad * out, 0)])
    return P.where(pole, spike, _log_gamma_between_poles(P.where(pole, 1, x)))


def _is_pole(x: Value) -> Value:
    return (x <= 0) & P.equal(P.floor(x), x)


def _log_gamma_between_poles(x: Value) -> Value:
    negative = x < 0
    direct = _log_gamma_of_positive(P.where(negative, 1 - x, x))
    # The reflection formula gets a harmless argument where it is not used, or its poles would reach the gradient.
    fraction = P.where(negative, x - P.rint(x), 0.5)
    return P.where(negative, P.log(math.pi / P.absolute(P.sin(math.pi * fraction))) - direct, direct)


def digamma(x: Value) -> Value:
    """The slope of `log_gamma`: the same series and shift, term by term. At a pole it is infinite."""
    pole, negative = _is_pole(x), x < 0
    y = P.where(pole, 1, P.where(negative, 1 - x, x))
    z = y + _SHIFT
    square, series = 1 / (z * z), P.zeros_like(x)
    for k, coefficient in reversed(list(enumerate(_STIRLING))):
        series = (series + coefficient * (2 * k + 1)) * square
    value = P.log(z) - 0.5 / z - series - sum(1 / (y + k) for k in range(_SHIFT))
    fraction = P.where(negative & ~pole, x - P.rint(x), 0.5)
    return P.where(pole, math.inf, P.where(negative, value - math.pi / P.tan(math.pi * fraction), value))


def gamma(x: Value) -> Value:
    magnitude, whole = P.exp(log_gamma(x)), P.floor(x)
    left_of_zero = P.where(P.equal(whole, x), math.nan, P.where(P.equal(whole % 2, 0), magnitude, -magnitude))
    return P.where(x < 0, left_of_zero, _rounded_where(P.equal(whole, x), magnitude))


def erfinv(x: Value, steps: int) -> Value:
    """Winitzki's approximation, which is within 0.2%, and then Taylor's series about it. One step suits float32."""
    scaled = P.log((1 - x) * (1 + x)) / 0.147
    middle = (2 / math.pi + 0.147**2 / 2 * scaled) / 0.147
    y = P.copysign(P.sqrt(P.absolute(P.sqrt(middle * middle - scaled) - middle)), x)
    y = P.where(P.absolute(x) < 1e-3, x * _HALF_ROOT_PI, y)
    for _ in range(steps):
        gap, square = (x - P.erf(y)) * _erfinv_slope(y), y * y
        y = y + gap * (1 + gap * (y + gap * ((4 * square + 1) / 3 + gap * y * (2 * square + 7 / 6))))
    y = P.where(P.equal(P.absolute(x), 1), x * math.inf, y)
    return P.custom_vjp(y, [x], lambda grad, out, x: [grad * _erfinv_slope(out)])


def _erfinv_slope(y: Value) -> Value:
    return _HALF_ROOT_PI * P.exp(y * y)
