"""Metrics that are a mean, over examples or over batches."""

from __future__ import annotations

import math

import numpy as np

from mxnet.metric.arrays import Arrays, Names, Total, check_label_shapes, host_arrays, host_pairs
from mxnet.metric.base import EvalMetric, alias, register
from regluon.dtypes import promote_types


class Mean(EvalMetric):
    """A metric to which each pair of arrays contributes a sum and a count."""

    def __init__(self, name: str, output_names: Names, label_names: Names, **config: object) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True, **config)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in host_pairs(labels, preds):
            total, count = self._total_and_count(label, pred)
            self._add_to_totals(float(total), count)

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        raise NotImplementedError


def _classes(values: np.ndarray) -> np.ndarray:
    return values.ravel().astype(np.int64)


def score_rows(label: np.ndarray, pred: np.ndarray, axis: int) -> np.ndarray:
    """The predictions as a matrix with a row for each label."""
    rows = np.moveaxis(pred, axis, -1).reshape(-1, pred.shape[axis])
    assert len(rows) == label.size, f"labels of shape {label.shape} do not fit predictions of shape {pred.shape}"
    return rows


@register
@alias("acc")
class Accuracy(Mean):
    """The share of right answers. Predictions are classes if shaped like the labels, else scores along `axis`."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        if pred.shape != label.shape and not -pred.ndim <= self.axis < pred.ndim:
            raise ValueError(
                f"predictions of shape {pred.shape} have no axis {self.axis} of scores, and are not shaped like the "
                f"labels, {label.shape}; the order is update(labels, preds)"
            )
        answers = pred if pred.shape == label.shape else pred.argmax(self.axis)
        truth, answers = check_label_shapes(_classes(label), _classes(answers))
        return np.count_nonzero(truth == answers), truth.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(Mean):
    """The share of labels that are among the `top_k` best-scored classes."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        assert top_k > 1, "top_k must be at least 2; Accuracy covers 1"
        suffix = f"_{top_k}"  # A name from get_config has it already.
        super().__init__(name.removesuffix(suffix) + suffix, output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        assert pred.ndim <= 2, f"TopKAccuracy needs (batch, classes) scores, not shape {pred.shape}"
        truth, pred = check_label_shapes(_classes(label), pred)
        if pred.ndim == 1:
            return np.count_nonzero(truth == _classes(pred)), truth.size
        k = min(self.top_k, pred.shape[1])
        return np.count_nonzero(np.argpartition(pred, -k)[:, -k:] == truth[:, None]), truth.size


@register
@alias("ce")
class CrossEntropy(Mean):
    """The mean of -log(p + eps), where p is the probability given to the label."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        rows = pred.reshape(label.size, -1) if len(pred) == label.size else score_rows(label, pred, -1)
        likelihoods = rows[np.arange(label.size), _classes(label)]
        return -np.log(widened(likelihoods) + self.eps).sum(), label.size


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under its other name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(Mean):
    """The exponential of the cross-entropy, over the labels that are not `ignore_label`."""

    _LEAST_LIKELIHOOD = 1e-10

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label, self.axis = ignore_label, axis

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        rows, truth = score_rows(label, pred, self.axis), _classes(label)
        counted = np.flatnonzero(truth != self.ignore_label)
        likelihoods = widened(rows[counted, truth[counted].clip(0, rows.shape[1] - 1)])
        return -np.log(np.maximum(likelihoods, self._LEAST_LIKELIHOOD)).sum(), len(counted)

    def _score_of_totals(self, total: float, count: float) -> float:
        return math.exp(super()._score_of_totals(total, count))


def widened(values: np.ndarray) -> np.ndarray:
    """At least float32: half precision overflows in sums, and unsigned integers wrap in differences."""
    return values.astype(promote_types(values.dtype, np.float32), copy=False)


def errors(label: np.ndarray, pred: np.ndarray) -> np.ndarray:
    """Labels minus predictions. A vector counts as a column, so that it pairs with a one-column matrix."""
    label, pred = (widened(array[:, None] if array.ndim == 1 else array) for array in (label, pred))
    return label - pred


@register
class MAE(Mean):
    """Mean absolute error, with equal weight for each batch."""

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.abs(errors(label, pred)).mean(), 1


@register
class MSE(Mean):
    """Mean squared error, with equal weight for each batch."""

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.square(errors(label, pred)).mean(), 1


@register
class RMSE(Mean):
    """The mean over batches of each one's root mean squared error."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.sqrt(np.square(errors(label, pred)).mean()), 1


@register
class Loss(EvalMetric):
    """The mean of outputs that are losses already. Labels are ignored."""

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def update(self, _: object, preds: Arrays) -> None:
        for losses in host_arrays(preds):
            self._add_to_totals(float(widened(losses).sum()), losses.size)


@register
class Torch(Loss):
    """`Loss`, named for criteria from Torch."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss`, named for criteria from Caffe."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
