"""The loops around direct convolution's microkernel, with their epilogue."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from regluon.cpu.body import Body, BodyBuilder, Place
from regluon.cpu.builder import F32, Builder, Register, Type
from regluon.cpu.dots import dot_for
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, lane_mask, runs, share, share_out
from regluon.cpu.strip import Strip
from regluon.cpu.target import Target
from regluon.ir import Dim, ceil_div, hint, same
from regluon.ir.records import record
from regluon.plan.regions import Axis, Region, loops_over
from regluon.primitives.lowered import DirectConv
from regluon.primitives.views import Windows

MOST_PIXELS = 16
"""In a strip."""
TILE_VECTORS = 32
"""A tile has as many strips as give this many results. It has as much room again, for whole vectors at its end."""
TILES_IN_STRETCH = 8
"""A stretch of the image stays in the cache while each block of the filters passes over it."""
PIXEL_LOOPS = 3
"""Fewer are padded to this many, so that layers share kernels."""
FEWEST_TILES = 3
"""For each task. With fewer, tasks take some of the groups each, so that they stay even."""
PRODUCTS_PER_ELEMENT = 8
FAR_BYTES = 2048
"""Processors do not foresee a block's cache lines if they lie this far apart, so those of the next row are fetched."""


@record
class Direct:
    """for each stretch of a row, block of groups and panel of filters:
        for each tile of the stretch: call a microkernel, then run the epilogue on the tile

    A row's last tile reaches back until it has a whole strip. A row shorter than that is done pixel by pixel.
    """

    epilogue: Body
    """Its loops are those of the pixels, and then the channels."""
    total: Type
    lanes: int
    """Of the epilogue's vectors."""
    masked: tuple[bool, ...]
    """For each vector of a panel's results, whether it may be only partly there."""
    pitch: int
    """Results from one pixel of a tile to the next."""
    along_row: bool
    """Whether there is one filter, so that the epilogue's vector is a tile's pixels."""
    image: Argument
    packed: Argument
    lengths: Numbers
    strides: Numbers
    """In the image, along the loops of the pixels, in bytes."""
    strip_strides: Argument
    """The first of the microkernel's."""
    blocks: Numbers
    """How many there are, the bytes, channels and results from one to the next, and all the channels and results."""
    panels: Numbers
    """How many a block has, and the weights in each."""
    pixels: Numbers
    """In a strip, and in a tile."""
    microkernels: Numbers
    """For a strip, and for one pixel."""
    shares: Numbers
    """Into how many parts tasks cut the blocks, and the tiles."""
    new_pixels: Numbers
    """Bytes from a window's corner to each pixel that is prefetched for the window below."""
    prefetches_results: bool

    def emit(self, target: Target) -> Builder:
        b, last = KernelBuilder(), len(self.lengths) - 1
        place = Place.start(b, self.epilogue, self.lanes, last if self.along_row else last + 1)
        image, packed, strides = b.address(self.image), b.address(self.packed), b.sizes(self.strides)
        (*lengths, width), (panels, panel_size) = b.sizes(self.lengths), b.sizes(self.panels)
        blocks, block_bytes, block_channels, block_results, channels, results = b.sizes(self.blocks)
        strip, pixels = b.sizes(self.pixels)
        fits = width >= strip
        strip, function = fits.select(strip, 1), fits.select(*map(b.function, self.microkernels))
        tile, table = b.stack(F32, 2 * TILE_VECTORS * target.lanes()), b.table(self.strip_strides)
        lengths.append((width + pixels - 1) / pixels)
        block_shares, tile_shares = b.sizes(self.shares)
        own_blocks = share(b.task % block_shares, block_shares, blocks)
        for indices, first, stop in runs(b, lengths, *share(b.task / block_shares, tile_shares, math.prod(lengths))):
            row, source = place.enter(dict(enumerate(indices))), image.offset(dot(indices, strides))
            with b.loop(first, stop, TILES_IN_STRETCH) as stretch, b.loop(*own_blocks) as block:
                available, end = channels - block * block_channels, ((block + 1) * block_results).min(results)
                with b.loop(0, panels) as panel:
                    weights = packed.offset((block * panels + panel) * panel_size, F32)
                    result = block * block_results + panel * self.pitch
                    columns = self._columns(row, result, (end - result).min(self.pitch))
                    with b.loop(stretch, (stretch + TILES_IN_STRETCH).min(stop)) as index:
                        left, right = (index * pixels).min(width - strip), ((index + 1) * pixels).min(width)
                        corner = source.offset(left * strides[-1] + block * block_bytes)
                        if self.new_pixels:
                            self._prefetch_image(b, corner, right - left, strides[-1])
                        b.call(function, None, corner, weights, tile, table, available, right - left)
                        self._finish(columns, tile.offset(-left * self.pitch, F32), index * pixels, right)
        return b

    def _columns(self, row: Place, first: Register, count: Register) -> list[Place]:
        """A place for each vector of a panel's results."""
        places = []
        for k, masked in enumerate(self.masked):
            mask = lane_mask(row.b, count - k * self.lanes, self.lanes) if masked else None
            places.append(row.enter({len(self.lengths): first + k * self.lanes}, mask))
        return places

    def _prefetch_image(self, b: KernelBuilder, corner: Register, count: Register, step: Register) -> None:
        distances = b.sizes(self.new_pixels)
        with b.loop(0, count) as x:
            for distance in distances:
                corner.offset(x * step + distance).prefetch(level=2)

    def _finish(self, columns: list[Place], row: Register, first: Register, stop: Register) -> None:
        b, loop = row.builder, len(self.lengths) - 1
        if self.along_row:
            sums = row.offset(first * self.pitch, F32).load(self.total._replace(lanes=self.lanes * self.pitch))
            sums = sums.shuffle(sums, range(0, sums.type.lanes, self.pitch))
            columns[0].enter({loop: first}, lane_mask(b, stop - first, self.lanes)).finish(sums)
            return
        with b.loop(first, stop) as x:
            for k, place in enumerate(columns):
                sums = row.offset(x * self.pitch + k * self.lanes, F32).load(self.total._replace(lanes=self.lanes))
                pixel = place.enter({loop: x})
                pixel.finish(sums)
                for at in (store.operand for store in self.epilogue.stores if self.prefetches_results):
                    below = pixel.origins[at].offset(pixel.strides[at][loop - 1], self.epilogue.operands[at].type)
                    below.prefetch(level=2)


