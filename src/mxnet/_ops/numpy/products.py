"""Sums of products over chosen axes. Each becomes one matrix product, or for einsum a chain of them."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mxnet._ops.common import expect
from mxnet._ops.diagonals import diagonal
from mxnet._ops.numpy.common import Promoting, promoted, to_end, with_rank
from mxnet._ops.schema import PartialShape, attr, operator
from mxnet._ops.shape_rules import merge
from regluon import primitives as P
from regluon.ir import Dim, Value


class Product(Promoting):
    inputs = ("a", "b")


def _contract(a: Value, b: Value, a_axes: Sequence[int], b_axes: Sequence[int]) -> Value:
    expect(len(a_axes) == len(b_axes), "equally many axes of a and b must be summed over")
    a, b = promoted(to_end(a, a_axes), to_end(b, b_axes))
    rows, columns = a.shape[: a.ndim - len(a_axes)], b.shape[: b.ndim - len(b_axes)]
    summed, other = a.shape[len(rows) :], b.shape[len(columns) :]
    expect(summed == other, f"the axes to sum over have lengths {summed} and {other}")
    left = P.reshape(a, (*(rows or (1,)), math.prod(summed)))
    right = P.transpose(P.reshape(b, (math.prod(columns), math.prod(summed))))
    return P.reshape(P.matmul(left, right) if summed else left * right, rows + columns)


@operator("_np_dot", "_npi_dot")
class Dot(Product):
    """Sums over the last axis of a and the last but one of b, or its only one. A scalar just multiplies."""

    def refine_shapes(self, inputs: list[PartialShape], outputs: list[PartialShape]) -> None:
        a, b = inputs
        if a and b:
            axis = max(len(b) - 2, 0)
            summed = merge(a[-1:], b[axis : axis + 1]) or ()
            inputs[:] = a[:-1] + summed, b[:axis] + summed + b[axis + 1 :]
            outputs[0] = merge(outputs[0], a[:-1] + b[:axis] + b[axis + 1 :])

    def lower(self, a: Value, b: Value) -> Value:
        if a.ndim == 0 or b.ndim == 0:
            return P.multiply(*promoted(a, b))
        return _contract(a, b, [-1], [max(b.ndim - 2, 0)])


@operator("_npi_matmul")
class MatMul(Product):
    """Matrix products over the last two axes; the others broadcast. A vector is a row on the left, else a column."""

    def lower(self, a: Value, b: Value) -> Value:
        expect(a.ndim and b.ndim, "scalars have no axis to sum over")
        if a.ndim == 1 or b.ndim == 1:
            return Dot().lower(a, b)
        return P.matmul(*promoted(a, b))


@operator("_npi_tensordot")
class TensorDot(Product):
    """Sums over the given axes of a, each paired with one of b."""

    a_axes_summed: tuple[int, ...]
    b_axes_summed: tuple[int, ...]

    def lower(self, a: Value, b: Value) -> Value:
        if a.ndim == 0 or b.ndim == 0:
            return P.multiply(*promoted(a, b))
        return _contract(a, b, self.a_axes_summed, self.b_axes_summed)


@operator("_npi_tensordot_int_axes")
class TensorDotAtEnds(Product):
    """Sums over the last `axes` axes of a, paired with the first of b."""

    axes: int = attr(minimum=0)

    def lower(self, a: Value, b: Value) -> Value:
        expect(self.axes <= min(a.ndim, b.ndim), f"a and b must have at least {self.axes} axes")
        return _contract(a, b, range(-self.axes, 0), range(self.axes))


Label = str | int
"""A letter, or for an axis under an ellipsis its negative place among those."""

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


def _labels(term: str, rank: int | None, hidden: int = 0) -> list[Label]:
    """A label for each axis. An ellipsis stands for what `rank` leaves, or else for `hidden` axes."""
    match = _TERM.fullmatch(term)
    if not match:
        raise ValueError(f"subscripts {term!r} must be letters, with at most one ellipsis")
    before, dots, after = match.groups()
    if rank is not None:
        hidden = rank - len(before + after)
        expect(hidden >= 0 if dots else hidden == 0, f"subscripts {term!r} do not fit {rank} axes")
    expect(dots or not hidden, "the result needs an ellipsis, since the operands have axes under one")
    return [*before, *range(-hidden, 0), *after]


class Term(NamedTuple):
    value: Value
    labels: list[Label]

    def distinct(self) -> Term:
        """The diagonal over each label that repeats."""
        value, labels = self
        while repeated := [label for label in labels if labels.count(label) > 1]:
            pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
            expect(value.shape[pair[0]] == value.shape[pair[1]], f"the axes of {repeated[0]!r} differ in length")
            value = diagonal(to_end(value, pair))
            labels = [label for axis, label in enumerate(labels) if axis not in pair] + repeated[:1]
        return Term(value, labels)

    def only(self, kept: Collection[Label]) -> Term:
        """The sum over all other labels."""
        summed = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return Term(P.reduce_sum(self.value, summed), [label for label in self.labels if label in kept])

    def ordered(self, labels: Sequence[Label]) -> Value:
        return P.transpose(self.value, [self.labels.index(label) for label in labels])


def _multiply(a: Term, b: Term, needed: set[Label], sizes: dict[Label, Dim]) -> Term:
    """The product of two terms, summed over every label that is not needed later."""
    a, b = a.only(needed | set(b.labels)), b.only(needed | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: Term, first: list[Label], second: list[Label]) -> Value:
        merged = (math.prod(sizes[label] for label in group) for group in (first, second))
        return P.reshape(term.ordered(batch + first + second), [*(sizes[label] for label in batch), *merged])

    left, right, labels = matrices(a, rows, summed), matrices(b, summed, columns), batch + rows + columns
    product = P.matmul(left, right) if summed else left * right
    return Term(P.reshape(product, [sizes[label] for label in labels]), labels)


@operator("_npi_einsum")
class Einsum(Promoting):
    """A sum of products in Einstein's notation. The operands are always taken in pairs, so `optimize` has no effect."""

    variadic = "num_args"
    num_args: int = attr(minimum=1)
    subscripts: str = ""
    optimize: int = 0

    def _parse(self, operands: Sequence[Value]) -> tuple[list[Term], list[Label]]:
        inputs, arrow, output = self.subscripts.replace(" ", "").partition("->")
        expect(inputs.count(",") + 1 == len(operands), f"{self.subscripts!r} does not have a term for each operand")
        terms = [Term(x, _labels(text, x.ndim)) for x, text in zip(promoted(*operands), inputs.split(","))]
        uses = Counter(label for term in terms for label in term.labels)
        if not arrow:
            output = "..." + "".join(sorted(label for label in uses if isinstance(label, str) and uses[label] == 1))
        result = _labels(output, None, sum(isinstance(label, int) for label in uses))
        expect(len(uses.keys() & result) == len(result), "the result's subscripts must differ, and occur in an operand")
        return [term.distinct() for term in terms], result

    def lower(self, *operands: Value) -> Value:
        terms, result = self._parse(operands)
        sizes: dict[Label, Dim] = {}
        for value, labels in terms:
            for label, size in zip(labels, value.shape):
                (sizes[label],) = P.broadcast_shapes((sizes.get(label, 1),), (size,))
        total, *rest = (Term(P.broadcast_to(x, [sizes[label] for label in labels]), labels) for x, labels in terms)
        while rest:
            # An operand that shares a label goes first, which avoids needless outer products.
            factor = rest.pop(next((i for i, term in enumerate(rest) if set(term.labels) & set(total.labels)), 0))
            total = _multiply(total, factor, set(result).union(*(term.labels for term in rest)), sizes)
        return total.only(result).ordered(result)


