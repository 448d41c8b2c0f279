"""The methods and Python operators that NDArray and Symbol share."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

from mxnet._ops.functions import Function, Functions
from mxnet._support.members import each_by_name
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

    abs = sign = square = reciprocal = sqrt = rsqrt = cbrt = rcbrt = each_by_name(_method)
    exp = expm1 = log = log1p = log2 = log10 = each_by_name(_method)
    sin = cos = tan = arcsin = arccos = arctan = degrees = radians = each_by_name(_method)
    sinh = cosh = tanh = arcsinh = arccosh = arctanh = each_by_name(_method)
    ceil = floor = fix = trunc = rint = round = clip = each_by_name(_method)
    relu = mish = sigmoid = log_sigmoid = softmax = softmin = log_softmax = each_by_name(_method)
    sum = nansum = prod = nanprod = mean = max = min = norm = each_by_name(_method)
    argmax = argmax_channel = argmin = sort = argsort = topk = each_by_name(_method)
    reshape = reshape_like = flatten = expand_dims = squeeze = each_by_name(_method)
    transpose = swapaxes = flip = depth_to_space = space_to_depth = each_by_name(_method)
    broadcast_axes = broadcast_like = broadcast_to = repeat = tile = pad = each_by_name(_method)
    slice = slice_axis = slice_like = split = take = pick = diag = one_hot = each_by_name(_method)
    zeros_like = ones_like = shape_array = size_array = each_by_name(_method)
