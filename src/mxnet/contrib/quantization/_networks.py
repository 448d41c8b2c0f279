"""Quantizing a Gluon network."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Iterable, Sequence

from mxnet import ndarray as nd
from mxnet._graph.callable import inline_subgraphs
from mxnet.context import Context, cpu
from mxnet.contrib.quantization._calibration import Batches, Collector, batches_of
from mxnet.contrib.quantization._collectors import Logger
from mxnet.contrib.quantization._symbols import as_names, quantize_model_mkldnn
from mxnet.device import takes_device
from mxnet.gluon import HybridBlock, SymbolBlock
from mxnet.gluon.block.exporting import in_memory
from mxnet.io import DataDesc, DataIter
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array

_CPU = cpu()
Shapes = Sequence[DataDesc | Sequence[int]]


def _inputs_taken(network: HybridBlock) -> int:
    """The most arrays that a call can pass. A batch's others are labels."""
    if isinstance(network, SymbolBlock):
        return len(network._inputs)
    has_namespace = type(network).hybrid_forward is not HybridBlock.hybrid_forward
    parameters = inspect.signature(network.hybrid_forward if has_namespace else network.forward).parameters.values()
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][has_namespace:]
    return max(len([name for name in positional if name not in network._reg_params]), 1)


def _zeros(data_shapes: Shapes) -> list[NDArray]:
    descriptions = [each if isinstance(each, DataDesc) else DataDesc("data", each) for each in data_shapes]
    arrays = [nd.zeros(each.shape, dtype=each.dtype) for each in descriptions]
    return [array.as_np_ndarray() for array in arrays] if is_np_array() else arrays


@takes_device
def quantize_net_v2(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    quantize_granularity: str = "tensor-wise",
    exclude_layers: Iterable[str] | None = None,
    exclude_layers_match: Iterable[str] | None = None,
    exclude_operators: Iterable[str] | None = None,
    calib_data: Batches | None = None,
    data_shapes: Shapes | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = _CPU,
    LayerOutputCollector: Collector | None = None,
    logger: Logger | None = None,
    *,
    num_calib_batches: int | None = None,
) -> SymbolBlock:
    """A block that computes `network` in int8, as `quantize_model_mkldnn` would. `network` is left hybridized.

    It is traced on the first batch of `calib_data`, or else on zeros of `data_shapes`. `exclude_layers_match` holds
    regular expressions, which exclude each layer in whose name they are found.
    """
    if not isinstance(network, HybridBlock):
        raise TypeError(f"network should be a HybridBlock, not {type(network).__name__}")
    batches = None if calib_data is None else batches_of(calib_data, num_calib_examples, num_calib_batches)
    if batches is not None and (sample := next(batches, None)) is not None:
        count = len(data_shapes or (calib_data.provide_data if isinstance(calib_data, DataIter) else ()))
        sample, batches = sample[: count or _inputs_taken(network)], itertools.chain([sample], batches)
    elif data_shapes:
        sample = _zeros(data_shapes)
    else:
        raise ValueError("the network cannot be traced without data_shapes, or a batch of calib_data")
    network.hybridize()
    sample = [array.as_in_context(ctx) for array in sample]
    network(*sample)
    trace = network._trace_for(*sample)
    symbol, saved = in_memory(trace)
    arguments, states = ({key[4:]: x for key, x in saved.items() if key.startswith(kind)} for kind in ("arg:", "aux:"))
    patterns = as_names("exclude_layers_match", exclude_layers_match)
    layers = [node.name for node in inline_subgraphs(symbol._graph).nodes if node.op]
    matched = [name for name in layers if any(re.search(pattern, name) for pattern in patterns)]
    symbol, arguments, _ = quantize_model_mkldnn(
        symbol,
        arguments,
        states,
        data_names=[variable.name for variable in trace.inputs],
        label_names=(),
        ctx=ctx,
        excluded_sym_names=as_names("exclude_layers", exclude_layers) + matched,
        excluded_op_names=exclude_operators,
        calib_mode=calib_mode,
        calib_data=batches,
        quantized_dtype=quantized_dtype,
        quantize_mode=quantize_mode,
        quantize_granularity=quantize_granularity,
        logger=logger,
        LayerOutputCollector=LayerOutputCollector,
    )
    block = SymbolBlock(list(symbol) if len(symbol) > 1 else symbol, list(trace.inputs))
    block.collect_params().setattr("grad_req", "null")
    block.collect_params().load_dict(arguments | states, ctx, ignore_extra=True, cast_dtype=True, dtype_source="saved")
    return block


@takes_device
def quantize_net(
    network: HybridBlock,
    quantized_dtype: str = "auto",
    quantize_mode: str = "full",
    exclude_layers: Iterable[str] | None = None,
    exclude_layers_match: Iterable[str] | None = None,
    exclude_operators: Iterable[str] | None = None,
    calib_data: Batches | None = None,
    data_shapes: Shapes | None = None,
    calib_mode: str | None = "none",
    num_calib_examples: int | None = None,
    ctx: Context = _CPU,
    logger: Logger | None = None,
    *,
    quantize_granularity: str = "tensor-wise",
    LayerOutputCollector: Collector | None = None,
    num_calib_batches: int | None = None,
) -> SymbolBlock:
    """`quantize_net_v2`, with the arguments in their older order."""
    return quantize_net_v2(**locals())
