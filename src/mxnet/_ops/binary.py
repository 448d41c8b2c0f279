"""Functions of two operands. Each comes in three forms: on equal shapes, broadcasting, and with a number."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from mxnet._ops.attributes import parse_number
from mxnet._ops.common import MixedTypes, counting_dtype, derive, expect, in_floats
from mxnet._ops.schema import Dtypes, Operator, PartialShape, attr, operator
from mxnet._ops.shape_rules import SameShape, is_whole, merge
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Value
from regluon.primitives.constants import as_scalar
from regluon.runtime import Tensor

Formula = Callable[[Value, Value], Value]


class Broadcasting(Operator):
    mixes_dtypes = False
    inputs = ("lhs", "rhs")
    formula: ClassVar[Formula]

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(lhs.dtype == rhs.dtype, "the operands must have one dtype")
        return type(self).formula(lhs, rhs)


class Elementwise(SameShape, Broadcasting):
    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(lhs.shape == rhs.shape, "the operands must have one shape; the broadcast_* operators relax that")
        return super().lower(lhs, rhs)


class WithScalar(SameShape):
    """The number takes the array's dtype, except that arithmetic on integers is in float64 unless `is_int`."""

    scalar: float = attr(1.0, parser=parse_number)
    is_int: bool = True
    formula: ClassVar[Formula]
    counts_booleans: ClassVar[bool] = False
    """Whether a boolean array is taken as int64."""

    def working_dtype(self, data: np.dtype) -> np.dtype:
        """The dtype in which the array and the number are combined."""
        if not self.counts_booleans:
            return data
        return counting_dtype(data) if self.is_int or is_float(data) else np.dtype(np.float64)

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[0] and self.working_dtype(inputs[0])

    def lower(self, data: Value) -> Value:
        data = P.cast(data, self.working_dtype(data.dtype))
        return type(self).formula(data, P.full_like(data, self.scalar))

    def eager_form(self, dtype: np.dtype) -> tuple[Operator, Sequence[Tensor]]:
        """The number may change from call to call, so an eager call passes it as data, to one graph for all."""
        number = as_scalar(self.scalar, self.working_dtype(dtype))
        return _taking_scalar(self.name, type(self).formula), [Tensor(number)]


@functools.cache  # Bounded by the table of operators.
def _taking_scalar(name: str, formula: Formula) -> Operator:
    lower = staticmethod(lambda data, scalar: formula(P.cast(data, scalar.dtype), scalar))
    return type(name, (Operator,), {"name": name, "inputs": ("data", "scalar"), "lower": lower})()


@operator("_power_scalar", "_PowerScalar")
class PowerScalar(WithScalar):
    """data ** scalar, element by element. The usual exponents have far cheaper forms than a general power."""

    formula = P.power
    counts_booleans = True

    def lower(self, data: Value) -> Value:
        data = P.cast(data, self.working_dtype(data.dtype))
        if self.scalar in (2, 3, 4):
            return functools.reduce(P.multiply, [data] * int(self.scalar))
        return P.sqrt(data) if self.scalar == 0.5 and is_float(data.dtype) else super().lower(data)

    def eager_form(self, dtype: np.dtype) -> tuple[Operator, Sequence[Tensor]]:
        return (self, ()) if self.scalar in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4) else super().eager_form(dtype)


def swapped(formula: Formula) -> Formula:
    return lambda a, b: formula(b, a)


def _indicator(test: Formula) -> Formula:
    return lambda a, b: P.cast(test(a, b), a.dtype)


def _logical(combine: Formula) -> Formula:
    return _indicator(lambda a, b: combine(P.not_equal(a, 0), P.not_equal(b, 0)))


def _modulo(a: Value, b: Value) -> Value:
    by_zero = P.equal(b, 0)
    remainder = P.where(by_zero, 0, a % P.where(by_zero, 1, b))
    return remainder if is_float(a.dtype) else P.stop_gradient(remainder)


_hypot = in_floats(lambda a, b: P.sqrt(a * a + b * b), np.float64)


class Family(NamedTuple):
    """One function, and the names of each of its forms, separated by spaces."""

    meaning: str
    formula: Formula
    elementwise: str
    broadcasting: str
    scalar: str = ""
    reflected_scalar: str = ""
    arithmetic: bool = True


def _regular(name: str, legacy: str, meaning: str, formula: Formula) -> Family:
    scalar = f"_{name}_scalar _{legacy.replace('_', '')}Scalar"
    return Family(meaning, formula, f"_{name} _{legacy}", f"broadcast_{name}", scalar, arithmetic=False)


