"""Callbacks for `Module.fit`. Tools parse what these log, so the lines keep MXNet's form."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable

from mxnet._checkpoint import every
from mxnet._formats.files import PathLike
from mxnet.model import BatchEndParam, save_checkpoint
from mxnet.module import Module


def do_checkpoint(prefix: PathLike, period: int = 1) -> Callable[..., None]:
    """An epoch-end callback that saves the symbol and the weights after every `period` epochs."""
    return every(period, lambda epoch, *model: save_checkpoint(prefix, epoch, *model))


def module_checkpoint(
    mod: Module, prefix: PathLike, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An epoch-end callback that has a module save itself after every `period` epochs."""
    return every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states))


def _readings(param: BatchEndParam, reset: bool = False) -> list[tuple[str, float]]:
    if param.eval_metric is None:
        return []
    readings = param.eval_metric.get_name_value()
    if reset:
        param.eval_metric.reset_local()
    return readings


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A batch-end callback that logs the metric every `period` batches, and with `auto_reset` restarts it."""

    def callback(param: BatchEndParam) -> None:
        if param.nbatch % period == 0:
            for name, value in _readings(param, auto_reset):
                logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)

    return callback


class Speedometer:
    """Logs samples per second and the metric every `frequent` batches, and with `auto_reset` restarts the metric."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0
        self._since = 0

    def __call__(self, param: BatchEndParam) -> None:
        count, now = param.nbatch, time.time()
        if not self.init or count <= self.last_count:  # An epoch has begun.
            self.init, self._since, self.tic = True, count, now
        elif count % self.frequent == 0:
            speed = (count - self._since) * self.batch_size / (now - self.tic) if now > self.tic else math.inf
            span = f"{count - self.frequent if self.auto_reset else 0}-{count}"
            values = "".join(f"\t{name}={value:f}" for name, value in _readings(param, self.auto_reset))
            logging.info("Epoch[%d] Batch [%s]\tSpeed: %.2f samples/sec%s", param.epoch, span, speed, values)
            self._since, self.tic = count, now
        self.last_count = count


class ProgressBar:
    """Logs a bar of `length` characters that fills over `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        done = param.nbatch / self.total
        logging.info("[%s] %d%%\r", ("=" * round(done * self.bar_len)).ljust(self.bar_len, "-"), math.ceil(100 * done))


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in _readings(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
