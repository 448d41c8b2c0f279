"""Functions of one array, element by element. The result has the input's dtype, even if that is an integer."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mxnet._ops import special
from mxnet._ops.common import derive, in_floats
from mxnet._ops.layer import round_half_away
from mxnet._ops.schema import operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Value

Formula = Callable[[Value], Value]


def _rounding(rule: Formula) -> Formula:
    return lambda x: rule(x) if is_float(x.dtype) else P.stop_gradient(x)


def _round_ties_down(x: Value) -> Value:
    below = P.floor(x)
    return P.where(x - below > 0.5, below + 1, below)


def _erfinv(x: Value) -> Value:
    return in_floats(lambda wide: special.erfinv(wide, steps=2 if x.dtype == np.float64 else 1), np.float64)(x)


_SAME_AS_PRIMITIVE = (
    "exp expm1 log log1p sqrt cbrt erf sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"
)

FORMULAS: dict[str, tuple[str, Formula]] = {
    **{name: (f"{name}(x)", in_floats(getattr(P, name))) for name in _SAME_AS_PRIMITIVE.split()},
    "abs": ("The magnitude", P.absolute),
    "negative": ("-x", P.negative),
    "square": ("x * x", lambda x: x * x),
    "sign": ("1 above zero, -1 below it, and otherwise 0", lambda x: P.where(P.isnan(x), 0, P.sign(x))),
    "relu": ("max(x, 0)", P.relu),
    "sigmoid": ("1 / (1 + exp(-x))", in_floats(P.sigmoid)),
    "softsign": ("x / (1 + |x|)", in_floats(lambda x: x / (1 + P.absolute(x)))),
    "reciprocal": ("1 / x", in_floats(lambda x: 1 / x)),
    "rsqrt": ("1 / sqrt(x)", in_floats(P.rsqrt)),
    "rcbrt": ("1 / cbrt(x)", in_floats(lambda x: 1 / P.cbrt(x))),
    "log2": ("The logarithm to base 2", in_floats(lambda x: special.logarithm(x, 2), np.float64)),
    "log10": ("The logarithm to base 10", in_floats(lambda x: special.logarithm(x, 10), np.float64)),
    "degrees": ("Radians as degrees", in_floats(lambda x: x * (180 / math.pi))),
    "radians": ("Degrees as radians", in_floats(lambda x: x * (math.pi / 180))),
    "erfinv": ("The inverse of erf", _erfinv),
    "gamma": ("The gamma function", in_floats(special.gamma, np.float64)),
    "gammaln": ("log |gamma(x)|", in_floats(special.log_gamma, np.float64)),
    "digamma": ("The slope of gammaln", in_floats(special.digamma, np.float64)),
    "floor": ("x rounded down", _rounding(P.floor)),
    "ceil": ("x rounded up", _rounding(P.ceil)),
    "trunc": ("x rounded toward zero", _rounding(P.trunc)),
    "fix": ("x rounded toward zero", _rounding(P.trunc)),
    "rint": ("The nearest integer, with ties going down", _rounding(_round_ties_down)),
    "round": ("The nearest integer, with ties going away from zero", _rounding(round_half_away)),
    "logical_not": ("1 where x is zero, and otherwise 0", lambda x: P.cast(P.equal(x, 0), x.dtype)),
    "zeros_like": ("0", P.zeros_like),
    "ones_like": ("1", lambda x: P.full_like(x, 1)),
    "_copy": ("x itself", lambda x: x),
    "BlockGrad": ("x, through which no gradient flows", P.stop_gradient),
}
_ALIASES = {"_copy": ("identity", "_copyto", "_CrossDeviceCopy"), "BlockGrad": ("stop_gradient",)}

for _name, (_meaning, _formula) in FORMULAS.items():
    _names = (_name, *_ALIASES.get(_name, ()))
    derive(SameShape, _names, f"{_meaning}, for each element x.", lower=staticmethod(_formula))


@operator("make_loss")
class AsLoss(SameShape):
    """The input, whose gradient is 1 whatever arrives from above."""

    outputs = ("loss",)
    prescribes_gradient = True

    def lower(self, data: Value) -> Value:
        return P.custom_vjp(data, [data], lambda grad, out, data: [P.full_like(data, 1)])


@operator("clip")
class Clip(SameShape):
    """Limits each element to [a_min, a_max]. The gradient passes inside that range, ends included."""

    a_min: float
    a_max: float

    def lower(self, data: Value) -> Value:
        low, high = self.a_min, self.a_max
        if data.dtype.kind in "iu":  # A bound beyond the dtype's range must not wrap around.
            low, high = max(low, np.iinfo(data.dtype).min), min(high, np.iinfo(data.dtype).max)
        return P.clip(data, low, high)


@operator("hard_sigmoid")
class HardSigmoid(SameShape):
    """alpha * x + beta, limited to [0, 1]."""

    alpha: float = 0.2
    beta: float = 0.5

    def lower(self, data: Value) -> Value:
        return in_floats(self._saturate)(data)

    def _saturate(self, x: Value) -> Value:
        line = x * self.alpha + self.beta
        return P.where(line >= 1, 1, P.relu(line))


@operator("smooth_l1")
class SmoothL1(SameShape):
    """(scalar * x)^2 / 2 where |x| < 1 / scalar^2, continued on both sides by lines of slope 1."""

    scalar: float = 1.0

    def lower(self, data: Value) -> Value:
        return in_floats(self._smooth)(data)

    def _smooth(self, x: Value) -> Value:
        curvature, magnitude = self.scalar**2, P.absolute(x)
        bend = 1 / curvature if curvature else math.inf
        return P.where(magnitude > bend, magnitude - bend / 2, x * x * (curvature / 2))
