"""The loop nest: one emitter for pointwise chains, broadcasts, gathers, reductions, softmax, normalisation and pooling.

The outer loops run over the results. Inside them, each stage of reduction runs over the reduced axes. Either the last
outer loop or the last reducing loop is done in vectors, whichever the operands' strides favour.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from regluon.cpu.body import Body, BodyBuilder, Instruction, Place, Store, dependencies
from regluon.cpu.builder import Builder, Index, Register
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Size
from regluon.cpu.loops import lane_mask, runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.cpu.vector_math import is_polynomial, pointwise
from regluon.ir import Dim, ceil_div, hint, same
from regluon.ir.records import record
from regluon.plan.regions import Axis, loops_over
from regluon.primitives import elementwise
from regluon.primitives.reduction import identity

TINY_WORK = 6144
POLYNOMIAL_COST = 12
MOST_ROW_OPERATIONS = 96
MOST_UNROLLED = 25
"""Windows of up to this many taps are written out, unless each would be loaded lane by lane."""


@record
class Nest:
    body: Body
    outer: tuple[Argument, ...]
    reduced: tuple[Size, ...]
    lanes: int
    across: bool
    """Whether vectors run along the reduction, and not along the results."""
    ragged: bool
    tasks: Argument
    """How many tasks share the results."""
    parts: tuple[Argument, ...]
    """For a partial reduction: how many parts there are, and the distance between the parts of a result."""
    whole_rows: bool
    """Whether one vector holds all of its loop, as it does a pixel of a few channels."""

    def emit(self, target: Target) -> Builder:
        b = KernelBuilder()
        count = len(self.outer)
        reducing = range(count, count + len(self.reduced))
        place = Place.start(b, self.body, self.lanes, reducing[-1] if self.across else count - 1, reducing)
        outer, reduced, tasks = b.sizes(self.outer), b.indices(self.reduced), b.size(self.tasks)
        task = b.task
        span: tuple[Index, Index] = 0, math.prod(reduced)
        if self.parts:
            parts, distance = b.sizes(self.parts)
            part, task = task / tasks, task % tasks
            span = share(part, parts, span[1], self.lanes if self.across else 1)
            sums = {store.operand for store in self.body.stores if not self._is_inner(store)}
            place = place.shift([part * distance if at in sums else 0 for at in range(len(place.origins))], ())
        if self.whole_rows and not self.across:
            place = self._enter_row(place, outer.pop())
        granule = 1 if self.across or self.whole_rows else self.lanes
        for result in self._sweep(place, 0, outer, *share(task, tasks, math.prod(outer), granule)):
            self._compute(result, reduced, span)
        return b

    def _enter_row(self, place: Place, length: Index) -> Place:
        mask = lane_mask(place.b, place.b.index(length), self.lanes) if self.ragged else None
        return place.enter({place.vector_loop: 0}, mask)

    def _is_inner(self, store: Store) -> bool:
        """Whether it writes an element for each step of the reducing loops, and not one for each result."""
        return any(stride != 0 for stride in self.body.operands[store.operand].strides[len(self.outer) :])

    def _sweep(
        self, place: Place, first_loop: int, lengths: Sequence[Index], start: Index, stop: Index
    ) -> Iterator[Place]:
        b, last_loop = place.b, first_loop + len(lengths) - 1
        if len(taps := [range(length) for length in lengths if isinstance(length, int)]) == len(lengths):
            for tap in itertools.product(*taps):
                yield place.enter(dict(enumerate(tap, first_loop)))
            return
        is_vector = last_loop == place.vector_loop
        if is_vector and self.whole_rows:  # With no loop between the stages, LLVM computes each value once.
            yield self._enter_row(place, lengths[0])
            return
        for indices, first, last in runs(b, lengths, start, stop):
            row = place.enter(dict(enumerate(indices, first_loop)))
            for position, mask in vectors(b, first, last, self.lanes if is_vector else 1, is_vector and self.ragged):
                yield row.enter({last_loop: position}, mask)

    def _compute(self, place: Place, reduced: Sequence[Index], span: tuple[Index, Index]) -> None:
        """One result, or vector of them. A value's stage is how many reductions lie on its longest path from a load.

        Each stage is one sweep over the reduced axes, which stores that stage's values and totals the next one's.
        Nothing is kept between sweeps but the totals, so softmax reads its row three times.
        """
        b, instructions = place.b, self.body.instructions
        stages: list[int] = []
        for instruction in instructions:
            stages.append(max([stages[x] for x in instruction.sources], default=0) + (instruction.name == "reduce"))
        for stage in range(max(stages) + 1):
            folds = {at: x for at, x in enumerate(instructions) if x.name == "reduce" and stages[at] == stage + 1}
            stores = [x for x in self.body.stores if self._is_inner(x) and stages[x.source] == stage]
            if not (folds or stores):
                continue
            totals = {at: b.variable(self._identity(b, fold)) for at, fold in folds.items()}
            for inner in self._sweep(place, len(self.outer), reduced, *span):
                for at, fold in folds.items():
                    term = instructions[fold.sources[0]]
                    if (fold.combine, term.name, fold.type.kind) == ("add", "multiply", "f"):
                        total = pointwise("multiply_add", *[inner.values[x] for x in term.sources], totals[at].get())
                    else:
                        total = pointwise(fold.combine, totals[at].get(), inner.values[fold.sources[0]])
                    if self.across and inner.mask is not None:
                        total = inner.mask.select(total, totals[at].get())
                    totals[at].set(total)
                for store in stores:
                    inner.store(store)
            place = place.knowing({at: self._total(fold, totals[at].get()) for at, fold in folds.items()})
        for store in self.body.stores:
            if not self._is_inner(store):
                place.store(store)

    def _identity(self, b: Builder, fold: Instruction) -> Register:
        dtype = np.dtype(f"{fold.type.kind}{fold.type.size}")
        return b.constant(fold.type._replace(lanes=self.lanes), identity(getattr(elementwise, fold.combine), dtype))

    def _total(self, fold: Instruction, total: Register) -> Register:
        """With vectors along the reduction, leaves the combination of all lanes in each."""
        if not self.across:
            return total
        while half := total.type.lanes // 2:
            low, high = (total.shuffle(total, range(start, start + half)) for start in (0, half))
            total = pointwise(fold.combine, low, high)
        return total.shuffle(total, [0] * self.lanes)


def _cost(axis: Axis, builder: BodyBuilder, lanes: int, is_reduced: bool) -> float:
    """Roughly, cycles for each element with vectors along this axis."""
    access = sum(0.3 if same(stride, 0) else 1 if same(stride, 1) else lanes for stride in axis.strides)
    if builder.indexed:  # Where an index changes from lane to lane, each lane is loaded by itself.
        varies = dependencies(builder.instructions, [[0 if same(x, 0) else 1] for x in axis.strides], set())
        access += lanes * sum(
            bool(varies[x.sources[0]]) for x in builder.instructions if x.name == "load" and x.sources
        )
    length = max(hint(axis.length), 1)
    return (ceil_div(length, lanes) * (access + len(builder.instructions) / 2) + (16 if is_reduced else 4)) / length


def launch_nest(
    builder: BodyBuilder, target: Target, axes: Sequence[int] = (), parts: int = 0, part_distance: Dim = 0
) -> Launch:
    strides, lanes = [region.strides for region in builder.regions], target.lanes()
    outer = loops_over([k for k in range(len(builder.shape)) if k not in axes], builder.shape, strides)
    reduced = loops_over(axes, builder.shape, strides) or [Axis(1, (0,) * len(strides))] * bool(axes)
    options = [
        (loops, at) for loops in (outer, reduced) for at in reversed(range(len(loops))) if not same(loops[at].length, 1)
    ]
    across = False  # The loop that is cheapest in vectors goes last in its group.
    if options:
        loops, at = min(options, key=lambda x: _cost(x[0][x[1]], builder, lanes, x[0] is reduced))
        loops.append(loops.pop(at))
        across = loops is reduced
    outer = outer or [Axis(1, (0 if across else 1,) * len(strides))]
    if len(outer) > 2 and hint(outer[0].length) % 2 and hint(outer[0].length) < 8 <= hint(outer[1].length):
        outer[:2] = outer[1::-1]  # Threads split an image by its rows, as later steps do, and not by its few planes.
    vector_axis, vector_loop = (reduced if across else outer)[-1], len(outer) + len(reduced) * across - 1
    results, length = (math.prod(axis.length for axis in loops) for loops in (outer, reduced))

    scatters = any(store.place is not None for store in builder.stores)
    # Small work is not worth a kernel of its own, so it takes the form that suits the most sizes.
    is_small = hint(results) * hint(length) < TINY_WORK
    is_dense = all(same(x, 0) or same(x, 1) for x in vector_axis.strides)
    is_window = (
        bool(reduced)
        and not is_small
        and not across
        and not parts
        and all(isinstance(x.length, int) for x in reduced)
        and is_dense
        and length <= MOST_UNROLLED
    )
    operations = len(builder.instructions) * (hint(length) if is_window else 1)
    row_lanes = _lanes_for_row(vector_axis.length, lanes, operations, across)
    has_rows = len(reduced) == 1 and not parts if across else len(outer) > 1
    whole_rows = bool(row_lanes) and has_rows and is_dense and not (is_small or scatters)
    if whole_rows:
        lanes = row_lanes
    elif scatters and _may_collide(builder, outer):
        lanes = 1
    elif not is_small and is_dense:
        widening = 1 if is_window else _widening(vector_axis.length, lanes, builder)
        lanes *= max(widening, _narrowness(vector_axis.length, lanes, builder))

    arguments = Arguments()
    body = builder.finish(arguments, outer + reduced, vector_loop)
    operations = sum(POLYNOMIAL_COST if is_polynomial(x.name, x.type) else 1 for x in builder.instructions)
    work = hint(length) * max(1, operations / 6) / max(parts, 1)
    tasks = 1 if scatters else share_out(results, work if parts < 8 else 0, 1 if across else lanes)
    nest = Nest(
        body,
        arguments.add_all([axis.length for axis in outer]),
        tuple(int(axis.length) if is_window else arguments.add(axis.length) for axis in reduced),
        lanes,
        across,
        is_small or not same(vector_axis.length % lanes, 0),
        arguments.add(tasks),
        arguments.add_all([parts, part_distance] if parts else []),
        whole_rows,
    )
    varies = dependencies(
        body.instructions, [x.strides for x in body.operands], set(range(len(outer), len(outer + reduced)))
    )
    repeats = (
        length if x.name == "reduce" or max(v, default=0) >= len(outer) else 1
        for x, v in zip(body.instructions, varies)
        if x.name != "load"
    )
    return Launch(nest, arguments, tasks * max(parts, 1), results * sum(repeats))


def _lanes_for_row(length: Dim, lanes: int, operations: int, across: bool) -> int:
    """Of a vector that holds a whole row, or 0. A loop over so few registers costs more than the work in it."""
    if not isinstance(length, int) or not 1 < length <= (4 if across else 2) * lanes:
        return 0
    row_lanes = 1 << (length - 1).bit_length()  # LLVM moves vectors of other lengths lane by lane.
    return row_lanes if row_lanes <= lanes or row_lanes // lanes * operations <= MOST_ROW_OPERATIONS else 0


def _widening(length: Dim, lanes: int, builder: BodyBuilder) -> int:
    """Registers side by side hide the latency of a running total or a polynomial, and read whole cache lines."""
    count, totals = len(builder.instructions), sum(x.name == "reduce" for x in builder.instructions)
    if totals:
        factors = [k for k in ((4, 2) if totals <= 2 else (2,)) if count < 64 // k]
    elif any(is_polynomial(x.name, x.type) for x in builder.instructions):
        factors = [k for k in (4, 2) if count < 128 // k]
    else:
        factors = []
    return next((k for k in factors if same(length % (k * lanes), 0)), 1)


def _narrowness(length: Dim, lanes: int, builder: BodyBuilder) -> int:
    """Work on narrow types alone fills a register with more lanes."""
    widest = max(x.type.size for x in builder.instructions)
    return next((k for k in (4, 2) if k * widest <= 4 and same(length % (k * lanes), 0)), 1)


def _may_collide(builder: BodyBuilder, loops: Sequence[Axis]) -> bool:
    """Whether two lanes of a scatter could add to one element."""
    moves = [[0 if same(stride, 0) else 1 for stride in column] for column in zip(*[loop.strides for loop in loops])]
    varies, last = dependencies(builder.instructions, moves, set()), len(loops) - 1
    return any(x.place is not None and (last in varies[x.place] or not moves[x.operand][last]) for x in builder.stores)
