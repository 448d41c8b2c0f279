"""Channels-last layout. Transposes are moved toward the outputs until they meet their inverses.

Convolution and pooling take channels last, so a front end wraps them in transposes. Moving those past everything in
between leaves each array stored in the order that its producer and its consumers both want.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from regluon import primitives as P
from regluon.ir import Graph, Shape, Value, hint, same, transform
from regluon.primitives.assembly import Concat, Pad
from regluon.primitives.constants import Full
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.indexing import Gather
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose, inverse, permute
from regluon.transforms.simplify import NARROW


def sink_transposes(graph: Graph) -> Graph:
    return transform(graph, _sink)


def _transposed(x: Value, axes: Sequence[int]) -> Value:
    if isinstance(x.op, Transpose):
        return P.transpose(x.inputs[0], permute(x.op.axes, axes))
    return P.transpose(x, axes)


def _leading_order(operands: Sequence[Value]) -> tuple[int, ...] | None:
    """The transposition of the first transposed operand, unless that merely repeats while another operand does not."""
    for operand in operands:
        if isinstance(operand.op, Transpose) and not isinstance(operand.inputs[0].op, Broadcast):
            return operand.op.axes
    varied = [operand for operand in operands if not isinstance(operand.op, Full)]
    orders = {operand.op.axes if isinstance(operand.op, Transpose) else None for operand in varied}
    return orders.pop() if len(orders) == 1 else None


def _sink(node: Value, operands: tuple[Value, ...]) -> Value | None:
    op = node.op
    if isinstance(op, Transpose):
        return _transposed(operands[0], op.axes)
    if isinstance(op, Gather):
        return _gathered_pixels(op, *operands)
    if not isinstance(op, Elementwise | Reduce | Concat | Pad | Slice | Broadcast | Reshape):
        return None
    axes = _leading_order(operands)
    if axes is None:
        return None
    back = inverse(axes)
    stored = [_transposed(operand, back) for operand in operands]
    match op:
        case Reshape(shape):
            return _reshaped(stored[0], axes, shape)
        case Reduce(combine, reduced):
            op = Reduce(combine, tuple(sorted(permute(axes, reduced))))
        case Concat(axis):
            op = Concat(axes[axis])
        case Pad():
            op = op.permuted(back)
        case Slice(starts, steps, shape):
            op = Slice(permute(starts, back), permute(steps, back), permute(shape, back))
        case Broadcast(shape):
            op = Broadcast(permute(shape, back))
    return P.transpose(op(*stored), axes)


def _gathered_pixels(op: Gather, source: Value, indices: Value) -> Value | None:
    """Resizing takes all of a pixel's channels together, which are whole vectors where channels are stored last."""
    if not isinstance(source.op, Transpose) or source.ndim < 4 or source.op.axes[1] != source.ndim - 1:
        return None
    if op.axis == 1 or not same(indices.shape[1], 1) or hint(source.shape[1]) < NARROW:
        return None
    axes = source.op.axes
    return P.transpose(Gather(axes[op.axis])(source.inputs[0], _transposed(indices, inverse(axes))), axes)


def _reshaped(stored: Value, axes: tuple[int, ...], shape: Shape) -> Value | None:
    """Reshape first, if the axes that the reshape merges are neighbours in storage too."""
    sources = [axis for axis in axes if not same(stored.shape[axis], 1)]
    ranks = {axis: rank for rank, axis in enumerate(sorted(sources))}
    # Each block pairs source axes, by their rank in storage, with the target axes that hold the same elements.
    blocks: list[tuple[list[int], list[int]]] = []
    remaining, have, need = iter(sources), 1, 1
    for target, dim in enumerate(shape):
        if not blocks or (same(have, need) and not same(dim, 1) and blocks[-1][0]):
            blocks.append(([], []))
        blocks[-1][1].append(target)
        need *= dim
        while hint(have) < hint(need) and (axis := next(remaining, None)) is not None:
            blocks[-1][0].append(ranks[axis])
            have *= stored.shape[axis]
    if not sources or next(remaining, None) is not None or not same(have, need) or hint(need) == 0:
        return None
    if any(b != a + 1 for merged, _ in blocks for a, b in itertools.pairwise(merged)):
        return None
    order = [target for _, targets in sorted(blocks) for target in targets]
    return P.transpose(P.reshape(stored, permute(shape, order)), inverse(order))
