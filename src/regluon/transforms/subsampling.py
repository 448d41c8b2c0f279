"""Computing only the pixels that a strided 1 by 1 convolution reads.

In a residual network that shrinks its image that way, three quarters of the block before are otherwise thrown away.
"""

from __future__ import annotations

from dataclasses import replace

from regluon.ir import Graph, Value, same, transform
from regluon.primitives.convolution import Conv
from regluon.primitives.elementwise import Elementwise

Strides = tuple[int, ...]


def subsample_early(graph: Graph) -> Graph:
    """Moves such strides back through pointwise work, into the convolutions that come before. Channels must be last."""
    needed_at: dict[Value, Strides] = {}
    """The values that are needed only at these strides."""
    outputs = set(graph.outputs)

    def strides_read(user: Value, operand: Value) -> Strides | None:
        if isinstance(user.op, Conv) and _is_pointwise(user.op, user.inputs[1]) and operand is not user.inputs[1]:
            return user.op.geometry.strides if _is_strided(user.op) else needed_at.get(user)
        return needed_at.get(user) if isinstance(user.op, Elementwise) else None

    for node in reversed(graph.nodes):
        can_skip = isinstance(node.op, Elementwise) or (isinstance(node.op, Conv) and not _is_strided(node.op))
        if can_skip and node not in outputs:
            wanted = {strides_read(user, node) for user in graph.users[node]}
            if len(wanted) == 1 and (strides := wanted.pop()):
                needed_at[node] = strides

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        op, strides = node.op, needed_at.get(node)
        if isinstance(op, Conv) and node.inputs[0] in needed_at:  # Its input has only those pixels now.
            return _with_strides(op, (1,) * op.geometry.rank)(*operands)
        if strides is None:
            return None
        if isinstance(op, Conv):
            return _with_strides(op, strides)(*operands)
        pixels = slice(None), *(slice(None, None, stride) for stride in strides)
        return op(*[new if old in needed_at else new[pixels] for old, new in zip(node.inputs, operands)])

    return transform(graph, visit) if needed_at else graph


def _is_pointwise(conv: Conv, w: Value) -> bool:
    return all(same(taps, 1) for taps in w.shape[:-2]) and not any(map(any, conv.geometry.padding))


def _is_strided(conv: Conv) -> bool:
    return max(conv.geometry.strides) > 1


def _with_strides(conv: Conv, strides: Strides) -> Conv:
    return replace(conv, geometry=replace(conv.geometry, strides=strides))
