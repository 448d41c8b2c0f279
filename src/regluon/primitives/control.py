"""Loops and branches. Their subgraphs are closed: whatever one uses is an operand."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from regluon.ir import Dim, Graph, GraphError, Primitive, TensorType, interpret

PREDICATE = TensorType((), np.dtype(bool))


@dataclass(frozen=True)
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
        first_captured = self.carries + self.sequences
        carries, sequences = list(operands[: self.carries]), operands[self.carries : first_captured]
        stacks = [np.zeros((self.length, *row.shape), row.dtype) for row in self.body.outputs[self.carries :]]
        for step in range(self.length)[:: -1 if self.reverse else 1]:
            if not self.goes_on(carries):
                break
            results = interpret(
                self.body, [*carries, *(rows[step, ...] for rows in sequences), *operands[first_captured:]]
            )
            carries = results[: self.carries]
            for stack, row in zip(stacks, results[self.carries :]):
                stack[step] = row
        return carries + stacks


@dataclass(frozen=True)
class While(Scan):
    """A Scan that stops as soon as its first carry, a boolean scalar, is false. Rows that it never reaches are zero."""

    def infer(self, *operands: TensorType) -> list[TensorType]:
        if not self.carries or operands[0] != PREDICATE:
            raise GraphError("a while loop's first state must be a boolean scalar")
        return super().infer(*operands)

    def goes_on(self, carries: list[np.ndarray]) -> bool:
        return bool(carries[0])


@dataclass(frozen=True)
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
