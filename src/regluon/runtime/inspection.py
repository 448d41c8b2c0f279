"""What a cached graph compiled to, as plain data for tools that show it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from regluon.backend import PlanView
from regluon.ir import Value
from regluon.ir.rewrite import subgraphs
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.matmul import MatMul
from regluon.runtime.cached_graph import CachedGraph
from regluon.runtime.storage import Tensor


def view_plan(graph: CachedGraph, data: Sequence[Tensor], parameters: Sequence[Tensor]) -> PlanView | None:
    """The plan that predicts from these inputs, or None if the graph is interpreted."""
    return graph._bind(data, parameters, False, None)[0].forward.view()


def product_flops(nodes: Iterable[Value]) -> int:
    """The additions and multiplications in matrix products and convolutions, done the direct way."""
    total = 0
    for node in nodes:
        if isinstance(node.op, MatMul):
            total += 2 * node.size * node.inputs[0].shape[-1]
        elif isinstance(node.op, Conv | ConvData):
            filtered = node if isinstance(node.op, Conv) else node.inputs[0]
            total += 2 * filtered.size * math.prod(node.inputs[1].shape[:-1])
        elif inner := subgraphs(node.op):
            total += getattr(node.op, "length", 1) * max(product_flops(graph.nodes) for graph in inner.values())
    return total
