"""The source graph: operators and variables as the user wrote them. Rewriting one makes another."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING

from mxnet._support.user_code import Line
from mxnet.base import MXNetError
from regluon.ir import Origin
from regluon.ir.graph import postorder

if TYPE_CHECKING:
    from mxnet._ops.schema import Operator

next_serial = itertools.count().__next__
"""A number above the `serial` of every node made so far."""

HINTS = ("lr_mult", "wd_mult", "ctx_group", "force_mirroring", "mirror_stage")
"""Annotations that may be spelled without the double underscores that they are stored with."""

WEIGHT_INPUTS = frozenset(
    {"weight", "bias", "gamma", "beta", "parameters", "min_weight", "max_weight", "min_bias", "max_bias"}
)


class Node:
    """An operator applied to entries, or a variable if `op` is None.

    `attrs` holds attributes as they were spelled, with annotations such as `__lr_mult__`. What the node computes is
    settled by `op` alone. `line` is that of the user's code that applied the operator.
    """

    __slots__ = ("attrs", "inputs", "line", "name", "op", "serial")

    def __init__(
        self,
        op: Operator | None,
        name: str,
        attrs: Mapping[str, str],
        inputs: Iterable[Entry] = (),
        line: Line | None = None,
    ) -> None:
        self.op = op
        self.name = name
        self.attrs = attrs
        self.inputs = tuple(inputs)
        self.line = line
        self.serial = next_serial()

    def copy(self, inputs: Iterable[Entry]) -> Node:
        """A new node that applies the same operator to `inputs`."""
        return Node(self.op, self.name, self.attrs, inputs, self.line)

    @property
    def outputs(self) -> list[Entry]:
        return [(self, i) for i in range(len(self.op.output_names()) if self.op else 1)]

    def output_name(self, index: int) -> str:
        return f"{self.name}_{self.op.output_names()[index]}" if self.op else self.name

    def auxiliary_slots(self) -> list[int]:
        """The positions of the inputs that this node keeps state in."""
        if self.op is None or not (auxiliary := self.op.auxiliary):
            return []
        return [i for i, name in enumerate(self.op.input_names()) if name in auxiliary]

    def __repr__(self) -> str:
        return f"<{self.op.name if self.op else 'variable'} {self.name}>"


Entry = tuple[Node, int]
"""One output of a node."""
_node_of = itemgetter(0)


def blaming(node: Node, error: MXNetError) -> MXNetError:
    """The error, with the node's name, the user's line, and the variables that its data is computed from."""
    message = Origin(node.name, node.line).blame(error)
    if names := [repr(variable.name) for variable in _data_sources(node)]:
        message += f"\n  its data comes from {', '.join(names[:4])}{' and others' * (len(names) > 4)}"
    return MXNetError(message)


def _data_sources(node: Node) -> list[Node]:
    """The variables behind a node, apart from the weights of layers."""
    reached = {node}
    graph = SourceGraph([(node, 0)])
    for reader in reversed(graph.nodes):
        if reader.op and reader in reached:
            named = zip(reader.op.input_names(), reader.inputs)
            reached.update(source for name, (source, _) in named if name not in (*WEIGHT_INPUTS, *reader.op.auxiliary))
    return [variable for variable in graph.variables if variable in reached]


def is_annotation(key: str) -> bool:
    return len(key) > 4 and key.startswith("__") and key.endswith("__")


def stored_key(key: str) -> str:
    return f"__{key}__" if key in HINTS else key


class SourceGraph:
    """Some entries, and everything that they are computed from."""

    def __init__(self, heads: Iterable[Entry]) -> None:
        self.heads = tuple(heads)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """Depth first, each after its inputs. This order fixes the order of a symbol's arguments."""
        return tuple(postorder(map(_node_of, self.heads), (), lambda node: map(_node_of, node.inputs)))

    @cached_property
    def variables(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op is None)

    @cached_property
    def auxiliary(self) -> frozenset[Node]:
        """The variables that some operator keeps state in."""
        sources = (node.inputs[slot][0] for node in self.nodes for slot in node.auxiliary_slots())
        return frozenset(source for source in sources if source.op is None)

    @property
    def arguments(self) -> tuple[Node, ...]:
        return tuple(node for node in self.variables if node not in self.auxiliary)

    @property
    def states(self) -> tuple[Node, ...]:
        return tuple(node for node in self.variables if node in self.auxiliary)

    @cached_property
    def internals(self) -> tuple[Entry, ...]:
        return tuple(entry for node in self.nodes for entry in node.outputs)

    @cached_property
    def readers(self) -> Mapping[Entry, Sequence[Node | None]]:
        """The nodes that read each entry, once for each use. None stands for its use as a head."""
        found: dict[Entry, list[Node | None]] = {entry: [] for entry in self.internals}
        for reader, entries in (*((node, node.inputs) for node in self.nodes), (None, self.heads)):
            for entry in entries:
                found[entry].append(reader)
        return found

    @cached_property
    def prescribes_gradient(self) -> bool:
        """Whether the graph holds a loss layer, or another operator that needs no gradient to give one."""
        return any(node.op and node.op.prescribes_gradient for node in self.nodes)

    @cached_property
    def losses_behind_heads(self) -> tuple[tuple[Entry, ...], ...]:
        """For each head, the outputs of such operators that it is computed from."""
        behind: dict[Node, frozenset[Entry]] = {}
        for node in self.nodes:
            direct = (entry for entry in node.inputs if entry[0].op and entry[0].op.prescribes_gradient)
            behind[node] = frozenset(direct).union(*(behind[source] for source, _ in node.inputs))
        return tuple(tuple(sorted(behind[node], key=lambda e: (e[0].serial, e[1]))) for node, _ in self.heads)

    def rewrite(self, rule: Callable[[Node, tuple[Entry, ...]], Sequence[Entry] | None]) -> SourceGraph:
        """Offer `rule` each node with its rewritten inputs. It returns the outputs' stand-ins, or None to keep it."""
        new: dict[Node, Sequence[Entry]] = {}
        for node in self.nodes:
            inputs = tuple(new[source][i] for source, i in node.inputs)
            outputs = rule(node, inputs)
            new[node] = with_inputs(node, inputs).outputs if outputs is None else outputs
        return SourceGraph(new[node][i] for node, i in self.heads)

    def applied_to(self, inputs: Sequence[Entry]) -> SourceGraph:
        """This graph with `inputs` in place of its variables. Operators are copied, so random ones draw anew."""
        given = dict(zip(self.variables, inputs))
        return self.rewrite(lambda node, new: node.copy(new).outputs if node.op else [given[node]])


def with_inputs(node: Node, inputs: tuple[Entry, ...]) -> Node:
    return node if inputs == node.inputs else node.copy(inputs)


def cut_out(nodes: Sequence[Node], heads: Sequence[Entry]) -> tuple[SourceGraph, list[Entry]]:
    """Copy some nodes, given in order, as a graph of their own. Also returns the entry behind each of its variables."""
    copies: dict[Node, Node] = {}
    variables: dict[Entry, Node] = {}
    names: Counter[str] = Counter()

    def inside(entry: Entry) -> Entry:
        source, index = entry
        if source in copies:
            return copies[source], index
        if entry not in variables:
            name = source.output_name(index)
            unique = f"{name}#{names[name]}" if names[name] else name
            names[name] += 1
            variables[entry] = Node(None, unique, {} if source.op else source.attrs)
        return variables[entry], 0

    for node in nodes:
        copies[node] = node.copy(map(inside, node.inputs))
    graph = SourceGraph(map(inside, heads))
    origin = {variable: entry for entry, variable in variables.items()}
    return graph, [origin[variable] for variable in graph.variables]
