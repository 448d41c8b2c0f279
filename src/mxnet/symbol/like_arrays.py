"""What lets code written for arrays be traced with symbols, where MXNet's own symbols would refuse it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mxnet._ops.methods import Binary, Operand
from mxnet._support.types import Axes, DTypeLike, ShapeLike
from mxnet._tape.nodes import modes
from mxnet.base import as_dtype

Self = TypeVar("Self", bound="LikeArrays")


def _reshaped_back(base: LikeArrays, value: LikeArrays) -> LikeArrays:
    return base._functions["reshape_like"](value, base)


class View(NamedTuple):
    """How a symbol follows from another with which, as an array, it would share memory."""

    read: Callable[[Any], Any]
    """The view, from its base."""
    put: Callable[[Any, Any], Any] = _reshaped_back
    """A new base, from the old one and a new value of the view."""
    shares: Callable[[Any], bool] = lambda base: True
    """Whether it is a view at all, where that depends on the base's shape or dtype."""
    keeps_gradient: bool = True


def in_place(operation: str) -> Callable[[Self, object], Self]:
    """The augmented form of an operator such as `__add__`. Outside a trace it only rebinds the name."""

    def method(self: Self, other: object) -> Self:
        result = getattr(self, operation)(other)
        return modes.tracer.write(self, result) if modes.tracer and result is not NotImplemented else result

    return method


class LikeArrays(Operand):
    """The array methods that need no values, and are not just one operator."""

    __slots__ = ("__weakref__",)

    __iadd__, __isub__, __imul__ = in_place("__add__"), in_place("__sub__"), in_place("__mul__")
    __itruediv__, __imod__ = in_place("__truediv__"), in_place("__mod__")

    def __setitem__(self, key: object, value: object) -> None:
        if not modes.tracer:
            raise TypeError("a Symbol's elements can be assigned only while a hybridized block is traced")
        modes.tracer.assign(self, key, value)

    def _combine(self, operation: Binary, other: object, reflected: bool = False) -> Any:
        if modes.tracer and modes.tracer.broadcasts:
            operation = operation._replace(elementwise=operation.broadcast)
        return super()._combine(operation, other, reflected)

    def _viewed(self, view: View) -> Any:
        result = view.read(self)
        if modes.tracer and result is not self:
            modes.tracer.note_view(result, self, view)
        return result

    def _apply(self: Self, name: str, is_view: bool, *args: object, **kwargs: object) -> Self:
        def read(base: Self) -> Self:
            return self._functions[name](base, *args, **kwargs)

        return self._viewed(View(read)) if is_view else read(self)

    def reshape(self: Self, *shape: ShapeLike, **kwargs: object) -> Self:
        """The `Reshape` operator. The sizes may be given one by one."""
        one_by_one = len(shape) > 1 and not isinstance(shape[0], tuple | list)
        return self._apply("reshape", True, *([shape] if one_by_one else shape), **kwargs)

    @property
    def T(self: Self) -> Self:
        return self._viewed(View(lambda base: base.transpose(), shares=lambda base: len(_type_of(base)[0]) < 2))

    def astype(self: Self, dtype: DTypeLike | None = None, copy: bool = True, **kwargs: object) -> Self:
        def read(base: Self) -> Self:
            return base._apply("cast", False, dtype=dtype, **kwargs)

        return read(self) if copy else self._viewed(View(read, shares=lambda x: _type_of(x)[1] == as_dtype(dtype)))

    def flatten(self: Self, inplace: bool = False, **kwargs: object) -> Self:
        return self._apply("flatten", inplace, **kwargs)

    def expand_dims(self: Self, axis: int, inplace: bool = False, **kwargs: object) -> Self:
        return self._apply("expand_dims", inplace, axis=axis, **kwargs)

    def squeeze(self: Self, axis: Axes = None, inplace: bool = False, **kwargs: object) -> Self:
        return self._apply("squeeze", inplace, axis=axis, **kwargs)

    def split_v2(self: Self, indices_or_sections: ShapeLike, axis: int = 0, squeeze_axis: bool = False) -> Self:
        """Split into so many equal parts, or at the given positions."""
        if isinstance(indices_or_sections, int):
            cuts: dict[str, object] = {"indices": [], "sections": indices_or_sections}
        elif isinstance(indices_or_sections, tuple | list):
            cuts = {"indices": [0, *indices_or_sections], "sections": 0}
        else:
            raise ValueError("indices_or_sections must be an integer or a tuple of integers")
        return self._apply("_split_v2", False, axis=axis, squeeze_axis=squeeze_axis, **cuts)

    def copy(self: Self) -> Self:
        return self._apply("_copy", False)

    def detach(self: Self) -> Self:
        return self._viewed(View(self._functions["BlockGrad"], keeps_gradient=False))

    def as_in_context(self: Self, context: object = None) -> Self:
        """A graph runs on one context, so this is the symbol itself."""
        return self


def _type_of(symbol: LikeArrays) -> tuple[tuple[int, ...], np.dtype]:
    return modes.tracer.read_type(symbol)
