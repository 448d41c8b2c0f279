"""Output layers, which prescribe their gradient and ignore the one that reaches them."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from mxnet._ops.layer import Layer, along, expect_floats, expect_rank, expect_shape, widen
from mxnet._ops.schema import Operator, attr, operator
from mxnet._ops.shape_rules import SameShape
from regluon import primitives as P
from regluon.ir import Dim, GraphError, Scope, Shape, Value

Normalization = Literal["batch", "null", "valid"]


def _count(condition: Value) -> Value:
    """How many elements are true, but at least 1."""
    return P.maximum(P.reduce_sum(P.cast(condition, np.int64)), 1)


def _is_class(labels: Value, classes: Dim, axis: int) -> Value:
    """One-hot booleans, from labels that have length 1 along `axis`."""
    return P.equal(along(P.iota(classes, np.int32), axis, labels.ndim), P.cast(labels, np.int32))


class LabelledOutput(Layer):
    """Base of layers that predict from the data alone, and read the label in the backward pass."""

    inputs = ("data", "label")
    prescribes_gradient = True

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"label": data[:-1] or data}

    def lower(self, data: Value, label: Value) -> Value:
        expect_rank(data.shape, 1)
        expect_floats(data)
        if not self.accepts(data.shape, label.shape):
            expect_shape("label", label, *self.parameter_shapes(data.shape)["label"])

        def gradient(head: Value, out: Value, data: Value, label: Value) -> tuple[Value, None]:
            return P.cast(self.gradient(widen(head), widen(out), label), data.dtype), None

        return P.custom_vjp(self.predict(data), [data, label], gradient)

    def accepts(self, data: Shape, label: Shape) -> bool:
        """Whether a label will do although its shape is not the usual one."""
        return False

    def predict(self, data: Value) -> Value:
        return data

    def gradient(self, head: Value, out: Value, label: Value) -> Value:
        raise NotImplementedError


@operator("SoftmaxOutput", "Softmax")
class SoftmaxOutput(LabelledOutput):
    """Softmax, whose gradient is that of the cross entropy with `label`, times `grad_scale`.

    Classes run over all axes after the first; over axis 1 with `multi_output`; over the last with `preserve_shape`.
    A label of the data's own shape holds probabilities. `normalization` divides the gradient by the batch size, or by
    the number of labels other than `ignore_label`. `smooth_alpha` moves that much of the target to the other classes.
    `out_grad` multiplies by the gradient that reaches the output.
    """

    grad_scale: float = 1.0
    ignore_label: float = -1.0
    multi_output: bool = False
    use_ignore: bool = False
    preserve_shape: bool = False
    normalization: Normalization = "null"
    out_grad: bool = False
    smooth_alpha: float = attr(0.0, minimum=0, maximum=1)

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        if not self.multi_output:
            return super().parameter_shapes(data)
        expect_rank(data, 2)
        return {"label": (data[0], math.prod(data[2:]))}

    def accepts(self, data: Shape, label: Shape) -> bool:
        samples, _, positions = self._as_rows(data)
        return label == data or math.prod(label) == samples * positions

    def _as_rows(self, data: Shape) -> Shape:
        """The data's shape as (samples, classes, positions)."""
        if self.multi_output:
            expect_rank(data, 2)
            return (*data[:2], math.prod(data[2:]))
        return (math.prod(data[:-1]), data[-1], 1) if self.preserve_shape else (data[0], math.prod(data[1:]), 1)

    def predict(self, data: Value) -> Value:
        if self.multi_output or self.preserve_shape:
            return P.softmax(data, 1 if self.multi_output else -1)
        return P.reshape(P.softmax(P.reshape(data, self._as_rows(data.shape)[:2]), 1), data.shape)

    def gradient(self, head: Value, out: Value, label: Value) -> Value:
        if label.shape == out.shape:
            grad = (out - P.cast(label, out.dtype)) * self.grad_scale
        else:
            grad = self._from_classes(out, label)
        return grad * head if self.out_grad else grad

    def _from_classes(self, out: Value, label: Value) -> Value:
        samples, classes, positions = self._as_rows(out.shape)
        if label.size != samples * positions:
            raise GraphError(
                f"SoftmaxOutput takes data {out.shape} as {samples} samples, but has labels {label.shape}; "
                "set preserve_shape or multi_output"
            )
        rows = out if self.multi_output else P.reshape(out, (samples, classes))
        labels = P.reshape(P.cast(label, np.int32), (samples, 1, *rows.shape[2:]))
        chosen = _is_class(labels, classes, 1)
        target = P.cast(chosen, out.dtype)
        if self.smooth_alpha:
            target = P.where(chosen, 1 - self.smooth_alpha, self.smooth_alpha / P.size_value(classes - 1, out.dtype))
        counted = P.not_equal(P.cast(labels, np.float32), float(np.trunc(self.ignore_label)))
        error = P.where(counted, rows - target, 0) if self.use_ignore else rows - target
        if self.normalization == "valid":
            divisor = P.cast(_count(counted), out.dtype)
        else:
            divisor = P.size_value(positions * (samples if self.normalization == "batch" else 1), out.dtype)
        return P.reshape(error * (self.grad_scale / divisor), out.shape)


