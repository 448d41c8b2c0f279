"""Finding the tiles in which Winograd's rounding would show. TileConv has the rule."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from regluon.cpu.builder import F32, I64, POINTER, Builder, Register, Type
from regluon.cpu.target import Target
from regluon.ir.records import record

LARGEST_INPUT = 1e30
"""The transforms could overflow on more."""
_BITS = Type("u", 32)
"""Read as these, magnitudes keep their order, and NaN is the largest."""


@record
class Guard:
    """Gives 1 if a tile may be transformed. Stores in `occupied` 0 for each window of zeros, and 1 for any other."""

    tile: int

    def emit(self, target: Target) -> Builder:
        b, row = Builder([POINTER] * 3 + [I64], I64), _BITS._replace(lanes=self.tile)
        magnitudes, limit, occupied, down = b.parameters
        starts = [magnitudes.offset(down * y, F32) for y in range(self.tile + 2)]
        lines = [_largest([start.offset(x, F32).load(row) for x in range(3)]) for start in starts]
        windows, ones = [_largest(lines[y : y + 3]) for y in range(self.tile)], b.constant(row.like(F32), 1)
        for y, window in enumerate(windows):
            occupied.offset(y * self.tile, F32).store(window.differs(0).select(ones, 0))
        largest = _largest(_lanes(_largest(windows)))
        smallest = -_largest(_lanes(_largest([-window for window in windows])))  # Negating wraps all but zeros.
        bound = (smallest.convert("bitcast", F32) * limit.load(F32)).min(LARGEST_INPUT)
        b.leave((largest.convert("bitcast", F32) <= bound).select(1, 0))
        return b


def _largest(values: Sequence[Register]) -> Register:
    return functools.reduce(Register.max, values)


def _lanes(vector: Register) -> list[Register]:
    return list(map(vector.lane, range(vector.type.lanes)))
