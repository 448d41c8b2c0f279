"""Loops and branches. Their subgraphs are closed: whatever one uses is an operand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from regluon.ir import Built, Dim, Graph, GraphError, Primitive, TensorType, Value, inline, interpret, placeholder
from regluon.ir.graph import Pullback
from regluon.ir.records import record
from regluon.primitives.autodiff import Gradients, active_values
from regluon.primitives.constants import INDEX, full, iota, zeros_like
from regluon.primitives.elementwise import where
from regluon.primitives.indexing import take
from regluon.primitives.residuals import Linearized, closed
from regluon.primitives.views import reshape

PREDICATE = TensorType((), np.dtype(bool))


@dataclass
class Loop:
    """A loop taken apart. Each key is a value of the body, and stands for the outer value that it maps to."""

    carries: dict[Value, Value]
    following: list[Value]
    """The next value of each carry."""
    sequences: dict[Value, Value]
    captured: dict[Value, Value]
    emitted: list[Value]

    def run(self, kind: type[Scan], length: Dim, reverse: bool = False) -> tuple[list[Value], list[Value]]:
        """Build the loop, without the sequences and captures that it does not read. Returns last carries and stacks."""
        outputs = [*self.following, *self.emitted]
        users = Graph([*self.carries, *self.sequences, *self.captured], outputs).users
        sequences, captured = (
            {inner: outer for inner, outer in part.items() if users[inner] or inner in outputs}
            for part in (self.sequences, self.captured)
        )
        operands = self.carries | sequences | captured
        op = kind(closed(list(operands), outputs), length, len(self.carries), len(sequences), reverse)
        results = list(op(*operands.values()))
        return results[: op.carries], results[op.carries :]


_Forward = tuple[list[Value], list[Value], Callable[[Value], Value], Callable[[Loop], list[Value]]]
"""A loop's last carries and stacks; what makes a stack fit to give out; and what builds a loop back over its steps."""


