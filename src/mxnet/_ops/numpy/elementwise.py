"""Functions of each element. Unlike the classic operators, they mix dtypes, and their tests give booleans."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np

from mxnet._ops import binary, unary
from mxnet._ops.attributes import parse_number
from mxnet._ops.common import MixedTypes, counting_dtype, derive, expect, in_floats
from mxnet._ops.numpy.common import FLOAT32, INT64, Promoting, common_dtype, floating, promoted
from mxnet._ops.on_device import greatest_common_divisor, least_common_multiple
from mxnet._ops.schema import BOOL, Dtypes, attr, lookup, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import finfo, is_float, promote_types
from regluon.ir import Value


class Unary(SameShape):
    inputs = ("x",)


def truth(x: Value) -> Value:
    return x if x.dtype == bool else P.not_equal(x, 0)


def _default_dtype(name: str) -> np.dtype:
    return INT64 if name.startswith(("bitwise", "gcd", "lcm")) else FLOAT32


_AS_CLASSIC = (
    "exp expm1 log log1p log2 log10 sqrt cbrt square reciprocal negative sign degrees radians floor ceil trunc fix rint"
    " sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh"
)
_UNARY: dict[str, tuple[str, unary.Formula]] = {
    **{name: unary.FORMULAS[name] for name in _AS_CLASSIC.split()},
    "absolute abs": unary.FORMULAS["abs"],
    "bitwise_not": ("x with each bit flipped", P.invert),
}
_TESTS: dict[str, tuple[str, unary.Formula]] = {
    "logical_not": ("Whether x is zero", lambda x: ~truth(x)),
    "isnan": ("Whether x is NaN", P.isnan),
    "isinf": ("Whether x is infinite", lambda x: P.equal(P.absolute(floating(x)), math.inf)),
    "isposinf": ("Whether x is infinite and positive", lambda x: P.equal(floating(x), math.inf)),
    "isneginf": ("Whether x is infinite and negative", lambda x: P.equal(floating(x), -math.inf)),
    "isfinite": ("Whether x is neither infinite nor NaN", lambda x: P.absolute(floating(x)) < math.inf),
}

for _names, (_meaning, _formula) in (_UNARY | _TESTS).items():
    _full_names = [f"_npi_{name}" for name in _names.split()]
    _dtypes = {"fixed_dtype": BOOL if _names in _TESTS else None, "default_dtype": _default_dtype(_names)}
    derive(Unary, _full_names, f"{_meaning}, for each element x.", lower=staticmethod(_formula), **_dtypes)


@operator("_npi_around")
class Around(Unary):
    """Rounds to `decimals` places, which may be negative. Ties go to the even digit."""

    decimals: int = 0

    def lower(self, x: Value) -> Value:
        return in_floats(self._round)(x) if is_float(x.dtype) or self.decimals < 0 else P.stop_gradient(x)

    def _round(self, x: Value) -> Value:
        scale = 10.0 ** abs(self.decimals)
        return P.rint(x * scale) / scale if self.decimals >= 0 else P.rint(x / scale) * scale


@operator("_npi_nan_to_num")
class NanToNum(SameShape):
    """Replaces NaN and infinities, the latter by default with the dtype's extremes. `copy` is for the front end."""

    copy: bool = True
    nan: float = 0.0
    posinf: float | None = None
    neginf: float | None = None

    def lower(self, data: Value) -> Value:
        if not is_float(data.dtype):
            return data
        largest = float(finfo(data.dtype).max)
        result = P.where(P.equal(data, math.inf), largest if self.posinf is None else self.posinf, data)
        result = P.where(P.equal(data, -math.inf), -largest if self.neginf is None else self.neginf, result)
        return P.where(P.isnan(data), self.nan, result)


class Function(NamedTuple):
    """A function of two operands of one dtype."""

    meaning: str
    formula: binary.Formula
    beside_number: Callable[[np.dtype, WithNumber], np.dtype]
    """The dtype in which an array of integers or booleans is combined with an operator's number."""
    reflects: bool = False
    """Whether there is an operator for a number on the left."""


class OfArrays(Promoting):
    inputs = ("lhs", "rhs")
    function: ClassVar[Function]

    def of_elements(self, *elements: Value) -> Value:
        return self.lower(*elements)

    def lower(self, lhs: Value, rhs: Value) -> Value:
        return self.function.formula(*promoted(lhs, rhs))


