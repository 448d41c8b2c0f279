"""Activations, dropout and softmax."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from mxnet._ops.common import derive, in_floats
from mxnet._ops.layer import Layer, along, expect_floats, expect_shape, widen
from mxnet._ops.schema import Dtypes, attr, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import dtype_named, finfo, is_half
from regluon.ir import GraphError, Scope, Shape, Value

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def _softplus(x: Value) -> Value:
    """log(1 + exp(x)), which beyond the bound is x to the last digit."""
    bound = 40 if x.dtype == np.float64 else 20
    return P.where(x > bound, x, P.cast(P.log1p(P.exp(P.minimum(widen(x), bound))), x.dtype))


def _elu(x: Value, alpha: float) -> Value:
    # The minimum keeps an overflow in the unchosen branch out of the gradient.
    return P.where(x > 0, x, alpha * P.expm1(P.minimum(x, 0)))


_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "log_sigmoid": lambda x: -_softplus(-x),
    "mish": lambda x: x * P.tanh(_softplus(x)),
    "relu": P.relu,
    "sigmoid": P.sigmoid,
    "softrelu": _softplus,
    "softsign": lambda x: x / (1 + P.absolute(x)),
    "tanh": P.tanh,
}


@operator("Activation")
class Activation(SameShape):
    """Apply a function to each element. `softrelu` is log(1 + exp(x)), and `softsign` is x / (1 + |x|)."""

    act_type: Literal["log_sigmoid", "mish", "relu", "sigmoid", "softrelu", "softsign", "tanh"]

    def lower(self, data: Value) -> Value:
        function = _ACTIVATIONS[self.act_type]
        return (in_floats(function) if is_half(data.dtype) and function is not P.relu else function)(data)


for _name, _meaning in ("log_sigmoid", "log(sigmoid(x))"), ("mish", "x * tanh(log(1 + exp(x)))"):
    derive(SameShape, [_name], f"{_meaning}, for each element x.", lower=staticmethod(in_floats(_ACTIVATIONS[_name])))


@operator("LeakyReLU")
class LeakyReLU(Layer):
    """Rectifiers that let something of negative inputs through.

    `leaky` and `elu` use `slope`. `prelu` learns `gamma`, a slope for each channel. `rrelu` draws slopes between the
    two bounds in training, takes their midpoint otherwise, and returns the slopes as a second output.
    """

    inputs = ("data", "gamma")
    variable_attributes = {"gamma": {"__init__": '["Constant", {"value": 0.25}]'}}
    act_type: Literal["elu", "gelu", "leaky", "prelu", "rrelu", "selu"] = "leaky"
    slope: float = 0.25
    lower_bound: float = 0.125
    upper_bound: float = 0.334

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.act_type == "prelu" else self.inputs[:1]

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mask") if self.act_type == "rrelu" else ("output",)

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"gamma": data[1:2] or (1,)} if self.act_type == "prelu" else {}

    def lower(self, data: Value, gamma: Value | None = None, *, scope: Scope) -> Value | tuple[Value, Value]:
        expect_floats(data)
        if gamma is not None:
            return P.where(data > 0, data, data * self._learned_slopes(gamma, data.shape))
        match self.act_type:
            case "elu":
                return in_floats(lambda x: _elu(x, self.slope))(data)
            case "selu":
                return in_floats(lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA))(data)
            case "gelu":
                return in_floats(lambda x: 0.5 * x * (1 + P.erf(x * math.sqrt(0.5))))(data)
            case "rrelu":
                share = (
                    P.uniform(scope.draw_key(), data.shape, data.dtype) if scope.training else P.full_like(data, 0.5)
                )
                slopes = self.lower_bound + share * (self.upper_bound - self.lower_bound)
                return P.where(data > 0, data, data * slopes), slopes
        return P.where(data > 0, data, data * self.slope)

    @staticmethod
    def _learned_slopes(gamma: Value, data: Shape) -> Value:
        """A vector runs along the channels. Slopes of a higher rank are aligned with the data's first axes."""
        shape = (1, *gamma.shape) if gamma.ndim == 1 < len(data) else gamma.shape
        if len(shape) > len(data) or any(size != 1 and size != wanted for size, wanted in zip(shape, data)):
            raise GraphError(f"gamma of shape {gamma.shape} does not suit data of shape {data}")
        return P.reshape(gamma, shape + (1,) * (len(data) - len(shape)))


