"""Metrics that are a function of statistics pooled over examples, rather than a mean."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mxnet.metric.arrays import Arrays, Names, check_label_shapes, host_pairs
from mxnet.metric.base import EvalMetric, alias, register


class _Confusion(NamedTuple):
    """For each class, how often it was the label, the answer, and both."""

    labelled: np.ndarray
    answered: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, pred: np.ndarray) -> _Confusion:
        answers = pred if pred.shape == label.shape else pred.argmax(1)
        truth, answers = check_label_shapes(label.ravel().astype(np.int64), answers.ravel().astype(np.int64))
        classes = max(truth.max(initial=1), answers.max(initial=1)) + 1
        return cls(*(np.bincount(each, minlength=classes) for each in (truth, answers, truth[truth == answers])))

    @property
    def size(self) -> int:
        return int(self.labelled.sum())

    def merged(self, other: _Confusion) -> _Confusion:
        classes = max(len(self.right), len(other.right))
        mine, theirs = (np.pad(each, [(0, 0), (0, classes - len(each.right))]) for each in (self, other))
        return _Confusion(*(mine + theirs))

    def correlation(self) -> float:
        """Matthews' coefficient for any number of classes; NaN if labels or answers never vary."""
        labelled, answered, size = self.labelled.astype(float), self.answered.astype(float), float(self.size)
        spread = (size**2 - labelled @ labelled) * (size**2 - answered @ answered)
        return float((size * self.right.sum() - labelled @ answered) / math.sqrt(spread)) if spread else math.nan


class _Moments(NamedTuple):
    """The means of labels and predictions, and the sums of the products of their deviations."""

    size: int
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, label: np.ndarray, pred: np.ndarray) -> _Moments:
        check_label_shapes(label, pred, shape=True)
        values = np.array([label.ravel(), pred.ravel()], np.float64)
        mean = values.mean(axis=1, keepdims=True)
        return cls(label.size, mean, (values - mean) @ (values - mean).T)

    def merged(self, other: _Moments) -> _Moments:
        size, shift = self.size + other.size, other.mean - self.mean
        between = shift @ shift.T * (self.size * other.size / size)
        return _Moments(size, self.mean + shift * (other.size / size), self.scatter + other.scatter + between)


class _Pooled(EvalMetric):
    """With `average="macro"`, averages the score of each update. With "micro" or any other, pools all examples."""

    _statistics: Any = _Confusion

    def __init__(
        self, name: str, output_names: Names, label_names: Names, average: str, has_global_stats: bool = True
    ) -> None:
        self.average = average
        super().__init__(name, output_names, label_names, has_global_stats=has_global_stats)

    def _score_of_pool(self, pool: Any) -> float:
        raise NotImplementedError

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"average": self.average}

    def reset(self) -> None:
        super().reset()
        self._local: Any = None
        self._global: Any = None

    def reset_local(self) -> None:
        super().reset_local()
        self._local = None

    def update(self, labels: Arrays, preds: Arrays) -> None:
        parts = [self._statistics.of(label, pred) for label, pred in host_pairs(labels, preds)]
        batch = functools.reduce(self._statistics.merged, parts)
        if self.average == "macro":
            self._add_to_totals(self._score_of_pool(batch), 1)
            return
        self._local, self._global = (batch.merged(pool) if pool else batch for pool in (self._local, self._global))
        self.num_inst, self.global_num_inst = self._local.size, self._global.size
        self.sum_metric = self._score_of_pool(self._local) * self.num_inst
        self.global_sum_metric = self._score_of_pool(self._global) * self.global_num_inst


class _BinaryCounts(NamedTuple):
    """The outcomes so far of a test for class 1."""

    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    true_negatives: int = 0

    @classmethod
    def of(cls, pool: _Confusion | None) -> _BinaryCounts:
        if pool is None:
            return cls()
        labelled, answered, right = (int(counts[1]) for counts in pool)
        return cls(right, answered - right, labelled - right, pool.size - labelled - answered + right)

    @property
    def total_examples(self) -> int:
        return sum(self)

    @property
    def precision(self) -> float:
        return self.true_positives / max(self.true_positives + self.false_positives, 1)

    @property
    def recall(self) -> float:
        return self.true_positives / max(self.true_positives + self.false_negatives, 1)

    @property
    def fscore(self) -> float:
        return 2 * self.true_positives / max(2 * self.true_positives + self.false_positives + self.false_negatives, 1)


def _check_binary(name: str, pool: _Confusion) -> None:
    if np.count_nonzero(pool.labelled) > 2:
        raise ValueError(f"{name} is for two classes, but the labels have {np.count_nonzero(pool.labelled)}; see PCC")


@register
class F1(_Pooled):
    """The harmonic mean of precision and recall for class 1 of two. `average` is "macro" or "micro"."""

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score_of_pool(self, pool: _Confusion) -> float:
        _check_binary("F1", pool)
        return _BinaryCounts.of(pool).fscore

    def __getattr__(self, name: str) -> _BinaryCounts:
        """`metrics` has the counts, precision and recall of a micro average. A subclass may keep its own there."""
        if name != "metrics":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return _BinaryCounts.of(self._local)


@register
class MCC(_Pooled):
    """Matthews' correlation for two classes, or 0 where it is undefined. `average` is "macro" or "micro"."""

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score_of_pool(self, pool: _Confusion) -> float:
        _check_binary("MCC", pool)
        score = pool.correlation()
        return 0.0 if math.isnan(score) else score


@register
class PCC(_Pooled):
    """Matthews' correlation for any number of classes, over all examples together."""

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, "micro", has_global_stats=has_global_stats)

    def get_config(self) -> dict[str, object]:
        return EvalMetric.get_config(self)

    def _score_of_pool(self, pool: _Confusion) -> float:
        return pool.correlation()


@register
@alias("pearsonr")
class PearsonCorrelation(_Pooled):
    """The linear correlation of labels and predictions. `average` is "macro" or "micro"."""

    _statistics = _Moments

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def _score_of_pool(self, pool: _Moments) -> float:
        spread = pool.scatter[0, 0] * pool.scatter[1, 1]
        return float(pool.scatter[0, 1] / math.sqrt(spread)) if spread else math.nan
