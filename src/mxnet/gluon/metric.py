"""MXNet 2.0's metrics. Unlike some of `mx.metric`, each scores all examples together, however they were batched."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mxnet import metric as classic
from mxnet import ndarray as nd
from mxnet.metric import (
    PCC,
    Accuracy,
    CompositeEvalMetric,
    CustomMetric,
    EvalMetric,
    Loss,
    TopKAccuracy,
    Torch,
    alias,
    check_label_shapes,
    register,
)
from mxnet.metric.arrays import Arrays, Names, Total, host_pairs
from mxnet.metric.base import MetricLike
from mxnet.metric.means import Mean, errors, score_rows, widened
from mxnet.ndarray import NDArray

__all__ = [
    "F1", "MAE", "MCC", "MSE", "PCC", "RMSE", "Accuracy", "BinaryAccuracy", "CompositeEvalMetric", "CrossEntropy",
    "CustomMetric", "EvalMetric", "Fbeta", "Loss", "MeanCosineSimilarity", "MeanPairwiseDistance",
    "one_hot", "predict_with_threshold",
    "PearsonCorrelation", "Perplexity", "TopKAccuracy", "Torch", "alias", "check_label_shapes", "create", "register",
]  # fmt: skip


def one_hot(idx: NDArray, num: int) -> NDArray:
    """For each index, a row of `num` int32 that has a 1 there."""
    return nd.one_hot(idx, num, dtype="int32")


def predict_with_threshold(pred: NDArray, threshold: float | NDArray = 0.5) -> NDArray:
    """Whether each score exceeds the threshold, which may be one for each class."""
    return pred > threshold


class MAE(classic.MAE):
    """Mean absolute error."""

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.abs(errors(label, pred)).mean() * len(label), len(label)


class MSE(classic.MSE):
    """Mean squared error."""

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.square(errors(label, pred)).mean() * len(label), len(label)


class RMSE(MSE):
    """The root of the mean squared error."""

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _score_of_totals(self, total: float, count: float) -> float:
        return math.sqrt(super()._score_of_totals(total, count))


class _AlwaysPooled(EvalMetric):
    def get_config(self) -> dict[str, object]:
        return {key: value for key, value in super().get_config().items() if key != "average"}


class MCC(_AlwaysPooled, classic.MCC):
    """Matthews' correlation for two classes, or 0 where it is undefined."""

    def __init__(self, name: str = "mcc", output_names: Names = None, label_names: Names = None) -> None:
        classic.MCC.__init__(self, name, output_names, label_names, "micro")


class PearsonCorrelation(_AlwaysPooled, classic.PearsonCorrelation):
    """The linear correlation of labels and predictions."""

    def __init__(self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None) -> None:
        classic.PearsonCorrelation.__init__(self, name, output_names, label_names, "micro")


class CrossEntropy(Mean):
    """The mean of -log(p), where p is the probability given to the label, but at least `eps`.

    With `from_logits`, predictions go through a softmax first. Labels equal to `ignore_label` do not count.
    """

    _default_name = "cross-entropy"

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str | None = None,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        settings = {"eps": eps, "ignore_label": ignore_label, "axis": axis, "from_logits": from_logits}
        super().__init__(name or self._default_name, output_names, label_names, **settings)
        self.eps, self.ignore_label, self.axis, self.from_logits = eps, ignore_label, axis, from_logits

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        rows, truth = widened(score_rows(label, pred, self.axis)), label.ravel().astype(np.int64)
        if self.from_logits:
            rows = np.exp(rows - np.logaddexp.reduce(rows, axis=1, keepdims=True))
        counted = np.flatnonzero(truth != self.ignore_label)
        return -np.log(np.maximum(rows[counted, truth[counted]], self.eps)).sum(), len(counted)


class Perplexity(CrossEntropy):
    """The exponential of the cross-entropy."""

    _default_name = "perplexity"

    def _score_of_totals(self, total: float, count: float) -> float:
        return math.exp(super()._score_of_totals(total, count))


class BinaryAccuracy(Mean):
    """The share of labels, 0 or 1, that say whether the prediction exceeds `threshold`."""

    def __init__(
        self,
        name: str = "binary_accuracy",
        output_names: Names = None,
        label_names: Names = None,
        threshold: ArrayLike = 0.5,
    ) -> None:
        super().__init__(name, output_names, label_names, threshold=threshold)
        self.threshold = threshold

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        truth, answers = check_label_shapes(label.ravel(), (pred > np.asarray(self.threshold)).ravel())
        return np.count_nonzero(truth == answers), truth.size


