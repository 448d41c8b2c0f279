"""Lowering a source graph to the engine's primitives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from mxnet._graph.node import Node, SourceGraph, blaming
from mxnet._graph.shapes import ShapeInference, is_open, is_whole, with_shape
from mxnet._graph.typing_rules import Type, output_types
from mxnet.base import MXNetError
from regluon import primitives as P
from regluon.ir import Origin, Scope, Value
from regluon.ir.origin import current, origin_restored

if TYPE_CHECKING:
    from mxnet._ops.schema import Operator

T = TypeVar("T")


def lower(graph: SourceGraph, inputs: Sequence[Value], scope: Scope) -> list[Value]:
    """The values of a graph's heads, given those of its variables."""
    results = _walk(graph, inputs, [x.type for x in inputs], lambda op, values: op.apply(values, scope))
    heads = [results[node][i] for node, i in graph.heads]
    if not graph.prescribes_gradient:
        return heads
    losses = ([results[node][i] for node, i in entries] for entries in graph.losses_behind_heads)
    return list(map(_reaching, heads, losses))


def _reaching(head: Value, losses: Sequence[Value]) -> Value:
    """`head`, whose backward pass visits `losses` even where all that lies between them has no gradient."""

    def gradient(grad: Value, out: Value, head: Value, *losses: Value) -> list[Value]:
        return [grad, *map(P.zeros_like, losses)]

    return P.custom_vjp(head, [head, *losses], gradient) if losses else head


def head_types(graph: SourceGraph, inputs: Sequence[Type]) -> list[Type]:
    """The types that `lower` would give. Repeated layers are lowered only once."""

    def apply(op: Operator, types: list[Type]) -> Sequence[Type]:
        return output_types(op, tuple(shape for shape, _ in types), tuple(dtype for _, dtype in types))

    results = _walk(graph, inputs, inputs, apply)
    return [results[node][i] for node, i in graph.heads]


@origin_restored()
def _walk(
    graph: SourceGraph, inputs: Sequence[T], types: Sequence[Type], apply: Callable[[Operator, list[T]], Sequence[T]]
) -> dict[Node, Sequence[T]]:
    if len(inputs) != len(graph.variables):
        raise MXNetError(f"the graph has {len(graph.variables)} inputs, but was given {len(inputs)}")
    results: dict[Node, Sequence[T]] = {variable: (given,) for variable, given in zip(graph.variables, inputs)}
    inference = None
    for node in graph.nodes:
        op = node.op
        if op is None:
            continue
        if not node.inputs and is_open(node):
            # Only these nodes need inference, so most graphs are lowered without it.
            inference = inference or ShapeInference(graph, [shape for shape, _ in types], (), [d for _, d in types])
            if is_whole(shape := inference.shapes[node, 0]):
                op = with_shape(op, shape)
        current.origin = Origin(node.name, node.line)
        try:
            results[node] = apply(op, [results[source][i] for source, i in node.inputs])
        except MXNetError as error:
            raise blaming(node, error) from error.__cause__
    return results