class WithNumber(binary.WithScalar):
    """A function of an array and a number, which was a float unless `is_int`."""

    function: ClassVar[Function]

    def working_dtype(self, data: np.dtype) -> np.dtype:
        return data if is_float(data) else self.function.beside_number(data, self)


class PowerOfNumber(WithNumber, binary.PowerScalar):
    """Has the classic operator's short cuts for small exponents."""


def _counted(data: np.dtype, op: WithNumber) -> np.dtype:
    """As in NumPy, a float makes the result one: float32 unless that cannot hold the array's values."""
    return counting_dtype(data) if op.is_int and float(op.scalar).is_integer() else promote_types(data, FLOAT32)


def _arithmetic(meaning: str, formula: binary.Formula, reflects: bool = False) -> Function:
    return Function(meaning, formula, _counted, reflects)


def _real(meaning: str, formula: binary.Formula, reflects: bool = True) -> Function:
    return Function(meaning, lambda a, b: formula(floating(a), floating(b)), lambda data, op: FLOAT32, reflects)


def _exact(data: np.dtype, op: WithNumber) -> np.dtype:
    """A dtype that also holds the number."""
    return INT64 if float(op.scalar).is_integer() and abs(op.scalar) < 2**63 else np.dtype(np.float64)


def _logical(meaning: str, combine: binary.Formula) -> Function:
    return Function(meaning, lambda a, b: combine(truth(a), truth(b)), _exact)


def _bitwise(meaning: str, combine: binary.Formula) -> Function:
    return Function(meaning, combine, lambda data, op: data)


def _classic(name: str) -> binary.Formula:
    return vars(lookup(f"broadcast_{name}"))["formula"]


def _mod(a: Value, b: Value) -> Value:
    result = _classic("mod")(a, b)
    return result if is_float(a.dtype) else P.stop_gradient(result)


def _floor_divide(a: Value, b: Value) -> Value:
    if not is_float(a.dtype):
        return P.stop_gradient((a - _mod(a, b)) / b)
    # Taking the remainder off first keeps a quotient just below a whole number from being rounded up to it.
    exact = P.rint((a - a % b) / b)
    return P.where(P.equal(b, 0), P.floor(a / b), exact)


def _of_integers(function: np.ufunc, on_device: Callable[..., list[Value]]) -> binary.Formula:
    def formula(a: Value, b: Value) -> Value:
        expect(a.dtype.kind in "iu", "the operands must be integers")
        result = P.broadcast_shapes(a.shape, b.shape), a.dtype
        return P.host(function.__name__, function, [a, b], result, on_device=on_device)

    return formula


def _fmod(a: Value, b: Value) -> Value:
    size = _mod(P.absolute(a), P.absolute(b))
    remainder = P.where(a < 0, -size, size)
    return P.where(P.equal(b, 0), math.nan, remainder) if is_float(a.dtype) else remainder


def _ignoring_nan(choose: binary.Formula) -> binary.Formula:
    return lambda a, b: choose(P.where(P.isnan(a), b, a), P.where(P.isnan(b), a, b))


def _logaddexp(a: Value, b: Value) -> Value:
    high, low = P.where(a < b, b, a), P.where(a < b, a, b)
    is_infinite = P.equal(P.absolute(high), math.inf)  # The gap between two infinities would be NaN.
    return high + P.log1p(P.exp(P.where(is_infinite, 0, low - high)))


