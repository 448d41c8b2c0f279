"""Winograd's products for a few tiles, with the filters transformed in registers.

A deep layer on a small image waits for its weights, which transforming ahead would make up to four times larger.
"""

from __future__ import annotations

from regluon import primitives as P
from regluon.cpu.builder import F32, I64, POINTER, Builder
from regluon.cpu.microkernel import LINE_BYTES, prefetch_level
from regluon.cpu.target import Target
from regluon.cpu.tiles import Blocking, times
from regluon.ir import Value, ceil_div
from regluon.ir.records import record
from regluon.primitives.lowered import Copy
from regluon.primitives.tiled import TAPS, Matrix

MOST_TILES = 4
"""Their sums at a row of six places fill 24 registers."""


def has_wide_registers(target: Target) -> bool:
    """With narrower ones, such a layer waits for its arithmetic instead."""
    return target.vector_bytes >= 64


def packed_taps(weights: Value, target: Target) -> Value:
    """[channel, filter, tap] as [vector of filters, channel, tap, lane]."""
    filled = P.pad(P.transpose(weights, (1, 0, 2)), [(0, -weights.shape[1] % target.lanes()), (0, 0), (0, 0)])
    return Copy()(P.moveaxis(P.reshape(filled, (-1, target.lanes(), weights.shape[0], TAPS)), 1, -1))


@record
class TapProducts:
    """sums (+)= left @ (F taps F') at each place, for some tiles, a block of channels and one vector of filters.

    It takes the left operand's Planes, packed taps, the sums' Planes, how many channels there are, and whether the sums
    resume. Each row of places is a pass over the taps, and between them the passes prefetch the next block.
    """

    matrix: Matrix
    blocking: Blocking

    def emit(self, target: Target) -> Builder:
        b, vector, side = Builder([POINTER] * 3 + [I64] * 2), F32._replace(lanes=target.lanes()), len(self.matrix)
        left, taps, sums, channels, resumes = b.parameters
        (left_pitch, _, sums_pitch), (rows, _, width, depth, _) = self.blocking.pitches, self.blocking
        channel_bytes = TAPS * target.vector_bytes
        share = ceil_div(channel_bytes, side)
        for row in range(side):
            cells = [(place, tile) for place in range(row * side, (row + 1) * side) for tile in range(rows)]
            slots = [sums.offset(place * sums_pitch + tile * width, F32) for place, tile in cells]
            totals = [b.variable(b.constant(vector, 0)) for _ in cells]
            with b.when(resumes.differs(0)):
                for slot, total in zip(slots, totals):
                    total.set(slot.load(vector))
            ahead = taps.offset(channels * (row * share) + depth * channel_bytes)
            with b.loop(0, channels) as channel:
                for line in range(0, share, LINE_BYTES):
                    ahead.offset(channel * share).offset(line).prefetch(level=prefetch_level(target))
                first = taps.offset(channel * channel_bytes)
                square = [first.offset(tap * vector.lanes, F32).load(vector) for tap in range(TAPS)]
                filters = times(self.matrix, [times(self.matrix, square[j::3])[row] for j in range(3)])
                for (place, tile), total in zip(cells, totals):
                    factor = left.offset(channel, F32).offset(place * left_pitch + tile * depth, F32).load(F32)
                    total.set(factor.splat(vector.lanes).fma(filters[place % side], total.get()))
            for slot, total in zip(slots, totals):
                slot.store(total.get())
        return b
