"""Conversion between real numbers and integers that stand for a range of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxnet._ops.common import expect, numbered
from mxnet._ops.layer import expect_floats, expect_shape
from mxnet._ops.quantized.base import Calibrated
from mxnet._ops.quantized.values import Quantized, bound, gain_for, known, reach, rounded, settled, step_for
from mxnet._ops.schema import FLOAT32, Dtypes, Operator, operator
from regluon import primitives as P
from regluon.ir import Shape, Value
from regluon.primitives.narrow import INT8, INT32, UINT8, is_byte


def _extremes(data: Value) -> tuple[Value, Value]:
    return P.reduce_min(data)[None], P.reduce_max(data)[None]


def _covered(low: Value, high: Value, dtype: np.dtype) -> tuple[Value, Value]:
    """The bounds that are reported for a range."""
    furthest = settled(reach(low, high))
    return settled(P.maximum(low, 0) if dtype == UINT8 else -furthest), furthest


def _origin(low: Value, dtype: np.dtype) -> Value:
    """What the integer 0 stands for. Only `quantize` makes uint8 of negative numbers."""
    return settled(P.minimum(low, 0)) if dtype == UINT8 else bound(0)


class Ranged(Operator):
    """Base of operators that take the data's range as two more inputs."""

    inputs = ("data", "min_range", "max_range")

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return dict.fromkeys(self.inputs[1:], (1,))

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return [known[0], *(FLOAT32 if dtype is None else dtype for dtype in known[1:])]

    def bounds(self, low: Value, high: Value) -> tuple[Value, Value]:
        for name, value in zip(self.inputs[1:], (low, high)):
            expect_shape(name, value, 1)
        return P.cast(low, FLOAT32), P.cast(high, FLOAT32)

    def operand(self, data: Value, low: Value, high: Value) -> Quantized:
        expect(data.dtype in (UINT8, INT8, INT32), f"quantized data should be uint8, int8 or int32, not {data.dtype}")
        return Quantized(data, *self.bounds(low, high))


@operator("_contrib_quantize")
class Quantize(Ranged):
    """Integers for the data between two bounds, and the bounds that they stand for.

    int8 is symmetric about 0. uint8 starts at 0, or at the lower bound if that is negative.
    """

    outputs = numbered(3)
    out_type: Literal["int8", "uint8"] = "uint8"

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [np.dtype(self.out_type), FLOAT32, FLOAT32]

    def lower(self, data: Value, low: Value, high: Value) -> Sequence[Value]:
        expect_floats(data)
        dtype, (low, high) = np.dtype(self.out_type), self.bounds(low, high)
        low, high = (low, high) if dtype == UINT8 else _covered(low, high, dtype)
        origin = _origin(low, dtype)
        gain = gain_for(step_for(low - origin, high - origin, dtype))
        inside = P.maximum(P.cast(data, FLOAT32), P.minimum(low, 0))
        return rounded((inside - origin) * gain, dtype), low, high


@operator("_contrib_dequantize")
class Dequantize(Ranged):
    """The real numbers that quantized data stands for."""

    default_dtype, fixed_dtype = INT8, FLOAT32
    out_type: Literal["float32"] = "float32"

    def lower(self, data: Value, low: Value, high: Value) -> Value:
        data, low, high = self.operand(data, low, high)
        origin = _origin(low, data.dtype)
        above = Quantized(data, low - origin, high - origin).real()
        return above if known(origin) == 0 else above + origin


class ByteType(Operator):
    outputs = numbered(3)
    out_type: Literal["auto", "int8", "uint8"] = "int8"


class ToBytes(Calibrated, ByteType):
    @property
    def byte_dtype(self) -> np.dtype:
        if self.out_type != "auto":
            return np.dtype(self.out_type)
        return UINT8 if self.min_calib_range is not None and self.min_calib_range >= 0 else INT8

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [self.byte_dtype, FLOAT32, FLOAT32]


@operator("_contrib_quantize_v2")
class QuantizeCalibrated(ToBytes):
    """Quantize over the calibrated range, or else the data's own. `auto` is uint8 for a range that is not negative.

    uint8 starts at 0. Data that is int8 or uint8 already is kept, and stands for the calibrated range or for itself.
    """

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [inputs[0] if inputs[0] is not None and is_byte(inputs[0]) else self.byte_dtype, FLOAT32, FLOAT32]

    def lower(self, data: Value) -> Quantized:
        if is_byte(data.dtype):
            whole = _covered(bound(0), bound(np.iinfo(data.dtype).max), data.dtype)
            return Quantized(data, *self.calibrated_range(data.dtype) or whole)
        expect_floats(data)
        dtype, data = self.byte_dtype, P.cast(data, FLOAT32)
        bounds = _covered(*self.calibrated_range(dtype) or _extremes(data), dtype)
        return Quantized(rounded(data * gain_for(step_for(*bounds, dtype)), dtype), *bounds)


@operator("_contrib_requantize")
class Requantize(Ranged, ToBytes):
    """Narrow quantized data to 8 bits, over the calibrated range or else the data's own."""

    default_dtype = INT32

    def lower(self, data: Value, low: Value, high: Value) -> Quantized:
        given, dtype = self.operand(data, low, high), self.byte_dtype
        bounds = self.calibrated_range(dtype) or [P.cast(end, FLOAT32) * given.step for end in _extremes(data)]
        low, high = _covered(bounds[0], bounds[1], dtype)
        return given.converted(bound(0) if dtype == UINT8 else low, high, dtype)


@operator("_contrib_quantize_asym")
class QuantizeAsymmetric(Calibrated):
    """`data * scale + shift` as uint8, with the scale and the shift that take the range to 0 and 255."""

    outputs = ("output", "scale", "shift")

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [UINT8, FLOAT32, FLOAT32]

    def lower(self, data: Value) -> Sequence[Value]:
        if data.dtype == UINT8:
            return data, bound(1), bound(0)
        data = P.cast(data, FLOAT32)
        low, high = self.calibrated_range(INT8) or _extremes(data)
        scale = gain_for(step_for(bound(0), P.where(high > low, high - low, 1), UINT8))
        return rounded((data - low) * scale, UINT8), scale, -low * scale
