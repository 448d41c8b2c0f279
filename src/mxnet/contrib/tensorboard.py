"""Logging through MXBoard, which is not supported."""

from mxnet._support.absent import refuse_calls

globals().update(
    refuse_calls(__name__, "LogMetricsCallback", "pass param.eval_metric.get_name_value() to any summary writer")
)
