"""Doing for all the steps of a loop at once what its body does for one. A stack has a first axis for the steps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from regluon import primitives as P
from regluon.ir import Value
from regluon.primitives.assembly import Concat
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.elementwise import Elementwise
from regluon.primitives.indexing import Gather
from regluon.primitives.matmul import MatMul
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Slice, Transpose


def applies_weights(node: Value) -> bool:
    """Whether a node treats each row of its first operand alike, with weights that are its second."""
    return isinstance(node.op, Conv | ConvData) or (isinstance(node.op, MatMul) and node.inputs[1].ndim == 2)


def can_batch(node: Value) -> bool:
    return isinstance(node.op, Elementwise | Reshape | Transpose | Broadcast | Slice | Reduce | Concat | Gather)


def batch(node: Value, stacks: Sequence[Value]) -> Value:
    """The stack of a node that `can_batch`, from the stacks of its operands."""
    x, length = stacks[0], stacks[0].shape[0]
    match node.op:
        case Reshape(shape):
            return P.reshape(x, (length, *shape))
        case Broadcast(shape):
            return P.broadcast_to(x, (length, *shape))
        case Transpose(axes):
            return P.transpose(x, (0, *(axis + 1 for axis in axes)))
        case Slice(starts, steps, shape):
            return Slice((0, *starts), (1, *steps), (length, *shape))(x)
        case Reduce(combine, axes):
            return Reduce(combine, tuple(axis + 1 for axis in axes))(x)
        case Concat(axis) | Gather(axis):
            return replace(node.op, axis=axis + 1)(*stacks)
    return node.op(*stacks)


def batch_product(node: Value, stack: Value, weights: Value) -> Value:
    """The stack of a node that `applies_weights`, which are the same at every step."""
    if isinstance(node.op, MatMul):
        return node.op(stack, weights)
    return P.reshape(node.op(end_to_end(stack), weights), (stack.shape[0], *node.shape))


def end_to_end(stack: Value, axis: int = 0) -> Value:
    """Every step's value, one after another along one of its axes."""
    length, *shape = stack.shape
    shape[axis] *= length
    return P.reshape(P.moveaxis(stack, 0, axis), shape)
