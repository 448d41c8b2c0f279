"""The passes that prepare a graph for XLA, which does its own fusion and planning."""

from __future__ import annotations

from regluon import settings
from regluon.ir import Graph, Value, transform
from regluon.primitives.elementwise import cast
from regluon.primitives.host import Host
from regluon.primitives.pooling import PoolWinner, Unpool
from regluon.primitives.procedures import Procedure
from regluon.transforms.layout import sink_transposes
from regluon.transforms.pipeline import expand_composites, nested, optimize_for_any_device, run_passes
from regluon.transforms.subsampling import subsample_early
from regluon.xla.procedures import in_primitives


def optimize(graph: Graph) -> Graph:
    """Tensor cores want channels last, so what is saved between the passes is stored that way."""
    graph = optimize_for_any_device(graph)
    if settings.enabled("simplify"):
        graph = run_passes(graph, nested(sink_transposes), nested(subsample_early))
    return run_passes(graph, nested(expand_unpooling))


def make_translatable(graph: Graph) -> Graph:
    """The least that a graph of fixed sizes needs, whether or not it has been optimised."""
    return run_passes(graph, nested(avoid_host_steps), nested(expand_composites), nested(expand_unpooling))


def avoid_host_steps(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        if isinstance(node.op, Procedure) and all(x.size for x in operands):
            return in_primitives(node.op, operands)
        if not isinstance(node.op, Host) or not node.op.on_device or not all(x.size for x in operands):
            return None
        results = node.op.on_device(node.op.types, *operands)
        return [cast(x, dtype) for x, (_, dtype) in zip(results, node.op.types)]

    return transform(graph, visit)


def expand_unpooling(graph: Graph) -> Graph:
    return transform(graph, lambda node, xs: node.op.expand(*xs) if isinstance(node.op, PoolWinner | Unpool) else None)
