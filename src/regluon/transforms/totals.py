"""Recognising a carry that only adds up products, as a weight's gradient does, and finding its total in one go."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from regluon import primitives as P
from regluon.ir import Graph, Value
from regluon.ir.graph import postorder
from regluon.ir.records import record
from regluon.primitives.assembly import Concat, Pad
from regluon.primitives.convolution import ConvFilter
from regluon.primitives.indexing import ScatterAdd
from regluon.primitives.matmul import MatMul
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Reshape, Slice, Transpose
from regluon.transforms.batching import end_to_end


@record
class Total:
    """At each step, `carry` gains `increment`, which is linear in `terms`. Each of those is a sum over rows."""

    carry: Value
    increment: Value
    terms: list[Value]

    @staticmethod
    def match(body: Graph, carry: Value, following: Value, fixed: Mapping[Value, Value]) -> Total | None:
        """`fixed` has the values that are the same at every step."""
        if following.op is not P.add or body.users[carry] != [following] or body.users[following]:
            return None
        if carry in body.outputs or body.outputs.count(following) > 1:
            return None
        (increment,) = (x for x in following.inputs if x is not carry)
        sum_parts = postorder([increment], (), lambda node: () if node in fixed else _linear_in(node, fixed))
        terms = [node for node in reversed(sum_parts) if node in fixed or not _linear_in(node, fixed)]
        return Total(carry, increment, terms) if all(x not in fixed and _sums_over_rows(x) for x in terms) else None

    @property
    def factors(self) -> list[Value]:
        """The values whose stacks the total is computed from."""
        return [x for term in self.terms for x in term.inputs]

    def over_all_steps(self, stack_of: Callable[[Value], Value], fixed: Mapping[Value, Value]) -> Value:
        """The sum of the increments. They are added in another order, so rounding changes."""
        outer = {**fixed, **{term: _sum_of_steps(term, list(map(stack_of, term.inputs))) for term in self.terms}}
        for node in postorder([self.increment], outer):
            outer[node] = node.with_inputs(tuple(outer[x] for x in node.inputs))
        return outer[self.increment]


def _linear_in(node: Value, fixed: Mapping[Value, Value]) -> list[Value]:
    """The operands that may be summed before the node is applied, rather than after. Any others are fixed."""
    op = node.op
    if op is P.multiply:
        varying = [x for x in node.inputs if x not in fixed]
        return varying if len(varying) == 1 else []
    rearranges = isinstance(op, Reshape | Transpose | Slice | Concat) or (isinstance(op, Pad) and op.fill == 0)
    return list(node.inputs) if rearranges or op in (P.add, P.subtract, P.negative) else []


def _sums_over_rows(node: Value) -> bool:
    op = node.op
    is_product = isinstance(op, ConvFilter | ScatterAdd) or (isinstance(op, MatMul) and node.ndim == 2)
    return is_product or (isinstance(op, Reduce) and op.combine is P.add)


def _sum_of_steps(term: Value, stacks: list[Value]) -> Value:
    """The same operation, on the rows of all the steps together."""
    match term.op:
        case Reduce(_, axes):
            return P.reshape(P.reduce_sum(stacks[0], (0, *(axis + 1 for axis in axes)), True), term.shape)
        case ScatterAdd(axis):
            return term.op(*(end_to_end(stack, axis) for stack in stacks))
        case MatMul():
            return term.op(P.transpose(end_to_end(_swap_last_axes(stacks[0]))), end_to_end(stacks[1]))
    return term.op(*map(end_to_end, stacks))


def _swap_last_axes(stack: Value) -> Value:
    swap = Transpose((0, 2, 1))
    return stack.inputs[0] if stack.op == swap else swap(stack)
