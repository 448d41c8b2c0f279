"""What the neural operators share: checks on their inputs, and shape rules for those that have weights."""

from __future__ import annotations

import numpy as np

from mxnet._ops.schema import Operator, PartialShape
from mxnet._ops.shape_rules import merge
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import Dim, GraphError, Shape, Value


def expect_shape(name: str, value: Value, *shape: object) -> None:
    """Check an input's shape. A string names a dimension that may have any size."""
    if value.ndim != len(shape) or any(not isinstance(a, str) and a != b for a, b in zip(shape, value.shape)):
        sizes = ", ".join(map(str, shape)) + "," * (len(shape) == 1)
        raise GraphError(f"{name} should have shape ({sizes}), not {value.shape}")


def misfit(found: Dim, what: str, weight: str, made_for: Dim) -> GraphError:
    """Weights that suit the attributes were stored or shaped by an earlier call, so it is the data that is at odds."""
    return GraphError(f"data has {found} {what}, but this layer's {weight} was made for {made_for}")


def expect_weight_dtype(data: Value, weight: Value) -> None:
    if data.dtype != weight.dtype:
        raise GraphError(f"data is {data.dtype}, but this layer's weight is {weight.dtype}; convert it with astype")


def expect_image(data: Value, name: str = "data") -> None:
    expect_shape(name, data, "batch", "channel", "height", "width")


def expect_rank(shape: Shape, least: int) -> None:
    if len(shape) < least:
        raise GraphError(f"data should have at least {least} dimensions, not shape {shape}")


def expect_floats(*values: Value) -> None:
    if not is_float(values[0].dtype) or any(value.dtype != values[0].dtype for value in values):
        raise GraphError(f"expected one floating-point dtype, got {', '.join(str(value.dtype) for value in values)}")


def along(vector: Value, axis: int, ndim: int) -> Value:
    """A vector shaped to broadcast along one axis."""
    return P.reshape(vector, (vector.size, *[1] * (ndim - 1 - P.normalize_axis(axis, ndim))))


def widen(x: Value) -> Value:
    """At least float32, for sums and coordinates."""
    return P.cast(x, np.float64 if x.dtype == np.float64 else np.float32)


def biased(sums: Value, bias: Value | None, dtype: np.dtype) -> Value:
    """A layer's result, from sums that are still wide. As in MXNet, only float16's are rounded before the bias too."""
    if bias is not None and bias.dtype != dtype:
        raise GraphError(f"data is {dtype}, but this layer's bias is {bias.dtype}")
    sums = P.cast(sums, dtype) if dtype == np.float16 else sums
    return P.cast(sums if bias is None else sums + P.cast(bias, sums.dtype), dtype)


def round_half_away(x: Value) -> Value:
    whole = P.trunc(x)
    return P.where(P.absolute(x - whole) >= 0.5, whole + P.sign(x), whole)


class Layer(Operator):
    """Base of operators whose first output's shape is related to that of their first input alone."""

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        inputs[0], outputs[0] = self.relate(inputs[0], outputs[0])

    def relate(self, data: PartialShape, output: PartialShape) -> tuple[PartialShape, PartialShape]:
        """What the shapes of the data and the output say about each other. By default they are equal."""
        shape = merge(data, output)
        return shape, shape
