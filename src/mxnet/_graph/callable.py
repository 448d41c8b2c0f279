"""A source graph made ready to call: its inputs in calling order, and the cached graphs that compute it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from mxnet._graph.lowering import lower
from mxnet._graph.node import WEIGHT_INPUTS, Entry, Node, SourceGraph, cut_out
from mxnet._graph.storage_types import StorageTypes
from mxnet._graph.subgraph import Subgraph
from mxnet._sparse.rules import makes_sparse
from regluon.ir import Scope, Value
from regluon.runtime import CachedGraph
from regluon.runtime.bounded import BoundedCache

_STORAGE_COMBINATIONS = 16
_NUMBERED_INPUT = ("Activation", "SoftmaxActivation")
"""Layers whose input MXNet's monitors show by number."""


class Stage(NamedTuple):
    """Part of a graph: a dense graph of static shapes, or one node, which may be sparse or data-dependent."""

    step: CallableGraph | Node
    inputs: Sequence[Entry]
    outputs: Sequence[Entry]


class CallableGraph:
    """A graph that takes `data`, then `parameters`. They name all of its variables, and may name others."""

    def __init__(
        self, graph: SourceGraph, data: Sequence[Node], parameters: Sequence[Node] = (), checkpoint: bool = False
    ) -> None:
        self.graph, self.checkpoint = graph, checkpoint
        self.data, self.parameters = tuple(data), tuple(parameters)
        self.inputs = self.data + self.parameters
        self.is_dynamic = any(map(_is_dynamic, graph.nodes))
        position = {variable: i for i, variable in enumerate(self.inputs)}
        order = [position[variable] for variable in graph.variables]

        def build(inputs: Sequence[Value], scope: Scope) -> list[Value]:
            return lower(graph, [inputs[i] for i in order], scope)

        self.makes_sparse = any(node.op and makes_sparse(node.op) for node in graph.nodes)
        self._stages: BoundedCache[tuple[str, ...], list[Stage]] = BoundedCache(_STORAGE_COMBINATIONS)
        self.engine = CachedGraph(build, checkpoint=checkpoint, meets=_meets(graph))
        """Unusable if the graph is dynamic or anything in it is sparse: then its `stages` are run in turn."""

    @cached_property
    def watched(self) -> CallableGraph:
        """This graph with every operator's results as further outputs, so that fusion hides none of them."""
        results = (entry for entry in self.graph.internals if entry[0].op)
        return CallableGraph(SourceGraph((*self.graph.heads, *results)), self.data, self.parameters)

    def sightings(self, inputs_too: bool, variables_too: bool) -> Iterator[tuple[str, str, Entry]]:
        """What a monitor is shown, in order: a name, an operator's name, and the entry that has the value."""
        for node in self.graph.nodes:
            if node.op is None:
                continue
            names = ("input0",) if node.op.name in _NUMBERED_INPUT else node.op.input_names()
            for name, entry in zip(names, node.inputs) if inputs_too else ():
                if variables_too and entry[0].op is None:
                    yield entry[0].name, node.op.name, entry
                yield f"{node.name}_{name}", node.op.name, entry
            for entry in node.outputs:
                yield node.output_name(entry[1]), node.op.name, entry

    @cached_property
    def flattened(self) -> SourceGraph:
        return inline_subgraphs(self.graph)

    def storage_types(self, stypes: Sequence[str]) -> StorageTypes:
        """Those of `flattened`, given those of the inputs."""
        return StorageTypes(self.flattened, dict(zip(self.inputs, stypes)))

    def stages(self, stypes: tuple[str, ...]) -> list[Stage]:
        """The steps that compute the heads of `flattened`, in order, from inputs of these storage types."""
        stages = self._stages.get(stypes)
        if stages is None:
            apart = {*self.storage_types(stypes).kernels, *filter(_is_dynamic, self.flattened.nodes)}
            stages = self._stages.put(stypes, self._stages_around(apart))
        return stages

    def _stages_around(self, apart: set[Node]) -> list[Stage]:
        graph = self.flattened
        depth: dict[Node, int] = {}  # How many of the nodes that run apart must run before each one, at most.
        readers: dict[Entry, list[Node]] = defaultdict(list)
        for node in graph.nodes:
            depth[node] = max((depth[source] + (source in apart) for source, _ in node.inputs), default=0)
            for entry in node.inputs:
                readers[entry].append(node)
        groups: dict[tuple[int, bool], list[Node]] = defaultdict(list)
        for node in graph.nodes:
            if node.op:
                if not node.inputs:  # Its shape may be inferred from its readers, so it stays with them.
                    depth[node] = min((depth[reader] for reader in readers[node, 0]), default=0)
                groups[depth[node], node in apart].append(node)

        stages, heads = [], set(graph.heads)
        parameters = {(variable, 0) for variable in self.parameters}
        for (_, runs_apart), nodes in sorted(groups.items()):
            if runs_apart or (len(nodes) == 1 and nodes[0].inputs):  # A lone operator has its eager graph already.
                stages += [Stage(node, node.inputs, node.outputs) for node in nodes]
                continue
            members = set(nodes)
            outputs = [e for node in nodes for e in node.outputs if e in heads or not members.issuperset(readers[e])]
            part, origins = cut_out(nodes, outputs)
            origin = dict(zip(part.variables, origins))
            data = [variable for variable in part.variables if origin[variable] not in parameters]
            weights = [variable for variable in part.variables if origin[variable] in parameters]
            step = CallableGraph(part, data, weights, self.checkpoint)
            stages.append(Stage(step, [origin[variable] for variable in step.inputs], outputs))
        return stages


def _meets(graph: SourceGraph) -> bool:
    operators = [node.op for node in graph.nodes if node.op]
    bodies = (body for op in operators for body in (getattr(op, "subgraph", None), *getattr(op, "subgraphs", ())))
    return any(op.meets for op in operators) or any(_meets(body) for body in bodies if body is not None)


def _is_dynamic(node: Node) -> bool:
    return node.op is not None and node.op.data_dependent


def inline_subgraphs(graph: SourceGraph) -> SourceGraph:
    """The graph with each `_CachedOp` node replaced by what it holds."""

    def expand(node: Node, inputs: tuple[Entry, ...]) -> Sequence[Entry] | None:
        if not isinstance(node.op, Subgraph):
            return None
        return inline_subgraphs(node.op.body).applied_to(inputs).heads

    return graph.rewrite(expand)


def weights_of(graph: SourceGraph) -> frozenset[Node]:
    """The variables that serve only as weights or auxiliary states, directly or through other operators."""
    graph = inline_subgraphs(graph)
    carries_data = {node for node, _ in graph.heads}
    for node in reversed(graph.nodes):
        if node.op and node in carries_data:
            names = node.op.input_names()
            carries_data.update(source for name, (source, _) in zip(names, node.inputs) if name not in WEIGHT_INPUTS)
    return frozenset(graph.variables).difference(carries_data) | graph.auxiliary
