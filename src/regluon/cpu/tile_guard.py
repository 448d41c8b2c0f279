"""Finding the tiles in which Winograd's rounding would show. TileConv has the rule."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from regluon.cpu.builder import F32, Register, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Numbers
from regluon.cpu.loops import dot
from regluon.plan.regions import Region

LARGEST_INPUT = 1e30
"""The transforms could overflow on more."""
_BITS = Type("u", 32)
"""Read as these, magnitudes keep their order, and NaN is the largest."""


@dataclass(frozen=True)
class Guard:
    tile: int
    magnitudes: Argument
    strides: Numbers
    limit: Argument

    @staticmethod
    def of(tile: int, magnitudes: Region, limit: Region, arguments: Arguments) -> Guard:
        strides = arguments.add_all(magnitudes.strides[:2])
        return Guard(tile, arguments.address(magnitudes), strides, arguments.address(limit))

    def assess(self, b: KernelBuilder, corner: Sequence[Register], occupied: Register) -> Register:
        """Whether the tile may be transformed. Stores in `occupied` 0 for each window of zeros, and 1 for any other."""
        (apart, down), row = b.sizes(self.strides), _BITS._replace(lanes=self.tile)
        first = b.address(self.magnitudes).offset(dot(corner, [apart, down, 1]), F32)
        lines = [_largest([first.offset(down * y + x, F32).load(row) for x in range(3)]) for y in range(self.tile + 2)]
        windows, ones = [_largest(lines[y : y + 3]) for y in range(self.tile)], b.constant(row.like(F32), 1)
        for y, window in enumerate(windows):
            occupied.offset(y * self.tile, F32).store(window.differs(0).select(ones, 0))
        largest = _largest(_lanes(_largest(windows)))
        smallest = -_largest(_lanes(_largest([-window for window in windows])))  # Negating wraps all but zeros.
        bound = (smallest.convert("bitcast", F32) * b.address(self.limit).load(F32)).min(LARGEST_INPUT)
        return largest.convert("bitcast", F32) <= bound


def _largest(values: Sequence[Register]) -> Register:
    return functools.reduce(Register.max, values)


def _lanes(vector: Register) -> list[Register]:
    return list(map(vector.lane, range(vector.type.lanes)))