@record
class Scan(Primitive):
    """Runs `body` once for each of `length` rows, from the last if `reverse`.

    The operands are first carries, sequences, and captured values. The body takes carries, a row of each sequence, and
    the captured values; it gives the next carries, and rows. The results are the last carries, and those rows stacked.
    """

    body: Graph
    length: Dim
    carries: int
    sequences: int
    reverse: bool = False

    @property
    def pure(self) -> bool:
        return self.body.pure

    def infer(self, *operands: TensorType) -> list[TensorType]:
        def stacked(row: TensorType) -> TensorType:
            return TensorType((self.length, *row.shape), row.dtype)

        takes, gives = [value.type for value in self.body.inputs], [value.type for value in self.body.outputs]
        rows = slice(self.carries, self.carries + self.sequences)
        takes[rows] = map(stacked, takes[rows])
        if list(operands) != takes:
            raise GraphError(f"the loop takes {takes}, but is given {list(operands)}")
        if gives[: self.carries] != takes[: self.carries]:
            raise GraphError(f"the loop's states change from {takes[: self.carries]} to {gives[: self.carries]}")
        return takes[: self.carries] + list(map(stacked, gives[self.carries :]))

    def goes_on(self, carries: list[np.ndarray]) -> bool:
        return True

    def evaluate(self, *operands: np.ndarray) -> list[np.ndarray]:
        stacks = [np.zeros((self.length, *row.shape), row.dtype) for row in self.body.outputs[self.carries :]]
        return self.iterate(partial(interpret, self.body), operands, stacks)

    def iterate(self, body: Callable[[list[Any]], list[Any]], operands: Sequence[Any], stacks: list[Any]) -> list[Any]:
        """Drive the loop from Python, on any back end's arrays. The rows go into `stacks`, which start as zeros."""
        first_captured = self.carries + self.sequences
        carries, sequences = list(operands[: self.carries]), operands[self.carries : first_captured]
        for step in range(self.length)[:: -1 if self.reverse else 1]:
            if not self.goes_on(carries):
                break
            results = body([*carries, *(rows[step, ...] for rows in sequences), *operands[first_captured:]])
            carries = results[: self.carries]
            for stack, row in zip(stacks, results[self.carries :]):
                stack[step] = row
        return carries + stacks

    def open(self, operands: Sequence[Value]) -> Loop:
        pairs, first_captured = list(zip(self.body.inputs, operands, strict=True)), self.carries + self.sequences
        return Loop(
            carries=dict(pairs[: self.carries]),
            following=list(self.body.outputs[: self.carries]),
            sequences=dict(pairs[self.carries : first_captured]),
            captured=dict(pairs[first_captured:]),
            emitted=list(self.body.outputs[self.carries :]),
        )

    def linearize(self, operands: Sequence[Value], wanted: Sequence[bool]) -> tuple[Built, Pullback]:
        """The forward loop also stacks the residuals of each step, and the backward loop reads them from the last."""
        loop = self.open(operands)
        step = Linearized(self.body, self._ever_wanted(wanted), [*loop.sequences, *loop.captured], loop.captured)
        emitted = step.outputs[self.carries :]
        extra = [residual for residual in step.residuals if residual not in emitted]
        forward = replace(loop, following=step.outputs[: self.carries], emitted=emitted + extra)
        results, stacks, completed, run_backward = self._run_forward(forward)
        stack_of = dict(zip(forward.emitted, stacks))

        def pull_back(heads: Sequence[Value | None]) -> Gradients:
            inner_heads, gradients = self._pull_back_step(step, heads)
            backward = Loop({}, [], {value: stack_of[value] for value in step.residuals}, loop.captured, [])
            backward.sequences.update(loop.sequences)
            # A carry's gradient is carried back, a captured value's is summed over the steps, and a row's is stacked.
            carried, summed, stacked = [], [], []
            for i, inner in enumerate(inner_heads):
                if inner and i < self.carries:
                    carried.append(i)
                    backward.carries[inner] = heads[i] or zeros_like(inner)
                    backward.following.append(gradients[i] or zeros_like(inner))
                elif inner and (head := heads[i]):
                    backward.sequences[inner] = head
            for i, gradient in enumerate(gradients):
                if gradient and i >= self.carries + self.sequences:
                    summed.append(i)
                    total = placeholder(*gradient.type)
                    backward.carries[total] = zeros_like(total)
                    backward.following.append(total + gradient)
                elif gradient and i >= self.carries:
                    stacked.append(i)
                    backward.emitted.append(gradient)
            found = dict(zip(carried + summed + stacked, run_backward(backward), strict=True))
            return [found.get(i) for i in range(len(operands))]

        return (*results, *map(completed, stacks[: len(emitted)])), pull_back

    def _ever_wanted(self, wanted: Sequence[bool]) -> list[bool]:
        """A carry needs a gradient if it varies with something wanted at any step."""
        wanted = list(wanted)
        while True:
            active = active_values(self.body, wanted)
            joining = [i for i in range(self.carries) if not wanted[i] and self.body.outputs[i] in active]
            if not joining:
                return wanted
            for i in joining:
                wanted[i] = True

    def _pull_back_step(self, step: Linearized, heads: Sequence[Value | None]) -> tuple[Gradients, Gradients]:
        """Pull back from the outputs that have a head, and from each carry that a later step hands a gradient to."""
        has_head = [head is not None for head in heads]
        while True:
            inner_heads, gradients = step.pull_back(has_head)
            joining = [i for i in range(self.carries) if gradients[i] and not has_head[i]]
            if not joining:
                return inner_heads, gradients
            for i in joining:
                has_head[i] = True

    def _run_forward(self, loop: Loop) -> _Forward:
        def run_backward(backward: Loop) -> list[Value]:
            last, stacks = backward.run(Scan, self.length, not self.reverse)
            return last + stacks

        return *loop.run(Scan, self.length, self.reverse), lambda stack: stack, run_backward


@record
class While(Scan):
    """A Scan that stops as soon as its first carry, a boolean scalar, is false. Rows that it never reaches are zero."""

    def infer(self, *operands: TensorType) -> list[TensorType]:
        if not self.carries or operands[0] != PREDICATE:
            raise GraphError("a while loop's first state must be a boolean scalar")
        return super().infer(*operands)

    def goes_on(self, carries: list[np.ndarray]) -> bool:
        return bool(np.asarray(carries[0]))

    def _run_forward(self, loop: Loop) -> _Forward:
        """The forward loop counts its steps. The backward loop counts them down, and fetches the row of each."""
        counter, goes_on = placeholder((), INDEX), placeholder(*PREDICATE)
        counting = replace(
            loop, carries=loop.carries | {counter: zeros_like(counter)}, following=[*loop.following, counter + 1]
        )
        (*last, steps), stacks = counting.run(OpenWhile, self.length, self.reverse)
        # Row i of the backward loop is the i-th last step that was taken. The mirror is its own inverse.
        positions = iota(self.length)
        mirror = (2 * self.length - 1 - positions - steps) if self.reverse else (steps - 1 - positions)

        def where_reached(rows: Value) -> Value:
            reached = (mirror >= 0) & (mirror < self.length)
            return where(reshape(reached, (self.length,) + (1,) * (rows.ndim - 1)), rows, 0)

        def run_backward(backward: Loop) -> list[Value]:
            wholes = {placeholder(*rows.type): rows for rows in backward.sequences.values()}
            kept = [*backward.carries, *backward.captured]
            step = Graph([*kept, *backward.sequences], [*backward.following, *backward.emitted])
            row = self.length - counter if self.reverse else counter - 1
            results = inline(step, [*kept, *(take(whole, row) for whole in wholes)])
            counted = Loop(
                carries={goes_on: steps > 0, counter: steps} | backward.carries,
                following=[counter > 1, counter - 1, *results[: len(backward.carries)]],
                sequences={},
                captured=backward.captured | wholes,
                emitted=results[len(backward.carries) :],
            )
            (_, _, *totals), mirrored = counted.run(OpenWhile, self.length, self.reverse)
            return totals + [where_reached(take(rows, mirror)) for rows in mirrored]

        return last, stacks, where_reached, run_backward


