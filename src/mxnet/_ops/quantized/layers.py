"""The quantized forms of ordinary layers."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from mxnet._ops.activation import Activation
from mxnet._ops.common import derive, expect
from mxnet._ops.convolution import Convolution
from mxnet._ops.dense import FullyConnected
from mxnet._ops.indexing import Embedding
from mxnet._ops.layer import along, expect_shape
from mxnet._ops.normalization import BatchNorm
from mxnet._ops.npx import CodedReshape
from mxnet._ops.numpy import shapes
from mxnet._ops.pooling import Pooling
from mxnet._ops.quantized.base import Calibrated, Operand, QuantizedForm, Requantizing, predict
from mxnet._ops.quantized.values import Quantized, bound, gain_for, reach, rounded, settled, step_for, sums_of
from mxnet._ops.recurrent import RNN
from mxnet._ops.reshaping import Flatten, Reshape, Transpose
from mxnet._ops.schema import FLOAT32, Dtypes, operator
from mxnet._ops.slicing import Concat
from regluon import primitives as P
from regluon.ir import Scope, Shape, Value
from regluon.primitives.narrow import INT8, INT32, UINT8

Product = Convolution | FullyConnected


def integer_sums(layer: Product, data: Value, weight: Value) -> Value:
    """A layer's sums of products of bytes, in int32, with the filters on the last axis."""
    expect(weight.dtype == INT8, f"weight should be int8, not {weight.dtype}")
    if isinstance(layer, FullyConnected):
        rows = layer.rows(data, weight)
        sums = P.matmul(rows if rows.ndim > 1 else rows[None], P.transpose(weight), wide=True)
        return sums if rows.ndim > 1 else sums[0]
    layer.check_parameters(data, weight, None)
    axis, window = layer.channel_axis(), layer.window()
    pixels, filters = P.moveaxis(data, axis, -1), P.moveaxis(P.moveaxis(weight, axis, -1), 0, -1)
    window.positions(pixels.shape[1:-1])
    return P.conv(pixels, filters, window.stride, window.pad, window.dilate, layer.num_group, wide=True)


def filter_axis(layer: Product) -> int:
    return layer.channel_axis() if isinstance(layer, Convolution) else -1


def scale_and_shift(norm: BatchNorm, channels: int, vectors: Sequence[Value]) -> tuple[Value, Value]:
    """What a BatchNorm multiplies each channel by in prediction, and then adds."""
    for name, vector in zip(norm.inputs[1:], vectors):
        expect_shape(name, vector, channels)
    gamma, beta, mean, variance = (P.cast(vector, FLOAT32) for vector in vectors)
    scale = P.rsqrt(variance + norm.eps) * (1.0 if norm.fix_gamma else gamma)
    return scale, beta - mean * scale


class QuantizedProduct(QuantizedForm):
    def result_dtype(self, inputs: Dtypes) -> np.dtype:
        return INT32

    def compute(self, data: Quantized, weight: Quantized, bias: Quantized | None = None) -> Quantized:
        # MXNet stores arbitrary integers for a range of zeros.
        sums = integer_sums(self.plain, data.values, P.where(P.reshape(weight.step, ()) > 0, weight.values, 0))
        step = data.step * weight.step
        if bias is not None:
            expect_shape("bias", bias.values, sums.shape[-1])
            step = P.where(step > 0, step, bias.step)
            sums = sums + rounded(P.clip(bias.real(gain_for(step)), -(2**30), 2**30), INT32)  # So that it cannot wrap.
        return sums_of(P.moveaxis(sums, -1, filter_axis(self.plain)), step)


@operator("_contrib_quantized_conv", "_npx_quantized_conv")
class QuantizedConvolution(QuantizedProduct):
    """Convolution of int8 or uint8 data with int8 weights. The sums are int32."""

    of = Convolution


@operator("_contrib_quantized_fully_connected", "_npx_quantized_fully_connected")
class QuantizedFullyConnected(QuantizedProduct):
    """FullyConnected of int8 or uint8 data and int8 weights. The sums are int32."""

    of = FullyConnected


