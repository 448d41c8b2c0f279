"""A graph with an array for each of its variables, and the facts about its layers."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from mxnet._graph.callable import CallableGraph, inline_subgraphs
from mxnet._graph.layers import Layers
from mxnet._graph.node import Node, SourceGraph
from mxnet.ndarray import NDArray
from mxnet.ndarray.cached_op import call_program
from regluon.ir import placeholder
from regluon.runtime.inspection import product_flops


class LayerFacts(NamedTuple):
    name: str
    operator: str
    shapes: list[tuple[int, ...]]
    parameters: int
    """The elements of the weights that no earlier layer reads."""
    flops: int
    reads: list[int]
    """The positions of the layers whose outputs it takes."""


def describe_layers(layers: Layers, weights: Collection[str]) -> list[LayerFacts]:
    facts: list[LayerFacts] = []
    positions: dict[Node, int] = {}
    uncounted = {node: math.prod(layers.shape_of(node)) for node in layers.graph.variables if node.name in weights}
    for node, outputs, primitives in layers:
        assert node.op
        count = sum(uncounted.pop(source, 0) for source, _ in node.inputs)
        reads = sorted({positions[source] for source, _ in node.inputs if source.op})
        positions[node] = len(facts)
        shapes = [value.shape for value in outputs]
        facts.append(LayerFacts(node.name, node.op.name, shapes, count, product_flops(primitives), reads))
    return facts


class Network:
    """Calling it predicts."""

    def __init__(self, graph: SourceGraph, data: Mapping[str, NDArray], weights: Mapping[str, NDArray]) -> None:
        graph = inline_subgraphs(graph)
        varying = [node for node in graph.variables if node.name in data]
        self.program = CallableGraph(graph, varying, [node for node in graph.variables if node.name not in data])
        self.data = [data[node.name] for node in self.program.data]
        self.parameters = tuple(weights[node.name] for node in self.program.parameters)

    def __call__(self) -> list[NDArray]:
        return call_program(self.program, self.data, self.parameters, None)

    def layers(self) -> list[LayerFacts]:
        program = self.program
        arrays = dict(zip(program.inputs, (*self.data, *self.parameters)))
        inputs = [placeholder(arrays[node].shape, arrays[node].dtype) for node in program.graph.variables]
        return describe_layers(Layers(program.graph, inputs), {node.name for node in program.parameters})
