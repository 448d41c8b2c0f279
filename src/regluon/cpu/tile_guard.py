"""Finding the tiles in which Winograd's rounding would show, and summing those directly. TileMerge has the rule."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from regluon.cpu.builder import F32, I64, POINTER, Builder, Register, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Numbers
from regluon.cpu.loops import dot, lane_mask
from regluon.cpu.target import Target
from regluon.plan.regions import Region

LARGEST_INPUT = 1e30
"""The transforms could overflow on more."""
_BITS = Type("u", 32)
"""Read as these, magnitudes keep their order, and NaN is the largest."""


@dataclass(frozen=True)
class DirectTile:
    """pixels[i, j] = the sum over three axes of windows[i, j, ...] * factors[...], for one vector of channels.

    `sizes` points to the factors' four lengths and first three strides, and then the windows' last five strides.
    """

    side: int

    def emit(self, target: Target) -> Builder:
        b, vector = Builder([POINTER] * 4 + [I64]), F32._replace(lanes=target.lanes())
        pixels, windows, factors, sizes, channel = b.parameters
        numbers = [sizes.offset(k, I64).load() for k in range(12)]
        (*lengths, channels), factor_strides, (down, across, *window_strides) = numbers[:4], numbers[4:7], numbers[7:]
        mask, height = lane_mask(b, channels - channel, vector.lanes), 3 if self.side == 3 else 2
        with b.loop(0, self.side, height) as top:  # As many rows at a time as fit in registers.
            cells = list(itertools.product(range(height), range(self.side)))
            starts = [windows.offset((top + i) * down + across * j, F32) for i, j in cells]
            totals = [b.variable(b.constant(vector, 0)) for _ in cells]
            with b.loop(0, lengths[0]) as first, b.loop(0, lengths[1]) as second:
                sums = [b.variable(b.constant(vector, 0)) for _ in cells]  # Short running totals keep their digits.
                with b.loop(0, lengths[2]) as third:
                    indices = first, second, third
                    factor = factors.offset(dot(indices, factor_strides) + channel, F32).load(vector, mask)
                    offset = dot(indices, window_strides)
                    for start, partial in zip(starts, sums):
                        partial.set(start.offset(offset, F32).load(F32).splat(vector.lanes).fma(factor, partial.get()))
                for total, partial in zip(totals, sums):
                    total.set(total.get() + partial.get())
            for (i, j), total in zip(cells, totals):
                pixels.offset(((top + i) * self.side + j) * vector.lanes, F32).store(total.get())
        return b


@dataclass(frozen=True)
class Guard:
    side: int
    """Of a tile's results."""
    taps: int
    magnitudes: Argument
    magnitude_strides: Numbers
    limit: Argument
    direct: Argument
    factors: Argument
    windows: Argument
    window_strides: Numbers
    direct_sizes: Numbers

    @staticmethod
    def of(side: int, reach: int, operands: Sequence[Region], arguments: Arguments) -> Guard:
        """For tiles of `side` by `side` results, from `reach` by `reach` inputs."""
        factors, windows, magnitudes, limit = operands
        return Guard(
            side,
            reach - side + 1,
            arguments.address(magnitudes),
            arguments.add_all(magnitudes.strides),
            arguments.address(limit),
            arguments.add(DirectTile(side)),
            arguments.address(factors),
            arguments.address(windows),
            arguments.add_all(windows.strides[:3]),
            arguments.add_all([*factors.shape, *factors.strides[:3], *windows.strides[1:]]),
        )

    def assess(self, b: KernelBuilder, tile: Sequence[Register], occupied: Register) -> Register:
        """Whether the tile may be transformed. Stores in `occupied` 0 for each window of zeros, and 1 for any other."""
        *strides, down, across = b.sizes(self.magnitude_strides)
        corner = b.address(self.magnitudes).offset(dot(tile, strides), F32)
        largest, smallest = b.variable(b.constant(_BITS, 0)), b.variable(b.constant(F32, LARGEST_INPUT))
        with b.loop(0, self.side) as i, b.loop(0, self.side) as j:
            window, first = b.constant(_BITS, 0), corner.offset(i * down + j * across, F32)
            for y, x in itertools.product(range(self.taps), repeat=2):
                window = window.max(first.offset(down * y + across * x, F32).load(_BITS))
            is_occupied = window.differs(0)
            occupied.offset(i * self.side + j, F32).store(is_occupied.select(b.constant(F32, 1), 0))
            largest.set(largest.get().max(window))
            smallest.set(is_occupied.select(smallest.get().min(window.convert("bitcast", F32)), smallest.get()))
        bound = (smallest.get() * b.address(self.limit).load(F32)).min(LARGEST_INPUT)
        return largest.get().convert("bitcast", F32) <= bound

    def sum_directly(self, b: KernelBuilder, corner: Sequence[Register], channel: Register, pixels: Register) -> None:
        windows = b.address(self.windows).offset(dot(corner, b.sizes(self.window_strides)), F32)
        sizes = b.stack(I64, len(self.direct_sizes))
        for at, size in enumerate(b.sizes(self.direct_sizes)):
            sizes.offset(at, I64).store(size)
        b.call(b.function(self.direct), None, pixels, windows, b.address(self.factors), sizes, channel)
