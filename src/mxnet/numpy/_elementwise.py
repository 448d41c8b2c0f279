"""Functions of each element. Given only Python numbers, they return a number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet._ops.schema import OPERATORS, lookup
from mxnet.base import numeric_types
from mxnet.numpy._invoke import TENSORS, binary, invoke, widened_integers
from mxnet.numpy._searching import nonzero
from mxnet.numpy._types import ArrayLike, Out, ndarray
from mxnet.util import is_np_default_dtype
from regluon.dtypes import is_float

__all__ = [
    "abs", "absolute", "add", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "around",
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "cbrt", "ceil", "clip", "copysign", "cos", "cosh",
    "deg2rad", "degrees", "divide", "equal", "exp", "expm1", "fabs", "fix", "floor", "floor_divide", "greater",
    "greater_equal", "hypot", "invert", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "lcm", "ldexp", "less",
    "less_equal", "log", "log10", "log1p", "log2", "logical_and", "logical_not", "logical_or", "logical_xor", "maximum",
    "minimum", "mod", "multiply", "nan_to_num", "negative", "not_equal", "polyval", "power", "rad2deg", "radians",
    "reciprocal", "remainder", "rint", "round", "round_", "sign", "sin", "sinh", "sqrt", "square", "subtract", "tan",
    "tanh", "true_divide", "trunc", "where",
]  # fmt: skip
__all__ += [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_invert", "bitwise_left_shift",
    "bitwise_right_shift", "fmax", "fmin", "fmod", "gcd", "logaddexp", "pow",
]  # fmt: skip

_UFUNC_DEFAULTS = {"where": True, "casting": "same_kind", "order": "K", "dtype": None, "subok": True}
_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


def _require_defaults(function: str, options: dict[str, Any]) -> None:
    """Refuse the further options of NumPy's ufuncs: as a TypeError where NumPy would too."""
    for key, value in options.items():
        if key not in _UFUNC_DEFAULTS or (key == "casting" and value not in _CASTINGS):
            raise TypeError(f"{function}() does not understand {key}={value!r}")
        default = _UFUNC_DEFAULTS[key]
        if not (value is default or (isinstance(value, str) and value == default)):
            shown = np.dtype(value) if key == "dtype" else value
            raise NotImplementedError(f"{function}() supports only {key}={default!r}, not {shown}")


def _named(function: Callable[..., ndarray], name: str, operator: str) -> Callable[..., ndarray]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (lookup(operator).__doc__ or "").replace("lhs", "x1").replace("rhs", "x2")
    return function


def _unary(name: str, is_test: bool = False) -> Callable[..., ndarray]:
    operator = f"_npi_{name}"

    def function(x: ArrayLike, out: Out = None, **kwargs: object) -> ndarray:
        if kwargs:
            _require_defaults(name, kwargs)
        if isinstance(x, numeric_types):
            return getattr(np, name)(x)
        if is_test and isinstance(out, ndarray) and out.dtype != bool:
            raise TypeError(f"{name}() gives booleans, but out has dtype {out.dtype}")
        return invoke(operator, x, out=out)

    return _named(function, name, operator)


def _binary(name: str, mirrored: str | None = None) -> Callable[..., ndarray]:
    """`mirrored` is the function that gives the same with its operands exchanged, if that is another."""
    operator, reflected = f"_npi_{name}", f"_npi_r{name}_scalar"
    if reflected not in OPERATORS:
        reflected = f"_npi_{mirrored or name}_scalar"

    def function(x1: ArrayLike, x2: ArrayLike, out: Out = None, **kwargs: object) -> ndarray:
        if kwargs:
            _require_defaults(name, kwargs)
        if isinstance(x1, numeric_types) and isinstance(x2, numeric_types):
            return getattr(np, name)(x1, x2)
        return binary(operator, x1, x2, out, reflected=reflected)

    return _named(function, name, operator)


absolute = abs = fabs = _unary("absolute")
negative, sign, reciprocal = _unary("negative"), _unary("sign"), _unary("reciprocal")
square, sqrt, cbrt = _unary("square"), _unary("sqrt"), _unary("cbrt")
exp, expm1 = _unary("exp"), _unary("expm1")
log, log1p, log2, log10 = _unary("log"), _unary("log1p"), _unary("log2"), _unary("log10")
sin, cos, tan = _unary("sin"), _unary("cos"), _unary("tan")
sinh, cosh, tanh = _unary("sinh"), _unary("cosh"), _unary("tanh")
arcsin, arccos, arctan = _unary("arcsin"), _unary("arccos"), _unary("arctan")
arcsinh, arccosh, arctanh = _unary("arcsinh"), _unary("arccosh"), _unary("arctanh")
degrees = rad2deg = _unary("degrees")
radians = deg2rad = _unary("radians")
floor, ceil, trunc, fix, rint = _unary("floor"), _unary("ceil"), _unary("trunc"), _unary("fix"), _unary("rint")
bitwise_not = invert = _unary("bitwise_not")
logical_not, isnan = _unary("logical_not", is_test=True), _unary("isnan", is_test=True)
isfinite, isinf = _unary("isfinite", is_test=True), _unary("isinf", is_test=True)
isposinf, isneginf = _unary("isposinf", is_test=True), _unary("isneginf", is_test=True)