FUNCTIONS = {
    "add": _arithmetic("{} + {}", P.add),
    "subtract": _arithmetic("{} - {}", P.subtract, reflects=True),
    "multiply": _arithmetic("{} * {}", P.multiply),
    "floor_divide": _arithmetic("{} / {}, rounded down", _floor_divide, reflects=True),
    "mod": _arithmetic("{} % {}, or 0 for a zero divisor", _mod, reflects=True),
    "power": _arithmetic("{} ** {}", P.power, reflects=True),
    "maximum": _arithmetic("max({}, {})", P.maximum),
    "minimum": _arithmetic("min({}, {})", P.minimum),
    "lcm": _arithmetic("The least common multiple of {} and {}", _of_integers(np.lcm, least_common_multiple)),
    "gcd": _arithmetic("The greatest common divisor of {} and {}", _of_integers(np.gcd, greatest_common_divisor)),
    "bitwise_left_shift": _arithmetic("{} << {}", P.left_shift, reflects=True),
    "bitwise_right_shift": _arithmetic("{} >> {}", P.right_shift, reflects=True),
    "fmod": _arithmetic("The remainder of {} / {}, with the sign of the first", _fmod, reflects=True),
    "fmax": _arithmetic("The larger of {} and {} that is not NaN", _ignoring_nan(P.maximum)),
    "fmin": _arithmetic("The smaller of {} and {} that is not NaN", _ignoring_nan(P.minimum)),
    "logaddexp": _real("log(exp({}) + exp({}))", _logaddexp, reflects=False),
    "true_divide": _real("{} / {}", P.divide),
    "arctan2": _real("The angle of the point with height {} and width {}", P.arctan2),
    "copysign": _real("The magnitude of {} with the sign of {}", P.copysign),
    "ldexp": _real("{} * 2 ** {}", lambda a, b: a * P.power(2, b)),
    "hypot": _real("sqrt({}^2 + {}^2)", _classic("hypot"), reflects=False),
    "equal": Function("{} == {}", P.equal, _exact),
    "not_equal": Function("{} != {}", P.not_equal, _exact),
    "less": Function("{} < {}", P.less, _exact),
    "less_equal": Function("{} <= {}", P.less_equal, _exact),
    "greater": Function("{} > {}", lambda a, b: b < a, _exact),
    "greater_equal": Function("{} >= {}", lambda a, b: b <= a, _exact),
    "logical_and": _logical("{} and {}", P.bitwise_and),
    "logical_or": _logical("{} or {}", P.bitwise_or),
    "logical_xor": _logical("{} xor {}", P.bitwise_xor),
    "bitwise_and": _bitwise("{} & {}", P.bitwise_and),
    "bitwise_or": _bitwise("{} | {}", P.bitwise_or),
    "bitwise_xor": _bitwise("{} ^ {}", P.bitwise_xor),
}


def _register(name: str, function: Function) -> None:
    def describe(*operands: str) -> str:
        return f"{function.meaning.format(*operands)}, element by element."

    is_test = function.beside_number is _exact
    define = functools.partial(
        derive, function=function, default_dtype=_default_dtype(name), fixed_dtype=BOOL if is_test else None
    )
    define(OfArrays, [f"_npi_{name}"], describe("lhs", "rhs"))
    with_number = PowerOfNumber if name == "power" else WithNumber
    define(with_number, [f"_npi_{name}_scalar"], describe("data", "scalar"), formula=function.formula)
    if function.reflects:
        define(
            WithNumber, [f"_npi_r{name}_scalar"], describe("scalar", "data"), formula=binary.swapped(function.formula)
        )


for _name, _function in FUNCTIONS.items():
    _register(_name, _function)


@operator("_npi_where")
class Where(MixedTypes):
    """x where the condition is not zero, and y elsewhere. All three broadcast."""

    inputs = ("condition", "x", "y")
    independent = ("condition",)

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[1] and inputs[2] and common_dtype([inputs[1], inputs[2]])

    def lower(self, condition: Value, x: Value, y: Value) -> Value:
        return P.where(truth(condition), *promoted(x, y))


@operator("_npi_where_lscalar")
class WhereNumberElseArray(MixedTypes):
    """`scalar` where the condition is not zero, and y elsewhere."""

    inputs = ("condition", "y")
    independent = ("condition",)
    scalar: float = attr(0.0, parser=parse_number)

    def lower(self, condition: Value, y: Value) -> Value:
        return P.where(truth(condition), self.scalar, y)


@operator("_npi_where_rscalar")
class WhereArrayElseNumber(MixedTypes):
    """x where the condition is not zero, and `scalar` elsewhere."""

    inputs = ("condition", "x")
    independent = ("condition",)
    scalar: float = attr(0.0, parser=parse_number)

    def lower(self, condition: Value, x: Value) -> Value:
        return P.where(truth(condition), x, self.scalar)


@operator("_npi_where_scalar2")
class WhereNumbers(SameShape):
    """The number x where the condition is not zero, and the number y elsewhere, as float32."""

    fixed_dtype = FLOAT32
    inputs = ("condition",)
    x: float = 0.0
    y: float = 0.0

    def lower(self, condition: Value) -> Value:
        return P.where(truth(condition), P.full((), self.x, FLOAT32), self.y)


@operator("_npi_polyval")
class Polyval(Promoting):
    """The polynomial with coefficients p, the highest power's first, at each element of x."""

    inputs = ("p", "x")

    def lower(self, p: Value, x: Value) -> Value:
        expect(p.ndim == 1, "p must be a vector")
        p, x = promoted(p, x)
        result = P.zeros_like(x)
        for term in range(p.shape[0]):
            result = result * x + p[term] if term else result + p[term]
        return result
