"""Copies that gather narrow elements into words: two or four rows are zipped, so that their elements alternate."""

from __future__ import annotations

import functools
import math
import operator
from typing import NamedTuple

from regluon.cpu.builder import F32, Builder, Register, Type
from regluon.cpu.dots import WORD_BYTES
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.ir import hint, same
from regluon.ir.records import record
from regluon.plan.regions import Axis, Region, merged

LOOPS = 5
"""Fewer are padded to this many, so that one kernel serves nearly all copies."""
DOUBLE_WORD = Type("f", 64)
"""A colour image's pixel of 16-bit channels, once a fourth is added."""


class Words(NamedTuple):
    """How a copy reads its source: whole words, or narrow elements of rows that are `row_pitch` apart."""

    element: Type = F32
    row_pitch: Argument | None = None
    word: Type = F32

    def load(self, b: KernelBuilder, address: Register, lanes: int, mask: Register | None = None) -> Register:
        vector = self.element._replace(lanes=lanes)
        if self.row_pitch is None:
            return address.load(vector, mask)
        rows = [address.offset(b.size(self.row_pitch) * k, vector) for k in range(self.word.size // vector.size)]
        parts = [row.load(vector, mask).convert("zext", Type("u", self.word.bits)) for row in rows]
        zipped = functools.reduce(operator.or_, [part << k * vector.bits for k, part in enumerate(parts)])
        return zipped.convert("bitcast", self.word)


def word_loops(source: Region, result: Region, arguments: Arguments, word: Type = F32) -> tuple[Words, list[Axis]]:
    """The loops of a copy that stores a word at a time, or none if it cannot.

    The source's strides count the elements that are loaded, and the result's count words.
    """
    axes, size = merged(source.shape, [source.strides, result.strides]), source.buffer.dtype.itemsize
    if size >= WORD_BYTES or not axes:
        return Words(), axes if size == WORD_BYTES else []
    group, (length, (row_pitch, step)) = word.size // size, axes.pop()
    if not same(length, group):
        axes.append(Axis(length // group, (row_pitch * group, step * group)))
    are_adjacent = same(row_pitch, 1)
    units = (group if are_adjacent else 1), group
    are_whole = all(same(stride % unit, 0) for axis in axes for stride, unit in zip(axis.strides, units))
    if not (same((length % group, step), (0, 1)) and are_whole):
        return Words(), []
    words = Words() if are_adjacent else Words(Type("u", 8 * size), arguments.add(row_pitch), word)
    return words, [Axis(axis.length, tuple(map(operator.floordiv, axis.strides, units))) for axis in axes]


@record
class Zip:
    words: Words
    source: Argument
    target: Argument
    lengths: Numbers
    """The last loop runs along the rows."""
    strides: tuple[Numbers, ...]
    """Of the source and the target, in all loops but the last."""
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b, lanes, (element, _, word) = KernelBuilder(), target.lanes(), self.words
        source, result, lengths = b.address(self.source), b.address(self.target), b.sizes(self.lengths)
        source_strides, target_strides = map(b.sizes, self.strides)
        for indices, first, last in runs(b, lengths, *share(b.task, b.size(self.tasks), math.prod(lengths), lanes)):
            read = source.offset(dot(indices, source_strides), element)
            write = result.offset(dot(indices, target_strides), word)
            for at, mask in vectors(b, first, last, lanes, ragged=True):
                write.offset(at, word).store(self.words.load(b, read.offset(at, element), lanes, mask), mask)
        return b


def launch_zip(source: Region, result: Region) -> Launch | None:
    """None unless contiguous rows of the source become contiguous words."""
    return _launch_zip(source, result, F32) or _launch_zip(source, result, DOUBLE_WORD)


def _launch_zip(source: Region, result: Region, word: Type) -> Launch | None:
    arguments = Arguments()
    words, axes = word_loops(source, result, arguments, word)
    along = next((axis for axis in axes if same(axis.strides, (1, 1))), None)
    if words.row_pitch is None or along is None:
        return None
    others = sorted((axis for axis in axes if axis is not along), key=lambda axis: -hint(axis.strides[0]))
    others = [Axis(1, (0, 0))] * (LOOPS - 1 - len(others)) + others
    tasks = share_out(math.prod(axis.length for axis in axes), 1)
    spec = Zip(
        words,
        arguments.address(source),
        arguments.address(result),
        arguments.add_all([axis.length for axis in (*others, along)]),
        tuple(arguments.add_all([axis.strides[side] for axis in others]) for side in (0, 1)),
        arguments.add(tasks),
    )
    return Launch(spec, arguments, tasks)
