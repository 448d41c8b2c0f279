"""The callbacks for notebooks and TensorBoard, on a fit whose error stays at 4."""

import struct

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import mxnet as mx
from mxnet.notebook import callback


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in "output_notebook", "show":
        monkeypatch.setattr(f"bokeh.plotting.{name}", lambda *args, **kwargs: None)


def fit(**callbacks):
    line = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1)
    train, test = (mx.io.NDArrayIter(np.ones((8, 1)), np.full(8, 2), 2) for _ in range(2))
    module = mx.mod.Module(mx.sym.LinearRegressionOutput(line, name="softmax"))
    settings = {"optimizer_params": {"learning_rate": 0}, "initializer": mx.init.Zero()}
    module.fit(train, test, "mse", num_epoch=2, **settings, **callbacks)


def test_tables_and_a_learning_curve():
    logger, curve = callback.PandasLogger(2, frequent=2), callback.LiveLearningCurve("mse", frequent=4)
    fit(**callback.args_wrapper(logger, curve))
    rows = logger.train_df[["epoch", "minibatch_count", "mse"]].values.tolist()
    assert rows == [[0, 0, 4], [0, 2, 4], [1, 0, 4], [1, 2, 4]]
    assert logger.eval_df["mse"].tolist() == [4, 4]
    assert len(logger.all_dataframes["epoch"]) == 2
    assert [line.data_source.data["y"] for line in curve.fig.renderers] == [[4, 4], [4, 4]]


def test_a_time_series():
    series = callback.LiveTimeSeries(title="loss")
    series.update_chart_data(3)
    series.update_chart_data(1)
    assert series.fig.renderers[0].data_source.data["y"] == [3, 1]


def test_tensorboard_gets_each_epoch(tmp_path):
    log = mx.contrib.tensorboard.LogMetricsCallback(tmp_path, "test")
    fit(eval_end_callback=log)
    log.summary_writer.close()
    data, scalars = next(tmp_path.iterdir()).read_bytes(), []
    while data:  # A length, its checksum, an event, and its checksum.
        (length,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        scalars += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    assert scalars == [(0, "test-mse", 4), (1, "test-mse", 4)]
