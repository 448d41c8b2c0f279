"""A source graph lowered for prediction, with a record of which node made which primitives."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mxnet._graph.callable import inline_subgraphs
from mxnet._graph.lowering import lower
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._ops.creation import Zeros
from mxnet._ops.loss_layers import LabelledOutput
from regluon import primitives as P
from regluon.ir import Scope, Shape, Value
from regluon.ir.graph import postorder
from regluon.ir.rewrite import subgraphs
from regluon.primitives.host import CustomGradient, Host
from regluon.primitives.procedures import Procedure
from regluon.primitives.random import KEY

RANDOM_KEY = "random numbers"
"""The label of the host step that stands for a random key."""


class Layer(NamedTuple):
    node: Node
    outputs: list[Value]
    primitives: list[Value]


class Layers:
    """A graph to look at or export, not to run."""

    def __init__(self, graph: SourceGraph, inputs: Sequence[Value]) -> None:
        scope = Scope(False, lambda draw: P.host(RANDOM_KEY, NotImplementedError, [], ((), KEY), stateful=True))
        self.graph = graph
        self._values = dict(zip(graph.internals, lower(SourceGraph(graph.internals), inputs, scope)))
        self.outputs = [self._values[head] for head in graph.heads]
        self.overwritten = [node for node, value in zip(graph.variables, inputs) if value in scope.updates]

    def shape_of(self, variable: Node) -> Shape:
        return self._values[variable, 0].shape

    def __iter__(self) -> Iterator[Layer]:
        """Each operator, after those that it reads."""
        seen = {self._values[variable, 0] for variable in self.graph.variables}
        for node in self.graph.nodes:
            if node.op:
                outputs = [self._values[entry] for entry in node.outputs]
                primitives = postorder(outputs, seen)
                seen.update(primitives)
                yield Layer(node, outputs, primitives)


def for_prediction(graph: SourceGraph) -> SourceGraph:
    """The graph with its subgraphs inlined, and zeros for the labels of output layers, which only gradients read."""

    def drop_label(node: Node, inputs: tuple[Entry, ...]) -> list[Entry] | None:
        if not isinstance(node.op, LabelledOutput):
            return None
        zeros = Node(Zeros(), f"{node.name}_label", {})  # Its shape is left to inference.
        return node.copy((inputs[0], (zeros, 0))).outputs

    return inline_subgraphs(graph).rewrite(drop_label)


def host_steps(outputs: Iterable[Value], known: Iterable[Value] = ()) -> Iterator[Host | Procedure]:
    """The host steps and procedures on the way from `known` to `outputs`, when no gradient is wanted."""
    seen, pending = set(known), list(outputs)
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            if isinstance(value.op, Host | Procedure):
                yield value.op
            pending.extend(value.inputs[:1] if isinstance(value.op, CustomGradient) else value.inputs)
            pending.extend(output for inner in subgraphs(value.op).values() for output in inner.outputs)
