"""Applying an operator to symbols."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from mxnet import attribute
from mxnet import name as naming
from mxnet._graph.construct import make_node, parse_operator
from mxnet._graph.mixed_precision import with_casts
from mxnet._graph.node import Entry, Node, SourceGraph, is_annotation, stored_key
from mxnet._ops.attributes import spell
from mxnet._ops.precision import automatic
from mxnet._ops.schema import Operator
from mxnet._support.types import Attributes
from mxnet._support.user_code import user_line
from mxnet.base import MXNetError


def annotations_for(attr: Mapping[str, str] | None) -> dict[str, str]:
    """A new node's attributes from `attr` and from the current AttrScope. They may hold an initializer."""
    return {stored_key(key): _text(value) for key, value in attribute.current().get(attr).items()}


def _text(value: object) -> str:
    return value.dumps() if hasattr(value, "dumps") and not isinstance(value, np.ndarray | np.generic) else spell(value)


def only_entry(graph: SourceGraph, role: str) -> Entry:
    if len(graph.heads) != 1:
        raise MXNetError(f"{role} must be a symbol with one output, but has {len(graph.heads)}; index it to pick one")
    return graph.heads[0]


def apply_operator(
    kind: type[Operator],
    inputs: Sequence[SourceGraph | None],
    named_inputs: Mapping[str, SourceGraph],
    attributes: Attributes,
    name: str | None,
    hint: str,
    attr: Mapping[str, str] | None,
) -> Node:
    given = annotations_for(attr) | {stored_key(key): value for key, value in attributes.items()}
    if not kind.schema():
        given = {key: value for key, value in given.items() if value is not None}
    op = parse_operator(kind, given)
    names = op.input_names()
    if not kind.variadic:  # A gap left for an input that these attributes rule out is no gap.
        slots = (*kind.inputs, *[""] * len(inputs))
        inputs = [graph for slot, graph in zip(slots, inputs) if graph is not None or slot in names]
    graphs = [*inputs, *[None] * (len(names) - len(inputs))]
    for key, graph in named_inputs.items() if names else ():  # As in MXNet, a creator ignores symbols passed by name.
        if key not in names or graphs[names.index(key)] is not None:
            raise MXNetError(f"{op.name} has no open input {key!r}; its inputs are: {', '.join(names)}")
        graphs[names.index(key)] = graph
    entries = [only_entry(graph, f"each input of {op.name}") if graph else None for graph in graphs]
    attrs = {key: text for key, value in given.items() if (text := _spelling(op, key, value)) is not None}
    node = make_node(op, naming.current().get(name, hint), attrs, entries, user_line(within_boundary=True))
    return with_casts(node, automatic.policy) if automatic.policy else node


def _spelling(op: Operator, key: str, given: object) -> str | None:
    """An attribute as MXNet's parser reads it, or None if it is not to be written."""
    if key == "subgraphs":
        return None
    if is_annotation(key):
        return spell(given)
    if key not in op.schema():  # A custom operator reads this text itself.
        return str(given)
    parsed = getattr(op, key)
    if given is None:
        return "None" if parsed is None and op.schema()[key].default is not None else None
    return spell(parsed if isinstance(parsed, np.dtype) or isinstance(given, bool | range) else given)
