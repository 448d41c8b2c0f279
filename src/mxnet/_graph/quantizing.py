"""Rewriting a graph to compute with bytes, and writing measured ranges into it. Names are those that MXNet gives."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mxnet._graph.construct import new_node
from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.fusing import with_attributes
from mxnet._graph.node import Entry, Node, SourceGraph, with_inputs
from mxnet._graph.typing_rules import declared_dtype
from mxnet._ops.quantized.base import Calibrated, Fused, QuantizedOperator
from mxnet._ops.quantized.fused import FusedFullyConnected, function_of
from mxnet._ops.quantized.layers import KeepsRange, QuantizedActivation, QuantizedConcat
from mxnet._ops.schema import FLOAT32
from mxnet.base import MXNetError

Range = tuple[float, float]

STORED = "_quantize"
"""Ends the name of a parameter that is stored as int8. Its bounds' names go on with `_min` and `_max`."""

_PRODUCTS = {"Convolution": "conv", "FullyConnected": "fully_connected"}
_CARRIERS = {"Pooling": "pooling", "Flatten": "flatten", "Concat": "concat", "elemwise_add": "elemwise_add"}
"""Operators that are quantized only to spare their neighbours a conversion."""
_SIGNED_INPUTS = ("weight", "bias")


class Choices(NamedTuple):
    dtype: str = "int8"
    full: bool = False
    """Whether to quantize operators other than products also where only one neighbour is quantized."""
    channel_wise: bool = False
    excluded_names: Collection[str] = ()
    excluded_operators: Collection[str] = ()
    parameters: Collection[str] = ()
    """The variables that can be quantized beforehand."""


def parts_of(node: Node) -> Iterator[Node]:
    """An operator's node and, if it is fused, those that it holds."""
    yield node
    for subgraph in node.op.subgraphs if isinstance(node.op, Fused) else ():
        yield from (part for part in subgraph.nodes if part.op)


def _quantized_form(node: Node, choices: Choices) -> Node | None:
    """The node that would take the place of this one, still without inputs."""
    op, name = node.op, f"quantized_{node.name}"
    if op is None:
        return None
    for part in parts_of(node):
        if part.name in choices.excluded_names or (part.op and part.op.name in choices.excluded_operators):
            return None
    if isinstance(op, Fused):
        by_channel = choices.channel_wise and isinstance(op, FusedFullyConnected)
        attrs = {**node.attrs, "quantized": "true"} | ({"channel_wise_quantize": "true"} if by_channel else {})
        return None if op.quantized else with_attributes(node, attrs, (), name)
    if function_of(op) == "relu":
        return new_node("_contrib_quantized_act", name, {"act_type": "relu"}, ())
    kind = (_PRODUCTS | _CARRIERS | ({"Embedding": "embedding"} if choices.full else {})).get(op.name)
    if kind is None or getattr(op, "pool_type", "max") not in ("max", "avg"):
        return None
    return new_node(f"_contrib_quantized_{kind}", name, node.attrs, ())


def _byte_inputs(node: Node, form: Node) -> dict[str, Entry]:
    """The inputs that the quantized form takes as bytes, by name."""
    assert isinstance(form.op, QuantizedOperator)
    named = dict(zip(form.op.operand_names(), node.inputs))
    return {name: named[name] for name in form.op.quantized_names()}


def _dtypes(graph: SourceGraph) -> dict[Entry, np.dtype | None]:
    declared = list(map(declared_dtype, graph.variables))
    return dict(zip(graph.internals, infer_dtypes(SourceGraph(graph.internals), declared, complete=True)[1]))


def _commutes_with_rounding(node: Node) -> bool:
    return node.op is not None and (node.op.name == "Flatten" or getattr(node.op, "pool_type", None) == "max")


def _chosen_forms(graph: SourceGraph, choices: Choices) -> dict[Node, Node]:
    """The nodes that are quantized, and their forms."""
    unsuited = {node for (node, _), dtype in _dtypes(graph).items() if dtype != FLOAT32}
    possible = {node: form for node in graph.nodes if node not in unsuited and (form := _quantized_form(node, choices))}
    carriers = [node for node in possible if node.op and (node.op.name in _CARRIERS or function_of(node.op) == "relu")]
    chosen = {node: possible[node] for node in possible.keys() - carriers}
    for node in carriers:
        if all(source in chosen for source, _ in node.inputs):
            chosen[node] = possible[node]
    for node in reversed(carriers):
        readers = graph.readers[node, 0]
        wanted = [reader in chosen and (node, 0) in _byte_inputs(reader, chosen[reader]).values() for reader in readers]
        if not choices.full and not any(wanted):
            chosen.pop(node, None)
        elif choices.full and all(wanted) and _commutes_with_rounding(node):
            chosen[node] = possible[node]
    return chosen


