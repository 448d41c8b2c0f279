"""Putting the casts of mixed precision into source graphs, and taking them out."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import declared_dtype
from mxnet._ops.attributes import spell
from mxnet._ops.precision import Policy, Rule, cast_to, converted
from mxnet._ops.schema import FLOAT32, Operator
from mxnet._sparse.rules import makes_sparse
from mxnet.base import flag_of


def _is_cast(node: Node) -> bool:
    return node.op is not None and node.op.name in ("amp_cast", "amp_multicast")


def with_casts(node: Node, policy: Policy, rule: Rule | None = None) -> Node:
    """The node with the casts that the policy wants before it. They suit inputs of any dtype."""
    if any(_is_sparse(source) for source, _ in node.inputs):  # A cast would make it dense.
        return node
    # A loop's states keep one dtype from step to step, and so must the two results of a branch.
    node = _map_bodies(node, lambda body: SourceGraph(_cast_output(head, FLOAT32) for head in body.heads))
    assert node.op is not None
    conversions = policy.conversions(node.op, rule)
    names = iter([f"{node.name}_{node.op.input_names()[slots[0]]}_{op.name}" for op, slots in conversions])
    inputs = converted(node.inputs, conversions, lambda op, given: _node(op, next(names), given, node).outputs)
    return node.copy(inputs) if conversions else node


def add_casts(graph: SourceGraph, policy: Policy, excluded: Container[str] = ()) -> SourceGraph:
    """Apply a policy to a whole graph. The nodes that are `excluded` by name get float32."""

    def visit(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if node.op is None:
            return None
        node = _map_bodies(node.copy(inputs), lambda body: add_casts(body, policy, excluded))
        return with_casts(node, policy, Rule.FLOAT32 if node.name in excluded else None).outputs

    return graph.rewrite(visit)


def remove_casts(graph: SourceGraph) -> SourceGraph:
    def visit(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if _is_cast(node):
            return inputs
        return _map_bodies(node.copy(inputs), remove_casts).outputs if _has_bodies(node) else None

    return graph.rewrite(visit)


def convert(
    graph: SourceGraph,
    policy: Policy,
    excluded: Container[str],
    known: Mapping[str, np.dtype],
    data: Container[str],
    may_narrow: Container[str],
) -> SourceGraph:
    """A graph in mixed precision whose outputs keep their dtypes, with no cast that would do nothing.

    Its variables declare their dtypes, which are `known` or else inferred, except for those that are `data`. One that
    `may_narrow` takes the narrow type if it is only ever cast to that.
    """
    graph = remove_casts(graph)
    given = [known.get(x.name) or declared_dtype(x) for x in graph.variables]
    variable_types, head_types = infer_dtypes(graph, given, complete=True)
    dtypes = {x.name: dtype or FLOAT32 for x, dtype in zip(graph.variables, variable_types)}
    heads = zip(add_casts(graph, policy, excluded).heads, head_types)
    graph = SourceGraph(_cast_output(head, dtype or FLOAT32) for head, dtype in heads)

    narrowing = cast_to(policy.dtype)
    read_wide = {source for node in graph.nodes if node.op != narrowing for source, _ in node.inputs}
    for variable in graph.variables:
        if variable.name in may_narrow and variable not in read_wide and dtypes[variable.name] == FLOAT32:
            dtypes[variable.name] = policy.dtype
    everything = SourceGraph(graph.internals)
    types = dict(zip(everything.heads, infer_dtypes(everything, [dtypes[x.name] for x in everything.variables])[1]))

    def visit(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if node.op is None and node.name not in data:
            return Node(None, node.name, {**node.attrs, "__dtype__": str(flag_of(dtypes[node.name]))}).outputs
        is_idle = _is_cast(node) and all(types[a] == types[b] for a, b in zip(node.inputs, node.outputs))
        return inputs if is_idle else None

    return graph.rewrite(visit)


def _node(op: Operator, name: str, inputs: Sequence[Entry], beside: Node) -> Node:
    return Node(op, name, {key: spell(value) for key, value in op.attributes().items()}, inputs, beside.line)


def _cast_output(entry: Entry, dtype: np.dtype) -> Entry:
    source, index = entry
    return _node(cast_to(dtype), f"{source.output_name(index)}_amp_cast_{dtype}", [entry], source), 0


def _is_sparse(node: Node) -> bool:
    return makes_sparse(node.op) if node.op else node.attrs.get("__storage_type__", "0") not in ("0", "-1")


def _has_bodies(node: Node) -> bool:
    """Whether it is a loop or a branch."""
    return hasattr(node.op, "bindings")


def _map_bodies(node: Node, change: Callable[[SourceGraph], SourceGraph]) -> Node:
    if node.op is None or not _has_bodies(node):
        return node
    attributes = node.op.attributes()
    op = type(node.op)(**attributes | {"subgraphs": map(change, attributes["subgraphs"])})
    return Node(op, node.name, node.attrs, node.inputs, node.line)
