"""Conversion of models to int8, which is not supported."""

from mxnet._support.absent import NO_INT8, refuse_calls
from mxnet.context import cpu  # noqa: F401 - scripts take it from here by a star import

_NAMES = "calib_graph quantize_graph quantize_model quantize_model_mkldnn quantize_net quantize_net_v2"

globals().update(refuse_calls(__name__, _NAMES, NO_INT8))