def quantize(graph: SourceGraph, choices: Choices) -> SourceGraph:
    """The graph with quantized operators, and conversions around them. Uncalibrated, it measures as it runs."""
    forms = _chosen_forms(graph, choices)
    floats: dict[Entry, Entry] = {}
    ranged: dict[tuple[Entry, bool], Sequence[Entry]] = {}
    """The bytes and bounds for an entry, as data or as a weight."""

    def as_bytes(entry: Entry, is_weight: bool) -> Sequence[Entry]:
        if (entry, is_weight) not in ranged:
            name = entry[0].output_name(entry[1]) + STORED
            if entry[0].op is None and entry[0].name in choices.parameters:
                ranged[entry, is_weight] = ranged[entry, not is_weight] = _stored(name)
            else:
                attrs = {"out_type": "int8" if is_weight else "uint8" if _is_probability(entry[0]) else choices.dtype}
                ranged[entry, is_weight] = new_node("_contrib_quantize_v2", name, attrs, [floats[entry]]).outputs
        return ranged[entry, is_weight]

    for node in graph.nodes:
        if node not in forms:
            floats.update(zip(node.outputs, with_inputs(node, tuple(floats[entry] for entry in node.inputs)).outputs))
            continue
        op = forms[node].op
        assert isinstance(op, QuantizedOperator)
        given = {name: as_bytes(x, name in _SIGNED_INPUTS) for name, x in _byte_inputs(node, forms[node]).items()}
        operands = [given[name][0] if name in given else floats[x] for name, x in zip(op.operand_names(), node.inputs)]
        result = forms[node].copy([*operands, *(bound for _, *bounds in given.values() for bound in bounds)])
        if op.result_dtype([None] * len(result.inputs)) == np.int32:
            attrs = {"out_type": "int8" if choices.dtype == "int8" else "auto"}
            result = new_node("_contrib_requantize", f"requantize_{node.name}", attrs, result.outputs)
        ranged[(node, 0), False] = result.outputs
        floats[node, 0] = new_node("_contrib_dequantize", f"{node.name}_dequantize", {}, result.outputs), 0
    return SourceGraph(floats[head] for head in graph.heads)


def _is_probability(node: Node) -> bool:
    while node.op and node.op.name == "Dropout":
        node = node.inputs[0][0]
    return node.op is not None and node.op.name == "softmax"


def _stored(name: str) -> list[Entry]:
    return [(Node(None, name + suffix, {}), 0) for suffix in ("", "_min", "_max")]


def calibration_points(graph: SourceGraph) -> dict[Node, str]:
    """The nodes that still lack a range, each with the name of the value to measure in the float32 graph."""
    weights = {
        entry[0]
        for node in graph.nodes
        if isinstance(node.op, QuantizedOperator)
        for name, entry in zip(node.op.input_names(), node.inputs)
        if name in _SIGNED_INPUTS
    }
    points = {}
    for node in graph.nodes:
        if not isinstance(node.op, Calibrated) or node.op.max_calib_range is not None or node in weights:
            continue
        source, index = node.inputs[0]
        if node.op.name in ("_contrib_quantize_v2", "_contrib_quantize_asym"):
            points[node] = source.output_name(index)
        elif node.op.name in ("_contrib_requantize", "_contrib_quantized_batch_norm"):
            layer = source if node.op.name == "_contrib_requantize" else node
            points[node] = f"{layer.name.removeprefix('quantized_')}_output"
    return points


def calibrate(graph: SourceGraph, ranges: Mapping[Node, Range]) -> SourceGraph:
    """The graph with these nodes' ranges written in. One that holds negative numbers is never left to uint8."""
    ranges = _shared_by_pieces(graph, ranges)

    def rule(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if node not in ranges:
            return None
        low, high = ranges[node]
        attrs = {**node.attrs, "min_calib_range": f"{low:.9g}", "max_calib_range": f"{high:.9g}"}
        if attrs.get("out_type") == "uint8" and low < 0:
            attrs["out_type"] = "int8"
        try:
            return with_attributes(node, attrs, inputs).outputs
        except MXNetError as error:
            raise MXNetError(f"node {node.name!r}: {error}") from None

    return _without_idle_rectifiers(graph.rewrite(rule))


def _without_idle_rectifiers(graph: SourceGraph) -> SourceGraph:
    """A rectifier does nothing to uint8, except in MXNet, which takes the result for int8."""
    dtypes = _dtypes(graph)
    idle = {x for x in graph.nodes if isinstance(x.op, QuantizedActivation) and dtypes[x.inputs[0]] == np.uint8}
    return graph.rewrite(lambda node, inputs: inputs if node in idle else None)


def _shared_by_pieces(graph: SourceGraph, measured: Mapping[Node, Range]) -> dict[Node, Range]:
    """What is only concatenated takes the range of the whole, so that it is rounded once and then just copied."""
    ranges = dict(measured)
    joins = [node for node in graph.nodes if isinstance(node.op, QuantizedConcat | KeepsRange)]
    for node in joins:
        known = [ranges.get(source) for source, index in node.inputs if index == 0]
        if all(known):
            lows, highs = zip(*filter(None, known))
            ranges[node] = min(lows), max(highs)
    for node in reversed(joins):
        for source, index in node.inputs if node in ranges else ():
            if index == 0 and graph.readers[source, 0] == [node]:
                ranges[source] = ranges[node]
    return {node: ranges[node] for node in measured}


def is_quantized(node: Node) -> bool:
    return isinstance(node.op, QuantizedOperator) and bool(node.op.quantized_names())