class KeepsRange(QuantizedForm):
    """Base of operators that only move or select elements, and so can work on the integers."""

    def compute(self, data: Quantized) -> Quantized:
        return data._replace(values=predict(self.plain, data.values))


for _of, *_names in (
    (Flatten, "_contrib_quantized_flatten", "_npx_quantized_flatten"),
    (Reshape, "_contrib_quantized_reshape"),
    (Transpose, "_contrib_quantized_transpose"),
    (CodedReshape, "_npx_quantized_reshape"),
    (shapes.Transpose, "_npx_quantized_transpose"),
):
    derive(KeepsRange, _names, f"`{_of.name}` of quantized data.", of=_of)


@operator("_contrib_quantized_act", "_npx_quantized_act")
class QuantizedActivation(KeepsRange):
    """The rectifier of quantized data."""

    of = Activation

    def compute(self, data: Quantized) -> Quantized:
        expect(self.plain.act_type == "relu", f"act_type should be relu, not {self.plain.act_type}")
        return data if data.values.dtype == UINT8 else data._replace(values=P.maximum(data.values, 0))


@operator("_contrib_quantized_pooling", "_npx_quantized_pooling")
class QuantizedPooling(KeepsRange):
    """The maximum or the rounded mean of each window of quantized data."""

    of = Pooling
    output_size: Literal[None] = None

    def compute(self, data: Quantized) -> Quantized:
        expect(self.plain.pool_type in ("max", "avg"), f"pool_type should be max or avg, not {self.plain.pool_type}")
        if self.plain.pool_type == "max":
            return super().compute(data)
        return data._replace(values=rounded(self.plain.lower(P.cast(data.values, FLOAT32)), data.values.dtype))


@operator("_contrib_quantized_embedding", "_npx_quantized_embedding")
class QuantizedEmbedding(QuantizedForm):
    """Rows of a table of int8."""

    of = Embedding
    inputs = ("data", "weight", "min_weight", "max_weight")

    def quantized_names(self) -> tuple[str, ...]:
        return ("weight",)

    def result_dtype(self, inputs: Dtypes) -> np.dtype | None:
        return inputs[1]

    def compute(self, data: Value, weight: Quantized) -> Quantized:
        return weight._replace(values=self.plain.lower(data, weight.values))


@operator("_contrib_quantized_concat")
class QuantizedConcat(QuantizedForm):
    """Joins quantized arrays, in a range that holds them all. The result is uint8 if they all are, or else int8."""

    of = Concat
    inputs, variadic = (), "num_args"
    bound_names = ("{}_min", "{}_max")

    def result_dtype(self, inputs: Dtypes) -> np.dtype | None:
        unsigned = _all_unsigned(inputs[: self.plain.num_args])
        return None if unsigned is None else UINT8 if unsigned else INT8

    def compute(self, *pieces: Quantized) -> Quantized:
        dtype = UINT8 if _all_unsigned([piece.values.dtype for piece in pieces]) else INT8
        low = functools.reduce(P.minimum, (piece.low for piece in pieces), bound(0))
        high = functools.reduce(P.maximum, (piece.high for piece in pieces), bound(0))
        low, high = (bound(0), settled(reach(low, high))) if dtype == UINT8 else (settled(low), settled(high))
        return Quantized(self.plain.lower(*(piece.converted(low, high, dtype).values for piece in pieces)), low, high)


def _all_unsigned(dtypes: Dtypes) -> bool | None:
    return None if any(dtype is None for dtype in dtypes) else all(dtype == UINT8 for dtype in dtypes)


