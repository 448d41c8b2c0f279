"""Base classes and checks that several families of operators share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from mxnet._ops.schema import INT64, Dtypes, Operator, operator
from mxnet.base import MXNetError
from mxnet.util import is_np_shape
from regluon import primitives as P
from regluon.dtypes import is_float, promote_types
from regluon.ir import GraphError, Value

ARRAY_INDEX = "*"
"""In the key of `_npx_index`, the place of an index array."""


class InvalidValue(MXNetError, ValueError):
    """Programs catch this as either of its bases."""


def expect(condition: object, message: str) -> None:
    """Refuse to lower. `Operator.apply` adds the operator's name and the types of its inputs."""
    if not condition:
        raise GraphError(message)


def numbered(count: int, stem: str = "output") -> tuple[str, ...]:
    return tuple(f"{stem}{i}" for i in range(count))


def derive(base: type[Operator], names: Sequence[str], doc: str, **members: object) -> None:
    """Enter a subclass of `base` in the table, for families whose members differ by a formula alone."""
    operator(*names)(type(names[0], (base,), {"__doc__": doc, "__module__": base.__module__, **members}))


def in_floats(function: Callable[..., Value], narrowest: DTypeLike = np.float32) -> Callable[..., Value]:
    """Make a formula take any dtype: it runs in floats at least as wide as `narrowest`, and its result is cast back."""

    def converted(first: Value, *others: Value) -> Value:
        wide = promote_types(first.dtype, narrowest if is_float(first.dtype) else np.float64)
        return P.cast(function(*(P.cast(x, wide) for x in (first, *others))), first.dtype)

    return converted


def flat(x: Value) -> Value:
    return P.reshape(x, (x.size,))


def along(x: Value, axis: int | None) -> tuple[Value, int]:
    """The array and axis to work on. No axis means the flattened array."""
    return (flat(x), 0) if axis is None else (x, P.normalize_axis(axis, x.ndim))


def counting_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which an array is summed or multiplied: int64 for booleans."""
    return INT64 if dtype.kind == "b" else dtype


class ShapeConvention(Operator):
    """Base of operators whose result depends on whether `()` and 0 are real shapes.

    The switch is read once, when the operator is made, and is part of its identity. So flipping it later can neither
    change a cached graph nor select the wrong one.
    """

    if TYPE_CHECKING:
        np_shape: bool

    def __init__(self, **given: object) -> None:
        vars(self)["np_shape"] = is_np_shape()
        super().__init__(**given)

    def boxed(self, x: Value) -> Value:
        """`x`, with shape (1,) if it is a scalar and scalars are switched off."""
        return x if x.ndim or self.np_shape else P.reshape(x, (1,))


class MixedTypes(Operator):
    """Base of operators with inputs, such as indices, whose dtype says nothing about that of the others."""

    independent: ClassVar[tuple[str, ...]]

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        linked = [name not in self.independent for name in self.input_names()]
        shared = iter(super().input_dtypes([dtype for dtype, follows in zip(known, linked) if follows]))
        return [next(shared) if follows else dtype for dtype, follows in zip(known, linked)]

    def natural_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return next(dtype for name, dtype in zip(self.input_names(), inputs) if name not in self.independent)


class Measured(Operator):
    """Base of operators with one size that depends on the values of their inputs. `measure` finds it."""

    data_dependent = True

    if TYPE_CHECKING:
        _size: int | None

    def __init__(self, size: int | None = None, /, **given: object) -> None:
        vars(self)["_size"] = size
        super().__init__(**given)
        vars(self)["data_dependent"] = size is None and self.needs_values()

    def needs_values(self) -> bool:
        return True

    def measure(self, *arrays: np.ndarray) -> int:
        raise NotImplementedError

    def specialize(self, *arrays: np.ndarray) -> Operator:
        try:
            return type(self)(int(self.measure(*arrays)), **self.attributes())
        except (ValueError, IndexError, OverflowError) as error:
            raise InvalidValue(f"{self.name}: {error}") from None

    def measured(self) -> int:
        if self._size is None:
            raise GraphError("its shape depends on the values of its inputs, which are not known here")
        return self._size


def last_derivative(name: str, gradient: Value, sources: Sequence[Value]) -> Value:
    """A gradient that a host step computed from `sources`. Differentiating it raises, where it would give zero."""

    def refuse(*_: object) -> Sequence[Value]:
        raise GraphError(f"{name} has no second derivative, since its gradient is computed in Python")

    return P.custom_vjp(gradient, sources, refuse)
