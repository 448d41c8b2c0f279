"""Filling the border of a padded array. One sweep does all sides, so each thread fills beside the rows that it owns."""

from __future__ import annotations

import functools
import math
import operator

from regluon.cpu.builder import BYTE, Builder, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch
from regluon.cpu.loops import runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.ir import hint, same
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.views import Slice


@record
class BorderFill:
    """The array is taken as lines. The last entry of each tuple is about a line, and the others count lines."""

    element: Type
    array: Argument
    number: Argument
    lengths: tuple[Argument, ...]
    starts: tuple[Argument, ...]
    stops: tuple[Argument, ...]
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), target.lanes(self.element.size)
        array, fill, tasks = (
            b.address(self.array),
            b.address(self.number).load(self.element).splat(lanes),
            b.size(self.tasks),
        )
        (*lengths, width), (*starts, left), (*stops, right) = map(b.sizes, (self.lengths, self.starts, self.stops))
        span = share(b.task, tasks, math.prod(lengths))
        line = b.variable(array.offset(span[0] * width, self.element))
        for indices, first, last in runs(b, lengths, *span):
            with b.loop(first, last) as index:
                inside = [(at >= start) & (at < stop) for at, start, stop in zip([*indices, index], starts, stops)]
                for start, stop in (0, left), (functools.reduce(operator.and_, inside).select(right, left), width):
                    for position, mask in vectors(b, start, stop, lanes, ragged=True):
                        line.get().offset(position, self.element).store(fill, mask)
                line.set(line.get().offset(width, self.element))
        return b


def launch_border(inside: Slice, number: Region, whole: Region) -> Launch:
    axis = max([at for at, (a, b) in enumerate(zip(inside.shape, whole.shape)) if not same(a, b)], default=0)
    unit, dtype = math.prod(whole.shape[axis + 1 :]), whole.buffer.dtype
    stops = [start + count for start, count in zip(inside.starts, inside.shape)]
    lengths, starts, stops = (
        [outer, *x[:axis], x[axis] * unit] for outer, x in ((1, whole.shape), (0, inside.starts), (1, stops))
    )
    tasks = share_out(math.prod(lengths[:-1]), hint(lengths[-1]))
    arguments = Arguments()
    spec = BorderFill(
        BYTE if dtype.kind == "b" else Type.of(dtype),
        arguments.address(whole),
        arguments.address(number),
        arguments.add_all(lengths),
        arguments.add_all(starts),
        arguments.add_all(stops),
        arguments.add(tasks),
    )
    return Launch(spec, arguments, tasks)