@operator("_contrib_quantized_batch_norm")
class QuantizedBatchNorm(QuantizedForm, Calibrated):
    """BatchNorm of quantized data by its moving statistics, as int8 in the calibrated range."""

    of = BatchNorm
    inputs = (*BatchNorm.inputs, "min_data", "max_data")
    auxiliary, variable_attributes = BatchNorm.auxiliary, BatchNorm.variable_attributes

    def quantized_names(self) -> tuple[str, ...]:
        return ("data",)

    def result_dtype(self, inputs: Dtypes) -> np.dtype:
        return INT8

    def compute(self, data: Quantized, *vectors: Value) -> Quantized:
        x, bounds = data.values, self.calibrated_range(INT8)
        expect(bounds, "min_calib_range and max_calib_range are missing; calibrate the model")
        assert bounds is not None
        gain = gain_for(step_for(*bounds, INT8))
        scale, shift = scale_and_shift(self.plain, self.plain.width(x.shape), vectors)
        scale, shift = (along(term * gain, self.plain.axis, x.ndim) for term in (scale * data.step, shift))
        return Quantized(rounded(P.cast(x, FLOAT32) * scale + shift, INT8), *bounds)


class Elementwise(Requantizing):
    inputs = ("lhs", "rhs", "lhs_min", "lhs_max", "rhs_min", "rhs_max")
    bound_names = ("{}_min", "{}_max")

    def operand_names(self) -> tuple[str, ...]:
        return self.inputs[:2]

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {"rhs": data, **super().parameter_shapes(data)}

    def operands(self, inputs: Sequence[Value]) -> list[Operand]:
        expect_shape("rhs", inputs[1], *inputs[0].shape)
        return super().operands(inputs)


@operator("_contrib_quantized_elemwise_add", "_npx_quantized_elemwise_add")
class QuantizedAdd(Elementwise):
    """The sum of quantized arrays. In a calibrated range it is uint8 if both are, or else int8; in none, int32."""

    def is_unsigned(self, inputs: Dtypes) -> bool | None:
        return _all_unsigned(inputs[:2])

    def real(self, operands: Sequence[Value]) -> Value:
        return operands[0] + operands[1]

    def compute(self, lhs: Quantized, rhs: Quantized) -> Operand:
        largest = reach(lhs.low, lhs.high) + reach(rhs.low, rhs.high)
        return self.finish(lambda gain: lhs.real(gain) + rhs.real(gain), step_for(largest, largest, INT32), lhs, rhs)


@operator("_contrib_quantized_elemwise_mul", "_npx_quantized_elemwise_mul")
class QuantizedMultiply(Elementwise):
    """The product of quantized arrays: int8 in a calibrated range, int32 in none, or float32 if that is asked for."""

    enable_float_output: bool = False

    def real(self, operands: Sequence[Value]) -> Value:
        return operands[0] * operands[1]

    def compute(self, lhs: Quantized, rhs: Quantized) -> Operand:
        return self.finish(lambda gain: lhs.real(rhs.step * gain) * P.cast(rhs.values, FLOAT32), lhs.step * rhs.step)


@operator("_contrib_quantized_rnn")
class QuantizedRNN(RNN):
    """RNN of the uint8 data, scale and shift that `quantize_asym` gives. It computes in float32, and gives that."""

    inputs = ("data", "parameters", "state", "state_cell", "data_scale", "data_shift")
    fixed_dtype = FLOAT32
    quantized: bool = True

    def input_names(self) -> tuple[str, ...]:
        return (*super().input_names(), *self.inputs[-2:])

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return [usual if dtype is None else dtype for dtype, usual in zip(known, [UINT8, *[FLOAT32] * len(known)])]

    def parameter_shapes(self, data: Shape) -> Mapping[str, Shape]:
        return {**super().parameter_shapes(data), **dict.fromkeys(self.inputs[-2:], (1,))}

    def lower(self, data: Value, parameters: Value, *rest: Value, scope: Scope) -> list[Value]:
        *states, scale, shift = rest
        for name, value in zip(self.inputs[-2:], (scale, shift)):
            expect_shape(name, value, 1)
        return super().lower((P.cast(data, FLOAT32) - shift) / scale, parameters, *states, scope=scope)