FAMILIES = (
    Family(
        "{} + {}",
        P.add,
        "elemwise_add _add _plus _Plus _grad_add",
        "broadcast_add broadcast_plus",
        "_plus_scalar _PlusScalar",
    ),
    Family(
        "{} - {}",
        P.subtract,
        "elemwise_sub _sub _minus _Minus",
        "broadcast_sub broadcast_minus",
        "_minus_scalar _MinusScalar",
        "_rminus_scalar _RMinusScalar",
    ),
    Family("{} * {}", P.multiply, "elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar"),
    Family(
        "{} / {}, truncated for integers",
        P.divide,
        "elemwise_div _div _Div",
        "broadcast_div",
        "_div_scalar _DivScalar",
        "_rdiv_scalar _RDivScalar",
    ),
    Family(
        "{} % {}, or 0 for a zero divisor",
        _modulo,
        "_mod _Mod",
        "broadcast_mod",
        "_mod_scalar _ModScalar",
        "_rmod_scalar _RModScalar",
    ),
    Family("{} ** {}", P.power, "_power _Power", "broadcast_power", reflected_scalar="_rpower_scalar _RPowerScalar"),
    _regular("maximum", "Maximum", "max({}, {})", P.maximum),
    _regular("minimum", "Minimum", "min({}, {})", P.minimum),
    _regular("hypot", "Hypot", "sqrt({}^2 + {}^2)", _hypot),
    _regular("equal", "Equal", "{} == {}, as 1 or 0", _indicator(P.equal)),
    _regular("not_equal", "Not_Equal", "{} != {}, as 1 or 0", _indicator(P.not_equal)),
    _regular("lesser", "Lesser", "{} < {}, as 1 or 0", _indicator(P.less)),
    _regular("lesser_equal", "Lesser_Equal", "{} <= {}, as 1 or 0", _indicator(P.less_equal)),
    _regular("greater", "Greater", "{} > {}, as 1 or 0", _indicator(swapped(P.less))),
    _regular("greater_equal", "Greater_Equal", "{} >= {}, as 1 or 0", _indicator(swapped(P.less_equal))),
    _regular("logical_and", "Logical_And", "{} and {}, as 1 or 0", _logical(P.bitwise_and)),
    _regular("logical_or", "Logical_Or", "{} or {}, as 1 or 0", _logical(P.bitwise_or)),
    _regular("logical_xor", "Logical_Xor", "{} xor {}, as 1 or 0", _logical(P.bitwise_xor)),
)


def _register(family: Family) -> None:
    forms = (
        (Elementwise, family.elementwise, ("lhs", "rhs"), family.formula),
        (Broadcasting, family.broadcasting, ("lhs", "rhs"), family.formula),
        (WithScalar, family.scalar, ("data", "scalar"), family.formula),
        (WithScalar, family.reflected_scalar, ("scalar", "data"), swapped(family.formula)),
    )
    for base, names, operands, formula in forms:
        if names:
            manner = "with broadcasting" if base is Broadcasting else "element by element"
            doc = f"{family.meaning.format(*operands)}, {manner}."
            derive(base, names.split(), doc, formula=formula, counts_booleans=family.arithmetic)


for _family in FAMILIES:
    _register(_family)


@operator("add_n", "ElementWiseSum")
class AddN(SameShape):
    """The sum of any number of arrays of one shape."""

    mixes_dtypes = False
    variadic = "num_args"
    num_args: int = attr(minimum=1)

    def lower(self, *terms: Value) -> Value:
        expect(all(term.shape == terms[0].shape for term in terms), "the terms must have one shape")
        return functools.reduce(P.add, terms)


@operator("_identity_with_attr_like_rhs")
class IdentityLike(SameShape):
    """lhs itself. It tells inference that lhs has the shape and dtype of rhs."""

    inputs = ("lhs", "rhs")

    def lower(self, lhs: Value, rhs: Value) -> Value:
        expect(lhs.shape == rhs.shape, "the operands must have one shape")
        return lhs


@operator("where")
class Where(MixedTypes):
    """x where the condition is not zero, and y elsewhere. A vector as the condition chooses whole rows."""

    inputs = ("condition", "x", "y")
    independent = ("condition",)

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        condition = inputs[0]
        if is_whole(condition):
            inputs[1] = inputs[2] = outputs[0] = merge(*inputs[1:], *outputs, condition if len(condition) > 1 else None)

    def lower(self, condition: Value, x: Value, y: Value) -> Value:
        expect(x.shape == y.shape, "x and y must have one shape")
        if condition.ndim == 1 and x.ndim > 1:
            expect(condition.shape[0] == x.shape[0], "a vector as the condition must have an entry for each row of x")
            condition = P.reshape(condition, condition.shape + (1,) * (x.ndim - 1))
        else:
            expect(condition.shape == x.shape, "the condition must have the shape of x")
        return P.where(P.not_equal(condition, 0), x, y)