@operator("_npi_kron")
class Kronecker(Product):
    """A copy of b in the place of each element of a, scaled by that element."""

    def lower(self, a: Value, b: Value) -> Value:
        a, b = (with_rank(x, max(a.ndim, b.ndim)) for x in promoted(a, b))
        blocks = P.reshape(a, [size for dim in a.shape for size in (dim, 1)])
        within = P.reshape(b, [size for dim in b.shape for size in (1, dim)])
        return P.reshape(blocks * within, [outer * inner for outer, inner in zip(a.shape, b.shape)])


@operator("_npi_cross")
class Cross(Product):
    """Cross products. A vector of two components lies in the plane, and two of those give just their third."""

    axisa: int = -1
    axisb: int = -1
    axisc: int = -1

    def lower(self, a: Value, b: Value) -> Value:
        a, b = promoted(P.moveaxis(a, self.axisa, -1), P.moveaxis(b, self.axisb, -1))
        expect(a.shape[-1] in (2, 3) and b.shape[-1] in (2, 3), "the vectors must have 2 or 3 components")
        u, v = ([x[..., i] if i < x.shape[-1] else P.zeros_like(x[..., 0]) for i in range(3)] for x in (a, b))
        parts = [u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)]
        return parts[2] if a.shape[-1] == b.shape[-1] == 2 else P.moveaxis(P.stack(parts, -1), -1, self.axisc)
