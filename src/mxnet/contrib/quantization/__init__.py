"""Conversion of trained models to int8. docs/quantization.md is the guide."""

# ruff: noqa: F401 - programs import the private names too, and take `cpu` and `logging` by a star import
import logging

from mxnet.context import cpu
from mxnet.contrib.quantization._calibration import _collect_layer_statistics
from mxnet.contrib.quantization._collectors import (
    CalibrationCollector,
    _get_optimal_threshold,
    _get_optimal_thresholds,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
    combine_histogram,
)
from mxnet.contrib.quantization._networks import quantize_net, quantize_net_v2
from mxnet.contrib.quantization._symbols import (
    _calibrate_quantized_sym,
    _quantize_params,
    _quantize_symbol,
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_model_mkldnn,
)

quantize_model_onednn = quantize_model_mkldnn
