"""The metric protocol, the registry, and metrics made of functions or of other metrics."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mxnet import registry
from mxnet.metric.arrays import Arrays, Names, Scorer, host_arrays, host_pairs
from mxnet.ndarray import NDArray


def _select(arrays: Mapping[str, NDArray], names: Names) -> dict[str, NDArray]:
    return dict(arrays) if names is None else {name: arrays[name] for name in names}


def _paired(names: Any, values: Any) -> list[tuple[str, float]]:
    return list(zip(*(each if isinstance(each, list) else [each] for each in (names, values))))


class EvalMetric:
    """The base of metrics. A subclass's `update` adds to `sum_metric` and `num_inst`, whose ratio is the score.

    The local score covers the updates since `reset_local`, and the global one those since `reset`. A subclass that
    keeps `global_sum_metric` and `global_num_inst` too says so with `has_global_stats=True`. `output_names` and
    `label_names` choose the arrays that `update_dict` uses.
    """

    def __init__(self, name: object, output_names: Names = None, label_names: Names = None, **kwargs: object) -> None:
        self.name: Any = str(name)
        self.output_names, self.label_names = output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, object]:
        """Keywords from which `create` makes a metric like this one."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Take in a batch: a list of label arrays and a list of predictions for them."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, NDArray], pred: Mapping[str, NDArray]) -> None:
        """`update`, from arrays by name."""
        self.update(list(_select(label, self.label_names).values()), list(_select(pred, self.output_names).values()))

    def reset(self) -> None:
        """Forget every update."""
        self.sum_metric = 0.0
        self.num_inst = 0
        self.global_sum_metric = 0.0
        self.global_num_inst = 0

    def reset_local(self) -> None:
        """Start the local score afresh, and keep the global one."""
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """The name and the local score, which is NaN before any update."""
        return self.name, self._score_of_totals(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """The name and the global score."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._score_of_totals(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, float]]:
        """`get`, as a list of (name, score) pairs."""
        return _paired(*self.get())

    def get_global_name_value(self) -> list[tuple[str, float]]:
        """`get_global`, as a list of (name, score) pairs."""
        return _paired(*self.get_global()) if self._has_global_stats else self.get_name_value()

    def _score_of_totals(self, total: float, count: float) -> float:
        return total / count if count else math.nan

    def _add_to_totals(self, total: float, count: int) -> None:
        self.sum_metric += total
        self.global_sum_metric += total
        self.num_inst += count
        self.global_num_inst += count


MetricLike = EvalMetric | str | Scorer | Mapping[str, object] | Sequence["MetricLike"]

register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create_registered = registry.get_create_func(EvalMetric, "metric")


def create(metric: MetricLike, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric from a registered name, a config, a function of (label, pred), or a list of these."""
    if isinstance(metric, (list, tuple)):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _create_registered(metric, *args, **kwargs)


def _joined(results: Iterable[list[tuple[str, float]]]) -> tuple[list[str], list[float]]:
    pairs = [pair for result in results for pair in result]
    return [name for name, _ in pairs], [value for _, value in pairs]


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics updated together. Its name and score are lists."""

    def __init__(
        self,
        metrics: Iterable[MetricLike] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []  # Empty while the base class resets: metrics come with their state.
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics = [create(metric) for metric in metrics or ()]

    def add(self, metric: MetricLike) -> None:
        """Append anything that `create` takes."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """One of the metrics."""
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ValueError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def update(self, labels: Arrays, preds: Arrays) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, NDArray], preds: Mapping[str, NDArray]) -> None:
        for metric in self.metrics:
            metric.update_dict(_select(labels, self.label_names), _select(preds, self.output_names))

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _joined(_paired(*metric.get()) for metric in self.metrics)

    def get_global(self) -> tuple[Any, Any]:
        return _joined(_paired(*metric.get_global()) for metric in self.metrics)

    def get_config(self) -> dict[str, object]:
        return super().get_config() | {"metrics": [metric.get_config() for metric in self.metrics]}


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)` on NumPy arrays, which returns a score or a (sum, count) pair.

    With `allow_extra_outputs`, predictions that have no label are ignored.
    """

    def __init__(
        self,
        feval: Scorer,
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in name else name
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Arrays, preds: Arrays) -> None:
        pairs = zip(host_arrays(labels), host_arrays(preds)) if self._allow_extra_outputs else host_pairs(labels, preds)
        for label, pred in pairs:
            result: Any = self._feval(label, pred)
            total, count = result if isinstance(result, tuple) else (result, 1)
            self._add_to_totals(total, count)

    def get_config(self) -> dict[str, object]:
        raise NotImplementedError("a CustomMetric holds a function, so it has no config")


def from_function(numpy_feval: Scorer, name: str | None = None, allow_extra_outputs: bool = False) -> CustomMetric:
    """A `CustomMetric` of a function of NumPy labels and predictions."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