@operator("LinearRegressionOutput")
class LinearRegressionOutput(LabelledOutput):
    """The identity, whose gradient is grad_scale * (output - label) / elements per sample."""

    grad_scale: float = 1.0

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"label": data[:1] if data[1:] == (1,) else data}

    def accepts(self, data: Shape, label: Shape) -> bool:
        return label[:1] == data[:1] and math.prod(label) == math.prod(data)

    def gradient(self, head: Value, out: Value, label: Value) -> Value:
        slope = self.slope(out - P.reshape(P.cast(label, out.dtype), out.shape))
        return slope * (self.grad_scale / P.size_value(math.prod(out.shape[1:]), out.dtype))

    def slope(self, error: Value) -> Value:
        return error


@operator("LogisticRegressionOutput")
class LogisticRegressionOutput(LinearRegressionOutput):
    """The sigmoid, whose gradient is grad_scale * (output - label) / elements per sample."""

    def predict(self, data: Value) -> Value:
        return P.sigmoid(data)


@operator("MAERegressionOutput")
class MAERegressionOutput(LinearRegressionOutput):
    """The identity, whose gradient is grad_scale * sign(output - label) / elements per sample."""

    def slope(self, error: Value) -> Value:
        return P.sign(error)


@operator("SVMOutput")
class SVMOutput(LabelledOutput):
    """The identity, whose gradient is that of a one-against-all hinge loss: squared, unless `use_linear`."""

    margin: float = 1.0
    regularization_coefficient: float = 1.0
    use_linear: bool = False

    def gradient(self, head: Value, out: Value, label: Value) -> Value:
        scores = P.reshape(out, (label.size, out.size // max(label.size, 1)))
        side = P.where(_is_class(P.reshape(label, (label.size, 1)), scores.shape[1], 1), 1, P.full_like(scores, -1))
        shortfall = P.relu(self.margin - side * scores)
        slope = P.sign(shortfall) if self.use_linear else 2 * shortfall
        return P.reshape(-self.regularization_coefficient * side * slope, out.shape)


@operator("MakeLoss")
class MakeLoss(SameShape):
    """The identity, whose gradient is `grad_scale`, divided by the batch size or the count above `valid_thresh`.

    The batch is every axis but the last, so a vector is one sample.
    """

    prescribes_gradient = True
    grad_scale: float = 1.0
    valid_thresh: float = 0.0
    normalization: Normalization = "null"

    def lower(self, data: Value) -> Value:
        def gradient(head: Value, out: Value, data: Value) -> list[Value]:
            if self.normalization == "valid":
                divisor = _count(data > self.valid_thresh)
            else:
                divisor = P.size_value(math.prod(data.shape[:-1]) if self.normalization == "batch" else 1, np.int64)
            share = self.grad_scale / P.cast(divisor, np.float64)
            return [P.broadcast_to(P.cast(share, data.dtype), data.shape)]

        return P.custom_vjp(data, [data], gradient)


@operator("softmax_cross_entropy")
class SoftmaxCrossEntropy(Operator):
    """The cross entropy between the softmax of each row and its class in `label`, summed over the rows."""

    inputs = ("data", "label")

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"label": data[:1]}

    def lower(self, data: Value, label: Value) -> Value:
        expect_shape("data", data, "batch", "classes")
        expect_shape("label", label, data.shape[0])
        return -P.reduce_sum(P.gather(P.log_softmax(data, 1), label[:, None], 1), 0)


@operator("IdentityAttachKLSparseReg")
class SparsenessPenalty(Layer):
    """The identity, whose gradient also pulls each unit's moving mean toward `sparseness_target`, by KL divergence."""

    inputs = ("data", "moving_avg")
    auxiliary = ("moving_avg",)
    prescribes_gradient = True
    variable_attributes = {"moving_avg": {"__init__": '["zero", {}]'}}
    sparseness_target: float = attr(0.1, minimum=0, maximum=1)
    penalty: float = 0.001
    momentum: float = attr(0.9, minimum=0, maximum=1)

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"moving_avg": data[1:2]}

    def lower(self, data: Value, moving_avg: Value, *, scope: Scope) -> Value:
        expect_shape("data", data, "batch", "units")
        expect_shape("moving_avg", moving_avg, data.shape[1])
        mean = scope.current(moving_avg) * self.momentum + P.reduce_mean(data, 0) * (1 - self.momentum)
        if scope.training:
            scope.update(moving_avg, mean)

        def gradient(head: Value, out: Value, data: Value, mean: Value) -> tuple[Value, None]:
            target = self.sparseness_target
            return head + self.penalty * ((1 - target) / (1 - mean) - target / mean), None

        return P.custom_vjp(data, [data, mean], gradient)
