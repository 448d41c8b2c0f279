"""Conversion between real numbers and integers that stand for a range of them.

int8 and int32 are symmetric about 0, and reach the larger of the two bounds. uint8 spans from one bound to the other.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from mxnet._ops.common import numbered
from mxnet._ops.layer import expect_floats, expect_shape, round_half_away
from mxnet._ops.schema import Dtypes, Operator, operator
from regluon import primitives as P
from regluon.ir import GraphError, Shape, Value

_REAL = np.dtype(np.float32)


def _span(low: Value, high: Value, dtype: np.dtype) -> tuple[Value, Value, Value]:
    """The range that integers of `dtype` really cover, and the real number that 0 stands for."""
    for name, bound in (("min_range", low), ("max_range", high)):
        expect_shape(name, bound, 1)
    low, high = P.cast(low, np.float32), P.cast(high, np.float32)
    if dtype == np.uint8:
        return low, high, low
    reach = P.maximum(P.absolute(low), P.absolute(high))
    return -reach, reach, P.zeros_like(reach)


def _quantize(data: Value, low: Value, high: Value, dtype: np.dtype) -> tuple[Value, Value, Value]:
    expect_floats(data)
    low, high, origin = _span(low, high, dtype)
    steps = (P.clip(P.cast(data, np.float32), low, high) - origin) * (np.iinfo(dtype).max / (high - origin))
    return P.cast(round_half_away(steps), dtype), low, high


def _dequantize(data: Value, low: Value, high: Value) -> Value:
    if data.dtype not in (np.uint8, np.int8, np.int32):
        raise GraphError(f"quantized data should be uint8, int8 or int32, not {data.dtype}")
    low, high, origin = _span(low, high, data.dtype)
    return origin + P.cast(data, np.float32) * ((high - origin) / np.iinfo(data.dtype).max)


class Ranged(Operator):
    """Base of operators that take the data's range as two more inputs."""

    inputs = ("data", "min_range", "max_range")

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return dict.fromkeys(self.inputs[1:], (1,))

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return [known[0], *(_REAL if dtype is None else dtype for dtype in known[1:])]


class Quantizing(Operator):
    outputs = numbered(3)


@operator("_contrib_quantize")
class Quantize(Ranged, Quantizing):
    """Integers for the data between two bounds, and the bounds that they stand for."""

    out_type: Literal["int8", "uint8"] = "uint8"

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [np.dtype(self.out_type), _REAL, _REAL]

    def lower(self, data: Value, low: Value, high: Value) -> Sequence[Value]:
        return _quantize(data, low, high, np.dtype(self.out_type))


@operator("_contrib_dequantize")
class Dequantize(Ranged):
    """The real numbers that quantized data stands for."""

    default_dtype, fixed_dtype = np.dtype(np.int8), _REAL
    out_type: Literal["float32"] = "float32"

    def lower(self, data: Value, low: Value, high: Value) -> Value:
        return _dequantize(data, low, high)


class Calibrated(Quantizing):
    out_type: Literal["auto", "int8", "uint8"] = "int8"
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def output_dtypes(self, inputs: Dtypes) -> list[np.dtype]:
        unsigned = self.min_calib_range is not None and self.min_calib_range >= 0
        automatic = "uint8" if unsigned else "int8"
        return [np.dtype(automatic if self.out_type == "auto" else self.out_type), _REAL, _REAL]

    def quantized(self, data: Value) -> Sequence[Value]:
        if self.min_calib_range is None or self.max_calib_range is None:
            low, high = P.reduce_min(data)[None], P.reduce_max(data)[None]
        else:
            low, high = (P.full((1,), bound, np.float32) for bound in (self.min_calib_range, self.max_calib_range))
        return _quantize(data, low, high, self.output_dtypes([data.dtype])[0])


@operator("_contrib_quantize_v2")
class QuantizeCalibrated(Calibrated):
    """Quantize over the calibrated range, or else the data's own. `auto` is uint8 for a range that is not negative."""

    def lower(self, data: Value) -> Sequence[Value]:
        return self.quantized(data)


@operator("_contrib_requantize")
class Requantize(Ranged, Calibrated):
    """Narrow quantized data to 8 bits, over the calibrated range or else the data's own."""

    default_dtype = np.dtype(np.int32)

    def lower(self, data: Value, low: Value, high: Value) -> Sequence[Value]:
        return self.quantized(_dequantize(data, low, high))
