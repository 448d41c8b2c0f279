"""Primitives that work element by element. Calling one broadcasts its operands, and takes Python numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from regluon.dtypes import is_float, kind_of
from regluon.ir import Expr, GraphError, Operand, Primitive, TensorType, Value
from regluon.ir.records import record, unique_record
from regluon.primitives.constants import convert, full, size_value
from regluon.primitives.host import stop_gradient
from regluon.primitives.views import broadcast_shapes, broadcast_to

BOOL = np.dtype(bool)
FLOATS, INTEGERS, NUMBERS, BITS, ANY = "f", "iu", "iuf", "biu", "biuf"
_KIND_NAMES = {FLOATS: "floating-point", INTEGERS: "integer", NUMBERS: "numeric", BITS: "integer or boolean"}


class Elementwise(Primitive):
    """The operands and the result have one shape: broadcasts are explicit, so no gradient here has to undo one."""


def _aligned(operands: Sequence[Operand], dtype: np.dtype) -> list[Value]:
    """Values of one shape; numbers take `dtype`."""
    shape = broadcast_shapes(*[operand.shape for operand in operands if isinstance(operand, Value)])
    lifted = (size_value(operand, dtype) if isinstance(operand, Expr) else operand for operand in operands)
    return [broadcast_to(x, shape) if isinstance(x, Value) else full(shape, x, dtype) for x in lifted]


@unique_record
class Pointwise(Elementwise):
    """A function of operands that all have one type."""

    label: str
    function: Callable[..., np.ndarray]
    kinds: str
    gradient: Callable[..., Sequence[Value | None]] | None = None
    """(grad, out, *operands) -> their gradients. None for a function that is constant almost everywhere."""
    compares: bool = False

    __match_args__ = ("label",)

    @property
    def name(self) -> str:
        return self.label

    def __call__(self, *operands: Operand) -> Value:
        dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
        return super().__call__(*_aligned(operands, dtype))

    def infer(self, first: TensorType, *others: TensorType) -> TensorType:
        if any(other != first for other in others):
            raise GraphError(f"{self.name} needs operands of one type, got {first} and {others[0]}")
        if kind_of(first.dtype) not in self.kinds:
            raise GraphError(f"{self.name} needs {_KIND_NAMES.get(self.kinds, 'real')} operands, got {first}")
        return TensorType(first.shape, BOOL) if self.compares else first

    def evaluate(self, *operands: np.ndarray) -> np.ndarray:
        return self.function(*operands)

    def vjp(self, grad: Value, out: Value, *operands: Value) -> Sequence[Value | None]:
        return self.gradient(grad, out, *operands) if self.gradient else [None] * len(operands)

    def __repr__(self) -> str:
        return self.label


@record
class Cast(Elementwise):
    dtype: np.dtype

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.shape, self.dtype)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return convert(x, self.dtype)

    def vjp(self, grad: Value, out: Value, x: Value) -> tuple[Value]:
        return (cast(grad, x.dtype),)


@record
class Where(Elementwise):
    def infer(self, condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
        if a != b or condition != TensorType(a.shape, BOOL):
            raise GraphError(f"where needs a boolean condition and two choices of one type, got {condition}, {a}, {b}")
        return a

    def evaluate(self, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(condition, a, b)

    def vjp(self, grad: Value, out: Value, condition: Value, a: Value, b: Value) -> tuple[None, Value, Value]:
        return (None, *_route(condition, grad))


def cast(x: Value, dtype: DTypeLike) -> Value:
    return x if x.dtype == dtype else Cast(np.dtype(dtype))(x)


def where(condition: Value, a: Operand, b: Operand) -> Value:
    """At least one choice is a Value, and gives the dtype."""
    return Where()(*_aligned((condition, a, b), next(x.dtype for x in (a, b) if isinstance(x, Value))))


def _route(condition: Value, grad: Value) -> tuple[Value, Value]:
    return where(condition, grad, 0), where(condition, 0, grad)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers round toward zero, and give 0 for a zero divisor."""
    if is_float(a.dtype):
        return a / b
    # The least integer over -1 wraps, as its negative does. NumPy's own answer depends on its version.
    return np.where(b == -1, -a, (a - np.fmod(a, b)) // b)


def _power(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """An integer to a negative power is rounded toward zero."""
    if a.dtype.kind != "i":
        return np.power(a, b)
    return np.where((b < 0) & (np.abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b))).astype(a.dtype)


def _exp(x: np.ndarray) -> np.ndarray:
    """NumPy's own float32 result can be two units in the last place out."""
    return np.exp(x, dtype=np.float64).astype(x.dtype, copy=False)


def _erf(x: np.ndarray) -> np.ndarray:
    return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    one = x.dtype.type(1)
    return one / (one + np.exp(-x))


def _power_gradient(g: Value, out: Value, a: Value, b: Value) -> tuple[Value, Value | None]:
    exponent = g * where(equal(a, 0), 0, out * log(a)) if is_float(a.dtype) else None
    return g * where(equal(b, 0), 0, b * a ** (b - 1)), exponent


def _arctan2_gradient(g: Value, out: Value, y: Value, x: Value) -> tuple[Value, Value]:
    scale = g / (x * x + y * y)
    return scale * x, -scale * y


add: Pointwise = Pointwise("add", np.add, ANY, lambda g, out, a, b: (g, g))
subtract: Pointwise = Pointwise("subtract", np.subtract, NUMBERS, lambda g, out, a, b: (g, -g))
multiply: Pointwise = Pointwise("multiply", np.multiply, ANY, lambda g, out, a, b: (g * b, g * a))
divide: Pointwise = Pointwise("divide", _divide, NUMBERS, lambda g, out, a, b: (g / b, -(g / b) * out))
mod: Pointwise = Pointwise(
    "mod", np.mod, NUMBERS, lambda g, out, a, b: (g, -g * floor(a / b) if is_float(a.dtype) else None)
)
power: Pointwise = Pointwise("power", _power, NUMBERS, _power_gradient)
maximum: Pointwise = Pointwise("maximum", np.maximum, ANY, lambda g, out, a, b: _route(a >= b, g))
minimum: Pointwise = Pointwise("minimum", np.minimum, ANY, lambda g, out, a, b: _route(a <= b, g))
arctan2: Pointwise = Pointwise("arctan2", np.arctan2, FLOATS, _arctan2_gradient)
copysign: Pointwise = Pointwise("copysign", np.copysign, FLOATS, lambda g, out, a, b: (g * sign(a) * sign(out), None))

negative: Pointwise = Pointwise("negative", np.negative, NUMBERS, lambda g, out, x: (-g,))
absolute: Pointwise = Pointwise("absolute", np.absolute, NUMBERS, lambda g, out, x: (g * sign(x),))
# Where they can, gradients read the output alone, so that the backward pass does not keep x alive.
relu: Pointwise = Pointwise(
    "relu",
    lambda x: np.maximum(x, x.dtype.type(0)),
    NUMBERS,
    lambda g, out, x: (where(out > 0, g, stop_gradient(out)),),
)
exp: Pointwise = Pointwise("exp", _exp, FLOATS, lambda g, out, x: (g * out,))
expm1: Pointwise = Pointwise("expm1", np.expm1, FLOATS, lambda g, out, x: (g * exp(x),))
log: Pointwise = Pointwise("log", np.log, FLOATS, lambda g, out, x: (g / x,))
log1p: Pointwise = Pointwise("log1p", np.log1p, FLOATS, lambda g, out, x: (g / (1 + x),))
sqrt: Pointwise = Pointwise("sqrt", np.sqrt, FLOATS, lambda g, out, x: (g * 0.5 / out,))
cbrt: Pointwise = Pointwise("cbrt", np.cbrt, FLOATS, lambda g, out, x: (g / (3 * out * out),))
sigmoid: Pointwise = Pointwise("sigmoid", _sigmoid, FLOATS, lambda g, out, x: (g * (out * (1 - out)),))
erf: Pointwise = Pointwise("erf", _erf, FLOATS, lambda g, out, x: (g * (exp(-(x * x)) * (2 / math.sqrt(math.pi))),))
sin: Pointwise = Pointwise("sin", np.sin, FLOATS, lambda g, out, x: (g * cos(x),))
cos: Pointwise = Pointwise("cos", np.cos, FLOATS, lambda g, out, x: (-g * sin(x),))
tan: Pointwise = Pointwise("tan", np.tan, FLOATS, lambda g, out, x: (g * (1 + out * out),))
sinh: Pointwise = Pointwise("sinh", np.sinh, FLOATS, lambda g, out, x: (g * cosh(x),))
cosh: Pointwise = Pointwise("cosh", np.cosh, FLOATS, lambda g, out, x: (g * sinh(x),))
tanh: Pointwise = Pointwise("tanh", np.tanh, FLOATS, lambda g, out, x: (g * (1 - out * out),))
arcsin: Pointwise = Pointwise("arcsin", np.arcsin, FLOATS, lambda g, out, x: (g / sqrt(1 - x * x),))
arccos: Pointwise = Pointwise("arccos", np.arccos, FLOATS, lambda g, out, x: (-g / sqrt(1 - x * x),))
arctan: Pointwise = Pointwise("arctan", np.arctan, FLOATS, lambda g, out, x: (g / (1 + x * x),))
arcsinh: Pointwise = Pointwise("arcsinh", np.arcsinh, FLOATS, lambda g, out, x: (g / sqrt(x * x + 1),))
arccosh: Pointwise = Pointwise("arccosh", np.arccosh, FLOATS, lambda g, out, x: (g / sqrt(x * x - 1),))
arctanh: Pointwise = Pointwise("arctanh", np.arctanh, FLOATS, lambda g, out, x: (g / (1 - x * x),))

sign: Pointwise = Pointwise("sign", np.sign, NUMBERS)
floor: Pointwise = Pointwise("floor", np.floor, FLOATS)
ceil = Pointwise("ceil", np.ceil, FLOATS)
trunc = Pointwise("trunc", np.trunc, FLOATS)
rint = Pointwise("rint", np.rint, FLOATS)

equal = Pointwise("equal", np.equal, ANY, compares=True)
not_equal = Pointwise("not_equal", np.not_equal, ANY, compares=True)
less = Pointwise("less", np.less, ANY, compares=True)
less_equal = Pointwise("less_equal", np.less_equal, ANY, compares=True)

invert = Pointwise("invert", np.invert, BITS)
bitwise_and = Pointwise("bitwise_and", np.bitwise_and, BITS)
bitwise_or = Pointwise("bitwise_or", np.bitwise_or, BITS)
bitwise_xor = Pointwise("bitwise_xor", np.bitwise_xor, BITS)
left_shift = Pointwise("left_shift", np.left_shift, INTEGERS)
right_shift = Pointwise("right_shift", np.right_shift, INTEGERS)

multiply_add = Pointwise("multiply_add", lambda a, b, c: a * b + c, FLOATS)
"""Made after autodiff. Compiled code may round it once instead of twice."""


def rsqrt(x: Value) -> Value:
    return 1 / sqrt(x)


def isnan(x: Value) -> Value:
    return not_equal(x, x)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    """The gradient passes where low <= x <= high."""
    return minimum(maximum(x, low), high)


Value.operators["cast"] = cast
