"""Moving work out of loops, so that a body is left with what truly depends on the step before.

What is the same at every step is computed once. A product of a sequence's rows with fixed weights becomes one large
product before the loop, and one that no later step depends on becomes one after it. A weight's gradient, which the
backward loop adds up step by step, becomes one product of two stacks. All of this runs after autodiff.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from regluon import primitives as P
from regluon.ir import Graph, Value, hint, transform
from regluon.ir.graph import postorder
from regluon.ir.rewrite import map_subgraphs, subgraphs
from regluon.primitives.control import Loop, Scan, While
from regluon.primitives.host import Check, Host
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Transpose, View
from regluon.transforms import batching
from regluon.transforms.pruning import prune
from regluon.transforms.totals import Total

MAX_STACK_BYTES = 128 << 20
"""Work stays in the loop if taking it out needs a larger stack. Steps that large are efficient as they are."""


def hoist(graph: Graph) -> Graph:
    """The graph with smaller loop bodies. What comes out of them is worth simplifying."""
    return prune(_shrink_loops(prune(graph)))


def _shrink_loops(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> Any:
        if not subgraphs(node.op):
            return None
        op = map_subgraphs(node.op, _shrink_loops)  # What leaves an inner loop may leave this one too.
        return _Motion(op, operands).results() if isinstance(op, Scan) else op(*operands)

    return transform(graph, visit) if any(subgraphs(node.op) for node in graph.nodes) else graph


class _Motion:
    """Decides which of one body's values are computed before the loop, in it, or after it."""

    def __init__(self, op: Scan, operands: Sequence[Value]) -> None:
        self.op, self.loop = op, op.open(operands)
        # A While may stop early: work on all its rows could be mostly wasted, and rows that it skips must stay zero.
        self.visits_all = not isinstance(op, While)
        self.next_of = dict(zip(self.loop.carries, self.loop.following))
        unchanged = [carry for carry in self.loop.carries if self.next_of[carry] is carry]
        self.fixed = self.loop.captured | {carry: self.loop.carries[carry] for carry in unchanged if self.visits_all}
        """The outer value of each value that is the same at every step."""
        self.stacks = dict(self.loop.sequences)
        """The outer stack of each value that has one so far."""
        self.from_products: set[Value] = set()
        """Values that follow from a batched product, which can take on their pointwise work."""
        self._find_fixed()
        if self.visits_all:
            self._batch_before()

    def _find_fixed(self) -> None:
        for node in self.op.body.nodes:
            if node.op.pure and all(x in self.fixed for x in node.inputs) and (self.visits_all or not _may_raise(node)):
                self.fixed[node] = node.with_inputs(tuple(self.fixed[x] for x in node.inputs))

    def _fits(self, values: Iterable[Value]) -> bool:
        return all(hint(self.op.length * x.size) * x.dtype.itemsize <= MAX_STACK_BYTES for x in values)

    def _is_product(self, node: Value) -> bool:
        return batching.applies_weights(node) and node.inputs[1] in self.fixed

    def _can_batch(self, node: Value) -> bool:
        return node not in self.fixed and (self._is_product(node) or batching.can_batch(node)) and self._fits([node])

    def _stack(self, value: Value) -> Value:
        if value in self.fixed:
            return P.broadcast_to(self.fixed[value], (self.op.length, *value.shape))
        return self.stacks[value]

    def _batch(self, node: Value) -> None:
        if self._is_product(node):
            rows, weights = node.inputs
            self.stacks[node] = batching.batch_product(node, self._stack(rows), self.fixed[weights])
        else:
            self.stacks[node] = batching.batch(node, [self._stack(x) for x in node.inputs])

    def _follows_product(self, node: Value) -> bool:
        return self._is_product(node) or not self.from_products.isdisjoint(node.inputs)

    def _batch_before(self) -> None:
        for node in self.op.body.nodes:
            if self._can_batch(node) and all(x in self.stacks or x in self.fixed for x in node.inputs):
                self._batch(node)
                if self._follows_product(node):
                    self.from_products.add(node)

    def _find_totals(self) -> dict[Value, Total]:
        """The carries that only add up what is cheaper to add up after the loop."""
        body = self.op.body
        found = (Total.match(body, carry, following, self.fixed) for carry, following in self.next_of.items())
        totals = [total for total in found if total and self._fits(total.factors)]
        # A plain sum, as of a bias's gradient, gains only if a product has its operand stacked anyway.
        products = [term for total in totals for term in total.terms if not isinstance(term.op, Reduce)]
        stacked = {*self.loop.sequences, *(_viewed(x) for product in products for x in product.inputs)}
        return {total.carry: total for total in totals if stacked.issuperset(map(_viewed, total.factors))}

    def _find_late(self, following: list[Value], wanted: list[Value]) -> list[Value]:
        """The values, in order, that no step depends on and that are better computed from stacks after the loop."""
        order = [node for node in postorder(wanted, self.fixed) if node not in self.stacks]
        inside = set(postorder([*following, *(node for node in order if not self._can_batch(node))]))
        late = []
        for node in order:
            if node not in inside:
                if self._follows_product(node) and self._fits(node.inputs):
                    self.from_products.add(node)
                    late.append(node)
                elif isinstance(node.op, Reshape | Transpose | Broadcast):
                    late.append(node)
        return late

    def results(self) -> list[Value]:
        old = self.loop
        totals = self._find_totals() if self.visits_all else {}
        carries = {carry: first for carry, first in old.carries.items() if carry not in totals | self.fixed}
        following = [self.next_of[carry] for carry in carries]
        factors = [x for total in totals.values() for x in total.factors]

        # Values that are ready before the loop enter it as rows or captures, unless they cost nothing to redo there.
        redone = _constant_views(self.fixed, {*old.captured, *old.carries})
        captured = {inner: outer for inner, outer in self.fixed.items() if not (inner in redone or inner.is_tuple)}
        sequences = old.sequences | {
            inner: outer
            for inner, outer in self.stacks.items()
            if inner in self.from_products and not isinstance(inner.op, View)
        }

        late, emitted = [], old.emitted
        if self.visits_all:
            late = self._find_late(following, old.emitted + factors)
            known = {*late, *self.stacks, *self.fixed}
            needed = [*old.emitted, *factors, *(x for node in late for x in node.inputs)]
            emitted = [x for x in dict.fromkeys(needed) if x not in known]

        last, stacks = Loop(carries, following, sequences, captured, emitted).run(
            type(self.op), self.op.length, self.op.reverse
        )
        if not self.visits_all:
            return last + stacks
        self.stacks.update(zip(emitted, stacks))
        for node in late:
            self._batch(node)
        final = old.carries | dict(zip(carries, last))
        for carry, total in totals.items():
            final[carry] += total.over_all_steps(self._stack, self.fixed)
        return [*final.values(), *map(self._stack, old.emitted)]


def _viewed(value: Value) -> Value:
    while isinstance(value.op, Reshape | Transpose):
        (value,) = value.inputs
    return value


def _constant_views(fixed: Iterable[Value], inputs: set[Value]) -> set[Value]:
    """Constants, broadcasts and views of those, which would only take up memory if they were computed in advance."""
    found: set[Value] = set()
    for value in fixed:
        is_constant = value not in inputs and (not value.inputs or isinstance(value.op, Broadcast))
        if is_constant or (isinstance(value.op, View) and value.inputs[0] in found):
            found.add(value)
    return found


def _may_raise(node: Value) -> bool:
    return isinstance(node.op, Check | Host) or bool(subgraphs(node.op))
