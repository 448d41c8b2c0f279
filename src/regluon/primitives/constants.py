"""Primitives without operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from regluon.dtypes import is_float
from regluon.ir import Dim, Expr, GraphError, Primitive, Shape, TensorType, Value
from regluon.ir.records import record, unique_record

INDEX = np.dtype(np.int64)


def checked_type(shape: Shape, dtype: np.dtype) -> TensorType:
    if any(dim < 0 for dim in shape):
        raise GraphError(f"shape {shape} has a negative dimension")
    return TensorType(shape, dtype)


def as_shape(dims: Sequence[Dim]) -> Shape:
    """Dimensions as Python ints and expressions, since NumPy's integers overflow in silence."""
    return tuple([dim if isinstance(dim, Expr) else dim.__index__() for dim in dims])


@record
class Full(Primitive):
    """One number everywhere. It is held as bytes, so that NaN equals itself and the two zeros differ."""

    bits: bytes
    type: TensorType

    @property
    def scalar(self) -> np.ndarray:
        return np.frombuffer(self.bits, self.type.dtype).reshape(())

    def infer(self) -> TensorType:
        return checked_type(*self.type)

    def evaluate(self) -> np.ndarray:
        return np.ndarray(self.type.shape, self.type.dtype, self.bits, 0, (0,) * len(self.type.shape))

    def __repr__(self) -> str:
        return f"Full({self.scalar})"


@unique_record
class Constant(Primitive):
    array: np.ndarray

    def infer(self) -> TensorType:
        return TensorType(self.array.shape, self.array.dtype)

    def evaluate(self) -> np.ndarray:
        return self.array

    def __repr__(self) -> str:
        return "Constant"


@record
class Iota(Primitive):
    """`length` consecutive integers from `start`. This is also how a dimension becomes data."""

    start: Dim
    length: Dim

    def infer(self) -> TensorType:
        return checked_type((self.length,), INDEX)

    def evaluate(self) -> np.ndarray:
        return np.arange(int(self.start), int(self.start + self.length), dtype=INDEX)


def convert(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast as compiled code does: a float goes to the nearest int64 toward zero, NaN to 0, and then wraps."""
    if is_float(array.dtype) and dtype.kind in "iu":
        if dtype != np.uint64 and float(np.maximum.reduce(abs(array), None, initial=0)) < 2.0**63:
            return np.asarray(array.astype(INDEX), dtype)  # The usual case, such as labels.
        wide = array.astype(np.float64)
        limits = np.iinfo(np.uint64 if dtype == np.uint64 else np.int64)
        too_large = wide >= float(limits.max)
        inside = np.where(too_large | (wide != wide), 0, np.maximum(wide, float(limits.min))).astype(limits.dtype)
        array = np.where(too_large, limits.dtype.type(limits.max), inside)
    return array.astype(dtype)


def as_scalar(number: Any, dtype: np.dtype) -> np.ndarray:
    """A number in a dtype, converted as compiled code would."""
    if is_float(dtype) and dtype.itemsize > 2 and abs(number) < 1e38:
        return np.array(number, dtype)
    with np.errstate(all="ignore"):
        return convert(np.asarray(number), dtype)


def full(shape: Sequence[Dim], value: float | np.ndarray, dtype: DTypeLike) -> Value:
    return Full(as_scalar(value, np.dtype(dtype)).tobytes(), TensorType(as_shape(shape), np.dtype(dtype)))()


def full_like(x: Value, value: float | np.ndarray) -> Value:
    return full(x.shape, value, x.dtype)


def zeros_like(x: Value) -> Value:
    return full(x.shape, 0, x.dtype)


def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> Value:
    array = np.array(values, dtype, order="C")
    return Full(array.tobytes(), TensorType(array.shape, array.dtype))() if array.size == 1 else Constant(array)()


def iota(length: Dim, dtype: DTypeLike = INDEX) -> Value:
    """0, 1, ... length - 1."""
    return Value.operators["cast"](Iota(0, *as_shape([length]))(), dtype)


def size_value(dim: Dim, dtype: DTypeLike) -> Value:
    """A dimension as a scalar, without pinning it."""
    if not isinstance(dim, Expr):
        return full((), dim, dtype)
    return Value.operators["cast"](Iota(dim, 1)()[0], dtype)