@record
class OpenWhile(While):
    """The rows that it never reaches are left open. They take no time, and no memory but addresses."""


@record
class Cond(Primitive):
    """Runs one of two graphs, as its first operand, a boolean scalar, says. Both take all the other operands."""

    then: Graph
    otherwise: Graph

    @property
    def pure(self) -> bool:
        return self.then.pure and self.otherwise.pure

    def infer(self, predicate: TensorType, *operands: TensorType) -> list[TensorType]:
        for branch in (self.then, self.otherwise):
            if predicate != PREDICATE or list(operands) != [value.type for value in branch.inputs]:
                raise GraphError(f"a branch takes {[value.type for value in branch.inputs]}, not {list(operands)}")
        first, second = ([value.type for value in branch.outputs] for branch in (self.then, self.otherwise))
        if first != second:
            raise GraphError(f"one branch gives {first}, and the other {second}")
        return first

    def evaluate(self, predicate: np.ndarray, *operands: np.ndarray) -> list[np.ndarray]:
        return interpret(self.then if predicate else self.otherwise, operands)

    def linearize(self, operands: Sequence[Value], wanted: Sequence[bool]) -> tuple[Built, Pullback]:
        """Each branch also gives its residuals, and zeros in place of the other's."""
        branches, count = (self.then, self.otherwise), len(self.then.outputs)
        halves = [Linearized(branch, wanted[1:], branch.inputs) for branch in branches]

        def residuals_of(half: Linearized, stand_in: Callable[[Value], Value]) -> list[Value]:
            return [value if owner is half else stand_in(value) for owner in halves for value in owner.residuals]

        forward = (
            closed(branch.inputs, half.outputs + residuals_of(half, zeros_like))
            for branch, half in zip(branches, halves)
        )
        results = Cond(*forward)(*operands)

        def pull_back(heads: Sequence[Value | None]) -> Gradients:
            pulled = [half.pull_back([head is not None for head in heads]) for half in halves]
            reached = [any(pair) for pair in zip(*(gradients for _, gradients in pulled))]
            backward = []
            for branch, half, (inner_heads, gradients) in zip(branches, halves, pulled):
                residuals = residuals_of(half, lambda value: placeholder(*value.type))
                outputs = [gradient or zeros_like(value) for gradient, value in zip(gradients, branch.inputs)]
                inputs = [*branch.inputs, *residuals, *filter(None, inner_heads)]
                backward.append(closed(inputs, list(compress(outputs, reached))))
            found = iter(Cond(*backward)(*operands, *results[count:], *filter(None, heads)))
            return [None, *(next(found) if is_reached else None for is_reached in reached)]

        return results[:count], pull_back


def scan(
    step: Callable[[list[Value], list[Value], list[Value]], tuple[Sequence[Value], Sequence[Value]]],
    carries: Sequence[Value],
    sequences: Sequence[Value],
    captured: Sequence[Value] = (),
    reverse: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Loop `step(carries, rows, captured) -> (next carries, rows)` over the first axis of the sequences.

    Returns the last carries and the stacked rows. `step` is called once, and may use no value but its arguments.
    """
    carried, constant = ({placeholder(*value.type): value for value in part} for part in (carries, captured))
    rows = {row_of(sequence): sequence for sequence in sequences}
    following, emitted = step(list(carried), list(rows), list(constant))
    return Loop(carried, list(following), rows, constant, list(emitted)).run(Scan, sequences[0].shape[0], reverse)


def repeat_while(
    step: Callable[..., Sequence[Value]], states: Sequence[Value], fixed: Sequence[Value], most: int
) -> list[Value]:
    """Apply `goes_on, *states = step(*states, *fixed)` once, and again while it says so, up to `most` times."""
    carries = {placeholder(*PREDICATE): full((), True, bool)} | {placeholder(*x.type): x for x in states}
    captured = {placeholder(*x.type): x for x in fixed}
    following = step(*list(carries)[1:], *captured)
    return Loop(carries, list(following), {}, captured, []).run(While, most)[0][1:]


def row_of(sequence: Value) -> Value:
    """A placeholder for one row."""
    return placeholder(sequence.shape[1:], sequence.dtype)
