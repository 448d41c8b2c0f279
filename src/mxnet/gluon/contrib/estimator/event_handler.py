"""Handlers of an estimator's events. They run in order of `priority`, and one that returns True stops the training."""

from __future__ import annotations

import math
import re
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mxnet import metric
from mxnet._formats.files import PathLike, path_name, read_text, together, write_text
from mxnet._support.coerce import as_list
from mxnet.gluon.data import DataLoader
from mxnet.metric import EvalMetric
from mxnet.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.gluon.contrib.estimator.estimator import Estimator

Metrics = EvalMetric | Sequence[EvalMetric] | None
Fact = Sequence[NDArray]
"""A batch, or its predictions, labels or losses on each context."""
Item = TypeVar("Item")


def all_of(kind: type[Item], given: object) -> list[Item]:
    """None, one object or several, as a list of instances of `kind`."""
    items = as_list(given)
    for item in items:
        if not isinstance(item, kind):
            raise ValueError(f"expected a {kind.__name__}, got {type(item).__name__}")
    return items


def listed_metrics(metrics: Metrics) -> list[EvalMetric]:
    return all_of(EvalMetric, metrics.metrics if isinstance(metrics, metric.CompositeEvalMetric) else metrics)


class EventHandler:
    """The base of handlers. Each event's method takes the estimator, and keyword arguments."""


class TrainBegin(EventHandler):
    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    def train_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called before each epoch."""


class EpochEnd(EventHandler):
    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called after each epoch."""


class BatchBegin(EventHandler):
    def batch_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called before each batch, with `batch`."""


class BatchEnd(EventHandler):
    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        """Called after each batch, with `batch`, `pred`, `label` and `loss`."""


class _Periodic(TrainBegin, BatchEnd, EpochEnd):
    """Counts batches and epochs, and acts after every so many of either."""

    def __init__(self, epoch_period: int | None, batch_period: int | None) -> None:
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.current_epoch = self.current_batch = 0

    def _act(self, estimator: Estimator) -> bool | None:
        raise NotImplementedError

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self.current_epoch = self.current_batch = 0

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        answer = self._act(estimator) if _completes(self.current_batch, self.batch_period) else None
        self.current_batch += 1
        return answer

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool | None:
        answer = self._act(estimator) if _completes(self.current_epoch, self.epoch_period) else None
        self.current_epoch += 1
        return answer


def _completes(index: int, period: int | None) -> bool:
    return bool(period and (index + 1) % period == 0)


class StoppingHandler(_Periodic):
    """Stops after `max_epoch` epochs or `max_batch` batches, which default to the estimator's."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        super().__init__(max_epoch, max_batch)
        self.max_epoch, self.max_batch, self.stop_training = max_epoch, max_batch, False

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        super().train_begin(estimator)
        self.epoch_period = estimator.max_epoch or self.max_epoch
        self.batch_period = estimator.max_batch or self.max_batch
        self.stop_training = False

    def _act(self, estimator: Estimator) -> bool:
        self.stop_training = True
        return True


class ValidationHandler(_Periodic):
    """Calls `eval_fn` on `val_data`, with `event_handlers`, every so many epochs or batches."""

    def __init__(
        self,
        val_data: DataLoader,
        eval_fn: Callable[..., object],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: EventHandler | Sequence[EventHandler] | None = None,
    ) -> None:
        super().__init__(epoch_period, batch_period)
        self.val_data, self.eval_fn, self.priority, self.event_handlers = val_data, eval_fn, priority, event_handlers

    def _act(self, estimator: Estimator) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)


class GradientUpdateHandler(BatchEnd):
    """Applies each batch's gradients."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        estimator.trainer.step(_samples(kwargs["loss"]))


def _samples(losses: Fact) -> int:
    return sum(map(len, losses)) if isinstance(losses, list) else len(losses)


class MetricHandler(EpochBegin, BatchEnd):
    """Keeps metrics over each epoch."""

    def __init__(self, metrics: Metrics, priority: float = -1000) -> None:
        self.metrics, self.priority = listed_metrics(metrics), priority

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        for each in self.metrics:
            each.reset()

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        for each in self.metrics:
            each.update(kwargs["label"], kwargs["loss" if isinstance(each, metric.Loss) else "pred"])


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs the metrics after each epoch, and, if `log_interval` is a number, after every so many batches."""

    def __init__(self, log_interval: int | str = "epoch", metrics: Metrics = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not isinstance(log_interval, int):
            raise ValueError(f"log_interval must be 'epoch' or a number of batches, got {log_interval!r}")
        self.log_interval, self.metrics, self.priority = log_interval, listed_metrics(metrics), priority
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.train_start = self.epoch_start = time.monotonic()

    def _log(self, estimator: Estimator, heading: str, since: float) -> None:
        values = [f"{name}: {value:.4f}" for each in self.metrics for name, value in each.get_name_value()]
        estimator.logger.info(", ".join([f"{heading} {time.monotonic() - since:.3f}s", *values]))

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self.train_start = time.monotonic()
        optimizer = type(estimator.trainer.optimizer).__name__
        estimator.logger.info(f"Training with {optimizer} at a learning rate of {estimator.trainer.learning_rate}")

    def epoch_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self.epoch_start = time.monotonic()

    def batch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self.processed_samples += _samples(kwargs["loss"])
        if isinstance(self.log_interval, int) and self.batch_index % self.log_interval == 0:
            heading = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
            self._log(estimator, heading, self.epoch_start)
        self.batch_index += 1

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self._log(estimator, f"[Epoch {self.current_epoch}] Finished in", self.epoch_start)
        self.current_epoch, self.batch_index, self.processed_samples = self.current_epoch + 1, 0, 0

    def train_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self._log(estimator, f"Trained {self.current_epoch} epochs in", self.train_start)
        self.current_epoch = 0


class _Record:
    """The best value of a metric so far. Mode "auto" wants accuracy and F1 high, and all else low."""

    def __init__(self, monitor: EvalMetric | None, mode: str, margin: float = 0, baseline: float | None = None) -> None:
        self._monitor = all_of(EvalMetric, [monitor])[0]
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"mode must be 'auto', 'min' or 'max', got {mode!r}")
        rising = mode == "max" or (mode == "auto" and re.search("acc|f1", self._monitor.get()[0].lower()))
        self._sign, self._margin = 1 if rising else -1, abs(margin)
        self.best = self._start = -self._sign * math.inf if baseline is None else baseline

    def reset(self) -> None:
        self.best = self._start

    def is_broken(self) -> bool:
        """Whether the metric now beats the record, which it then replaces."""
        name, value = self._monitor.get()
        if math.isnan(value):
            warnings.warn(f"{name} has no value; is it one of the estimator's metrics?", RuntimeWarning, stacklevel=2)
        better = self._sign * (value - self.best) > self._margin
        if better:
            self.best = float(value)
        return better


