"""Elementwise operators and reductions. Those that ONNX defines by other operators are expanded on import."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from mxnet._ops.layer import along
from mxnet._ops.onnx.registry import LOWERINGS, Lowering, element_type, lowers
from mxnet._ops.onnx.sizes import Sizes, dims, integers
from regluon import primitives as P
from regluon.dtypes import is_float, is_half
from regluon.ir import Value
from regluon.primitives.reduction import identity, normalize_axes
from regluon.primitives.views import replaced

_SAME_NAME = "Add Ceil Cos Cosh Equal Erf Exp Expm1 Floor Less Log Log1p Relu Sigmoid Sign Sin Sinh Sqrt Tan Tanh Where"
LOWERINGS.update({name: getattr(P, name.lower()) for name in _SAME_NAME.split()})
LOWERINGS.update(
    Abs=P.absolute, Acos=P.arccos, Acosh=P.arccosh, Asin=P.arcsin, Asinh=P.arcsinh, Atan=P.arctan, Atanh=P.arctanh,
    And=P.bitwise_and, Or=P.bitwise_or, Xor=P.bitwise_xor, Not=P.invert, BitwiseAnd=P.bitwise_and,
    BitwiseOr=P.bitwise_or, BitwiseXor=P.bitwise_xor, BitwiseNot=P.invert, Div=P.divide, Mul=P.multiply,
    Sub=P.subtract, Neg=P.negative, Round=P.rint, IsNaN=P.isnan, LessOrEqual=P.less_equal,
    Greater=lambda a, b: b < a,
    GreaterOrEqual=lambda a, b: b <= a,
    Identity=lambda x: x,
    Reciprocal=lambda x: 1 / x,
    Sum=lambda *terms: functools.reduce(P.add, terms),
    Mean=lambda *terms: functools.reduce(P.add, terms) / len(terms),
    Max=lambda *terms: functools.reduce(P.maximum, terms),
    Min=lambda *terms: functools.reduce(P.minimum, terms),
    PRelu=lambda x, slope: P.where(x < 0, x * slope, x),
    Shrink=lambda x, bias=0.0, lambd=0.5: P.where(P.absolute(x) > lambd, x - P.sign(x) * bias, 0),
    Softmax=lambda x, axis=-1: P.softmax(x, axis),
    LogSoftmax=lambda x, axis=-1: P.log_softmax(x, axis),
)  # fmt: skip


@lowers("Pow")
def power(base: Value, exponent: Value) -> Value:
    dtype = base.dtype if is_float(base.dtype) else np.result_type(base.dtype, exponent.dtype)
    return P.cast(P.power(P.cast(base, dtype), P.cast(exponent, dtype)), base.dtype)


@lowers("Mod")
def modulo(a: Value, b: Value, *, fmod: int = 0) -> Value:
    if not fmod:
        return P.mod(a, b)
    size = P.mod(P.absolute(a), P.absolute(b))
    return P.copysign(size, a) if is_float(a.dtype) else size * P.sign(a)


@lowers("BitShift")
def shift(x: Value, count: Value, *, direction: str) -> Value:
    return (P.left_shift if direction == "LEFT" else P.right_shift)(x, count)


@lowers("Cast")
def cast(x: Value, *, to: int, saturate: int = 1, round_mode: str = "up") -> Value:
    """The last two apply only to 8-bit floats."""
    return P.cast(x, element_type(to))


@lowers("CastLike")
def cast_like(x: Value, other: Value, *, saturate: int = 1, round_mode: str = "up") -> Value:
    return P.cast(x, other.dtype)


@lowers("Clip")
def clip(x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    x = P.maximum(x, low) if low else x
    return P.minimum(x, high) if high else x


@lowers("IsInf")
def is_infinite(x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    return (P.equal(x, -math.inf) & bool(detect_negative)) | (P.equal(x, math.inf) & bool(detect_positive))


# ONNX defines these three by an exponential that overflows, which would put NaN in their gradients.


@lowers("Elu")
def elu(x: Value, *, alpha: float = 1.0) -> Value:
    return P.where(x < 0, P.expm1(P.minimum(x, 0)) * alpha, x)


@lowers("Selu")
def selu(x: Value, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Value:
    return elu(x, alpha=alpha) * gamma


@lowers("Softplus")
def softplus(x: Value) -> Value:
    return P.maximum(x, 0) + P.log1p(P.exp(P.where(x < 0, x, -x)))


def _reduction(fold: Callable[[Value, tuple[int, ...]], Value]) -> Lowering:
    """`fold` keeps the axes that it reduces."""

    def lower(x: Value, axes: Sizes | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Value:
        listed = integers(axes or ())
        reduced = normalize_axes(listed if listed or noop_with_empty_axes else None, x.ndim)
        result = fold(x, reduced)
        return result if keepdims else P.reshape(result, [dim for at, dim in enumerate(x.shape) if at not in reduced])

    return lower


def _extreme(x: Value, axes: tuple[int, ...], largest: bool = True) -> Value:
    """ONNX gives an empty axis one too."""
    widths = [(0, int(at in axes and dim == 0)) for at, dim in enumerate(x.shape)]
    padded = P.pad(x, widths, identity(P.maximum if largest else P.minimum, x.dtype)) if x.size == 0 else x
    return (P.reduce_max if largest else P.reduce_min)(padded, axes, True)


def _log_sum_exp(x: Value, axes: tuple[int, ...]) -> Value:
    if is_half(x.dtype):
        return P.cast(_log_sum_exp(P.cast(x, np.float32), axes), x.dtype)
    top = P.stop_gradient(_extreme(x, axes))
    top = P.where(P.absolute(top) < math.inf, top, 0)
    return P.log(P.reduce_sum(P.exp(x - top), axes, True)) + top


LOWERINGS.update(
    ReduceSum=_reduction(lambda x, axes: P.reduce_sum(x, axes, True)),
    ReduceProd=_reduction(lambda x, axes: P.reduce_prod(x, axes, True)),
    ReduceMean=_reduction(lambda x, axes: P.reduce_mean(x, axes, True)),
    ReduceMax=_reduction(_extreme),
    ReduceMin=_reduction(lambda x, axes: _extreme(x, axes, largest=False)),
    ReduceL1=_reduction(lambda x, axes: P.reduce_sum(P.absolute(x), axes, True)),
    ReduceL2=_reduction(lambda x, axes: P.sqrt(P.reduce_sum(x * x, axes, True))),
    ReduceSumSquare=_reduction(lambda x, axes: P.reduce_sum(x * x, axes, True)),
    ReduceLogSum=_reduction(lambda x, axes: P.log(P.reduce_sum(x, axes, True))),
    ReduceLogSumExp=_reduction(_log_sum_exp),
)


def _position_of(find: Callable[[Value, int, bool], Value]) -> Lowering:
    def lower(x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
        if select_last_index:
            return x.shape[axis] - 1 - find(P.flip(x, [axis]), axis, bool(keepdims))
        return find(x, axis, bool(keepdims))

    return lower


LOWERINGS.update(ArgMax=_position_of(P.argmax), ArgMin=_position_of(P.argmin))


@lowers("Hardmax")
def hardmax(x: Value, *, axis: int = -1) -> Value:
    positions = along(P.iota(x.shape[axis]), axis, x.ndim)
    return P.cast(P.equal(positions, P.argmax(x, axis, True)), x.dtype)


@lowers("CumSum")
def running_sum(x: Value, axes: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    axis = P.normalize_axis(integers(axes)[0], x.ndim)
    x = P.flip(x, [axis]) if reverse else x
    sums = P.cumsum(P.pad(x, replaced([(0, 0)] * x.ndim, axis, (1, -1))) if exclusive else x, axis)
    return P.flip(sums, [axis]) if reverse else sums


@lowers("TopK")
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    order = P.slice_axis(P.argsort(x, axis, bool(largest)), axis, 0, dims(k)[0])
    return P.gather(x, order, axis), order
