"""Reverse-mode differentiation. A gradient is an ordinary graph, so it can be optimised and differentiated in turn.

This lives beside the primitives because the gradient of a loop or a branch is built from that of its body.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from regluon.dtypes import is_float
from regluon.ir import Built, Graph, GraphError, Output, Value, inline, unpack
from regluon.ir.graph import Pullback
from regluon.ir.origin import current, origin_restored
from regluon.primitives.assembly import Assembly
from regluon.primitives.host import CustomGradient
from regluon.primitives.views import View

Gradients = list[Value | None]


def active_values(graph: Graph, wanted: Sequence[bool]) -> set[Value]:
    """The values that vary with a wanted input. Comparisons carry no gradient, nor do integers made from floats."""
    active = {value for value, want in zip(graph.inputs, wanted, strict=True) if want}
    for node in graph.nodes:
        sources = [operand for operand in node.inputs if operand in active]
        if sources and (node.is_tuple or is_float(node.dtype) or _follows(node, sources)):
            active.add(node)
    return active


def _follows(integer: Value, sources: list[Value]) -> bool:
    if isinstance(integer.op, CustomGradient):
        return True
    if integer.dtype.kind == "b":
        return isinstance(integer.op, View | Assembly)
    origins = sources[0].inputs if sources[0].is_tuple else sources
    return any(not is_float(origin.dtype) for origin in origins)


def linearize(
    graph: Graph, operands: Sequence[Value], wanted: Sequence[bool]
) -> tuple[list[Value], Callable[[Sequence[Value | None]], Gradients]]:
    """Build the graph's outputs from `operands`, and return them with their pullback.

    The pullback takes a gradient or None for each output, and builds one for each input: None where it is not wanted,
    or is zero.
    """
    active = active_values(graph, wanted)
    pullbacks: dict[Value, Pullback] = {}

    def visit(node: Value, inputs: tuple[Value, ...]) -> Built | None:
        if node not in active or type(node.op) is Output:
            return None
        special = node.op.linearize(inputs, [operand in active for operand in node.inputs])
        if special:
            result, pullbacks[node] = special
        else:
            result = unpack(node.with_inputs(inputs))
            pullbacks[node] = lambda grad: node.op.vjp(grad, result, *inputs)
        return result

    @origin_restored()
    def pull_back(heads: Sequence[Value | None]) -> Gradients:
        grads: dict[Value, Any] = {}

        def accumulate(value: Value, grad: Value | None) -> None:
            if grad is None or value not in active:
                return
            if grad.type != value.type:
                raise GraphError(f"{value} cannot have a gradient of type {grad.type}")
            if isinstance(value.op, Output) and value.inputs[0] in active:
                parts, at = grads.setdefault(value.inputs[0], [None] * len(value.inputs[0].type)), value.op.index
                parts[at] = parts[at] + grad if parts[at] else grad
            else:
                grads[value] = grads[value] + grad if value in grads else grad

        for output, head in zip(graph.outputs, heads, strict=True):
            accumulate(output, head)
        # In reverse order, every reader of a node has added its share before that node's pullback runs.
        for node in reversed(graph.nodes):
            if node in grads:
                current.origin = node.origin
                for operand, grad in zip(node.inputs, pullbacks[node](grads.pop(node)), strict=True):
                    accumulate(operand, grad)
        return [grads.get(value) for value in graph.inputs]

    return inline(graph, operands, visit), pull_back
