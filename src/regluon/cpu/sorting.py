"""Sorted orders without a return to NumPy: the first few of a long line, and all of a short one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from regluon import primitives as P
from regluon.cpu.builder import I32, I64, Builder, Index, Register, Type
from regluon.cpu.loops import lane_mask
from regluon.cpu.procedures import Array, ItemWriter, any_lane
from regluon.cpu.target import Target
from regluon.dtypes import is_float, is_half
from regluon.ir import Dim, Graph, Value, hint, same, transform
from regluon.ir.records import record
from regluon.primitives.indexing import ArgSort
from regluon.primitives.lowered import Smallest
from regluon.primitives.views import Slice

SORTING_SHARE = 24
"""A heap beats sorting while it keeps no more than one element in so many."""
STRETCH = 4
"""How many vectors are passed over with one test."""
COMPARISON, SORTED_ELEMENT, HOST_STEP = 0.06, 8, 60_000
"""In nanoseconds: a pair of elements in a Ranking, an element in NumPy's sort, and the way there with cold caches."""


def choose_sorts(graph: Graph) -> Graph:
    """Find the slices that keep only the start of a sorted order, and then the sorts of short lines."""

    def sliced(node: Value, operands: tuple[Value, ...]) -> Value | None:
        match node.op, operands:
            case Slice(starts, steps, shape), (Value(ArgSort(axis), (keys,)),) if steps[axis] == 1 and _has_kernel(
                keys
            ):
                if same(starts[axis], 0) and 0 < hint(shape[axis]) * SORTING_SHARE <= hint(keys.shape[axis]):
                    return node.op(_smallest(keys, axis, shape[axis]))
        return None

    def whole(node: Value, operands: tuple[Value, ...]) -> Value | None:
        if not isinstance(node.op, ArgSort) or not _has_kernel(operands[0]):
            return None
        length = node.shape[node.op.axis]
        if not isinstance(length, int):  # It could grow until NumPy is far quicker.
            return None
        is_quicker = length and hint(node.size) * (length * COMPARISON - SORTED_ELEMENT) <= HOST_STEP
        return _smallest(operands[0], node.op.axis, length) if is_quicker else None

    has_sorts = any(type(node.op) is ArgSort for node in graph.nodes)
    return transform(transform(graph, sliced), whole) if has_sorts else graph


def _has_kernel(keys: Value) -> bool:
    return keys.dtype != bool and not is_half(keys.dtype)


def _smallest(keys: Value, axis: int, count: Dim) -> Value:
    reverses = keys.op is P.negative if is_float(keys.dtype) else keys.op is P.invert
    lines = P.moveaxis(keys.inputs[0] if reverses else keys, axis, -1)
    flat = P.reshape(lines, (math.prod(lines.shape[:-1]), lines.shape[-1]))
    return P.moveaxis(P.reshape(Smallest(count, reverses)(flat)[1], (*lines.shape[:-1], count)), -1, axis)


@record
class Ranking(ItemWriter):
    """Counts the elements that go before each. That is quadratic, but all in vectors and without a branch."""

    descending: bool

    def write(self, b: Builder, target: Target, item: Register, lines: Array, values: Array, positions: Array) -> None:
        line, lanes = lines.part(item), target.lanes()
        (length,), ranks = line.shape, b.stack(I32, lanes)
        with b.loop(0, length, lanes) as start:
            stop = (start + lanes).min(length)
            these = self._key(line.vector(lanes, lane_mask(b, stop - start, lanes), start))
            rank = b.variable(b.constant(I32._replace(lanes=lanes), 0))

            def key(at: Register) -> Register:
                return self._key(line.get(at)).splat(lanes)

            def count(is_before: Register) -> None:
                rank.set(is_before.select(rank.get() + 1, rank.get()))

            with b.loop(0, start) as at:
                count(key(at) <= these)
            with b.loop(start, stop) as at:
                count((key(at) < these) | (key(at).equals(these) & ~lane_mask(b, at - start + 1, lanes)))
            with b.loop(stop, length) as at:
                count(key(at) < these)
            ranks.store(rank.get())
            with b.loop(start, stop) as at:
                place = ranks.offset(at - start, I32).load(I32).convert("zext", I64)
                place = place.min(length - 1)  # Even if another thread has written to the line meanwhile.
                values.at(item, place).store(line.get(at))
                positions.at(item, place).store(at)

    def _key(self, x: Register) -> Register:
        """Integers that rise along the order, with NaN last. Unlike floats, they tell subnormal numbers apart."""
        if x.type.kind != "f":
            return ~x if self.descending else x
        bits, most = x.convert("bitcast", Type("i", x.type.bits)), (1 << (x.type.bits - 1)) - 1
        size = bits & most
        return x.equals(x).select((bits >= 0 if self.descending else bits < 0).select(-size, size), most)


@record
class HeapSelection(ItemWriter):
    """The results hold a heap of the best so far, with the worst at its root. Few elements beat that one, so most
    stretches of a line cost one test. At the end the heap is sorted in place."""

    descending: bool

    def write(self, b: Builder, target: Target, item: Register, lines: Array, values: Array, positions: Array) -> None:
        line, heap = lines.part(item), (values.part(item), positions.part(item))
        (length,), (count,), lanes = line.shape, heap[0].shape, target.lanes(line.element.size)
        with b.loop(0, count) as turn:
            at = count - 1 - turn
            self._sift(b, heap, count, at, line.get(at), at)

        with b.loop(count, length, STRETCH * lanes) as start:
            passed, stop = b.fresh("passed"), (start + STRETCH * lanes).min(length)
            with b.when(start + STRETCH * lanes <= length):
                worst = heap[0].get(0).splat(lanes)
                first, *others = (
                    self._precedes(line.vector(lanes, None, start + k * lanes), worst) for k in range(STRETCH)
                )
                b.jump_if(~any_lane(functools.reduce(operator.or_, others, first)), passed)
            with b.loop(start, stop) as at, b.when(self._precedes(value := line.get(at), heap[0].get(0))):
                self._sift(b, heap, count, 0, value, at)
            b.label(passed)

        with b.loop(1, count) as turn:
            size = count - turn
            last = [array.get(size) for array in heap]
            for array in heap:
                array.at(size).store(array.get(0))
            self._sift(b, heap, size, 0, *last)

    def _precedes(self, a: Register, b: Register) -> Register:
        """NaN comes last in either direction."""
        strictly = a > b if self.descending else a < b
        return strictly | (b.differs(b) & a.equals(a)) if a.type.kind == "f" else strictly

    def _follows(self, a: Sequence[Register], b: Sequence[Register]) -> Register:
        """For pairs of a value and its position."""
        return self._precedes(b[0], a[0]) | (~self._precedes(a[0], b[0]) & (a[1] > b[1]))

    def _sift(self, b: Builder, heap: Sequence[Array], size: Register, start: Index, *entry: Register) -> None:
        """Put an entry in the hole at `start`, or below it, moving up the children that are worse."""
        hole = b.variable(start)
        with b.forever() as placed:
            left = 2 * hole.get() + 1
            b.jump_if(left >= size, placed)
            right = (left + 1).min(size - 1)
            child = self._follows(*([array.get(at) for array in heap] for at in (right, left))).select(right, left)
            worse = [array.get(child) for array in heap]
            b.jump_if(~self._follows(worse, entry), placed)
            for array, field in zip(heap, worse):
                array.at(hole.get()).store(field)
            hole.set(child)
        for array, field in zip(heap, entry):
            array.at(hole.get()).store(field)
