"""The drivers that turn one graph into another. They own traversal and sharing; rules stay local."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from regluon.ir.graph import Built, Graph, Output, Primitive, Value, postorder
from regluon.ir.origin import current, origin_restored

Rule = Callable[[Value], "Value | None"]
Visit = Callable[[Value, tuple[Value, ...]], "Built | None"]
_Key = tuple[Primitive, tuple[Value, ...]]


def transform(graph: Graph, visit: Visit) -> Graph:
    """Rebuild a graph node by node. `visit(node, new_operands)` gives the node's replacement, or None to keep it."""
    outputs = tuple(inline(graph, graph.inputs, visit))
    return graph if outputs == graph.outputs else Graph(graph.inputs, outputs)


def inline(graph: Graph, operands: Sequence[Value], visit: Visit | None = None) -> list[Value]:
    """Build the graph's outputs from `operands`, which have the types of its inputs."""
    new: dict[Value, Any] = dict(zip(graph.inputs, operands, strict=True))
    with origin_restored() as outer:
        for node in graph.nodes:
            inputs = tuple([new[operand] for operand in node.inputs])
            # A visit may replace a node of several results by a sequence of values, and then its Outputs disappear.
            if type(node.op) is Output and not isinstance(inputs[0], Value):
                new[node] = inputs[0][node.op.index]
            else:
                current.origin = node.origin or outer
                replacement = visit(node, inputs) if visit else None
                new[node] = node.with_inputs(inputs) if replacement is None else replacement
    return [new[output] for output in graph.outputs]


def subgraphs(op: Primitive) -> dict[str, Graph]:
    return {field: value for field, value in vars(op).items() if isinstance(value, Graph)}


def map_subgraphs(op: Any, change: Callable[[Graph], Graph]) -> Primitive:
    """The primitive with each of its subgraphs changed."""
    found = subgraphs(op)
    return replace(op, **{field: change(graph) for field, graph in found.items()}) if found else op


@origin_restored()
def rewrite(graph: Graph, rules: Mapping[type, Sequence[Rule]]) -> Graph:
    """Apply rules, listed by the kind of primitive that they match, until none does. Equal nodes are merged.

    A rule sees a node whose operands are final. What it builds is rewritten in turn, so rules must make progress.
    """
    final: dict[Value, Value] = {value: value for value in graph.inputs}
    merged: dict[_Key, Value] = {}
    # An entry with a replacement waits under that replacement's new nodes, and then takes on its final form.
    stack: list[tuple[Value, tuple[_Key, Value] | None]] = [(node, None) for node in reversed(graph.nodes)]
    while stack:
        node, replaced = stack.pop()
        if replaced:
            final[node] = merged[replaced[0]] = final[replaced[1]]
            continue
        key = (node.op, tuple([final[operand] for operand in node.inputs]))
        if key in merged and node.op.pure:
            final[node] = merged[key]
            continue
        rebuilt = node.with_inputs(key[1])
        for rule in rules.get(type(node.op), ()):
            current.origin = node.origin
            replacement = rule(rebuilt)
            if replacement is not None:
                stack.append((node, (key, replacement)))
                stack.extend((fresh, None) for fresh in reversed(postorder([replacement], final)))
                break
        else:
            final[node] = final[rebuilt] = merged[key] = rebuilt
    return Graph(graph.inputs, [final[output] for output in graph.outputs])


def has_dtype(graph: Graph, matches: Callable[[np.dtype], bool]) -> bool:
    """Whether any value has such a dtype, in the graph or in its subgraphs."""
    return any(
        any(has_dtype(inner, matches) for inner in subgraphs(x.op).values()) if x.is_tuple else matches(x.dtype)
        for x in (*graph.inputs, *graph.nodes)
    )
