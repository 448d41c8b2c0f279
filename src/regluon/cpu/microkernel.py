"""The batch-reduce microkernel: a tile of sums of products, held in registers. Every contraction ends up here."""

from __future__ import annotations

from regluon.cpu.builder import I64, POINTER, Builder, Type
from regluon.cpu.dots import Dot, add_product
from regluon.cpu.loops import lane_mask
from regluon.cpu.target import Target
from regluon.ir.records import record

MOST_ROWS = 8
"""Each row needs a general register for its address."""
LINE_BYTES = 64


def widest_tile(target: Target) -> int:
    """In vectors. Of the tiles that fill the registers, this one loads the least."""
    return 4 if target.registers >= 32 else 3


def tallest_tile(target: Target, vectors: int, dot: Dot | None = None) -> int:
    """The sums, a row of the right operand, and one element of the left must all fit in registers."""
    spare = 2 if dot and not dot.accumulates else 1
    return min(MOST_ROWS, (target.registers - vectors - spare) // vectors)


def prefetch_level(target: Target) -> int:
    """The cache that weights are prefetched into. Zen streams them a tenth faster into the first."""
    return 1 if target.cpu.startswith("znver") else 2


def lines_to_prefetch(size: float) -> int:
    """For a step that is to prefetch `size` bytes. A power of two, so that few microkernels serve all layers."""
    return next((lines for lines in (1, 2) if size <= lines * LINE_BYTES), 4)


@record
class Microkernel:
    """tile[row, column] (+)= the sum over runs, and steps within each, of left[row][...] * right[...][column].

    `rows` points to each row's address. `runs` points to (left offset, right offset, steps) for each run, in bytes.
    Each step also prefetches `lines` from `ahead`, which moves on by `ahead_step`. Rows of `tile` are `pitch` vectors
    apart.
    """

    element: Type
    rows: int
    vectors: int
    pitch: int
    masked: bool
    """Whether only `columns` columns of the right operand exist."""
    lines: int
    dot: Dot | None = None
    """For operands of words, each of which is loaded as one `element`."""

    def emit(self, target: Target) -> Builder:
        b = Builder([POINTER] * 6 + [I64] * 5)
        rows, right, tile, runs, runs_end, ahead, ahead_step, left_step, right_step, columns, resumes = b.parameters
        lanes = target.lanes(self.element.size)
        vector = self.element._replace(lanes=lanes)
        slots = [
            [tile.offset((i * self.pitch + j) * lanes, vector) for j in range(self.vectors)] for i in range(self.rows)
        ]
        sums = [[b.variable(b.constant(vector, 0)) for _ in row] for row in slots]
        cells = [cell for row in zip(slots, sums) for cell in zip(*row)]
        with b.when(resumes.differs(0)):
            for slot, total in cells:
                total.set(slot.load(vector))
        lefts = [rows.offset(i, I64).load(POINTER) for i in range(self.rows)]
        masks = [lane_mask(b, columns - j * lanes, lanes) if self.masked else None for j in range(self.vectors)]

        run, fetched = b.variable(runs), b.variable(ahead)
        with b.forever() as done:
            left_offset, right_offset, steps = (run.get().offset(k, I64).load() for k in range(3))
            left_at, right_at = b.variable(left_offset), b.variable(right.offset(right_offset))
            with b.loop(0, steps):
                row = [right_at.get().offset(j * lanes, vector).load(vector, mask) for j, mask in enumerate(masks)]
                for line in range(self.lines):
                    fetched.get().offset(line * LINE_BYTES).prefetch(level=prefetch_level(target))
                for left, totals in zip(lefts, sums):
                    factor = left.offset(left_at.get()).load(self.element).splat(lanes)
                    for value, total in zip(row, totals):
                        total.set(add_product(total.get(), factor, value, self.dot))
                left_at.set(left_at.get() + left_step)
                right_at.set(right_at.get().offset(right_step))
                fetched.set(fetched.get().offset(ahead_step))
            run.set(run.get().offset(3, I64))
            b.jump_if(run.get() >= runs_end, done)
        for slot, total in cells:
            slot.store(total.get())
        return b
