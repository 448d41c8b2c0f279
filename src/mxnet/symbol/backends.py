"""Partitioning back ends: they pick regions of a graph and supply what computes them."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.partition import partition
from mxnet._graph.subgraph import Subgraph
from mxnet._support.types import Attributes
from mxnet.base import MXNetError
from mxnet.symbol.symbol import Symbol


class NodeInfo(NamedTuple):
    """One operator of a graph, with its parsed attributes."""

    op: str
    name: str
    attributes: Attributes


def _info(node: Node) -> NodeInfo:
    assert node.op is not None
    return NodeInfo(node.op.name, node.name, node.op.attributes())


def operators(symbol: Symbol) -> list[NodeInfo]:
    """A symbol's operators, each after those that it reads."""
    return [_info(node) for node in symbol._graph.nodes if node.op]


class Backend:
    """Subclass it, and register the subclass. One instance is made for each graph, with the caller's options."""

    def __init__(self, **options: object) -> None:
        self.options = options

    def select(self, node: NodeInfo) -> bool:
        """Whether a node may be part of a region."""
        return False

    def implement(self, region: Symbol) -> Symbol | None:
        """A symbol that computes the outputs of `region` from variables of the same names, or None to decline it."""
        return region


class _ForQuantization(Backend):
    """Joins the layers that are quantized as one or, afterwards, joins each with its requantization."""


# The first five ask MXNet for oneDNN's fusions. The engine fuses every graph anyway, so they select nothing.
_backends: dict[str, type[Backend]] = {
    **dict.fromkeys(("NONE", "default", "MKLDNN", "DNNL", "ONEDNN"), Backend),
    **dict.fromkeys(("MKLDNN_QUANTIZE", "DNNL_QUANTIZE", "ONEDNN_QUANTIZE"), _ForQuantization),
}

BackendClass = TypeVar("BackendClass", bound=type[Backend])


def register_backend(name: str) -> Callable[[BackendClass], BackendClass]:
    """A class decorator that offers a back end to `optimize_for`, `hybridize` and MXNET_SUBGRAPH_BACKEND."""

    def register(backend: BackendClass) -> BackendClass:
        if not (isinstance(backend, type) and issubclass(backend, Backend)):
            raise TypeError(f"a back end must be a subclass of mxnet.subgraph.Backend, not {backend!r}")
        _backends[name] = backend
        return backend

    return register


def partition_for(symbol: Symbol, name: str, options: Attributes) -> Symbol:
    """The symbol with one `_CachedOp` node for each region that the back end implements."""
    if name not in _backends:
        raise MXNetError(f"there is no back end {name!r}; these are registered: {', '.join(_backends)}")
    if _backends[name] is _ForQuantization:
        from mxnet._graph.fusing import fuse_conversions, fuse_layers

        return type(symbol)(fuse_conversions(fuse_layers(symbol._graph)))
    backend, numbers = _backends[name](**options), itertools.count()

    def replace(region: SourceGraph, inputs: Sequence[Entry]) -> Sequence[Entry] | None:
        implementation = backend.implement(Symbol(region))
        if implementation is None:
            return None
        if not isinstance(implementation, Symbol) or len(implementation) != len(region.heads):
            raise MXNetError(
                f"back end {name!r} must give a Symbol of {len(region.heads)} outputs for {Symbol(region)}"
            )
        offered = {variable.name: entry for variable, entry in zip(region.variables, inputs)}
        if unknown := set(implementation.list_inputs()) - offered.keys():
            raise MXNetError(f"back end {name!r} uses inputs that its region lacks: {', '.join(sorted(unknown))}")
        op = Subgraph(subgraphs=(implementation._graph,))
        return Node(op, f"{name}{next(numbers)}", {}, (offered[key] for key in op.input_names())).outputs

    graph = symbol._graph
    selected = {node for node in graph.nodes if node.op and backend.select(_info(node))}
    return type(symbol)(partition(graph, selected, replace) if selected else graph)


def partition_by_default(symbol: Symbol) -> Symbol:
    """The symbol as MXNET_SUBGRAPH_BACKEND asks that executors have it."""
    name = os.environ.get("MXNET_SUBGRAPH_BACKEND")
    if name and name not in _backends:
        warnings.warn(f"MXNET_SUBGRAPH_BACKEND names {name!r}, which is not registered; ignoring it", stacklevel=2)
    return partition_for(symbol, name, {}) if name in _backends else symbol
