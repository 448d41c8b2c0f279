"""Making nodes: parsing their attributes, and supplying the variables that were left out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from mxnet._graph.node import Entry, Node, is_annotation
from mxnet._ops.schema import Operator, lookup
from mxnet._support.types import Attributes
from mxnet._support.user_code import Line
from mxnet.base import MXNetError


def parse_operator(kind: type[Operator], attrs: Attributes) -> Operator:
    """The operator that attributes describe. One that has no attributes of its own treats all as annotations."""
    return kind(**{key: value for key, value in attrs.items() if not is_annotation(key)})


def new_node(op_name: str, name: str, attrs: Mapping[str, str], inputs: Sequence[Entry], **held: object) -> Node:
    """A node as a symbol file would describe it. `held` is what is no text, such as its subgraphs."""
    return Node(parse_operator(lookup(op_name), {**attrs, **held}), name, attrs, inputs)


def make_node(
    op: Operator, name: str, attrs: Mapping[str, str], given: Sequence[Entry | None], line: Line | None = None
) -> Node:
    """A node in which each missing input is a new variable, named after the node and that input."""
    names = op.input_names()
    if len(given) > len(names):
        raise MXNetError(f"{op.name} takes {len(names)} inputs ({', '.join(names)}), but {name!r} has {len(given)}")
    inputs = []
    for slot, input_name in enumerate(names):
        entry = given[slot] if slot < len(given) else None
        if entry is None:
            entry = Node(None, f"{name}_{input_name}" if name else input_name, attrs), 0
        source = entry[0]
        if source.op is None and input_name in op.variable_attributes:
            # Only annotations change, so graphs that already hold this variable compute what they did.
            source.attrs = {**op.variable_attributes[input_name], **source.attrs}
        inputs.append(entry)
    return Node(op, name, attrs, inputs, line)
