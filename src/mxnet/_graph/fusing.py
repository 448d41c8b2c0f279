"""The two passes of the `_QUANTIZE` back ends, which run before and after a graph is quantized.

The engine needs neither to fuse kernels. They settle where values are rounded: once for a layer with its BatchNorm,
sum and activation. What they make is what MXNet 1.9.1 can load.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from mxnet._graph.construct import make_node, new_node
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._ops.activation import Activation
from mxnet._ops.convolution import Convolution
from mxnet._ops.normalization import BatchNorm
from mxnet._ops.quantized.base import Fused, Requantizing
from mxnet._ops.quantized.fused import SUMS, FusedConvolution, function_of, normalizes_filters
from mxnet._ops.schema import Operator

_ATTENTION = {f"_contrib_interleaved_matmul_selfatt_{kind}": f"_sg_mkldnn_selfatt_{kind}" for kind in ("qk", "valatt")}
_CALIBRATED_RANGE = ("min_calib_range", "max_calib_range")

Chain = dict[str, Node]
"""Nodes that each read the one before, by the attribute that tells of them. The first is under an empty name."""


def _only_reader(graph: SourceGraph, node: Node) -> Node | None:
    readers = {reader for entry in node.outputs for reader in graph.readers[entry]}
    return readers.pop() if len(readers) == 1 and len(graph.readers[node, 0]) == 1 else None


def _activates(*functions: str) -> Callable[[Operator], bool]:
    return lambda op: function_of(op) in functions or (op.name == "clip" and op.attributes()["a_min"] == 0)


def _followers(layer: Operator) -> Mapping[str, Callable[[Operator], bool]]:
    """What may follow a layer, in order."""
    if not isinstance(layer, Convolution):
        return {"with_eltwise": _activates("relu", "gelu")} if layer.name == "FullyConnected" else {}
    return {
        "with_bn": lambda op: type(op) is BatchNorm and not op.output_mean_var and normalizes_filters(op, layer),
        "with_sum": lambda op: op.name in SUMS,
        "with_act": _activates("relu", "leaky"),
    }


def _chains(graph: SourceGraph) -> Iterator[tuple[str, Chain]]:
    """Each group of nodes that becomes one, with the name of the operator that it becomes."""
    names = {"Convolution": "_sg_mkldnn_conv", "FullyConnected": "_sg_mkldnn_fully_connected", **_ATTENTION}
    taken: set[Node] = set()
    for node in graph.nodes:
        if node.op is None or node.op.name not in names:
            continue
        chain, last = {"": node}, node
        for flag, fits in _followers(node.op).items():
            reader = _only_reader(graph, last)
            is_free = reader and reader not in taken and (flag == "with_sum" or reader.inputs[0][0] is last)
            if is_free and reader and reader.op and fits(reader.op):
                chain["with_postsum_act" if "with_sum" in chain else flag] = last = reader
        taken.update(chain.values())
        yield names[node.op.name], chain


def _subgraph(chain: Chain) -> tuple[SourceGraph, list[Entry]]:
    """The chain as a graph of its own, and what it reads. Each use gets a variable, and a sum's comes last."""
    outside: list[Entry] = []
    previous: Node | None = None
    inside: list[Entry] = []
    for node in chain.values():
        assert node.op is not None
        others = [entry for entry in node.inputs if entry[0] is not previous]
        for source, index in others:
            inside.append((Node(None, f"{source.output_name(index)}{outside.count((source, index))}", {}), 0))
            outside.append((source, index))
        is_relu = function_of(node.op) == "relu"  # MXNet knows only one of its spellings here.
        op, attrs = (Activation(act_type="relu"), {"act_type": "relu"}) if is_relu else (node.op, node.attrs)
        copy = make_node(op, node.name, attrs, inside, node.line)
        previous, inside = node, [(copy, 0)]
    return SourceGraph(inside), outside


def fuse_layers(graph: SourceGraph) -> SourceGraph:
    """One node, still in float32, for each product and what can be applied to its sums before they are rounded."""
    numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
    words = {"with_bn": "_bn", "with_sum": "_add", "with_eltwise": "_eltwise", "": ""}
    ending_at = {}
    for op_name, chain in _chains(graph):
        number = next(numbers["attention" if op_name in _ATTENTION.values() else op_name])
        name = f"{op_name[1:]}{''.join(words.get(flag, '_act') for flag in chain)}_{number}"
        ending_at[list(chain.values())[-1]] = op_name, name, chain
    new: dict[Entry, Entry] = {}

    def rule(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        new.update(zip(node.inputs, inputs))
        if node not in ending_at:
            return None
        op_name, name, chain = ending_at[node]
        attrs = {flag: "true" for flag in chain if flag} | (
            {"heads": node.attrs["heads"]} if "heads" in node.attrs else {}
        )
        subgraph, outside = _subgraph(chain)
        return new_node(op_name, name, attrs, [new[entry] for entry in outside], subgraphs=(subgraph,)).outputs

    return graph.rewrite(rule)


def with_attributes(node: Node, attrs: Mapping[str, str], inputs: Sequence[Entry], name: str | None = None) -> Node:
    assert node.op is not None
    held = {"subgraphs": node.op.subgraphs} if isinstance(node.op, Fused) else {}
    return new_node(node.op.name, name or node.name, attrs, inputs, **held)


def fuse_conversions(graph: SourceGraph) -> SourceGraph:
    """Let a quantized node give bytes in place of a calibrated `requantize`, or floats in place of a `dequantize`."""

    def rule(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if node.op is None or node.op.name not in ("_contrib_requantize", "_contrib_dequantize"):
            return None
        source = inputs[0][0]
        is_private = list(inputs) == source.outputs and _only_reader(graph, node.inputs[0][0]) is node
        if not (is_private and isinstance(source.op, Requantizing)):
            return None
        if node.op.name == "_contrib_requantize" and node.op.attributes()["max_calib_range"] is not None:
            attrs = {**source.attrs, **{key: node.attrs[key] for key in _CALIBRATED_RANGE}}
            return with_attributes(source, attrs, source.inputs).outputs
        # MXNet 1.9.1's convolution cannot give floats.
        can_give_floats = "enable_float_output" in source.op.schema() and not isinstance(source.op, FusedConvolution)
        if node.op.name == "_contrib_dequantize" and can_give_floats:
            attrs = {key: text for key, text in source.attrs.items() if key not in _CALIBRATED_RANGE}
            return with_attributes(source, attrs | {"enable_float_output": "True"}, source.inputs).outputs
        return None

    return graph.rewrite(rule)
