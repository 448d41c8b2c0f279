"""Finding regions of selected nodes, and replacing each with something else."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from mxnet._graph.node import Entry, Node, SourceGraph, cut_out, with_inputs

Replace = Callable[[SourceGraph, Sequence[Entry]], Sequence[Entry] | None]
"""Given a region and the entries that feed its variables, the entries that stand for its heads, or None to keep it."""


def partition(graph: SourceGraph, selected: set[Node], replace: Replace) -> SourceGraph:
    """Offer `replace` each connected region of selected nodes. No path leaves a region and comes back to it."""
    groups = _groups(graph, selected)
    group_of = {node: number for number, nodes in enumerate(groups) for node in nodes}
    needed_outside = set(graph.heads)
    needed_outside.update(e for node in graph.nodes for e in node.inputs if group_of[e[0]] != group_of[node])
    new: dict[Entry, Entry] = {}
    for nodes in groups:
        if nodes[0] in selected:
            outputs = [entry for node in nodes for entry in node.outputs if entry in needed_outside]
            region, origins = cut_out(nodes, outputs)
            if (replacement := replace(region, [new[entry] for entry in origins])) is not None:
                new.update(zip(outputs, replacement))
                continue
        for node in nodes:
            new.update(zip(node.outputs, with_inputs(node, tuple(new[entry] for entry in node.inputs)).outputs))
    return SourceGraph(new[head] for head in graph.heads)


def _groups(graph: SourceGraph, selected: set[Node]) -> list[list[Node]]:
    """The regions, and each other node alone, in an order in which they can be computed."""
    # A node's level is the most times that a path to it leaves the selection. A region keeps to one level.
    level: dict[Node, int] = {}
    leader = {node: node for node in graph.nodes}

    def find(node: Node) -> Node:
        while leader[node] is not node:
            leader[node] = leader[leader[node]]
            node = leader[node]
        return node

    for node in graph.nodes:
        inside = node in selected
        level[node] = max((level[source] + (source in selected and not inside) for source, _ in node.inputs), default=0)
        for source, _ in node.inputs if inside else ():
            if source in selected and level[source] == level[node]:
                leader[find(source)] = find(node)
    groups: dict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        groups[find(node)].append(node)
    return sorted(groups.values(), key=lambda nodes: (level[nodes[0]], nodes[0] in selected))
