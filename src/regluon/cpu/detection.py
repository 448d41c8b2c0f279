"""The kernels that suppress boxes and pool regions."""

from __future__ import annotations

import numpy as np

from regluon.cpu.builder import I32, I64, Builder, Register
from regluon.cpu.loops import vectors
from regluon.cpu.procedures import Array, ItemWriter
from regluon.cpu.target import Target
from regluon.cpu.vector_math import cast, pointwise
from regluon.ir.records import record


@record
class Suppression(ItemWriter):
    """Each box that remains clears the flags of the later ones that it beats, a vector of them at a time."""

    threshold: float
    enough: int

    def write(self, b: Builder, target: Target, item: Register, *arrays: Array) -> None:
        boxes, labels, valid, kept = (array.part(item) for array in arrays)
        lanes, end, count = target.lanes(boxes.element.size), b.variable(0), b.variable(0)
        with b.loop(0, kept.shape[0]) as box:
            kept.at(box).store(flag := valid.get(box))
            end.set(flag.differs(0).select(box + 1, end.get()))
        with b.loop(0, end.get()) as box, b.when(kept.get(box).differs(0)):
            best, label = [boxes.get(side, box).splat(lanes) for side in range(4)], labels.get(box).splat(lanes)
            count.set(count.get() + 1)
            is_last = count.get().equals(self.enough).splat(lanes)
            for rival, mask in vectors(b, box + 1, end.get(), lanes, True):
                overlap = _overlap(best, [boxes.vector(lanes, mask, side, rival) for side in range(4)])
                beaten = (overlap > self.threshold) & labels.vector(lanes, mask, rival).equals(label)
                kept.at(rival).store((beaten | is_last).select(0, kept.vector(lanes, mask, rival)), mask)


def _overlap(a: list[Register], b: list[Register]) -> Register:
    """A NaN in either box reaches the union, and so the result."""
    width, height = ((a[k + 2].min(b[k + 2]) - a[k].max(b[k])).max(0) for k in range(2))
    shared = width * height
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / pointwise("maximum_with_number", union, union.lift(float(np.finfo(f"f{union.type.size}").tiny)))


@record
class RegionMaxima(ItemWriter):
    """Vectors run along the channels, several registers side by side."""

    scale: float

    def write(self, b: Builder, target: Target, item: Register, pixels: Array, *others: Array) -> None:
        region, maxima, winners = (array.part(item) for array in others)
        (images, height, width, channels), lanes = pixels.shape, 2 * target.lanes(pixels.element.size)
        index, scaled = region.get(0), [region.get(field) * self.scale for field in range(1, 5)]
        box = [(x + x.lift(0.5).intrinsic("copysign", x)).intrinsic("trunc") for x in scaled]
        image = cast(index, I64)
        rows = ((index >= 0) & (image < images)).select(height, 0)
        with b.loop(0, maxima.shape[0]) as i, b.loop(0, maxima.shape[1]) as j:
            top, bottom = _span(box[1], box[3], i, maxima.shape[0], rows)
            left, right = _span(box[0], box[2], j, maxima.shape[1], width)
            is_empty = (top >= bottom) | (left >= right)
            corner = cast(is_empty.select(-1, (image * height + top) * width + left), I32)
            for channel, mask in vectors(b, 0, channels, lanes, True):
                best = b.variable(is_empty.select(index.lift(0), -np.inf).splat(lanes))
                winner = b.variable(corner.splat(lanes))
                with b.loop(top, bottom) as y, b.loop(left, right) as x:
                    value = pixels.vector(lanes, mask, image, y, x, channel)
                    wins = ~(value <= best.get()) & best.get().equals(best.get())
                    best.set(wins.select(value, best.get()))
                    winner.set(wins.select(cast((image * height + y) * width + x, I32).splat(lanes), winner.get()))
                maxima.at(i, j, channel).store(best.get(), mask)
                winners.at(i, j, channel).store(winner.get(), mask)


def _span(first: Register, last: Register, cell: Register, cells: Register, size: Register) -> list[Register]:
    """Where a cell's pixels start and stop along one axis. Both are from 0 to `size`, whatever the region holds."""
    step = (last - first + 1).max(1) / cast(cells, first.type)
    edges = ((cast(cell + k, first.type) * step).intrinsic(rounding) for k, rounding in enumerate(("floor", "ceil")))
    return [cast(edge + first, I64).max(0).min(size) for edge in edges]
