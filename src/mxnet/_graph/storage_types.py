"""Storage types through a graph."""

from __future__ import annotations

from collections.abc import Mapping

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._sparse.rules import DENSE, ROWS, Kernel, is_row_update, kernel_for
from mxnet.base import STORAGE_TYPES, MXNetError


def declared_stypes(graph: SourceGraph, given: Mapping[str, str]) -> dict[Node, str]:
    """Each variable's storage type: the one given for its name, or else the one that it was made with."""
    flags = {str(flag): stype for flag, stype in enumerate(STORAGE_TYPES)}
    for name, stype in given.items():
        if stype not in STORAGE_TYPES:
            raise MXNetError(f"the storage type of {name!r} must be one of {', '.join(STORAGE_TYPES)}, not {stype!r}")
    return {
        node: given.get(node.name) or flags.get(node.attrs.get("__storage_type__", ""), DENSE)
        for node in graph.variables
    }


class StorageTypes:
    """What follows from the storage types of a graph's variables. The graph's subgraphs must have been inlined."""

    def __init__(self, graph: SourceGraph, variables: Mapping[Node, str]) -> None:
        self._graph = graph
        self._stypes: dict[Entry, str] = {(variable, 0): stype for variable, stype in variables.items()}
        self.kernels: dict[Node, Kernel] = {}
        """The nodes that have to run outside the dense graph."""
        for node in graph.nodes:
            if node.op is None:
                continue
            stypes = [self.of(entry) for entry in node.inputs]
            if kernel := Kernel(stypes[0], None) if is_row_update(node.op, stypes) else kernel_for(node.op, stypes):
                self.kernels[node], self._stypes[node, 0] = kernel, kernel.stype

    def of(self, entry: Entry) -> str:
        return self._stypes.get(entry, DENSE)

    def of_gradients(self) -> dict[Node, str]:
        """A variable's gradient is row_sparse if every one of its readers makes it so."""
        dense = {node for node, _ in self._graph.heads}
        for node in self._graph.nodes:
            sparse = self.kernels[node].row_gradient if node in self.kernels else None
            dense.update(source for position, (source, _) in enumerate(node.inputs) if position != sparse)
        return {variable: DENSE if variable in dense else ROWS for variable in self._graph.variables}
