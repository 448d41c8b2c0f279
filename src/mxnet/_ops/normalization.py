"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from mxnet._ops.layer import Layer, along, expect_floats, expect_rank, expect_shape, misfit, widen
from mxnet._ops.schema import Dtypes, attr, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.dtypes import promote_types
from regluon.ir import Dim, GraphError, Scope, Shape, Value


class Affine(Layer):
    """Base of layers whose inputs after the data are all vectors of one length."""

    inputs: ClassVar[tuple[str, ...]] = ("data", "gamma", "beta")

    @property
    def hidden_outputs(self) -> int:  # type: ignore[override]
        return 3 - len(self.output_names())

    def width(self, data: Shape) -> Dim:
        expect_rank(data, 2)
        return data[1]

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return dict.fromkeys(self.inputs[1:], (self.width(data),))

    def vectors(self, data: Value, *given: Value) -> list[Value]:
        """The vectors, checked and in the dtype of the arithmetic. They may come with further axes of length 1."""
        expect_floats(data)
        width = self.width(data.shape)
        if given[0].size != width and all(vector.size == given[0].size for vector in given):
            raise misfit(width, f"channels on axis {getattr(self, 'axis', 1)}", self.inputs[1], given[0].size)
        for name, vector in zip(self.inputs[1:], given):
            if vector.size != width:
                expect_shape(name, vector, width)
        return [P.cast(P.reshape(vector, (width,)), widen(data).dtype) for vector in given]


def _like(statistic: Value, moving: Value) -> Value:
    return P.reshape(P.cast(statistic, moving.dtype), moving.shape)


class BatchNormFamily(Affine):
    inputs = ("data", "gamma", "beta", "moving_mean", "moving_var")
    auxiliary = ("moving_mean", "moving_var")
    variable_attributes = {"moving_mean": {"__init__": '["zero", {}]'}, "moving_var": {"__init__": '["one", {}]'}}
    eps: float = 1e-3
    momentum: float = 0.9
    fix_gamma: bool = True
    use_global_stats: bool = False
    output_mean_var: bool = False

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "var") if self.output_mean_var else ("output",)

    def input_dtypes(self, known: Sequence[np.dtype | None]) -> Sequence[np.dtype | None]:
        """The vectors of float16 data are float32."""
        data, *vectors = super().input_dtypes(known)
        wide = None if data is None else promote_types(data, np.float32)
        return [data, *(wide if given is None else dtype for given, dtype in zip(known[1:], vectors))]

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return [inputs[0], *self.input_dtypes([inputs[0], None, None])[1:]][: len(self.output_names())]

    def lower(self, data: Value, *vectors: Value, scope: Scope) -> Sequence[Value]:
        return self.normalized(data, vectors, 1, scope)[: len(self.output_names())]

    def standardized(self, x: Value, axes: Sequence[int]) -> Sequence[Value]:
        """The batch with a mean of 0 and a variance of 1, and the mean and variance that it had."""
        return P.normalize(x, axes, self.eps)

    def normalized(self, data: Value, vectors: Sequence[Value], axis: int, scope: Scope) -> tuple[Value, Value, Value]:
        """The output, and the mean and variance that it used."""
        gamma, beta, mean, variance = self.vectors(data, *vectors)
        x, axis = widen(data), P.normalize_axis(axis, data.ndim)
        if self.fix_gamma:
            gamma = P.full_like(gamma, 1)
        if scope.training and not self.use_global_stats:
            x, *statistics = self.standardized(x, [other for other in range(x.ndim) if other != axis])
            mean, variance = (P.reshape(statistic, gamma.shape) for statistic in statistics)
            for moving, latest in zip(vectors[2:], (mean, variance)):
                blend = scope.current(moving) * self.momentum + _like(latest, moving) * (1 - self.momentum)
                scope.update(moving, blend)
            scale, shift = gamma, beta
        else:
            scale = gamma * P.rsqrt(variance + self.eps)
            shift = beta - mean * scale
        out = x * along(scale, axis, x.ndim) + along(shift, axis, x.ndim)
        if scope.training and not scope.training_gradient:
            inferred, _, _ = self.normalized(data, vectors, axis, Scope(False, lambda _: scope.draw_key()))
            return P.custom_vjp(P.cast(out, data.dtype), [inferred], lambda grad, *_: [grad]), mean, variance
        return P.cast(out, data.dtype), mean, variance


@operator("BatchNorm", "CuDNNBatchNorm")
class BatchNorm(BatchNormFamily):
    """Standardise each channel, then scale by `gamma` (taken as 1 under `fix_gamma`) and shift by `beta`.

    Training uses the batch's mean and biased variance, and blends them into the moving ones, which keep a share of
    `momentum`. Prediction and `use_global_stats` use the moving ones. `output_mean_var` adds the mean and the inverse
    standard deviation as outputs. `cudnn_off` and the calibration ranges have no effect.
    """

    axis: int = 1
    cudnn_off: bool = False
    min_calib_range: float | None = None
    max_calib_range: float | None = None

    def width(self, data: Shape) -> Dim:
        return data[P.normalize_axis(self.axis, len(data))]

    def lower(self, data: Value, *vectors: Value, scope: Scope) -> Sequence[Value]:
        out, mean, variance = self.normalized(data, vectors, self.axis, scope)
        return (out, mean, P.rsqrt(variance + self.eps)) if self.output_mean_var else (out,)


