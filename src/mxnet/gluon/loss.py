"""Loss functions as blocks. Each returns one value for each sample, along `batch_axis`.

`weight` scales every loss. `sample_weight`, an argument of the call, broadcasts against the unaveraged losses.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet.base import MXNetError, numeric_types
from mxnet.gluon.block import HybridBlock

if TYPE_CHECKING:
    from mxnet.gluon._types import ModuleType, Naming, Tensor, Unpack

_TINY = 1e-12
"""Keeps logarithms and quotients finite at zero."""


def _apply_weighting(
    F: ModuleType, loss: Tensor, weight: float | None = None, sample_weight: Tensor | None = None
) -> Tensor:
    if weight is not None and not isinstance(weight, numeric_types):
        raise AssertionError(f"a loss's weight must be a number, got {weight!r}")
    scaled = loss if weight is None else loss * weight
    return scaled if sample_weight is None else F.broadcast_mul(scaled, sample_weight)


def _reshape_like(F: ModuleType, x: Tensor, y: Tensor) -> Tensor:
    if isinstance(x, nd.NDArray) and isinstance(y, nd.NDArray):
        if x.shape == y.shape:
            return x
        if x.size != y.size:
            raise MXNetError(
                f"this loss needs a label for each prediction, but their shapes are {x.shape} and {y.shape}"
            )
    return F.reshape_like(x, y)


def _pick_labels(F: ModuleType, scores: Tensor, label: Tensor, axis: int) -> Tensor:
    try:
        return F.pick(scores, label, axis=axis, keepdims=True)
    except MXNetError as error:
        if not (isinstance(scores, nd.NDArray) and isinstance(label, nd.NDArray)):
            raise
        if not -scores.ndim <= axis < scores.ndim or label.size * scores.shape[axis] == scores.size:
            raise
        advice = "; one-hot labels need sparse_label=False" * (label.shape == scores.shape)
        raise MXNetError(
            f"labels of shape {label.shape} do not give one class for each row of predictions of shape {scores.shape}"
            f" with classes on axis {axis}{advice}"
        ) from error


def _softplus(F: ModuleType, x: Tensor) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return F.Activation(x, act_type="softrelu")


def _total(F: ModuleType, terms: Tensor, batch_axis: int) -> Tensor:
    """Each sample's divergence. MXNet 1 sums its terms, and 2.0 averages them."""
    return (F.mean if release.LOSSES_ARE_SAMPLE_MEANS else F.sum)(terms, exclude=True, axis=batch_axis)


class Loss(HybridBlock):
    """The base of losses. A subclass defines `hybrid_forward`."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def _per_sample(self, F: ModuleType, losses: Tensor, sample_weight: Tensor | None) -> Tensor:
        return F.mean(_apply_weighting(F, losses, self._weight, sample_weight), exclude=True, axis=self._batch_axis)


class _Elementwise(Loss):
    """A loss that compares each prediction with the label in its place."""

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        raise NotImplementedError

    def hybrid_forward(self, F: ModuleType, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        return self._per_sample(F, self._compare(F, pred, _reshape_like(F, label, pred)), sample_weight)


class L2Loss(_Elementwise):
    """Half the mean squared error."""

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Unpack[Naming]) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        return F.square(pred - label) * 0.5


class L1Loss(_Elementwise):
    """The mean absolute error."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[Naming]) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        return F.abs(pred - label)


class HuberLoss(_Elementwise):
    """`error**2 / (2 * rho)` for errors up to `rho`, continued with slope one beyond."""

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        error = F.abs(pred - label)
        return F.where(error <= self._rho, error * error / (2 * self._rho), error - self._rho / 2)


