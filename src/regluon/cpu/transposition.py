"""Copying between two layouts that are contiguous along different axes, a square of vectors at a time."""

from __future__ import annotations

import math

from regluon.cpu.builder import F32, Builder, Register
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch
from regluon.cpu.loops import dot, lane_mask, runs, share, share_out
from regluon.cpu.target import Target
from regluon.cpu.words import Words, word_loops
from regluon.ir import ceil_div, hint, same
from regluon.ir.records import record
from regluon.plan.regions import Axis, Region

OTHER_AXES = 3
"""Fewer are padded to this many, so that one kernel serves nearly all transpositions."""
SHORTEST_SIDE = 3
AHEAD = 64
"""How many elements ahead to prefetch."""


@record
class Transposition:
    """The last two loops count squares: along the source's contiguous axis, then along the target's."""

    words: Words
    source: Argument
    target: Argument
    lengths: tuple[Argument, ...]
    strides: tuple[tuple[Argument, ...], ...]
    sides: tuple[Argument, ...]
    """The lengths of the two contiguous axes, and the stride of each in the other array."""
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), target.lanes()
        load, element = self.words.load, self.words.element
        source, result, tasks = b.address(self.source), b.address(self.target), b.size(self.tasks)
        lengths, (source_strides, target_strides) = b.sizes(self.lengths), map(b.sizes, self.strides)
        along_source, along_target, target_pitch, source_pitch = b.sizes(self.sides)
        for indices, first, last in runs(b, lengths, *share(b.task, tasks, math.prod(lengths))):
            width = (along_source - indices[-1] * lanes).min(lanes)
            with b.loop(first, last) as counter:
                # The same number, but LLVM can no longer spend most of its time on how to step so many addresses.
                square = counter.min(lengths[-1])
                height = (along_target - square * lanes).min(lanes)
                read = source.offset(dot([*indices, square], source_strides), element)
                write = result.offset(dot([*indices, square], target_strides), F32)
                is_whole = (width + height).equals(2 * lanes)
                with b.when(is_whole):
                    rows = [load(b, read.offset(source_pitch * k, element), lanes) for k in range(lanes)]
                    for k, column in enumerate(transposed(rows)):
                        write.offset(target_pitch * k, F32).store(column)
                        # Processors follow a few streams by themselves, but not this many.
                        read.offset(source_pitch * k + AHEAD, element).prefetch(level=2)
                        write.offset(target_pitch * k + AHEAD, F32).prefetch(for_writing=True)
                with b.when(~is_whole):
                    mask, done = lane_mask(b, width, lanes), b.fresh("stored")
                    rows = [
                        load(b, read.offset(source_pitch * (height - 1).min(k), element), lanes, mask)
                        for k in range(lanes)
                    ]
                    mask = lane_mask(b, height, lanes)
                    for k, column in enumerate(transposed(rows)):
                        b.jump_if(width <= k, done)
                        write.offset(target_pitch * k, F32).store(column, mask)
                    b.label(done)
        return b


def transposed(rows: list[Register]) -> list[Register]:
    """Each round swaps the two off-diagonal blocks of every square of twice `size`."""
    lanes, size = len(rows), len(rows) // 2
    while size:
        upper = [lanes + k - size if k & size else k for k in range(lanes)]
        lower = [lanes + k if k & size else k + size for k in range(lanes)]
        rows = [rows[i & ~size].shuffle(rows[i | size], lower if i & size else upper) for i in range(lanes)]
        rows = [row.intrinsic("arithmetic.fence") for row in rows]  # Or LLVM searches long for shuffles to merge.
        size //= 2
    return rows


def launch_transposition(source: Region, result: Region, target: Target) -> Launch | None:
    """None if this copy is not a transposition of four-byte elements, or of words of narrow ones."""
    arguments, lanes = Arguments(), target.lanes()
    words, axes = word_loops(source, result, arguments)
    contiguous = [next((at for at, axis in enumerate(axes) if same(axis.strides[side], 1)), None) for side in (0, 1)]
    first, second = contiguous
    if source.buffer.counts or first is None or second is None or first == second:
        return None
    a, c = axes[first], axes[second]
    if min(hint(a.length), hint(c.length)) < SHORTEST_SIDE:
        return None
    others = [axis for at, axis in enumerate(axes) if at not in contiguous]
    loops = [Axis(1, (0, 0))] * (OTHER_AXES - len(others)) + others
    loops += [Axis(ceil_div(axis.length, lanes), tuple(stride * lanes for stride in axis.strides)) for axis in (a, c)]
    tasks = share_out(math.prod(loop.length for loop in loops), lanes * lanes)
    spec = Transposition(
        words,
        arguments.address(source),
        arguments.address(result),
        arguments.add_all([loop.length for loop in loops]),
        tuple(arguments.add_all([loop.strides[side] for loop in loops]) for side in (0, 1)),
        arguments.add_all([a.length, c.length, a.strides[1], c.strides[0]]),
        arguments.add(tasks),
    )
    return Launch(spec, arguments, tasks)
