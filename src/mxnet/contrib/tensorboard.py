"""Logging of metrics for TensorBoard."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from mxnet.base import require

if TYPE_CHECKING:
    from mxnet.module.base_module import BatchEndParam


class LogMetricsCallback:
    """A batch or evaluation callback that writes each metric to `logging_dir`, as a scalar against the epoch."""

    def __init__(self, logging_dir: str | os.PathLike[str], prefix: str | None = None) -> None:
        self.prefix = prefix
        self.summary_writer = require("tensorboardX", "tensorboard").SummaryWriter(os.fspath(logging_dir))

    def __call__(self, param: BatchEndParam) -> None:
        if param.eval_metric is not None:
            for name, value in param.eval_metric.get_name_value():
                tag = name if self.prefix is None else f"{self.prefix}-{name}"
                self.summary_writer.add_scalar(tag, value, global_step=param.epoch)