def holds_taps(taps: int, vectors: int, target: Target) -> bool:
    """Whether a row of taps leaves enough registers for sums."""
    return taps > 1 and taps * vectors <= (target.registers - 7 if vectors == 1 else target.registers * 0.3)


def longest_strip(taps: int, vectors: int, target: Target) -> int:
    spare = target.registers - 1
    if holds_taps(taps, vectors, target):
        return min(MOST_PIXELS, (spare - taps * vectors) // vectors)
    return min(MOST_PIXELS, max((spare - vectors) // vectors, spare // (vectors + 1)))


def strip_length(width: int, longest: int) -> int:
    """As long as may be, with strips that overlap as little as may be."""
    lengths = range(min(width, longest), 0, -1)
    return min(lengths, key=lambda length: ceil_div(width, length) * (length + 0.1 * longest), default=1)


def _epilogue_vectors(op: DirectConv, abreast: int, pitch: int, lanes: int) -> tuple[int, tuple[bool, ...]]:
    """Their lanes, and which are masked: those beyond the results of the last panel of the last block."""
    most = min(pitch, op.filters * min(abreast, op.groups))
    fewest = (op.filters * (op.groups % abreast or abreast)) % pitch or pitch
    lanes = min(lanes, 1 << (most - 1).bit_length())
    return lanes, tuple(first + lanes > fewest for first in range(0, most, lanes))


def _new_pixels(windows: Windows, image: Region) -> list[Dim]:
    """At a stride of 2, what the window below adds to the image that has been read."""
    if len(windows.kernel) != 2 or windows.dilation != (1, 1) or max(windows.strides) != 2:
        return []
    down, across = (stride * image.buffer.dtype.itemsize for stride in image.strides[1:3])
    taps = np.ndindex(windows.strides) if hint(across) * windows.strides[1] >= FAR_BYTES else ()
    return [(windows.kernel[0] + i) * down + j * across for i, j in taps]


def launch_direct(op: DirectConv, image: Region, packed: Region, epilogue: BodyBuilder, target: Target) -> Launch:
    assert packed.is_contiguous
    shape, rank, lanes = epilogue.shape, len(op.windows.kernel), target.lanes()
    blocks, panels, *kernel, _, filters, abreast, fold = map(int, packed.shape)
    instruction = dot_for(packed.buffer.dtype, target)
    word = instruction.group if instruction else 1
    channels, fold = int(image.shape[-1]) // word, fold // word
    members, results, pitch = channels // op.groups, op.groups * op.filters, filters * abreast
    window_strides = op.windows.result_strides(image.strides)
    loops = loops_over(range(rank + 1), shape, [*(x.strides for x in epilogue.regions), window_strides])
    loops = loops or [Axis(1, (0,) * (len(epilogue.regions) + 1))]
    loops = [loops[0]._replace(length=1)] * (PIXEL_LOOPS - len(loops)) + loops
    width, vectors, along_row = loops[-1].length, pitch * fold // lanes, results == 1

    longest = min(longest_strip(kernel[-1], vectors, target), lanes if along_row else MOST_PIXELS)
    strides: list[Dim] = [loops[-1].strides[-1], *window_strides[rank + 1 :]]
    built_in = [x if isinstance(x, int) and at in (0, rank) else None for at, x in enumerate(strides[:-1])]
    element = Type.of(image.buffer.dtype)
    strip = Strip(
        element,
        strip_length(hint(width), longest),
        tuple(kernel),
        members,
        vectors,
        abreast,
        fold,
        (*built_in, word if same(strides[-1], 1) else None),
        holds_taps(kernel[-1], vectors, target),
        op.groups % abreast != 0,
        instruction,
    )
    depth, rows = math.prod(kernel) * members, math.prod(loop.length for loop in loops[:-1])
    pixels = strip.pixels * (1 if along_row else max(1, TILE_VECTORS * lanes // (strip.pixels * pitch)))
    work = min(pixels, hint(width)) * panels * vectors * lanes * (depth / fold + 8) / PRODUCTS_PER_ELEMENT
    tiles, arguments = rows * ceil_div(width, pixels), Arguments()
    tasks = share_out(tiles * blocks, work)
    block_shares = 1 if hint(tiles) >= FEWEST_TILES * tasks else min(blocks, tasks)
    tile_shares = max(1, min(hint(tiles), tasks // block_shares))
    block_bytes = abreast * members * word * strides[-1] * element.size
    channel_axis = Axis(results, tuple(region.strides[-1] for region in epilogue.regions))
    direct = Direct(
        epilogue.finish(arguments, [*loops, channel_axis], len(loops) - along_row),
        instruction.total if instruction else F32,
        *((lanes, (False,)) if along_row else _epilogue_vectors(op, abreast, pitch, lanes)),
        pitch,
        along_row,
        arguments.address(image),
        arguments.address(packed),
        arguments.add_all([loop.length for loop in loops]),
        arguments.add_all([loop.strides[-1] * element.size for loop in loops]),
        arguments.add_all(strides)[0],
        arguments.add_all([blocks, block_bytes, abreast * members, abreast * op.filters, channels, results]),
        arguments.add_all([panels, math.prod(packed.shape[2:]) // word]),
        arguments.add_all([strip.pixels, pixels]),
        (arguments.add(strip), arguments.add(strip if isinstance(width, int) else replace(strip, pixels=1))),
        arguments.add_all([block_shares, tile_shares]),
        arguments.add_all(_new_pixels(op.windows, image) if blocks > 1 else []),
        blocks > 1 and hint(loops[-1].strides[epilogue.stores[0].operand]) * F32.size >= FAR_BYTES,
    )
    return Launch(direct, arguments, block_shares * tile_shares, 2 * math.prod(shape) * depth * word)
