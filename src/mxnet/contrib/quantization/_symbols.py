"""Quantizing a symbol and its parameters."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import _release
from mxnet import ndarray as nd
from mxnet._graph import quantizing
from mxnet._graph.callable import inline_subgraphs
from mxnet._graph.quantizing import STORED, Choices, Range
from mxnet.base import MXNetError
from mxnet.context import Context, cpu
from mxnet.contrib.quantization._calibration import Arrays, Batches, Collector, batches_of, expected_batches, observe
from mxnet.contrib.quantization._collectors import (
    CalibrationCollector,
    Logger,
    _LayerHistogramCollector,
    _LayerOutputMinMaxCollector,
)
from mxnet.device import takes_device
from mxnet.io import DataIter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

BACKEND = "MKLDNN_QUANTIZE"
_CPU = cpu()
_CALIBRATIONS = ("none", "naive", "entropy", "customize", "custom")

Checkpoint = tuple[Symbol, dict[str, NDArray], Arrays]


def _expect_one_of(key: str, value: str | None, choices: Sequence[str | None]) -> None:
    if value not in choices:
        raise ValueError(f"{key} should be one of {', '.join(map(repr, choices))}, not {value!r}")


def as_names(key: str, given: Iterable[str] | None) -> list[str]:
    if isinstance(given, str):
        raise ValueError(f"{key} should be a list of names, not the string {given!r}")
    return list(given or ())


def _quantize_symbol(
    sym: Symbol,
    ctx: Context = _CPU,
    excluded_symbols: Iterable[str] | None = None,
    excluded_operators: Iterable[str] | None = None,
    offline_params: Collection[str] | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
) -> tuple[Symbol, list[str]]:
    """The quantized symbol, and the names of the values whose ranges it needs."""
    _expect_one_of("quantized_dtype", quantized_dtype, ("auto", "int8", "uint8"))
    _expect_one_of("quantize_mode", quantize_mode, ("smart", "full"))
    _expect_one_of("quantize_granularity", quantize_granularity, ("tensor-wise", "channel-wise"))
    if not isinstance(sym, Symbol):
        raise TypeError(f"sym should be a Symbol, not {type(sym).__name__}; quantize_net takes a block")
    source = inline_subgraphs(sym._graph)
    if any(map(quantizing.is_quantized, source.nodes)):
        raise MXNetError("this model is quantized already; start from the float32 one")
    names = as_names("the excluded layers", excluded_symbols)
    layers = {part.name for node in source.nodes for part in quantizing.parts_of(node)}
    if unknown := [name for name in names if name not in layers]:
        warnings.warn(f"cannot exclude {', '.join(unknown):.300}: no layer has that name", stacklevel=4)
    choices = Choices(
        dtype=quantized_dtype,
        full=quantize_mode == "full",
        channel_wise=quantize_granularity == "channel-wise",
        excluded_names=names,
        excluded_operators=as_names("the excluded operators", excluded_operators),
        parameters=offline_params or (),
    )
    graph = quantizing.quantize(source, choices)
    return type(sym)(graph), list(dict.fromkeys(quantizing.calibration_points(graph).values()))


def _quantize_params(qsym: Symbol, params: Arrays, th_dict: object = None) -> dict[str, NDArray]:
    """The arguments of a quantized symbol, from those of the float32 one."""
    arguments = qsym.list_arguments()
    found = {name: params[name] for name in arguments if name in params}
    for name in arguments:
        if name not in found and (weight := params.get(name.removesuffix(STORED))) is not None:
            stored = nd.contrib.quantize_v2(weight.as_nd_ndarray(), out_type="int8")
            if not np.isfinite(weight.asnumpy()).all():
                raise MXNetError(f"cannot quantize {name.removesuffix(STORED)}, which is not finite")
            kept = [array.as_np_ndarray() for array in stored] if weight._is_numpy else stored
            found.update(zip((name, f"{name}_min", f"{name}_max"), kept))
    return found


def _calibrate_quantized_sym(qsym: Symbol, th_dict: Mapping[str, Range] | None) -> Symbol:
    """The symbol with these ranges. Where there is none, a range is measured at each call."""
    points, ranges = quantizing.calibration_points(qsym._graph), th_dict or {}
    chosen = {node: ranges[name] for node, name in points.items() if name in ranges}
    return type(qsym)(quantizing.calibrate(qsym._graph, chosen))


def _collector_for(calib_mode: str | None, dtype: str, names: list[str], own: Collector | None) -> Collector | None:
    _expect_one_of("calib_mode", calib_mode or "none", _CALIBRATIONS)
    if calib_mode == "naive":
        return _LayerOutputMinMaxCollector(dtype, names)
    if calib_mode == "entropy":
        return _LayerHistogramCollector(include_layer=names, quantized_dtype=dtype)
    if calib_mode in (None, "none"):
        return None
    if own is None or isinstance(own, type):
        raise ValueError(f"calib_mode={calib_mode!r} needs an instance of a collector as LayerOutputCollector")
    if isinstance(own, CalibrationCollector) and own.include_layers is None:
        own.include_layers = names
    return own


def _ranges(qsym: Symbol, collector: Collector) -> Mapping[str, Range]:
    if not isinstance(collector, CalibrationCollector):
        return collector.min_max_dict
    ranges = dict(collector.post_collect())
    if isinstance(collector, _LayerHistogramCollector):
        # A model's largest outputs are the ones that matter, so what no further layer quantizes is not clipped.
        graph, extremes = qsym._graph, collector.min_max_dict
        for node, name in quantizing.calibration_points(graph).items():
            kinds = {reader and reader.op and reader.op.name for reader in graph.readers[node, 0]}
            if kinds == {"_contrib_dequantize"} and name in extremes:
                ranges[name] = extremes[name]
    return ranges


def begin(
    sym: Symbol, arg_params: Arrays, calib_mode: str | None, own: Collector | None, **choices: Any
) -> tuple[Symbol, Collector | None, list[str]]:
    """The quantized symbol, what is to measure its ranges, and their names. `choices` are `_quantize_symbol`'s."""
    if others := [name for name, x in arg_params.items() if np.dtype(x.dtype) in (np.float16, np.float64)]:
        raise MXNetError(f"only float32 models can be quantized, but {others[0]} is not float32; cast the model first")
    qsym, names = _quantize_symbol(sym, offline_params=arg_params.keys() - {"data"}, **choices)
    return qsym, _collector_for(calib_mode, choices["quantized_dtype"], names, own), names