@operator("Dropout")
class Dropout(SameShape):
    """In training, or in `always` mode, zero each element with probability `p` and scale the rest by 1 / (1 - p).

    One draw is shared along each of `axes`. `cudnn_off` has no effect.
    """

    hidden_outputs = 1
    p: float = attr(0.5, minimum=0, maximum=1)
    mode: Literal["always", "training"] = "training"
    axes: tuple[int, ...] = ()
    cudnn_off: bool | None = False

    def lower(self, data: Value, *, scope: Scope) -> Value:
        shared = {P.normalize_axis(axis, data.ndim) for axis in self.axes}
        if self.p == 0 or not (scope.training or self.mode == "always"):
            return data
        expect_floats(data)
        draws = P.uniform(scope.draw_key(), [1 if axis in shared else size for axis, size in enumerate(data.shape)])
        wide = widen(data)  # In bfloat16 the scale would be up to 0.4% out.
        kept = wide * (P.cast(draws >= self.p, wide.dtype) * (1 / (1 - self.p) if self.p < 1 else math.inf))
        return P.cast(kept, data.dtype)


class SoftmaxFamily(Layer):
    axis: int = -1
    temperature: float | None = None
    dtype: Literal["float16", "float32", "float64", "bfloat16"] | None = None
    use_length: bool | None = False

    def normalized(self, function: Callable[[Value, int], Value], data: Value, length: Value | None = None) -> Value:
        if self.use_length and length is None:
            raise GraphError("use_length is for softmax alone")
        if self.dtype is None:
            expect_floats(data)
        dtype = dtype_named(self.dtype) if self.dtype else data.dtype
        logits = P.cast(data, dtype) if dtype == np.float64 else widen(data)
        if self.temperature not in (None, 1):
            logits = logits / self.temperature
        if length is None:
            return P.cast(function(logits, self.axis), dtype)
        axis = P.normalize_axis(self.axis, data.ndim)
        expect_shape("length", length, *self.parameter_shapes(data.shape)["length"])
        lengths = P.reshape(P.cast(length, np.int32), (*data.shape[:axis], 1, *data.shape[axis + 1 :]))
        inside = along(P.iota(data.shape[axis], np.int32), axis, data.ndim) < lengths
        # A finite filler, so that a row of length 0 gives zeros and not NaN.
        weights = function(P.where(inside, logits, float(finfo(logits.dtype).min)), axis)
        return P.cast(P.where(inside, weights, 0), dtype)


@operator("softmax")
class Softmax(SoftmaxFamily):
    """exp(x / temperature), scaled to sum to 1 along `axis`. With `use_length`, what lies past `length` gets 0."""

    inputs = ("data", "length")

    def input_names(self) -> tuple[str, ...]:
        return self.inputs if self.use_length else self.inputs[:1]

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        if not self.use_length:
            return {}
        axis = P.normalize_axis(self.axis, len(data))
        return {"length": data[:axis] + data[axis + 1 :] or (1,)}

    def input_dtypes(self, known: Dtypes) -> Dtypes:
        return [known[0], *(np.dtype(np.int32) if dtype is None else dtype for dtype in known[1:])]

    def lower(self, data: Value, length: Value | None = None) -> Value:
        return self.normalized(P.softmax, data, length)


@operator("softmin")
class Softmin(SoftmaxFamily):
    """The softmax of the negated data."""

    def lower(self, data: Value) -> Value:
        return self.normalized(lambda x, axis: P.softmax(-x, axis), data)


@operator("log_softmax")
class LogSoftmax(SoftmaxFamily):
    """The logarithm of softmax, computed without its underflow."""

    def lower(self, data: Value) -> Value:
        return self.normalized(P.log_softmax, data)


@operator("SoftmaxActivation")
class SoftmaxActivation(SameShape):
    """Softmax over the last axis, or in `channel` mode over axis 1."""

    mode: Literal["channel", "instance"] = "instance"

    def lower(self, data: Value) -> Value:
        return P.softmax(data, 1 if self.mode == "channel" else -1)