class EarlyStoppingHandler(TrainBegin, EpochEnd, TrainEnd):
    """Stops once the metric `monitor` has gone `patience` epochs without improving by more than `min_delta`."""

    def __init__(
        self,
        monitor: EvalMetric,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._record = _Record(monitor, mode, min_delta, baseline)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self.wait = self.current_epoch = self.stopped_epoch = 0
        self.stop_training = False

    best = property(lambda self: self._record.best)

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        self._record.reset()
        self.wait = self.current_epoch = self.stopped_epoch = 0
        self.stop_training = False

    def epoch_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> bool:
        self.wait = 0 if self._record.is_broken() else self.wait + 1
        if self.wait >= max(self.patience, 1):
            self.stop_training, self.stopped_epoch = True, self.current_epoch
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        if self.stop_training:
            estimator.logger.info(f"Stopped at epoch {self.stopped_epoch}: {self.monitor.get()[0]} no longer improves")


class CheckpointHandler(_Periodic):
    """Saves weights and trainer states as `model_prefix-epochEbatchB`, keeping the last `max_checkpoints`.

    `save_best` also keeps `model_prefix-best`, judged by the metric `monitor`. `resume_from_checkpoint` starts from
    the latest checkpoint in `model_dir`, and trains only for what is left.
    """

    def __init__(
        self,
        model_dir: PathLike,
        model_prefix: str = "model",
        monitor: EvalMetric | None = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        super().__init__(epoch_period, batch_period)
        self.model_dir, self.model_prefix, self.verbose = Path(path_name(model_dir)), model_prefix, verbose
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self._record = _Record(monitor, mode) if save_best else None
        self.monitor, self.save_best = monitor, save_best
        self.saved_checkpoints: list[str] = []
        self.model_dir.mkdir(parents=True, exist_ok=True)

    best = property(lambda self: self._record.best)

    def _path(self, label: str) -> str:
        return str(self.model_dir / f"{self.model_prefix}-{label}")

    def train_begin(self, estimator: Estimator, *args: object, **kwargs: Fact) -> None:
        super().train_begin(estimator)
        if self._record:
            self._record.reset()
        pattern = re.compile(re.escape(self.model_prefix) + r"-epoch(\d+)batch(\d+)\.params")
        found = [match for path in self.model_dir.iterdir() if (match := pattern.fullmatch(path.name))]
        if self.resume_from_checkpoint and found:
            self._resume(estimator, *max((int(match[1]), int(match[2])) for match in found))

    def _resume(self, estimator: Estimator, epoch: int, batch: int) -> None:
        limit, done = ("max_epoch", epoch + 1) if estimator.max_epoch else ("max_batch", batch + 1)
        path = self._path(f"epoch{epoch}batch{batch}")
        if done >= getattr(estimator, limit):
            raise ValueError(f"{path} has reached the end of the training already")
        setattr(estimator, limit, getattr(estimator, limit) - done)
        estimator.net.load_parameters(f"{path}.params", ctx=estimator.context)
        estimator.trainer.load_states(f"{path}.states")
        self.current_epoch, self.current_batch = epoch + 1, batch if estimator.max_epoch else batch + 1
        if self._record and Path(score := self._path("best.score")).exists():
            self._record.best = float(read_text(score))  # Or the first new checkpoint would replace a better one.

    def _act(self, estimator: Estimator) -> None:
        label = f"epoch{self.current_epoch}batch{self.current_batch}"
        self._save(estimator, label)
        self.saved_checkpoints.append(label)
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self._path(self.saved_checkpoints.pop(0))
            for suffix in ".params", ".states":
                Path(oldest + suffix).unlink(missing_ok=True)
        if self._record and self._record.is_broken():
            with together(self._path("best")):
                self._save(estimator, "best")
                write_text(self._path("best.score"), f"{self._record.best}\n")
        if graph := getattr(estimator.net, "_cached_graph", None):
            graph[1].save(self._path("symbol.json"))

    def _save(self, estimator: Estimator, label: str) -> None:
        with together(self._path(label)):
            estimator.net.save_parameters(self._path(label) + ".params")
            estimator.trainer.save_states(self._path(label) + ".states")
        if self.verbose:
            estimator.logger.info(f"Saved {self._path(label)}")
