"""Narrow products, for a device that has no instructions for them."""

from __future__ import annotations

from regluon import primitives as P
from regluon.ir import Graph, Value, transform
from regluon.primitives.convolution import Conv, ConvData, ConvFilter
from regluon.primitives.matmul import MatMul


def is_narrow_product(node: Value) -> bool:
    return isinstance(node.op, MatMul | Conv | ConvData | ConvFilter) and node.inputs[0].dtype != node.dtype


def widen_product(node: Value, operands: tuple[Value, ...]) -> Value | None:
    """The same product, of operands that have the accumulator's type."""
    return node.op(*[P.cast(x, node.dtype) for x in operands]) if is_narrow_product(node) else None


def widen_products(graph: Graph) -> Graph:
    return transform(graph, widen_product)
