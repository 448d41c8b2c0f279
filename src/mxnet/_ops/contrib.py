"""Small contributed operators that belong to no larger family."""

from __future__ import annotations

import math

import numpy as np

from mxnet._ops.common import MixedTypes
from mxnet._ops.layer import expect_floats, expect_rank, expect_shape, round_half_away, widen
from mxnet._ops.on_device import library_step
from mxnet._ops.schema import Operator, attr, lookup, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import is_float
from regluon.ir import GraphError, Value
from regluon.primitives.library import Signal, Spectrum


def _with_slope(result: Value, data: Value, slope: float = 1) -> Value:
    return P.custom_vjp(result, [data], lambda grad, out, data: [grad * slope])


@operator("_contrib_gradientmultiplier")
class GradientMultiplier(SameShape):
    """The identity, whose gradient is multiplied by `scalar`. `is_int` has no effect."""

    scalar: float = 1.0
    is_int: bool = True

    def lower(self, data: Value) -> Value:
        return _with_slope(data, data, self.scalar)


@operator("_contrib_round_ste")
class RoundStraightThrough(SameShape):
    """Round, with ties away from zero, and pass the gradient straight through."""

    def lower(self, data: Value) -> Value:
        return _with_slope(round_half_away(data) if is_float(data.dtype) else data, data)


@operator("_contrib_sign_ste")
class SignStraightThrough(SameShape):
    """Take the sign, and pass the gradient straight through."""

    def lower(self, data: Value) -> Value:
        return _with_slope(P.sign(data), data)


@operator("_contrib_quadratic")
class Quadratic(SameShape):
    """a x^2 + b x + c."""

    a: float = 0.0
    b: float = 0.0
    c: float = 0.0

    def lower(self, data: Value) -> Value:
        return (data * self.a + self.b) * data + self.c


@operator("_contrib_allclose")
class AllClose(Operator):
    """A scalar, of shape () under either convention: 1 if |a - b| <= atol + rtol |b| everywhere, and otherwise 0."""

    fixed_dtype = np.dtype(np.uint8)
    inputs = ("a", "b")
    rtol: float = 1e-5
    atol: float = 1e-8
    equal_nan: bool = True

    def lower(self, a: Value, b: Value) -> Value:
        expect_shape("b", b, *a.shape)
        a, b = (P.cast(x, np.float64) for x in (a, b))
        gap = P.absolute(a - b)
        close = P.equal(a, b) | ((gap <= self.atol + self.rtol * P.absolute(b)) & (gap < math.inf))
        if self.equal_nan:
            close = close | (P.isnan(a) & P.isnan(b))
        return P.cast(P.equal(P.reduce_sum(P.cast(~close, np.int64)), 0), np.uint8)


@operator("_contrib_count_sketch")
class CountSketch(Operator):
    """Add each element of the last axis, times its sign in `s`, to the one of `out_dim` slots that `h` names.

    `processing_batch_size` has no effect.
    """

    inputs = ("data", "h", "s")
    out_dim: int = attr(minimum=1)
    processing_batch_size: int = 32

    def lower(self, data: Value, h: Value, s: Value) -> Value:
        expect_rank(data.shape, 1)
        if h.size != data.shape[-1] or s.size != data.shape[-1]:
            raise GraphError(f"h and s should each have {data.shape[-1]} elements")
        shape = (*[1] * (data.ndim - 1), h.size)
        return P.scatter_add(data * P.stop_gradient(P.reshape(s, shape)), P.reshape(h, shape), -1, self.out_dim)


def _spectrum(signal: Value) -> Value:
    if signal.shape[-1] < 1:
        raise GraphError("the last axis is empty")
    return library_step("fft", Spectrum(), signal, lambda grad, out, x: [_signal(grad)])[0]


def _signal(spectrum: Value) -> Value:
    if spectrum.shape[-1] < 2:
        raise GraphError("the last axis holds no complex number")
    return library_step("ifft", Signal(), spectrum, lambda grad, out, x: [_spectrum(grad)])[0]


@operator("_contrib_fft")
class Fourier(Operator):
    """The Fourier transform of the last axis, with real and imaginary parts in turn. `compute_size` has no effect."""

    compute_size: int = 128

    def lower(self, data: Value) -> Value:
        expect_rank(data.shape, 1)
        expect_floats(data)
        return P.cast(_spectrum(widen(data)), data.dtype)


@operator("_contrib_ifft")
class InverseFourier(Operator):
    """The real part of the inverse of `fft`, not divided by the length. `compute_size` has no effect."""

    compute_size: int = 128

    def lower(self, data: Value) -> Value:
        expect_rank(data.shape, 1)
        expect_floats(data)
        if data.shape[-1] % 2:
            raise GraphError("the last axis should hold pairs of real and imaginary parts")
        return P.cast(_signal(widen(data)), data.dtype)


@operator("_contrib_dynamic_reshape")
class DynamicReshape(MixedTypes):
    """Reshape, with the sizes and codes as the values of a second input."""

    inputs = ("data", "shape")
    independent = ("shape",)
    data_dependent = True

    def specialize(self, *arrays: np.ndarray) -> Operator:
        return _KnownReshape(codes=arrays[1].astype(np.int64).ravel().tolist())

    def lower(self, data: Value, shape: Value) -> Value:
        raise GraphError("its shape depends on the values of shape, which are not known here")


class _KnownReshape(DynamicReshape):
    data_dependent = False
    codes: tuple[int, ...]

    def lower(self, data: Value, shape: Value) -> Value:
        return lookup("Reshape")(shape=self.codes).lower(data)
