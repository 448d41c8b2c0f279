"""Checking a graph, and printing one."""

from __future__ import annotations

import textwrap

from regluon.ir.dims import formula
from regluon.ir.graph import Graph, GraphError, Input, Primitive, TensorType
from regluon.ir.rewrite import subgraphs


def verify(graph: Graph) -> None:
    """Raise GraphError unless the graph is closed and every node has the type that its primitive gives it."""
    if len(set(graph.inputs)) != len(graph.inputs):
        raise GraphError("an input is listed twice")
    for node in graph.nodes:
        if isinstance(node.op, Input):
            raise GraphError(f"{node} is used, but is not an input of the graph")
        expected = node.op.infer(*[operand.type for operand in node.inputs])
        if expected != node.type:
            raise GraphError(f"{node} should have type {expected}")
        for inner in subgraphs(node.op).values():
            verify(inner)
    if any(output.is_tuple for output in graph.outputs):
        raise GraphError("an output is not a tensor")


def _type_text(result: TensorType | list[TensorType]) -> str:
    if isinstance(result, list):
        return f"({', '.join(map(_type_text, result))})"
    return f"{result.dtype}[{', '.join(map(formula, result.shape))}]"


def _op_text(op: Primitive) -> str:
    return op.name if subgraphs(op) else repr(op)


def show(graph: Graph) -> str:
    """The graph as stable text, a node to a line."""
    names = {value: f"%{index}" for index, value in enumerate((*graph.inputs, *graph.nodes))}
    lines = [f"input {names[value]}: {_type_text(value.type)}" for value in graph.inputs]
    for node in graph.nodes:
        operands = " ".join(names[operand] for operand in node.inputs)
        lines.append(f"{names[node]}: {_type_text(node.type)} = {_op_text(node.op)} {operands}".rstrip())
        lines.extend(textwrap.indent(show(inner), "    ") for inner in subgraphs(node.op).values())
    return "\n".join([*lines, "return " + " ".join(names[output] for output in graph.outputs)])
