"""The gradient of 3 by 3 filters by Winograd's method, as one kernel. Its products sum over tiles.

for each part of the tiles, and each panel of channels:
    for each block of those tiles:
        transform their inputs
        for each few filters: transform their gradients, multiply at each place, and add the sums' taps to the result
"""

from __future__ import annotations

import itertools
import math

from regluon.cpu.builder import F32, Builder
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers, Workspace
from regluon.cpu.loops import runs, share
from regluon.cpu.microkernel import tallest_tile
from regluon.cpu.target import Target
from regluon.cpu.tiles import (
    MOST_LEAD,
    Blocking,
    PlaceProducts,
    Planes,
    Stretches,
    TapBlock,
    TiledImage,
    TileRun,
    even_part,
    panel_width,
    task_limit,
)
from regluon.ir import ceil_div, hint
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.tiled import TAPS, Matrix, TileGradient

BLOCK_FILTERS, BLOCK_TILES = 16, 64
"""So that a block's operands and sums stay in the second-level cache."""
PART_TILES = 128
"""A part of this many tiles takes far longer than adding its taps to the others'."""
MOST_PARTS = 32


def gradient_parts(tiles: int, channels: int, target: Target) -> int:
    """A power of two. It sets the order of the sums, so it does not depend on the number of threads."""
    most = min(tiles // PART_TILES, MOST_PARTS // ceil_div(channels, panel_width(channels, target)))
    return 1 << max(0, most.bit_length() - 1)


@record
class Gradient:
    image: TiledImage
    heads: TiledImage
    products: PlaceProducts
    store_taps: Argument
    result: Argument
    sizes: Numbers
    """The parts, the filters and the channels."""
    blocks: Numbers
    """Tasks, channels in a panel, and tiles in a block."""
    workspace: Argument
    pitches: Numbers

    def emit(self, target: Target) -> Builder:
        b, height = KernelBuilder(), BLOCK_FILTERS
        places = b.size(self.products.places)
        (parts, filters, channels), (tasks, width, depth) = b.sizes(self.sizes), b.sizes(self.blocks)
        pitches, tiles = b.sizes(self.pitches), math.prod(b.sizes(self.image.counts))
        starts = itertools.accumulate(pitches[:-1], initial=b.task * sum(pitches))
        addresses = [b.address(self.workspace).offset(start * places, F32) for start in starts]
        heads, data, sums = map(Planes, addresses, pitches, (b.index(height), width, width))
        grid = [parts, (channels + width - 1) / width, (filters + height - 1) / height]

        for (part, panel), first_block, last_block in runs(b, grid, *share(b.task, tasks, math.prod(grid))):
            (start, stop), column = share(part, parts, tiles), panel * width
            columns = (channels - column).min(width)
            with b.loop(start, stop.max(start + 1), depth) as first:  # A part without tiles must still be zeroed.
                last = (first + depth).min(stop)
                self.image.transform_into(b, data, self.image.corners(b, first, last), last - first, column, columns)
                corners = self.heads.corners(b, first, last)
                with b.loop(first_block * height, last_block * height, height) as row:
                    rows, stride = (filters - row).min(height), channels * TAPS
                    self.heads.transform_into(b, heads, corners, last - first, row, rows)
                    taps = b.address(self.result).offset((part * filters + row) * stride + column * TAPS, F32)
                    operands = heads._replace(stride=b.index(1)), data, sums  # A row for each filter.
                    ahead = Stretches(taps, rows, columns * TAPS, stride)
                    self.products.multiply(b, operands, (b.index(height), columns, last - first), height, 0, ahead)
                    b.call(b.function(self.store_taps), None, taps, *sums, rows, columns, stride, first - start)
        return b


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def launch_gradient(op: TileGradient, regions: list[Region], target: Target) -> Launch:
    image, grad, result = regions
    method, arguments, lanes = op.method, Arguments(), target.lanes()
    (filters, channels), counts = map(hint, result.shape[1:3]), method.counts(op.space)
    tiles, width = image.shape[0] * math.prod(counts), panel_width(channels, target)
    depth = even_part(max(1, ceil_div(hint(tiles), op.parts)), BLOCK_TILES)
    blocking = Blocking(tallest_tile(target, width // lanes), BLOCK_FILTERS, width, depth)
    products = method.places * tiles * channels * filters
    tasks = min(task_limit(hint(products)), op.parts * ceil_div(channels, width) * ceil_div(filters, BLOCK_FILTERS))
    for_heads = TileRun(_transposed(method.output), filters % lanes != 0, MOST_LEAD)
    kernel = Gradient(
        TiledImage.of(image, counts, method.tile, TileRun(method.data, channels % lanes != 0, 1), arguments),
        TiledImage.of(grad, counts, method.tile, for_heads, arguments),
        PlaceProducts.of(method.places, BLOCK_FILTERS, channels, blocking, False, arguments, lanes),
        arguments.add(TapBlock(_transposed(method.filter), channels % lanes != 0)),
        arguments.address(result),
        arguments.add_all([op.parts, filters, channels]),
        arguments.add_all([tasks, width, depth]),
        arguments.address(Workspace(tasks * method.places * sum(blocking.pitches) * F32.size)),
        arguments.add_all(blocking.pitches),
    )
    return Launch(kernel, arguments, tasks, 2 * products, True)
