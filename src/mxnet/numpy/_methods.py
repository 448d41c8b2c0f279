"""The methods and Python operators that `mx.np` arrays and symbols share. Each is a function of `mx.np`."""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING

import numpy as np

from mxnet._ops.functions import Function
from mxnet._ops.methods import Operand
from mxnet._support.members import each_by_name
from mxnet._support.types import Axes, DTypeLike, ShapeLike
from mxnet.base import as_dtype, numeric_types

if TYPE_CHECKING:
    from typing_extensions import Self


def function(name: str) -> Function:
    """A function of `mx.np`. It is looked up late, because the functions are built on these methods' classes."""
    return getattr(sys.modules["mxnet.numpy"], name)


def _method(name: str) -> Function:
    def method(self: Operand, *args: object, **kwargs: object) -> object:
        return function(name)(self, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`mx.np.{name}`, with this as its first argument."
    return method


def _reduction(name: str, *order: str) -> Function:
    """A method that takes its options in NumPy's order, which MXNet's function of that name does not."""

    def method(self: Operand, *args: object, **kwargs: object) -> object:
        if len(args) > len(order):
            raise TypeError(f"{name}() takes at most {len(order)} options by position")
        return function(name)(self, **dict(zip(order, args)), **kwargs)

    return functools.update_wrapper(method, _method(name))


def _infix(name: str, reflected: bool = False) -> Function:
    def method(self: Operand, other: object) -> object:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return function(name)(other, self) if reflected else function(name)(self, other)

    return method


_OPERANDS = (Operand, *numeric_types, np.ndarray, list, tuple)


def require_c_order(order: str) -> None:
    if order != "C":
        raise NotImplementedError(f"arrays are stored in C order only, not in {order!r}")


def _sizes(arguments: tuple[object, ...]) -> object:
    """Sizes or axes that were given either one by one or as one sequence."""
    return arguments[0] if len(arguments) == 1 and not isinstance(arguments[0], int | np.integer) else arguments


class NumpyMethods(Operand):
    """Comes before NDArray or Symbol among a class's bases, and replaces what NumPy does differently."""

    __slots__ = ()
    _is_numpy = True

    __add__, __radd__ = _infix("add"), _infix("add", reflected=True)
    __sub__, __rsub__ = _infix("subtract"), _infix("subtract", reflected=True)
    __mul__, __rmul__ = _infix("multiply"), _infix("multiply", reflected=True)
    __truediv__, __rtruediv__ = _infix("true_divide"), _infix("true_divide", reflected=True)
    __floordiv__, __rfloordiv__ = _infix("floor_divide"), _infix("floor_divide", reflected=True)
    __mod__, __rmod__ = _infix("mod"), _infix("mod", reflected=True)
    __pow__, __rpow__ = _infix("power"), _infix("power", reflected=True)
    __matmul__, __rmatmul__ = _infix("matmul"), _infix("matmul", reflected=True)
    __and__, __rand__ = _infix("bitwise_and"), _infix("bitwise_and", reflected=True)
    __or__, __ror__ = _infix("bitwise_or"), _infix("bitwise_or", reflected=True)
    __xor__, __rxor__ = _infix("bitwise_xor"), _infix("bitwise_xor", reflected=True)
    __lshift__, __rlshift__ = _infix("bitwise_left_shift"), _infix("bitwise_left_shift", reflected=True)
    __rshift__, __rrshift__ = _infix("bitwise_right_shift"), _infix("bitwise_right_shift", reflected=True)
    __eq__, __ne__ = _infix("equal"), _infix("not_equal")
    __gt__, __ge__ = _infix("greater"), _infix("greater_equal")
    __lt__, __le__ = _infix("less"), _infix("less_equal")
    __neg__, __abs__, __invert__ = _method("negative"), _method("absolute"), _method("invert")
    __round__, __trunc__ = _method("around"), _method("trunc")
    __ceil__, __floor__ = _method("ceil"), _method("floor")
    __hash__ = object.__hash__

    def __pos__(self) -> Self:
        return self

    all, any, max, min = (_reduction(name, "axis", "out", "keepdims") for name in ("all", "any", "max", "min"))
    sum = _reduction("sum", "axis", "dtype", "out", "keepdims", "initial")
    mean = prod = std = var = cumsum = dot = each_by_name(_method)
    argmax = argmin = argsort = sort = nonzero = take = each_by_name(_method)
    broadcast_to = diag = diagonal = ravel = repeat = squeeze = swapaxes = each_by_name(_method)
    round = __round__

    def clip(self, min: object = None, max: object = None, out: object = None) -> Self:
        """Limit the values to a range."""
        return function("clip")(self, min, max, out=out)

    def reshape(self, *shape: ShapeLike, order: str = "C") -> Self:
        """The same elements in another shape. One size may be -1; 0 is a size like any other."""
        require_c_order(order)
        if not shape:
            raise TypeError("reshape needs a shape")
        return function("reshape")(self, _sizes(shape))

    def flatten(self, order: str = "C") -> Self:
        """A copy with one axis."""
        return self.reshape(-1, order=order)

    def transpose(self, *axes: Axes) -> Self:
        """A copy with the axes in the given order, or else reversed."""
        return function("transpose")(self, _sizes(axes) or None)

    @property
    def T(self) -> Self:
        """A copy with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """A copy with the last two axes exchanged."""
        return self.swapaxes(-1, -2)

    def astype(
        self, dtype: DTypeLike, order: str = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        """Convert to a dtype. With `copy=False`, an array that has it already is returned itself."""
        if order not in (None, "K", "C") or casting != "unsafe" or not subok:
            raise ValueError("astype supports only order='K' or 'C', casting='unsafe' and subok=True")
        return super().astype(as_dtype(dtype), copy=copy)  # type: ignore[misc]

    def copy(self, order: str = "C") -> Self:
        """A copy on the same context."""
        require_c_order(order)
        return super().copy()  # type: ignore[misc]

    def as_np_ndarray(self) -> Self:
        return self
