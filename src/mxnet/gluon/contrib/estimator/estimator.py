"""The loops over epochs and batches."""

from __future__ import annotations

import copy
import logging
import sys
import warnings
from collections.abc import Callable, Sequence

from mxnet import metric
from mxnet.context import Context, cpu
from mxnet.gluon.block import Block
from mxnet.gluon.contrib.estimator import event_handler as events
from mxnet.gluon.contrib.estimator.batch_processor import BatchProcessor, Outcome
from mxnet.gluon.contrib.estimator.event_handler import EventHandler, Fact, Metrics
from mxnet.gluon.data import DataLoader
from mxnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from mxnet.gluon.trainer import Trainer
from mxnet.initializer import Initializer

Handlers = EventHandler | Sequence[EventHandler] | None


class Estimator:
    """Trains `net` on `loss`, with SGD unless given a `trainer`, and validates `val_net` on `val_loss`.

    The loss is added to the metrics, which for a softmax cross-entropy default to accuracy.
    """

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Metrics = None,
        val_metrics: Metrics = None,
        initializer: Initializer | None = None,
        trainer: Trainer | None = None,
        context: Context | Sequence[Context] | None = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss, self.val_loss = events.all_of(Loss, [loss, val_loss or loss])
        self.context = events.all_of(Context, context) or [cpu()]
        (self.batch_processor,) = events.all_of(BatchProcessor, [batch_processor or BatchProcessor()])
        self.train_metrics, self.val_metrics = self._named_metrics(train_metrics, val_metrics)
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("no trainer was given, so SGD is used, with a learning rate of 0.001", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        (self.trainer,) = events.all_of(Trainer, [trainer])

    def _named_metrics(self, train_metrics: Metrics, val_metrics: Metrics) -> tuple[list[metric.EvalMetric], ...]:
        training, validation = events.listed_metrics(train_metrics), events.listed_metrics(val_metrics)
        if not training:
            training = [metric.Accuracy()] if isinstance(self.loss, SoftmaxCrossEntropyLoss) else []
        if not any(isinstance(each, metric.Loss) for each in training):
            training.append(metric.Loss(self.loss.name.rstrip("0123456789")))
        validation = validation or copy.deepcopy(training)
        for phase, metrics in ("training", training), ("validation", validation):
            for each in metrics:
                each.name = f"{phase} {each.name.removeprefix('training ').removeprefix('validation ')}"
        return training, validation

    def _initialize(self, init: Initializer | None) -> None:
        bare = [value for value in self.net.collect_params().values() if not (value._data or value._deferred_init)]
        if init is not None and not bare:
            warnings.warn("the network is initialized already, so the initializer is not used", stacklevel=3)
        for parameter in bare:
            parameter.initialize(ctx=self.context, default_init=init)

    def evaluate(self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Handlers = None) -> None:
        """Measure `val_metrics` over `val_data`."""
        events.all_of(DataLoader, [val_data])
        defaults = [events.MetricHandler(self.val_metrics), events.LoggingHandler(metrics=self.val_metrics)]
        self._epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, _completed(event_handlers, defaults))

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Handlers = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for so many `epochs` or `batches`, or until a handler stops it. Validate after each epoch."""
        events.all_of(DataLoader, [train_data])
        if bool(epochs) == bool(batches):
            raise ValueError("fit needs either epochs or batches, and not both")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        defaults: list[EventHandler] = [events.GradientUpdateHandler(), events.MetricHandler(self.train_metrics)]
        defaults += [events.LoggingHandler(metrics=self.train_metrics)]
        defaults += [] if val_data is None else [events.ValidationHandler(val_data, self.evaluate)]
        handlers = _completed(event_handlers, defaults) + [events.StoppingHandler(epochs, batches)]
        self._announce(handlers, "train_begin")
        while not self._epoch(train_data, self.batch_processor.fit_batch, batch_axis, handlers):
            pass
        self._announce(handlers, "train_end")

    def _epoch(
        self, data: DataLoader, process: Callable[..., Outcome], axis: int, handlers: list[EventHandler]
    ) -> bool:
        """Go through the data once. Returns whether a handler asked to stop."""
        stop = True  # Without batches, nothing would ever end the training.
        self._announce(handlers, "epoch_begin")
        for batch in data:
            self._announce(handlers, "batch_begin", batch=batch)
            _, label, pred, loss = process(self, batch, axis)
            if stop := self._announce(handlers, "batch_end", batch=batch, pred=pred, label=label, loss=loss):
                break
        return self._announce(handlers, "epoch_end") or stop

    def _announce(self, handlers: list[EventHandler], event: str, **facts: Fact) -> bool:
        answers = [getattr(handler, event)(self, **facts) for handler in handlers if hasattr(handler, event)]
        return any(answers)


def _completed(given: Handlers, defaults: Sequence[EventHandler]) -> list[EventHandler]:
    """The given handlers, and each default of whose class none was given, lowest priority first."""
    handlers = events.all_of(events.EventHandler, given)
    handlers += [default for default in defaults if not any(isinstance(each, type(default)) for each in handlers)]
    return sorted(handlers, key=lambda handler: getattr(handler, "priority", 0))
