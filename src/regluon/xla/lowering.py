"""The passes that prepare a graph for XLA, which does its own fusion and planning."""

from __future__ import annotations

import numpy as np

from regluon import primitives as P
from regluon import settings
from regluon.ir import Graph, Value, transform
from regluon.primitives.control import repeat_while
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.detection import Survivors
from regluon.primitives.elementwise import Cast, cast
from regluon.primitives.host import Host
from regluon.primitives.matmul import MatMul
from regluon.primitives.pooling import PoolWinner, Unpool
from regluon.primitives.views import View
from regluon.transforms.layout import sink_transposes
from regluon.transforms.pipeline import expand_composites, nested, optimize_for_any_device, run_passes

MOST_COMPARED_BOXES = 1 << 28
"""Suppression compares all pairs at once, so more than this many are left to the host."""


def optimize(graph: Graph) -> Graph:
    """Tensor cores want channels last, so what is saved between the passes is stored that way."""
    graph = optimize_for_any_device(graph)
    if settings.enabled("simplify"):
        graph = run_passes(graph, nested(sink_transposes))
    return run_passes(graph, nested(narrow_products), nested(expand_unpooling))


def make_translatable(graph: Graph) -> Graph:
    """The least that a graph of fixed sizes needs, whether or not it has been optimised."""
    return run_passes(graph, nested(avoid_host_steps), nested(expand_composites), nested(expand_unpooling))


def avoid_host_steps(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        if isinstance(node.op, Survivors) and 0 < operands[2].size * operands[2].shape[1] <= MOST_COMPARED_BOXES:
            return [_survivors(node.op, *operands)]
        if not isinstance(node.op, Host) or not node.op.on_device or not all(x.size for x in operands):
            return None
        results = node.op.on_device(node.op.types, *operands)
        return None if results is None else [cast(x, dtype) for x, (_, dtype) in zip(results, node.op.types)]

    return transform(graph, visit)


def _survivors(op: Survivors, planes: Value, classes: Value, competes: Value) -> Value:
    """Suppression, with all pairs compared at once.

    A box's fate depends on better ones alone, so each round settles at least one more, and most take only a few.
    """
    boxes = P.moveaxis(planes, 1, 2)
    mine, theirs = boxes[:, :, None], boxes[:, None]
    width, height = (
        P.relu(P.minimum(mine[..., at + 2], theirs[..., at + 2]) - P.maximum(mine[..., at], theirs[..., at]))
        for at in range(2)
    )
    areas, shared = (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1]), width * height
    union = P.maximum(areas[:, :, None] + areas[:, None] - shared, np.finfo(boxes.dtype).tiny)
    ranks = P.iota(boxes.shape[1])
    clashes = (
        (shared / union > op.threshold) & (ranks[:, None] > ranks) & P.equal(classes[:, :, None], classes[:, None])
    )

    def settle(kept: Value, clashes: Value, competes: Value) -> list[Value]:
        following = competes & ~P.reduce_max(clashes & kept[:, None], 2)
        return [P.reduce_max(following ^ kept), following]

    (kept,) = repeat_while(settle, [competes], [clashes, competes], int(boxes.shape[1]))
    return kept & (P.cumsum(P.cast(kept, np.int32), 1) <= op.enough) if op.enough > 0 else kept


def expand_unpooling(graph: Graph) -> Graph:
    return transform(graph, lambda node, xs: node.op.expand(*xs) if isinstance(node.op, PoolWinner | Unpool) else None)


def narrow_products(graph: Graph) -> Graph:
    """A float16 product that was widened only to sum in float32 takes its operands as they are, for tensor cores."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if not isinstance(node.op, Cast) or node.dtype != np.float16:
            return None
        views, product = _through_views(operands[0])
        if not isinstance(product.op, MatMul | Conv | ConvData | ConvFilter):
            return None
        sources = list(map(_through_views, product.inputs))
        if not all(isinstance(x.op, Cast) and x.inputs[0].dtype == np.float16 for _, x in sources):
            return None
        return _viewed_again(views, product.op(*[_viewed_again(chain, x.inputs[0]) for chain, x in sources]))

    return transform(graph, visit)


def _through_views(value: Value) -> tuple[list[View], Value]:
    views = []
    while isinstance(value.op, View):
        views.append(value.op)
        value = value.inputs[0]
    return views, value


def _viewed_again(views: list[View], value: Value) -> Value:
    for view in reversed(views):
        value = view(value)
    return value
