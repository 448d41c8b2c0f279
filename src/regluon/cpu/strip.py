"""Direct convolution's microkernel: the sums for a strip of neighbouring pixels, held in registers.

Where filters are too few to fill a vector, its lanes also take several of a group's channels, or several groups.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict

from regluon.cpu.builder import F32, I64, POINTER, Builder, Index, Register, Type, Variable
from regluon.cpu.dots import Dot, add_product
from regluon.cpu.loops import dot, lane_mask
from regluon.cpu.target import Target
from regluon.cpu.vector_math import cast
from regluon.ir.records import record


@record
class Strip:
    """tile[pixel, group, filter] = the sum over taps and a group's channels of image[...] * weights[...].

    It does `count` pixels, which are at least a strip. The last strip reaches back over the one before.
    `weights` points to one panel of a DirectConv's filters. `channels` is how many the image has from `image` on.
    `strides` points to the image's: between pixels, along each axis of the kernel, and between channels.
    """

    element: Type
    """Of the image."""
    pixels: int
    kernel: tuple[int, ...]
    members: int
    """Channels in a group."""
    vectors: int
    """Of sums, for each pixel."""
    abreast: int
    """Groups in a vector."""
    fold: int
    strides: tuple[int | None, ...]
    """Those of `strides` that are built in."""
    holds_taps: bool
    """Whether a row of taps stays in registers, so that a pixel is loaded once for all the windows that hold it."""
    masked: bool
    """Whether the channels may end within a vector of groups."""
    dot: Dot | None = None
    """With one, a word of narrow channels counts as one channel everywhere but in `strides`."""

    def emit(self, target: Target) -> Builder:
        return _Emitter(self, target).b


class _Emitter:
    def __init__(self, strip: Strip, target: Target) -> None:
        self.strip, self.vector = strip, (strip.dot.total if strip.dot else F32)._replace(lanes=target.lanes())
        b = self.b = Builder([POINTER] * 4 + [I64] * 2)
        image, weights, tile, table, channels, count = b.parameters
        strides = [table.offset(k, I64).load() if x is None else x for k, x in enumerate(strip.strides)]
        self.per_pixel, *self.per_taps, self.per_channel = strides
        mask = lane_mask(b, channels, self.vector.lanes) if strip.masked else None
        pitch = strip.vectors * self.vector.lanes // strip.fold
        with b.loop(0, count, strip.pixels) as position:
            start = position.min(count - strip.pixels)
            self._sum(image.offset(start * self.per_pixel, strip.element), weights, mask)
            self._store(tile.offset(start * pitch, F32))

    def _sum(self, image: Register, weights: Register, mask: Register | None) -> None:
        b, strip, zero = self.b, self.strip, self.b.constant(self.vector, 0)
        self.sums = [[b.variable(zero) for _ in range(strip.vectors)] for _ in range(strip.pixels)]
        whole, rest = divmod(strip.members, strip.fold)
        step_size = strip.vectors * self.vector.lanes
        self.tap_size = (whole + bool(rest)) * step_size
        row = b.variable(weights)
        with contextlib.ExitStack() as loops:
            taps = [self._count(loops, length) for length in strip.kernel[: -1 if strip.holds_taps else None]]
            corner, first = image.offset(dot(taps, self.per_taps), strip.element), row.get()
            with contextlib.ExitStack() as inner:
                step = self._count(inner, whole)
                source = corner.offset(dot([step * strip.fold], [self.per_channel]), strip.element)
                if whole:
                    self._multiply(source, first.offset(step * step_size, F32), mask)
            if rest:
                source = corner.offset(whole * strip.fold * self.per_channel, strip.element)
                self._multiply(source, first.offset(whole * step_size, F32), lane_mask(b, b.index(rest), strip.fold))
            row.set(first.offset(self.tap_size * (strip.kernel[-1] if strip.holds_taps else 1), F32))

    def _count(self, loops: contextlib.ExitStack, length: int) -> Index:
        return loops.enter_context(self.b.loop(0, length)) if length > 1 else 0

    def _multiply(self, source: Register, weights: Register, mask: Register | None) -> None:
        """One step. Whichever of the pixels and the weights are fewer are held while the others pass."""
        strip, lanes = self.strip, self.vector.lanes
        uses: dict[Index, list[tuple[int, list[Variable]]]] = defaultdict(list)
        taps = range(strip.kernel[-1] if strip.holds_taps else 1)
        for pixel, sums in enumerate(self.sums):
            for tap in taps:
                uses[dot([pixel, tap], [self.per_pixel, self.per_taps[-1]])].append((tap, sums))

        def weight(tap: int, at: int) -> Register:
            return weights.offset(tap * self.tap_size + at * lanes, F32).load(self.vector)

        if strip.vectors > strip.pixels and not strip.holds_taps:
            values = [self._spread(source, pixel * self.per_pixel, mask) for pixel in range(strip.pixels)]
            for at in range(strip.vectors):
                factor = weight(0, at)
                for value, sums in zip(values, self.sums):
                    sums[at].set(add_product(sums[at].get(), value, factor, strip.dot))
            return
        held = [[weight(tap, at) for at in range(strip.vectors)] for tap in taps]
        for offset, windows in uses.items():
            value = self._spread(source, offset, mask)
            for tap, sums in windows:
                for factor, total in zip(held[tap], sums):
                    total.set(add_product(total.get(), value, factor, strip.dot))

    def _spread(self, source: Register, offset: Index, mask: Register | None) -> Register:
        """A step's channels, repeated to fill a vector. Processors do that as they load."""
        span, lanes, total = self.strip.abreast * self.strip.fold, self.vector.lanes, self.vector.element
        address, element = source.offset(offset, self.strip.element), total if self.strip.dot else self.strip.element
        if span == 1:
            return cast(address.load(element), total).splat(lanes)
        channels = cast(address.load(element._replace(lanes=span), mask), total)
        return channels if span == lanes else channels.shuffle(channels, [lane % span for lane in range(lanes)])

    def _store(self, tile: Register) -> None:
        strip, lanes = self.strip, self.vector.lanes
        results = [total.get() for sums in self.sums for total in sums]
        for _ in range(strip.fold.bit_length() - 1):
            pairs = zip(results[::2], [*results[1::2], results[-1]])
            results = [x.shuffle(y, range(0, 2 * lanes, 2)) + x.shuffle(y, range(1, 2 * lanes, 2)) for x, y in pairs]
        for at, result in enumerate(results):
            tile.offset(at * lanes, F32).store(result)
        if strip.abreast > 1 and strip.vectors > 1:  # From [filter, group] to [group, filter].
            width = strip.abreast * strip.vectors
            order = [at % strip.vectors * strip.abreast + at // strip.vectors for at in range(width)]
            for pixel in range(strip.pixels):
                slot = tile.offset(pixel * width, F32)
                result = slot.load(F32._replace(lanes=width))
                slot.store(result.shuffle(result, order))