@operator("_contrib_BatchNormWithReLU")
class BatchNormWithReLU(BatchNorm):
    """BatchNorm followed by a rectifier."""

    def lower(self, data: Value, *vectors: Value, scope: Scope) -> Sequence[Value]:
        out, *statistics = super().lower(data, *vectors, scope=scope)
        return (P.relu(out), *statistics)


@operator("BatchNorm_v1")
class BatchNormV1(BatchNormFamily):
    """The older BatchNorm, always along axis 1. Its third output is the variance itself."""


class SampleNorm(Affine):
    """Base of layers that can also give each sample's mean and standard deviation."""

    def output_names(self) -> tuple[str, ...]:
        return ("output", "mean", "std") if self.attributes().get("output_mean_var") else ("output",)

    def standardized(self, data: Value, axes: Sequence[int], eps: float, gamma: Value, beta: Value) -> list[Value]:
        unit, mean, variance = P.normalize(widen(data), axes, eps)
        results = (unit * gamma + beta, mean, P.sqrt(variance + eps))
        return [P.cast(result, data.dtype) for result in results[: len(self.output_names())]]


@operator("LayerNorm")
class LayerNorm(SampleNorm):
    """Standardise along `axis`, then scale by `gamma` and shift by `beta` along it."""

    axis: int = -1
    eps: float = 1e-5
    output_mean_var: bool = False

    def width(self, data: Shape) -> Dim:
        return data[P.normalize_axis(self.axis, len(data))]

    def lower(self, data: Value, *vectors: Value) -> list[Value]:
        gamma, beta = (along(vector, self.axis, data.ndim) for vector in self.vectors(data, *vectors))
        return self.standardized(data, [self.axis], self.eps, gamma, beta)


@operator("InstanceNorm")
class InstanceNorm(SampleNorm):
    """Standardise each channel of each sample, then scale and shift by channel."""

    eps: float = 1e-3

    def lower(self, data: Value, *vectors: Value) -> list[Value]:
        expect_rank(data.shape, 3)
        gamma, beta = (along(vector, 1, data.ndim) for vector in self.vectors(data, *vectors))
        return self.standardized(data, range(2, data.ndim), self.eps, gamma, beta)


@operator("GroupNorm")
class GroupNorm(SampleNorm):
    """Standardise each group of channels of each sample. `gamma` and `beta` have an entry per group, or per channel."""

    num_groups: int = attr(1, minimum=1)
    eps: float = 1e-5
    output_mean_var: bool = False

    def width(self, data: Shape) -> Dim:
        return self.num_groups

    def lower(self, data: Value, gamma: Value, beta: Value) -> list[Value]:
        expect_rank(data.shape, 3)
        expect_floats(data)
        batch, channels, *space = data.shape
        if channels % self.num_groups:
            raise GraphError(f"{channels} channels do not divide into {self.num_groups} groups")
        if gamma.shape != (channels,):  # MXNet 2.0 saves an entry for each channel.
            expect_shape("gamma", gamma, self.num_groups)
        expect_shape("beta", beta, *gamma.shape)
        grouped = P.reshape(data, (batch, self.num_groups, channels // self.num_groups, *space))
        shape = (self.num_groups, -1, *[1] * len(space))
        gamma, beta = (P.reshape(P.cast(vector, widen(data).dtype), shape) for vector in (gamma, beta))
        out, *statistics = self.standardized(grouped, range(2, grouped.ndim), self.eps, gamma, beta)
        return [P.reshape(out, data.shape), *(P.reshape(value, (batch, self.num_groups)) for value in statistics)]


@operator("L2Normalization")
class L2Normalization(SameShape):
    """Divide by sqrt(sum of squares + eps), summing over each sample, over its channels, or over each channel."""

    hidden_outputs = 1
    eps: float = 1e-10
    mode: Literal["channel", "instance", "spatial"] = "instance"

    def lower(self, data: Value) -> Value:
        expect_floats(data)
        expect_rank(data.shape, {"instance": 1, "channel": 2, "spatial": 3}[self.mode])
        axes = [1] if self.mode == "channel" else range(1 if self.mode == "instance" else 2, data.ndim)
        x = widen(data)
        return P.cast(x * P.rsqrt(P.reduce_sum(x * x, axes, True) + self.eps), data.dtype)


@operator("LRN")
class LocalResponseNorm(SameShape):
    """Divide by (knorm + alpha * mean square of the `nsize` nearest channels) ** beta."""

    hidden_outputs = 1
    alpha: float = 1e-4
    beta: float = 0.75
    knorm: float = 2.0
    nsize: int = attr(minimum=1)

    def lower(self, data: Value) -> Value:
        expect_floats(data)
        expect_rank(data.shape, 3)
        if self.nsize % 2 == 0:
            raise GraphError(f"nsize should be odd, not {self.nsize}")
        x, channels = widen(P.moveaxis(data, 1, -1)), data.shape[1]
        reach = int(min(self.nsize // 2, channels))  # Further away there is only padding.
        padded = P.pad(x, [(0, 0)] * (x.ndim - 1) + [(reach, reach)])
        near = [padded[..., start : start + channels] for start in range(2 * reach + 1)]
        base = self.knorm + self.alpha / self.nsize * sum((part * part for part in near[1:]), near[0] * near[0])
        # Nearly every model keeps the default power, for which two roots are much cheaper than exp and log.
        factor = P.rsqrt(base * P.sqrt(base)) if math.isclose(self.beta, 0.75) else base**-self.beta
        return P.moveaxis(P.cast(x * factor, data.dtype), -1, 1)