class HingeLoss(_Elementwise):
    """How far `pred * label` falls short of `margin`, for labels of -1 and 1."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        return F.relu(self._margin - pred * label)


class SquaredHingeLoss(HingeLoss):
    """The square of each hinge loss."""

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        return F.square(super()._compare(F, pred, label))


class LogisticLoss(_Elementwise):
    """The cross-entropy of logits, for labels that are "signed" (-1 and 1) or "binary" (0 and 1)."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Unpack[Naming]
    ) -> None:
        if label_format not in ("signed", "binary"):
            raise ValueError(f"label_format must be 'signed' or 'binary', got {label_format!r}")
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    def _compare(self, F: ModuleType, pred: Tensor, label: Tensor) -> Tensor:
        chance = (label + 1) / 2 if self._label_format == "signed" else label
        return chance * _softplus(F, -pred) + (1 - chance) * _softplus(F, pred)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """The cross-entropy of logits, or with `from_sigmoid` of probabilities. `pos_weight` scales the positives' term."""

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: Tensor,
        label: Tensor,
        sample_weight: Tensor | None = None,
        pos_weight: Tensor | None = None,
    ) -> Tensor:
        if self._from_sigmoid:
            if_true, if_false = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
        else:
            if_true, if_false = _softplus(F, -pred), _softplus(F, pred)
        if pos_weight is not None:
            if_true = F.broadcast_mul(if_true, pos_weight)
        chance = _reshape_like(F, label, pred)
        return self._per_sample(F, chance * if_true + (1 - chance) * if_false, sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The cross-entropy of scores along `axis`, which `from_logits` declares to be log-probabilities already.

    Labels are class indices, or with `sparse_label=False` distributions.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: ModuleType, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        log_chances = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            of_label = _pick_labels(F, log_chances, label, self._axis)
        else:
            of_label = F.sum(log_chances * _reshape_like(F, label, pred), keepdims=True, axis=self._axis)
        return self._per_sample(F, -of_label, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The sum of `label * (log(label) - pred)`. Without `from_logits`, `pred` gets a log-softmax along `axis`."""

    def __init__(
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: ModuleType, pred: Tensor, label: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        log_chances = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, (F.log(label + _TINY) - log_chances) * label, self._weight, sample_weight)
        return _total(F, terms, self._batch_axis)


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank, and short labels are padded with -1."""

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Unpack[Naming]
    ) -> None:
        if layout not in ("NTC", "TNC") or label_layout not in ("NT", "TN"):
            raise AssertionError(f"the layouts must be NTC or TNC, and NT or TN; got {layout!r} and {label_layout!r}")
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: ModuleType,
        pred: Tensor,
        label: Tensor,
        pred_lengths: Tensor | None = None,
        label_lengths: Tensor | None = None,
        sample_weight: Tensor | None = None,
    ) -> Tensor:
        losses = F.CTCLoss(
            pred if self._layout == "TNC" else F.transpose(pred, axes=(1, 0, 2)),
            label if self._label_layout == "NT" else F.transpose(label),
            *(lengths for lengths in (pred_lengths, label_lengths) if lengths is not None),
            blank_label="last",
            use_label_lengths=label_lengths is not None,
            use_data_lengths=pred_lengths is not None,
        )
        return _apply_weighting(F, losses, self._weight, sample_weight)


class TripletLoss(Loss):
    """How far `pred` falls short of being `margin` nearer to `positive` than to `negative`, in squared distance."""

    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: ModuleType, pred: Tensor, positive: Tensor, negative: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        near, far = (F.square(pred - _reshape_like(F, other, pred)) for other in (positive, negative))
        shortfall = F.sum(near - far, exclude=True, axis=self._batch_axis) + self._margin
        return _apply_weighting(F, F.relu(shortfall), self._weight, sample_weight)


class PoissonNLLLoss(Loss):
    """The negative log-likelihood of counts, averaged over the whole batch, or in MXNet 2.0 over each sample.

    `pred` is the rate's logarithm, or without `from_logits` the rate. `compute_full` adds Stirling's `log(target!)`.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: ModuleType, pred: Tensor, target: Tensor, sample_weight: Tensor | None = None, epsilon: float = 1e-08
    ) -> Tensor:
        counts = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        losses = rate - counts * log_rate
        if self._compute_full:
            n = F.maximum(counts, 1)
            losses = losses + (counts > 1) * ((n + 0.5) * F.log(n) - n + math.log(2 * math.pi) / 2)
        if release.LOSSES_ARE_SAMPLE_MEANS:
            return self._per_sample(F, losses, sample_weight)
        return F.mean(_apply_weighting(F, losses, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
    """For pairs labelled 1, one less their cosine; for pairs labelled -1, their cosine's excess over `margin`."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(
        self, F: ModuleType, input1: Tensor, input2: Tensor, label: Tensor, sample_weight: Tensor | None = None
    ) -> Tensor:
        cosine = self._cosine_similarity(F, _reshape_like(F, input1, input2), input2)
        sign = label.reshape((-1, 1))
        losses = (sign == 1) * (1 - cosine) + F.relu((sign == -1) * (cosine - self._margin))
        if release.LOSSES_ARE_SAMPLE_MEANS:
            return self._per_sample(F, losses, sample_weight)
        return _apply_weighting(F, losses, self._weight, sample_weight)

    def _cosine_similarity(self, F: ModuleType, x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        lengths = F.norm(x, axis=axis) * F.norm(y, axis=axis)
        return (F.sum(x * y, axis=axis) / F.maximum(lengths, _TINY)).reshape((-1, 1))


class SDMLLoss(Loss):
    """Smoothed deep metric learning: row i of `x1` should be nearest to row i of `x2`, among all rows of `x2`.

    The softmax of the negative squared distances is compared with a target that gives `smoothing_parameter` of its
    mass to the other rows.
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float = 1.0, batch_axis: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: ModuleType, x1: Tensor, x2: Tensor) -> Tensor:
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))), axis=2)
        ones = F.ones_like(distances)
        matching = F.broadcast_equal(F.cumsum(ones, axis=0), F.cumsum(ones, axis=1))
        others = F.broadcast_div(1 - matching, F.maximum(F.sum(ones, axis=1, keepdims=True) - 1, 1))
        target = F.BlockGrad(matching * (1 - self.smoothing_parameter) + others * self.smoothing_parameter)
        divergence = target * (F.log(target + _TINY) - F.log_softmax(-distances, axis=1))
        return _apply_weighting(F, _total(F, divergence, 0), self._weight)
