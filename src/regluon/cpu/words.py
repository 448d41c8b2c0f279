"""Copies that gather narrow elements into words: two or four rows are zipped, so that their elements alternate."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass

from regluon.cpu.builder import I32, I64, Builder, Type
from regluon.cpu.dots import WORD_BYTES
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers, Size
from regluon.cpu.loops import dot, lane_mask, runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.ir import hint, same
from regluon.plan.regions import Axis, Region, loops_over, merged

LOOPS = 5
"""Fewer are padded to this many, so that one kernel serves nearly all copies."""


@dataclass(frozen=True)
class Zip:
    element: Type
    source: Argument
    target: Argument
    lengths: Numbers
    """The last loop runs along the rows."""
    strides: tuple[Numbers, Numbers]
    """Of the source and the target, in all loops but the last."""
    row_pitch: Argument
    word_pitch: Size
    """Words from one of a row's to the next, in the target."""
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b, lanes, group = KernelBuilder(), target.lanes(), WORD_BYTES // self.element.size
        source, result, row_pitch = b.address(self.source), b.address(self.target), b.size(self.row_pitch)
        lengths, (word_pitch,), vector = (
            b.sizes(self.lengths),
            b.indices([self.word_pitch]),
            self.element._replace(lanes=lanes),
        )
        source_strides, target_strides = map(b.sizes, self.strides)
        for indices, first, last in runs(b, lengths, *share(b.task, b.size(self.tasks), math.prod(lengths), lanes)):
            rows = [source.offset(dot(indices, source_strides) + row_pitch * k, vector) for k in range(group)]
            words = result.offset(dot(indices, target_strides), vector)
            for at, mask in vectors(b, first, last, lanes, ragged=True):
                parts = [row.offset(at, vector).load(vector, mask).convert("zext", I32) for row in rows]
                zipped = functools.reduce(operator.or_, [part << k * vector.bits for k, part in enumerate(parts)])
                if isinstance(word_pitch, int):
                    words.offset(at, I32).store(zipped, mask)
                else:
                    places = (b.vector(I64, range(lanes)) + at.splat(lanes)) * word_pitch.splat(lanes)
                    words.offset(places, I32).store(zipped, lane_mask(b, last - at, lanes))
        return b


def launch_zip(source: Region, result: Region) -> Launch | None:
    """None unless each word of the result has its elements from rows of the source that are contiguous."""
    size = source.buffer.dtype.itemsize
    if size >= WORD_BYTES or not source.shape or not same(source.shape[-1] * size, WORD_BYTES):
        return None
    group, axes = (
        WORD_BYTES // size,
        loops_over(range(len(source.shape) - 1), source.shape, [source.strides, result.strides]),
    )
    along = next((axis for axis in axes if same(axis.strides[0], 1)), None)
    if along is None or not result.has_unit_stride or not same(along.strides[1] % group, 0):
        return None
    others = sorted((axis for axis in axes if axis is not along), key=lambda axis: -hint(axis.strides[0]))
    others = [Axis(1, (0, 0))] * (LOOPS - 1 - len(others)) + others
    tasks, arguments = share_out(math.prod(source.shape[:-1]), 1), Arguments()
    spec = Zip(
        Type("u", 8 * size),
        arguments.address(source),
        arguments.address(result),
        arguments.add_all([axis.length for axis in (*others, along)]),
        (arguments.add_all([x.strides[0] for x in others]), arguments.add_all([x.strides[1] for x in others])),
        arguments.add(source.strides[-1]),
        1 if same(along.strides[1], group) else arguments.add(along.strides[1] // group),
        arguments.add(tasks),
    )
    return Launch(spec, arguments, tasks)


def word_loops(source: Region, result: Region) -> list[Axis]:
    """The loops of a copy that moves four bytes at a time, with strides in that unit. Empty if it cannot."""
    axes, size = merged(source.shape, [source.strides, result.strides]), source.buffer.dtype.itemsize
    if size >= WORD_BYTES:
        return axes if size == WORD_BYTES else []
    group = WORD_BYTES // size
    if not axes or not same((axes[-1].length, axes.pop().strides), (group, (1, 1))):
        return []
    are_whole = all(same(stride % group, 0) for axis in axes for stride in axis.strides)
    return [Axis(length, tuple(stride // group for stride in strides)) for length, strides in axes if are_whole]
