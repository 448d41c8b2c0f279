"""Running passes, and the order of those that do not depend on the device.

A pass keeps its graph's inputs and the types of its outputs. To choose by speed it reads a dimension's `hint`, and to
rely on an equality it asks `same`. Any other comparison records a guard, which narrows the sizes that the graph serves.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence

from regluon import settings
from regluon.ir import Graph, GraphError, TensorType, Value, show, transform, unpack, verify
from regluon.ir.rewrite import map_subgraphs, subgraphs
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.matmul import MatMul
from regluon.primitives.pooling import Pool, PoolWinner, Unpool
from regluon.transforms.loops import hoist
from regluon.transforms.simplify import simplify

Pass = Callable[[Graph], Graph]

# These stay whole until the layout is settled: their expansions transpose on purpose.
_LAYOUT_AWARE = (MatMul, Conv, ConvData, ConvFilter, Pool, PoolWinner, Unpool)


def run_passes(graph: Graph, *passes: Pass) -> Graph:
    """Apply passes in turn. When debugging, check or print the result of each."""
    for change in passes:
        before, graph = graph, change(graph)
        if settings.debugging("passes"):
            print(f"# after {change.__name__}\n{show(graph)}\n", file=sys.stderr)
        if settings.debugging("verify"):
            try:
                verify(graph)
                if _signature(graph) != _signature(before):
                    raise GraphError("the signature has changed")
            except GraphError as error:
                raise AssertionError(f"{change.__name__} broke the graph: {error}") from error
    return graph


def _signature(graph: Graph) -> list[TensorType]:
    return [value.type for value in (*graph.inputs, *graph.outputs)]


def nested(change: Pass) -> Pass:
    """The pass, applied to every subgraph and then to the graph."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | Sequence[Value] | None:
        return unpack(Value(map_subgraphs(node.op, everywhere), operands, node.type)) if subgraphs(node.op) else None

    def everywhere(graph: Graph) -> Graph:
        has_subgraphs = any(node.is_tuple and subgraphs(node.op) for node in graph.nodes)
        return change(transform(graph, visit) if has_subgraphs else graph)

    everywhere.__name__ = change.__name__
    return everywhere


def expand_composites(graph: Graph) -> Graph:
    return transform(graph, lambda node, xs: None if isinstance(node.op, _LAYOUT_AWARE) else node.op.expand(*xs))


def expand_products(graph: Graph) -> Graph:
    return transform(graph, lambda node, xs: node.op.expand(*xs) if isinstance(node.op, _LAYOUT_AWARE) else None)


def optimize_for_any_device(graph: Graph) -> Graph:
    """From a differentiated graph to one of views, pointwise work, reductions, products, convolutions and pooling."""
    graph = run_passes(graph, nested(expand_composites))
    if settings.enabled("simplify"):
        graph = run_passes(graph, nested(simplify))
        if any(node.is_tuple and subgraphs(node.op) for node in graph.nodes):
            graph = run_passes(graph, hoist, nested(simplify))
    return graph