class MeanCosineSimilarity(Mean):
    """The mean cosine between labels and predictions, as vectors along the last axis."""

    def __init__(
        self, name: str = "cos_sim", output_names: Names = None, label_names: Names = None, eps: float = 1e-8
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        label, pred = widened(label), widened(pred)
        lengths = np.linalg.norm(label, axis=-1) * np.linalg.norm(pred, axis=-1)
        return ((label * pred).sum(-1) / np.maximum(lengths, self.eps)).sum(), lengths.size


class MeanPairwiseDistance(Mean):
    """The mean distance, in the `p`-norm, between each example's label and prediction."""

    def __init__(self, name: str = "mpd", output_names: Names = None, label_names: Names = None, p: float = 2) -> None:
        super().__init__(name, output_names, label_names, p=p)
        self.p = p

    def _total_and_count(self, label: np.ndarray, pred: np.ndarray) -> Total:
        return np.linalg.norm(errors(label, pred).reshape(len(label), -1), self.p, axis=1).sum(), len(label)


class Fbeta(EvalMetric):
    """The harmonic mean of precision and recall, in which recall weighs `beta` squared times as much.

    `class_type` is "binary", "multiclass" or "multilabel". `average` is "micro" to pool the classes, "macro" for the
    mean of their scores, or None for each one's own.
    """

    def __init__(
        self,
        name: str = "fbeta",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        beta: float = 1,
        threshold: ArrayLike = 0.5,
        average: str | None = "micro",
    ) -> None:
        if class_type not in ("binary", "multiclass", "multilabel") or average not in ("micro", "macro", None):
            raise ValueError(f"{name} knows no class_type {class_type!r} with average {average!r}")
        self.class_type, self.beta, self.threshold, self.average = class_type, beta, threshold, average
        settings = {"class_type": class_type, "beta": beta, "threshold": threshold, "average": average}
        super().__init__(name, output_names, label_names, **settings)

    def reset(self) -> None:
        super().reset()
        self._counts: Any = 0  # For each class, how often it was the label, the answer, and both.

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for label, pred in host_pairs(labels, preds):
            truth, answers = check_label_shapes(*self._as_indicators(label, pred), shape=True)
            self._counts = self._counts + np.array([truth.sum(0), answers.sum(0), (truth & answers).sum(0)])
            self.num_inst += len(truth)

    def _as_indicators(self, label: np.ndarray, pred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels and answers as booleans, with a row for each example and a column for each class."""
        if self.class_type == "multiclass":
            classes = np.arange(pred.shape[-1])
            return label.reshape(-1, 1) == classes, pred.argmax(-1).reshape(-1, 1) == classes
        if label.max(initial=0) > 1:
            raise ValueError(f'labels must be 0 or 1, unless class_type is "multiclass"; got {label.max()}')
        if self.class_type == "binary":
            label, pred = label.reshape(-1, 1), pred.reshape(label.size, -1)[:, -1:]
        return label != 0, pred > np.asarray(self.threshold)

    def get(self) -> tuple[Any, Any]:
        if not self.num_inst:
            return self.name, math.nan
        labelled, answered, right = self._counts.sum(1) if self.average == "micro" else self._counts
        scores = (1 + self.beta**2) * right / np.maximum(self.beta**2 * labelled + answered, 1e-12)
        return self.name, scores if self.average is None else float(np.mean(scores))


class F1(Fbeta):
    """`Fbeta` with equal weight for precision and recall."""

    def __init__(
        self,
        name: str = "f1",
        output_names: Names = None,
        label_names: Names = None,
        class_type: str = "binary",
        threshold: ArrayLike = 0.5,
        average: str | None = "micro",
    ) -> None:
        super().__init__(name, output_names, label_names, class_type, 1, threshold, average)
        del self._kwargs["beta"]


_OWN = (F1, MAE, MCC, MSE, RMSE, BinaryAccuracy, CrossEntropy, Fbeta, MeanCosineSimilarity, MeanPairwiseDistance)
_BY_NAME = {kind.__name__.lower(): kind for kind in (*_OWN, PearsonCorrelation, Perplexity)}
_BY_NAME |= {"ce": CrossEntropy, "pearsonr": PearsonCorrelation}


def create(metric: MetricLike, *args: Any, **kwargs: Any) -> EvalMetric:
    """As `mx.metric.create`, but a name that both modules have stands for this one's metric."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if isinstance(metric, str) and metric.startswith("{"):
        metric = json.loads(metric)
    if isinstance(metric, dict):
        settings = dict(metric)
        if "metrics" in settings:
            settings["metrics"] = [create(each) for each in settings["metrics"]]
        return create(settings.pop("metric"), **settings)
    own = _BY_NAME.get(metric.lower()) if isinstance(metric, str) else None
    return own(*args, **kwargs) if own else classic.create(metric, *args, **kwargs)
