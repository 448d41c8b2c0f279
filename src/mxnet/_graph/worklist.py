"""The order in which inference visits a graph's operators."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable

from mxnet._graph.node import Entry, Node, SourceGraph, blaming
from mxnet._ops.schema import Operator
from mxnet.base import MXNetError


class Worklist:
    """Every operator once, and again whenever more is learnt about one of its inputs or outputs.

    It ends because what is known of an entry only grows.
    """

    def __init__(self, graph: SourceGraph) -> None:
        self._queue = deque((node, node.op) for node in graph.nodes if node.op)
        self._queued = {node for node, _ in self._queue}
        self._touching: dict[Entry, list[tuple[Node, Operator]]] = defaultdict(list)
        for node, op in self._queue:
            for entry in (*node.inputs, *node.outputs):
                self._touching[entry].append((node, op))

    def changed(self, entry: Entry) -> None:
        for node, op in self._touching[entry]:
            if node not in self._queued:
                self._queued.add(node)
                self._queue.append((node, op))

    def drain(self, visit: Callable[[Node, Operator], None]) -> None:
        while self._queue:
            node, op = self._queue.popleft()
            self._queued.remove(node)
            try:
                visit(node, op)
            except MXNetError as error:
                raise blaming(node, error) from error.__cause__