@takes_device
def quantize_graph(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    ctx: Context = _CPU,
    excluded_sym_names: Iterable[str] | None = None,
    excluded_op_names: Iterable[str] | None = None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Collector | None = None,
    logger: Logger | None = None,
) -> tuple[object, ...]:
    """The first half of `quantize_model`: an uncalibrated symbol, its arguments and states, and a collector.

    Run the float32 model with `collector.collect` as its monitor, and then call `calib_graph`.
    """
    qsym, collector, names = begin(
        sym,
        arg_params,
        calib_mode,
        LayerOutputCollector,
        excluded_symbols=excluded_sym_names,
        excluded_operators=excluded_op_names,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
    )
    results = qsym, _quantize_params(qsym, arg_params), aux_params, collector
    return (*results, names) if _release.QUANTIZE_GRAPH_NAMES_LAYERS else results


def calib_graph(
    qsym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    collector: Collector | None,
    calib_mode: str | None = "entropy",
    quantized_dtype: str = "int8",
    logger: Logger | None = None,
) -> Checkpoint:
    """The symbol of `quantize_graph` with the ranges that its collector found, and its arguments and states."""
    if collector is None or calib_mode in (None, "none"):
        raise ValueError("calib_graph needs a collector, and so a calib_mode other than 'none'")
    ranges = _ranges(qsym, collector)
    if not ranges and quantizing.calibration_points(qsym._graph):
        raise ValueError("the collector has seen no values; run the float32 model with its `collect` as the monitor")
    if logger:
        logger.info("Calibrated the ranges of %d values", len(ranges))
    return _calibrate_quantized_sym(qsym, ranges), _quantize_params(qsym, arg_params), aux_params


@takes_device
def quantize_model(
    sym: Symbol,
    arg_params: Arrays,
    aux_params: Arrays,
    data_names: Sequence[str] = ("data",),
    label_names: Sequence[str] | None = ("softmax_label",),
    ctx: Context = _CPU,
    excluded_sym_names: Iterable[str] | None = None,
    excluded_op_names: Iterable[str] | None = None,
    calib_mode: str | None = "entropy",
    calib_data: Batches | None = None,
    num_calib_examples: int | None = None,
    quantized_dtype: str = "int8",
    quantize_mode: str = "smart",
    quantize_granularity: str = "tensor-wise",
    logger: Logger | None = None,
    *,
    num_calib_batches: int | None = None,
    LayerOutputCollector: Collector | None = None,
) -> Checkpoint:
    """A model in int8, layer by layer: its symbol, arguments and auxiliary states.

    `calib_mode` says how ranges are found: as the extremes on `calib_data` (`naive`), as the clipping that loses the
    least information there (`entropy`), or anew at each call (`none`).
    """
    weights = {name: array for name, array in arg_params.items() if name not in data_names}
    qsym, collector, names = begin(
        sym,
        weights,
        calib_mode,
        LayerOutputCollector,
        excluded_symbols=excluded_sym_names,
        excluded_operators=excluded_op_names,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
    )
    if collector is None:
        return qsym, _quantize_params(qsym, weights), aux_params
    if calib_data is None:
        raise ValueError(f"calib_mode={calib_mode!r} needs calib_data")
    inputs = [*as_names("data_names", data_names), *as_names("label_names", label_names)]
    if isinstance(calib_data, DataIter):  # Such an iterator names its arrays, perhaps in another order.
        offered = [name for name, *_ in getattr(calib_data, "provide_data", None) or ()]
        inputs[: len(data_names)] = offered if set(offered) == set(data_names) else data_names
    limits = num_calib_examples, num_calib_batches
    feeds = (dict(zip(inputs, arrays)) for arrays in batches_of(calib_data, *limits))
    count = observe(
        sym, {**weights, **aux_params}, set(names), feeds, collector, ctx, expected_batches(calib_data, *limits)
    )
    if logger:
        logger.info("Collected statistics from %d batches", count)
    return calib_graph(qsym, weights, aux_params, collector, calib_mode, quantized_dtype, logger)


def quantize_model_mkldnn(sym: Symbol, *args: Any, **kwargs: Any) -> Checkpoint:
    """`quantize_model`, with each layer's BatchNorm, sum and activation applied before its result is rounded.

    This is the more accurate of the two, and the faster.
    """
    qsym, arguments, states = quantize_model(
        sym.optimize_for(BACKEND) if isinstance(sym, Symbol) else sym, *args, **kwargs
    )
    return qsym.optimize_for(BACKEND), arguments, states


vars(quantize_model_mkldnn)["__wrapped__"] = quantize_model  # It has that signature.