add, subtract, multiply, power = _binary("add"), _binary("subtract"), _binary("multiply"), _binary("power")
_divide = _binary("true_divide")
mod = remainder = _binary("mod")
floor_divide, lcm = _binary("floor_divide"), _binary("lcm")
maximum, minimum = _binary("maximum"), _binary("minimum")
arctan2, hypot, copysign, ldexp = _binary("arctan2"), _binary("hypot"), _binary("copysign"), _binary("ldexp")
equal, not_equal = _binary("equal"), _binary("not_equal")
less, less_equal = _binary("less", "greater"), _binary("less_equal", "greater_equal")
greater, greater_equal = _binary("greater", "less"), _binary("greater_equal", "less_equal")
logical_and, logical_or, logical_xor = _binary("logical_and"), _binary("logical_or"), _binary("logical_xor")
bitwise_and, bitwise_or, bitwise_xor = _binary("bitwise_and"), _binary("bitwise_or"), _binary("bitwise_xor")
bitwise_left_shift, bitwise_right_shift = _binary("bitwise_left_shift"), _binary("bitwise_right_shift")
fmax, fmin, fmod = _binary("fmax"), _binary("fmin"), _binary("fmod")
gcd, logaddexp = _binary("gcd"), _binary("logaddexp")


def true_divide(x1: ArrayLike, x2: ArrayLike, out: Out = None, **kwargs: object) -> ndarray:
    """x1 / x2, element by element. Integers give the default dtype."""
    if is_np_default_dtype() and not any(isinstance(x, ndarray) and is_float(x.dtype) for x in (x1, x2)):
        x1, x2 = widened_integers(x1), widened_integers(x2)
    return _divide(x1, x2, out, **kwargs)


# The names of the array API standard.
acos, asin, atan, atan2, acosh, asinh, atanh = arccos, arcsin, arctan, arctan2, arccosh, arcsinh, arctanh
bitwise_invert, divide, pow = invert, true_divide, power


def around(x: Any, decimals: int = 0, out: Out = None) -> Any:
    """Round to `decimals` places, which may be negative. Ties go to the even digit."""
    if isinstance(x, numeric_types):
        return np.around(x, decimals)
    return invoke("_npi_around", x, decimals=decimals, out=out)


round = round_ = around


def _able_to_hold(a: ArrayLike, *numbers: Any) -> ArrayLike:
    """`a`, in floats if one of the numbers is not whole. Multiplying does that without knowing a symbol's dtype."""
    holds_floats = type(a) is ndarray and is_float(a.element_type)
    return a if holds_floats or all(float(number).is_integer() for number in numbers) else multiply(a, 1.0)


def clip(a: ArrayLike, a_min: ArrayLike, a_max: ArrayLike, out: Out = None) -> ndarray:
    """Limit the elements to a range. Either bound may be an array, or None for no bound."""
    if a_min is None and a_max is None:
        raise ValueError("clip() needs at least one bound")
    low, high = -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max
    if not isinstance(a, numeric_types) and isinstance(low, numeric_types) and isinstance(high, numeric_types):
        return invoke("clip", _able_to_hold(a, a_min or 0, a_max or 0), a_min=float(low), a_max=float(high), out=out)
    if a_max is None:
        return maximum(a, a_min, out)
    return minimum(a if a_min is None else maximum(a, a_min), a_max, out)


def nan_to_num(
    x: ArrayLike, copy: bool = True, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    """Replace NaN and the infinities, these by default with the dtype's extremes. Without `copy`, change `x` itself."""
    if isinstance(x, numeric_types):
        return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    out = x if not copy and isinstance(x, TENSORS) else None
    return invoke("_npi_nan_to_num", x, nan=nan, posinf=posinf, neginf=neginf, out=out)


def where(condition: ArrayLike, x: ArrayLike | None = None, y: ArrayLike | None = None) -> Any:
    """`x` where the condition holds and `y` elsewhere, all broadcast together. Without those, `nonzero(condition)`."""
    if x is None or y is None:
        if x is not y:
            raise ValueError("where() takes both x and y, or neither")
        return nonzero(condition)
    if isinstance(condition, numeric_types):
        return x if condition else y
    if isinstance(x, numeric_types) and isinstance(y, numeric_types):
        return invoke("_npi_where_scalar2", condition, x=float(x), y=float(y))
    if isinstance(x, numeric_types):
        return invoke("_npi_where_lscalar", condition, _able_to_hold(y, x), scalar=x)
    if isinstance(y, numeric_types):
        return invoke("_npi_where_rscalar", condition, _able_to_hold(x, y), scalar=y)
    return invoke("_npi_where", condition, x, y)


def polyval(p: ArrayLike, x: ArrayLike) -> ndarray:
    """The polynomial with coefficients `p`, the highest power's first, at each element of `x`."""
    return invoke("_npi_polyval", p, x)
