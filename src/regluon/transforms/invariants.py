"""Taking out the work that does not change from one run of a graph to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from regluon.ir import Expr, Graph, Value, inline, placeholder
from regluon.ir.rewrite import subgraphs
from regluon.primitives.control import Scan
from regluon.primitives.host import Check, Host
from regluon.primitives.views import viewed


def has_fixed_size(node: Value) -> bool:
    """Such a node may be computed once for all sizes."""
    types = node.type if node.is_tuple else [node.type]
    dims = [dim for result in types for dim in result.shape]
    for attribute in vars(node.op).values():
        dims.extend(attribute if isinstance(attribute, tuple) else [attribute])
    return not any(isinstance(dim, Expr | Graph) for dim in dims)


def cannot_raise(node: Value) -> bool:
    """Such a node may be computed ahead of a loop that never runs."""
    return not isinstance(node.op, Check | Host) and not subgraphs(node.op)


def invariant_values(graph: Graph, inputs: Iterable[Value], may_move: Callable[[Value], bool]) -> set[Value]:
    """What depends on nothing but `inputs`, through nodes that may move."""
    invariant = set(inputs)
    for node in graph.nodes:
        if invariant.issuperset(node.inputs) and node.op.pure and may_move(node):
            invariant.add(node)
    return invariant


def split_invariant(
    graph: Graph, inputs: Iterable[Value], may_move: Callable[[Value], bool]
) -> tuple[list[Value], Graph]:
    """The invariant values worth computing ahead, and a graph that takes them after the inputs of this one."""
    invariant = invariant_values(graph, inputs, may_move)
    read = (viewed(x) for node in graph.thrifty_order if node not in invariant for x in node.inputs)
    ahead = list(dict.fromkeys(value for value in read if value.inputs and value in invariant))
    if not ahead:
        return [], graph
    rest = [*graph.inputs, *(placeholder(*value.type) for value in ahead)]
    return ahead, Graph(rest, inline(Graph([*graph.inputs, *ahead], graph.outputs), rest))


def hoist_invariants(loop: Scan, operands: tuple[Value, ...]) -> tuple[Value, ...]:
    """The loop's results, with what depends on captured values alone computed once, before it."""
    first = loop.carries + loop.sequences
    ahead, body = split_invariant(loop.body, loop.body.inputs[first:], cannot_raise)
    computed = inline(Graph(loop.body.inputs[first:], ahead), operands[first:])
    return replace(loop, body=body)(*operands, *computed)
