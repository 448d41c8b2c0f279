"""Callbacks for `fit` that keep its metrics in pandas tables, and draw them with Bokeh as it runs."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from mxnet.base import require

if TYPE_CHECKING:
    from bokeh.io.notebook import CommsHandle
    from pandas import DataFrame

    from mxnet.module.base_module import BatchEndParam

Callbacks = dict[str, Callable[..., None]]


class PandasLogger:
    """Keeps a row for every `frequent` training batches, for each evaluation, and for each epoch."""

    def __init__(self, batch_size: int | None, frequent: int = 50) -> None:
        self.batch_size, self.frequent = batch_size, frequent
        self.start_time = self.last_epoch_time = datetime.now()
        self.last_time = time.perf_counter()
        self._rows: dict[str, list[dict[str, object]]] = {"train": [], "eval": [], "epoch": []}

    train_df = property(lambda self: self._table("train"))
    eval_df = property(lambda self: self._table("eval"))
    epoch_df = property(lambda self: self._table("epoch"))
    all_dataframes = property(lambda self: {name: self._table(name) for name in self._rows})

    def _table(self, name: str) -> DataFrame:
        return require("pandas", "notebook").DataFrame(self._rows[name])

    def elapsed(self) -> timedelta:
        return datetime.now() - self.start_time

    def append_metrics(self, metrics: Mapping[str, object], df_name: str) -> None:
        self._rows[df_name].append(dict(metrics))

    def train_cb(self, param: BatchEndParam) -> None:
        if param.nbatch % self.frequent == 0:
            self._process_batch(param, "train")

    def eval_cb(self, param: BatchEndParam) -> None:
        self._process_batch(param, "eval")

    def epoch_cb(self, *_: object) -> None:
        before, self.last_epoch_time = self.last_epoch_time, datetime.now()
        self.append_metrics({"elapsed": self.elapsed(), "epoch_time": self.last_epoch_time - before}, "epoch")

    def _process_batch(self, param: BatchEndParam, dataframe: str) -> None:
        before, self.last_time = self.last_time, time.perf_counter()
        batches = param.nbatch if dataframe == "eval" else min(self.frequent, param.nbatch + 1)
        rate = batches / max(self.last_time - before, 1e-9)
        row: dict[str, object] = {"batches_per_sec": rate, "records_per_sec": rate * (self.batch_size or 1)}
        row |= {"elapsed": self.elapsed(), "minibatch_count": param.nbatch, "epoch": param.epoch}
        if param.eval_metric is not None:
            row |= param.eval_metric.get_name_value()
        self.append_metrics(row, dataframe)

    def callback_args(self) -> Callbacks:
        """Keywords for `fit`."""
        return {
            "batch_end_callback": self.train_cb,
            "eval_end_callback": self.eval_cb,
            "epoch_end_callback": self.epoch_cb,
        }


class LiveBokehChart:
    """A chart that is redrawn at most every `display_freq` seconds, and after each evaluation."""

    def __init__(
        self,
        pandas_logger: PandasLogger | None,
        metric_name: str | None,
        display_freq: float = 10,
        batch_size: int | None = None,
        frequent: int = 50,
    ) -> None:
        self.pandas_logger = pandas_logger or PandasLogger(batch_size, frequent)
        self.metric_name, self.display_freq, self.last_update = metric_name, display_freq, time.time()
        self._bokeh = require("bokeh.plotting", "notebook")
        self._bokeh.output_notebook(hide_banner=True)
        self.handle = self.setup_chart()

    def setup_chart(self) -> CommsHandle | None:
        """Show the chart, and return its handle."""
        raise NotImplementedError(f"{type(self).__name__} must define setup_chart")

    def update_chart_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define update_chart_data")

    def interval_elapsed(self) -> bool:
        return time.time() - self.last_update > self.display_freq

    def _push_render(self) -> None:
        if self.handle is not None:
            require("bokeh.io", "notebook").push_notebook(handle=self.handle)
        self.last_update = time.time()

    def _do_update(self) -> None:
        self.update_chart_data()
        self._push_render()

    def batch_cb(self, param: BatchEndParam) -> None:
        if self.interval_elapsed():
            self._do_update()

    def eval_cb(self, param: BatchEndParam) -> None:
        self._do_update()

    def callback_args(self) -> Callbacks:
        """Keywords for `fit`."""
        return {"batch_end_callback": self.batch_cb, "eval_end_callback": self.eval_cb}


class LiveTimeSeries(LiveBokehChart):
    """A line through the values given to `update_chart_data`. Keywords go to Bokeh's `figure`."""

    def __init__(self, **fig_params: object) -> None:
        self._settings = {"x_axis_type": "datetime", "x_axis_label": "Elapsed time", **fig_params}
        super().__init__(None, None)

    def setup_chart(self) -> CommsHandle | None:
        self.fig = self._bokeh.figure(**self._settings)
        self._points = self.fig.line([], []).data_source
        return self._bokeh.show(self.fig, notebook_handle=True)

    def elapsed(self) -> timedelta:
        return self.pandas_logger.elapsed()

    def update_chart_data(self, value: float | None = None) -> None:
        if value is not None:
            self._points.stream({"x": [self.elapsed()], "y": [value]})
            self._push_render()


class LiveLearningCurve(LiveBokehChart):
    """One metric against time, in training and in validation."""

    def __init__(self, metric_name: str, display_freq: float = 10, frequent: int = 50) -> None:
        self.frequent = frequent
        super().__init__(None, metric_name, display_freq, frequent=frequent)

    def setup_chart(self) -> CommsHandle | None:
        self.fig = self._bokeh.figure(
            x_axis_type="datetime", x_axis_label="Training time", y_axis_label=self.metric_name
        )
        self._curves = {
            "train": self.fig.line([], [], legend_label="Train", line_dash="dotted").data_source,
            "eval": self.fig.line([], [], legend_label="Validation", color="green").data_source,
        }
        return self._bokeh.show(self.fig, notebook_handle=True)

    def update_chart_data(self) -> None:
        for name, curve in self._curves.items():
            rows = [row for row in self.pandas_logger._rows[name] if self.metric_name in row]
            curve.data = {"x": [row["elapsed"] for row in rows], "y": [row[str(self.metric_name)] for row in rows]}

    def batch_cb(self, param: BatchEndParam) -> None:
        self.pandas_logger.train_cb(param)
        super().batch_cb(param)

    def eval_cb(self, param: BatchEndParam) -> None:
        self.pandas_logger.eval_cb(param)
        super().eval_cb(param)


def args_wrapper(*args: PandasLogger | LiveBokehChart) -> dict[str, list[Callable[..., None]]]:
    """Keywords for `fit` that call all of these."""
    merged = defaultdict(list)
    for listener in args:
        for keyword, callback in listener.callback_args().items():
            merged[keyword].append(callback)
    return dict(merged)
