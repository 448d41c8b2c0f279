"""The methods and Python operators that NDArray and Symbol share."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

from mxnet._ops.functions import Function, Functions
from mxnet.base import numeric_types


class Binary(NamedTuple):
    """The operators behind one binary operation, by the kind of its operands."""

    broadcast: str
    elementwise: str
    scalar: str
    reflected_scalar: str


ADD = Binary("broadcast_add", "_Plus", "_PlusScalar", "_PlusScalar")
SUBTRACT = Binary("broadcast_sub", "_Minus", "_MinusScalar", "_RMinusScalar")
MULTIPLY = Binary("broadcast_mul", "_Mul", "_MulScalar", "_MulScalar")
DIVIDE = Binary("broadcast_div", "_Div", "_DivScalar", "_RDivScalar")
MODULO = Binary("broadcast_mod", "_Mod", "_ModScalar", "_RModScalar")
POWER = Binary("broadcast_power", "_Power", "_PowerScalar", "_RPowerScalar")
MAXIMUM = Binary("broadcast_maximum", "_Maximum", "_MaximumScalar", "_MaximumScalar")
MINIMUM = Binary("broadcast_minimum", "_Minimum", "_MinimumScalar", "_MinimumScalar")
HYPOT = Binary("broadcast_hypot", "_Hypot", "_HypotScalar", "_HypotScalar")
EQUAL = Binary("broadcast_equal", "_equal", "_equal_scalar", "_equal_scalar")
NOT_EQUAL = Binary("broadcast_not_equal", "_not_equal", "_not_equal_scalar", "_not_equal_scalar")
GREATER = Binary("broadcast_greater", "_greater", "_greater_scalar", "_lesser_scalar")
GREATER_EQUAL = Binary("broadcast_greater_equal", "_greater_equal", "_greater_equal_scalar", "_lesser_equal_scalar")
LESSER = Binary("broadcast_lesser", "_lesser", "_lesser_scalar", "_greater_scalar")
LESSER_EQUAL = Binary("broadcast_lesser_equal", "_lesser_equal", "_lesser_equal_scalar", "_greater_equal_scalar")
AND = Binary("broadcast_logical_and", "_logical_and", "_logical_and_scalar", "_logical_and_scalar")
OR = Binary("broadcast_logical_or", "_logical_or", "_logical_or_scalar", "_logical_or_scalar")
XOR = Binary("broadcast_logical_xor", "_logical_xor", "_logical_xor_scalar", "_logical_xor_scalar")


def _method(name: str) -> Function:
    def method(self: Operand, *args: object, **kwargs: object) -> object:
        return self._functions[name](self, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"The operator `{name}`, with this as its first input."
    return method


def _infix(operation: Binary, reflected: bool = False) -> Function:
    def method(self: Operand, other: object) -> object:
        return self._combine(operation, other, reflected)

    return method


class Operand:
    """Something that operators apply to. A subclass sets `_functions` to those of its back end."""

    __slots__ = ()
    __array_priority__ = 1000.0  # Makes NumPy leave `np.float32(2) * x` to us.
    _functions: ClassVar[Functions]
    _is_numpy: ClassVar[bool] = False

    def _combine(self, operation: Binary, other: object, reflected: bool = False) -> Any:
        """`self` on the left of `other`, or on its right if reflected. This version does not broadcast."""
        if isinstance(other, numeric_types):
            return self._functions[operation.reflected_scalar if reflected else operation.scalar](self, scalar=other)
        if getattr(other, "_functions", None) is not self._functions:
            raise TypeError(f"{type(self).__name__} cannot be combined with {type(other).__name__}")
        return self._functions[operation.elementwise](*((other, self) if reflected else (self, other)))

    def __neg__(self) -> Any:
        return self._combine(MULTIPLY, -1.0)

    def __abs__(self) -> Any:
        return self.abs()

    __add__, __radd__ = _infix(ADD), _infix(ADD, reflected=True)
    __sub__, __rsub__ = _infix(SUBTRACT), _infix(SUBTRACT, reflected=True)
    __mul__, __rmul__ = _infix(MULTIPLY), _infix(MULTIPLY, reflected=True)
    __truediv__, __rtruediv__ = _infix(DIVIDE), _infix(DIVIDE, reflected=True)
    __mod__, __rmod__ = _infix(MODULO), _infix(MODULO, reflected=True)
    __pow__, __rpow__ = _infix(POWER), _infix(POWER, reflected=True)
    __div__, __rdiv__ = __truediv__, __rtruediv__
    __eq__, __ne__ = _infix(EQUAL), _infix(NOT_EQUAL)
    __gt__, __ge__ = _infix(GREATER), _infix(GREATER_EQUAL)
    __lt__, __le__ = _infix(LESSER), _infix(LESSER_EQUAL)
    __hash__ = object.__hash__

    abs = _method("abs")
    arccos = _method("arccos")
    arccosh = _method("arccosh")
    arcsin = _method("arcsin")
    arcsinh = _method("arcsinh")
    arctan = _method("arctan")
    arctanh = _method("arctanh")
    argmax = _method("argmax")
    argmax_channel = _method("argmax_channel")
    argmin = _method("argmin")
    argsort = _method("argsort")
    broadcast_axes = _method("broadcast_axes")
    broadcast_like = _method("broadcast_like")
    broadcast_to = _method("broadcast_to")
    cbrt = _method("cbrt")
    ceil = _method("ceil")
    clip = _method("clip")
    cos = _method("cos")
    cosh = _method("cosh")
    degrees = _method("degrees")
    depth_to_space = _method("depth_to_space")
    diag = _method("diag")
    exp = _method("exp")
    expand_dims = _method("expand_dims")
    expm1 = _method("expm1")
    fix = _method("fix")
    flatten = _method("flatten")
    flip = _method("flip")
    floor = _method("floor")
    log = _method("log")
    log10 = _method("log10")
    log1p = _method("log1p")
    log2 = _method("log2")
    log_sigmoid = _method("log_sigmoid")
    log_softmax = _method("log_softmax")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    mish = _method("mish")
    nanprod = _method("nanprod")
    nansum = _method("nansum")
    norm = _method("norm")
    one_hot = _method("one_hot")
    ones_like = _method("ones_like")
    pad = _method("pad")
    pick = _method("pick")
    prod = _method("prod")
    radians = _method("radians")
    rcbrt = _method("rcbrt")
    reciprocal = _method("reciprocal")
    relu = _method("relu")
    repeat = _method("repeat")
    reshape = _method("reshape")
    reshape_like = _method("reshape_like")
    rint = _method("rint")
    round = _method("round")
    rsqrt = _method("rsqrt")
    shape_array = _method("shape_array")
    sigmoid = _method("sigmoid")
    sign = _method("sign")
    sin = _method("sin")
    sinh = _method("sinh")
    size_array = _method("size_array")
    slice = _method("slice")
    slice_axis = _method("slice_axis")
    slice_like = _method("slice_like")
    softmax = _method("softmax")
    softmin = _method("softmin")
    sort = _method("sort")
    space_to_depth = _method("space_to_depth")
    split = _method("split")
    sqrt = _method("sqrt")
    square = _method("square")
    squeeze = _method("squeeze")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    take = _method("take")
    tan = _method("tan")
    tanh = _method("tanh")
    tile = _method("tile")
    topk = _method("topk")
    transpose = _method("transpose")
    trunc = _method("trunc")
    zeros_like = _method("zeros_like")
