"""Moving work out of loops, so that a body is left with what truly depends on the step before.

What is the same at every step is computed once. A product of a sequence's rows with fixed weights becomes one large
product before the loop, and one that no later step depends on becomes one after it. A weight's gradient, which the
backward loop adds up step by step, becomes one product of two stacks. This runs after autodiff and expansion.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from regluon import primitives as P
from regluon.ir import Graph, Input, Value, hint, transform
from regluon.ir.graph import postorder
from regluon.ir.rewrite import map_subgraphs, subgraphs
from regluon.primitives.control import Loop, Scan, While
from regluon.primitives.indexing import Gather
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Reshape, Transpose, View
from regluon.transforms import batching
from regluon.transforms.invariants import cannot_raise
from regluon.transforms.pruning import prune
from regluon.transforms.totals import Total

MAX_STACK_BYTES = 128 << 20
"""Work stays in the loop if taking it out needs a larger stack. Steps that large are efficient as they are."""


def hoist(graph: Graph) -> Graph:
    """The graph with smaller loop bodies. What comes out of them is worth simplifying."""
    return prune(_shrink_loops(prune(graph)))


def _shrink_loops(graph: Graph) -> Graph:
    def visit(node: Value, operands: tuple[Value, ...]) -> Sequence[Value] | None:
        if not subgraphs(node.op):
            return None
        op = map_subgraphs(node.op, _shrink_loops)  # What leaves an inner loop may leave this one too.
        if not isinstance(op, Scan):
            return op(*operands)
        # A While may stop early: work on all its rows could be mostly wasted, and rows that it skips must stay zero.
        return _shrink_while(op, operands) if isinstance(op, While) else _Motion(op, operands).results()

    return transform(graph, visit) if any(subgraphs(node.op) for node in graph.nodes) else graph


def _shrink_while(op: While, operands: Sequence[Value]) -> list[Value]:
    loop = op.open(operands)
    fixed = _invariants(op.body, loop.captured, may_not_run=True)
    last, stacks = replace(loop, captured=_worth_capturing(fixed)).run(type(op), op.length, op.reverse)
    return last + stacks


def _invariants(body: Graph, inputs: dict[Value, Value], may_not_run: bool = False) -> dict[Value, Value]:
    """The outer value of each value that follows from these inputs alone, which are the same at every step."""
    fixed = dict(inputs)
    for node in body.nodes:
        if node.op.pure and all(x in fixed for x in node.inputs) and (cannot_raise(node) or not may_not_run):
            fixed[node] = node.with_inputs(tuple(fixed[x] for x in node.inputs))
    return fixed


def _worth_capturing(fixed: dict[Value, Value]) -> dict[Value, Value]:
    """All but constants, broadcasts and views of those, which would only take up memory if computed in advance."""
    redone: set[Value] = set()
    for value in fixed:
        is_constant = isinstance(value.op, Broadcast) or not (value.inputs or isinstance(value.op, Input))
        if is_constant or value.is_tuple or (isinstance(value.op, View) and value.inputs[0] in redone):
            redone.add(value)
    return {inner: outer for inner, outer in fixed.items() if inner not in redone}


class _Motion:
    """Decides which of a Scan's values are computed before the loop, in it, or after it."""

    def __init__(self, op: Scan, operands: Sequence[Value]) -> None:
        self.op, self.loop = op, op.open(operands)
        self.next_of = dict(zip(self.loop.carries, self.loop.following))
        unchanged = {carry: first for carry, first in self.loop.carries.items() if self.next_of[carry] is carry}
        self.fixed = _invariants(op.body, self.loop.captured | unchanged)
        self.stacks = dict(self.loop.sequences)
        """The outer stack of each value that has one so far."""
        self.from_products: set[Value] = set()
        """Values that follow from a batched product, which can take on their pointwise work."""

    def results(self) -> list[Value]:
        """Build what replaces each result of the loop."""
        old = self.loop
        rows = old.sequences | self._batch_before()
        totals = self._find_totals()
        carries = {c: first for c, first in old.carries.items() if c not in totals and c not in self.fixed}
        following = [self.next_of[carry] for carry in carries]
        wanted = old.emitted + [x for total in totals.values() for x in total.factors]
        late = self._find_late(following, wanted)
        known = {*late, *self.stacks, *self.fixed}
        emitted = [x for x in dict.fromkeys(wanted + [x for node in late for x in node.inputs]) if x not in known]

        loop = Loop(carries, following, rows, _worth_capturing(self.fixed), emitted)
        last, stacks = loop.run(Scan, self.op.length, self.op.reverse)

        self.stacks.update(zip(emitted, stacks))
        for node in late:
            self._batch(node)
        final = old.carries | dict(zip(carries, last))
        for carry, total in totals.items():
            final[carry] += total.over_all_steps(self._stack, self.fixed)
        return [*final.values(), *map(self._stack, old.emitted)]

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
        elif isinstance(node.op, Gather) and node.inputs[0] in self.fixed:
            table, indices = node.inputs
            self.stacks[node] = batching.batch(node, [self.fixed[table][None], self._stack(indices)])
        else:
            self.stacks[node] = batching.batch(node, [self._stack(x) for x in node.inputs])

    def _follows_product(self, node: Value) -> bool:
        return self._is_product(node) or not self.from_products.isdisjoint(node.inputs)

    def _batch_before(self) -> dict[Value, Value]:
        """Stack all that follows from rows alone. Returns the stacks that the loop should read rather than redo."""
        for node in self.op.body.nodes:
            if self._can_batch(node) and all(x in self.stacks or x in self.fixed for x in node.inputs):
                self._batch(node)
                if self._follows_product(node):
                    self.from_products.add(node)
        return {x: stack for x, stack in self.stacks.items() if x in self.from_products and not isinstance(x.op, View)}

    def _find_totals(self) -> dict[Value, Total]:
        """The carries that only add up what is cheaper to add up after the loop."""
        body = self.op.body
        found = (Total.match(body, carry, following, self.fixed) for carry, following in self.next_of.items())
        totals = [total for total in found if total and self._fits(total.factors)]
        # A plain sum, as of a bias's gradient, gains only if a product has its operand stacked anyway.
        products = [term for total in totals for term in total.terms if not isinstance(term.op, Reduce)]
        stacked = {*self.loop.sequences, *(_rearranged(x) for product in products for x in product.inputs)}
        return {total.carry: total for total in totals if stacked.issuperset(map(_rearranged, total.factors))}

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


def _rearranged(value: Value) -> Value:
    while isinstance(value.op, Reshape | Transpose):
        (value,) = value.inputs
    return value
