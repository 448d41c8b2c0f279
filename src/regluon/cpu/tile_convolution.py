"""Winograd's method as one kernel, so that transformed tiles and filters, and their products, stay in a core's cache.

for each block of tiles:
    transform their inputs
    for each panel of filters:
        for each block of channels: multiply at each place, by weights transformed ahead, just before, or in registers
        for each tile: transform the sums, or else sum directly, and run the epilogue on the pixels
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from regluon.cpu.body import BodyBuilder
from regluon.cpu.builder import F32, I64, POINTER, Builder, Register
from regluon.cpu.codegen import Spec
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers, Workspace
from regluon.cpu.loops import dot, runs, share, task_count
from regluon.cpu.microkernel import MOST_ROWS, tallest_tile, widest_tile
from regluon.cpu.product import epilogue_registers
from regluon.cpu.tap_products import MOST_TILES, TapProducts
from regluon.cpu.target import Target
from regluon.cpu.tile_epilogue import TileEpilogue
from regluon.cpu.tile_guard import Guard
from regluon.cpu.tiles import (
    LINE,
    Blocking,
    FilterBlock,
    PlaceProducts,
    Planes,
    Stretches,
    TiledImage,
    TileRun,
    even_part,
    panel_width,
    task_limit,
)
from regluon.ir import Dim, ceil_div, hint
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.tiled import TAPS, Matrix, TileConv, TileFilters

SHORT_BLOCK, TALL_BLOCK = 32, 64
"""In tiles. Short ones stay in the second-level cache. But each block reads all the filters, or transforms them..."""
CACHED_FILTERS = 1 << 20
"""...so they are only for transformed filters of up to this many elements."""
SHALLOW_BLOCK, DEEP_BLOCK = 32, 512
"""In channels. Filters that the kernel transforms itself come in shallow ones, to stay in the cache."""
CACHED_INPUTS = 3 << 17
"""A block of more transformed inputs than this is read from the third-level cache."""
FEWEST_SHARED_TILES = 24
"""Threads with fewer each would wait for the filters, which all of them read. They split the panels instead."""
MOST_PIXELS = 16
"""Of a tile."""
_IDENTITY: Matrix = tuple(map(tuple, np.eye(3).tolist()))


def filter_matrix(matrix: Matrix, mirrored: bool) -> Matrix:
    return tuple(row[::-1] for row in matrix) if mirrored else matrix


@record
class Convolution:
    image: TiledImage
    products: PlaceProducts
    magnitudes: Argument
    magnitude_strides: Numbers
    limit: Argument
    weights: Argument
    weight_strides: Numbers
    filters: Argument | None
    """Where they are, if they were transformed or packed ahead."""
    tap_products: Argument
    """A TapProducts, or 0. That is tested as the kernel runs, so that a network compiles one kernel for both."""
    functions: Numbers
    """To transform a block of weights, to lay out their taps, to guard a tile, and to transform its sums."""
    sizes: Numbers
    """The channels, the filters, and the tap that applies first."""
    blocks: Numbers
    """Tasks, blocks of tiles, filters in a panel, and channels in a block."""
    workspace: Argument
    parts: Numbers
    """Where each part of a task's workspace ends."""
    pitches: Numbers
    epilogue: Argument
    """A TileEpilogue. Its own arguments follow all these, so that one kernel serves all layers."""

    def emit(self, target: Target) -> Builder:
        return _Emitter(self, target).b


class _Emitter:
    def __init__(self, kernel: Convolution, target: Target) -> None:
        b = self.b = KernelBuilder()
        self.lanes, in_registers = target.lanes(), b.size(kernel.tap_products).differs(0)
        self.kernel, self.tile, self.places = kernel, b.size(kernel.image.tile), b.size(kernel.products.places)
        self.channels, self.filter_count, self.first_tap = b.sizes(kernel.sizes)
        tasks, blocks, self.width, self.depth = b.sizes(kernel.blocks)
        self.transform_weights, self.lay_out_taps, self.guard, self.transform_sums = map(b.function, kernel.functions)
        *starts, size = b.sizes(kernel.parts)
        workspace = b.address(kernel.workspace).offset(b.task * size, F32)
        *addresses, self.taps = [workspace, *(workspace.offset(start, F32) for start in starts)]
        strides = self.depth, self.width, self.width
        self.data, self.filters, self.sums = map(Planes, addresses, b.sizes(kernel.pitches), strides)
        self.pixels = b.stack(F32, (MOST_PIXELS + MOST_ROWS) * widest_tile(target) * target.lanes())

        tiles, rows = b.index(math.prod(b.sizes(kernel.image.counts))), b.size(kernel.products.rows)
        panels = (self.filter_count + self.width - 1) / self.width
        for (block,), first_panel, last_panel in runs(b, [blocks, panels], *share(b.task, tasks, blocks * panels)):
            first, last = ((x * rows).min(tiles) for x in share(block, blocks, (tiles + rows - 1) / rows))
            with b.when(first < last):
                self.corners = kernel.image.corners(b, first, last)
                height = self._filled(last - first, in_registers.select(rows, 1))
                with b.loop(0, self.channels, self.depth) as channel:
                    count = (self.channels - channel).min(self.depth)
                    kernel.image.transform_into(b, self._inputs(channel), self.corners, height, channel, count)
                with b.loop(first_panel, last_panel) as panel:
                    columns = (self.filter_count - panel * self.width).min(self.width)
                    if kernel.filters:
                        with b.when(in_registers):
                            self._multiply_taps(b.address(kernel.filters), height, panel, columns)
                    with b.when(~in_registers), b.loop(0, self.channels, self.depth) as channel:
                        self._multiply(height, panel, columns, channel)
                    self._finish(first, last, panel * self.width, columns)

    def _filled(self, count: Register, rows: Register) -> Register:
        """Repeat the first tile, up to a multiple of `rows`, since TapProducts has no form for fewer."""
        height = (count + rows - 1) / rows * rows
        with self.b.loop(count, height) as spare:
            self.corners.offset(spare, I64).store(self.corners.load(POINTER))
        return height

    def _inputs(self, channel: Register) -> Planes:
        return self.data.moved(channel / self.depth * self.data.pitch * self.places)

    def _weights(self, channel: Register | int, column: Register) -> Register:
        channel_stride, filter_stride = self.b.sizes(self.kernel.weight_strides)
        return self.b.address(self.kernel.weights).offset(channel_stride * channel + filter_stride * column, F32)

    def _multiply_taps(self, packed: Register, rows: Register, panel: Register, columns: Register) -> None:
        b, kernel = self.b, self.kernel
        with b.loop(0, columns, self.lanes) as column, b.loop(0, self.channels, self.depth) as channel:
            first = ((panel * self.width + column) * self.channels + channel * self.lanes) * TAPS
            taps, depth = packed.offset(first, F32), (self.channels - channel).min(self.depth)
            with b.loop(0, rows, b.size(kernel.products.rows)) as row:
                left, sums = self._inputs(channel).moved(row * self.depth), self.sums.moved(row * self.width + column)
                b.call(b.function(kernel.tap_products), None, left.address, taps, sums.address, depth, channel)

    def _multiply(self, rows: Register, panel: Register, columns: Register, channel: Register) -> None:
        b, kernel, depth = self.b, self.kernel, (self.channels - channel).min(self.depth)
        if kernel.filters:
            pitch = (self.channels + 1) * self.width
            filters = Planes(b.address(kernel.filters), pitch, self.width)
            filters = filters.moved(panel * pitch * self.places + channel * self.width)
            ahead = Stretches(filters.moved(pitch).address, self.places, depth * self.width, pitch)
        else:
            filters, column = self.filters, panel * self.width
            channel_stride, filter_stride = strides = b.sizes(kernel.weight_strides)
            b.call(self.transform_weights, None, self._weights(channel, column), *filters, depth, columns, *strides)
            is_last, by_filter = channel + depth >= self.channels, channel_stride < filter_stride
            ahead = Stretches(
                self._weights(is_last.select(0, channel + depth), is_last.select(column + self.width, column)),
                by_filter.select(self.width, self.depth),
                by_filter.select(self.depth, self.width) * TAPS,
                channel_stride.max(filter_stride),
            )
        operands = self._inputs(channel), filters, self.sums
        kernel.products.multiply(b, operands, (rows, columns, depth), 1, channel, ahead)

    def _finish(self, first: Register, last: Register, column: Register, columns: Register) -> None:
        b, kernel, tile = self.b, self.kernel, self.tile
        occupied, sums, done, has_taps = b.stack(F32, MOST_PIXELS), b.stack(POINTER, 1), b.variable(0), b.variable(0)
        apart, down = b.sizes(kernel.magnitude_strides)
        sums.store(self.sums.address)
        for (sample, row), start, stop in runs(b, b.sizes(kernel.image.counts), first, last):
            with b.loop(start, stop) as across:
                corner = sample, row * tile, across * tile
                magnitudes = b.address(kernel.magnitudes).offset(dot(corner, [apart, down, 1]), F32)
                is_safe = b.call(self.guard, I64, magnitudes, b.address(kernel.limit), occupied, down).differs(0)
                with b.when(is_safe):
                    sizes = 1, done.get() * self.width, columns, self.sums.pitch * (tile + 2), self.sums.pitch
                    b.call(self.transform_sums, None, sums, self.pixels, self.width, 0, *sizes)
                with b.when(~is_safe):
                    with b.when(has_taps.get().equals(0)):
                        taps = self.taps, self.channels * self.width, self.width
                        shape = self.channels, columns, *b.sizes(kernel.weight_strides)
                        b.call(self.lay_out_taps, None, self._weights(0, column), *taps, *shape)
                        has_taps.set(1)
                    self._sum_directly(self.corners.offset(done.get(), I64).load(POINTER), columns)
                b.delegate(kernel.epilogue, *corner, column, columns, self.pixels, occupied)
                done.set(done.get() + 1)

    def _sum_directly(self, corner: Register, columns: Register) -> None:
        """The tile's pixels are the rows of a product, which has a run for each tap."""
        b, kernel, count = self.b, self.kernel, self.tile * self.tile
        (_, down, across), rows = b.sizes(kernel.image.strides), b.size(kernel.products.rows)
        lefts, table = b.stack(POINTER, MOST_PIXELS + MOST_ROWS), b.stack(I64, 3 * TAPS)
        with b.loop(0, count + MOST_ROWS) as row:
            pixel = row.min(count - 1)
            lefts.offset(row, I64).store(corner.offset(pixel / self.tile * down + pixel % self.tile * across, F32))
        with b.loop(0, TAPS) as tap:
            left = tap / 3 * down + tap % 3 * across
            right = (tap - self.first_tap).max(self.first_tap - tap) * self.channels * self.width
            for k, number in enumerate([left * F32.size, right * F32.size, self.channels]):
                table.offset(tap * 3 + k, I64).store(number)
        function, _ = kernel.products.kernels(b, columns < self.width)
        with b.loop(0, count, rows) as row:
            operands = lefts.offset(row, I64), self.taps, self.pixels.offset(row * self.width, F32)
            steps = self.taps, 0, F32.size, self.width * F32.size
            b.call(function, None, *operands, table, table.offset(3 * TAPS, I64), *steps, 0, 0)


def _blocking(
    op: TileConv, tiles: Dim, channels: int, filters: int, is_transformed: bool, target: Target
) -> tuple[Blocking, Dim, int]:
    """Also how many blocks of tiles there are, and how many tasks. None of it changes the order of a sum."""
    count, width, lanes = max(hint(tiles), 1), panel_width(filters, target), target.lanes()
    places = op.method.places
    panels, tasks = ceil_div(filters, width), task_limit(places * count * channels * filters)
    fed = max(1, min(tasks, count // FEWEST_SHARED_TILES))
    # Tasks divide the panels evenly, even if that leaves a few of many threads idle.
    abreast = next(k for k in range(tasks // fed, 0, -1) if panels % k == 0 and 8 * (tasks % k) < tasks)
    shares = min(tasks // abreast, count)
    tasks = shares * abreast
    is_cached = is_transformed and places * channels * filters <= CACHED_FILTERS
    per_block = even_part(ceil_div(count, shares), SHORT_BLOCK if is_cached else TALL_BLOCK)
    rows = even_part(per_block, MOST_TILES if op.in_registers else tallest_tile(target, width // lanes))
    depth = ceil_div(even_part(channels, DEEP_BLOCK if is_transformed else SHALLOW_BLOCK), lanes) * lanes
    blocking = Blocking(rows, ceil_div(per_block, rows) * rows, width, depth, 1 if is_transformed else TAPS / places)
    return blocking, ceil_div(tiles, blocking.height * shares) * shares, tasks


def launch_convolution(op: TileConv, operands: Sequence[Region], epilogue: BodyBuilder, target: Target) -> Launch:
    image, weights, magnitudes, limit, *ahead = operands
    method, arguments, lanes = op.method, Arguments(), target.lanes()
    (channels, filters), counts = map(hint, weights.shape[:2]), method.counts(op.space)
    tiles = image.shape[0] * math.prod(counts)
    blocking, blocks, tasks = _blocking(op, tiles, channels, filters, bool(ahead) and not op.in_registers, target)
    # A task's workspace has room for a block's inputs in all channels, its filters and its sums, and a panel's taps.
    data, made, sums = (method.places * pitch for pitch in blocking.pitches)
    taps = TAPS * ceil_div(channels, LINE) * LINE * blocking.width
    parts = [data * ceil_div(channels, blocking.depth), 0 if ahead else made, sums, taps]
    prefetches = not ahead or parts[0] > CACHED_INPUTS
    matrix = filter_matrix(method.filter, op.mirrored)
    for_filters = FilterBlock(_IDENTITY if op.in_registers else matrix)  # Unused there, so compile nothing more.
    functions: list[Spec] = [for_filters, FilterBlock(_IDENTITY), Guard(method.tile), TileRun(method.output)]
    kernel = Convolution(
        TiledImage.of(image, counts, method.tile, TileRun(method.data, channels % lanes != 0, 1), arguments),
        PlaceProducts.of(method.places, tiles, filters, blocking, prefetches, arguments, lanes),
        arguments.address(magnitudes),
        arguments.add_all(magnitudes.strides[:2]),
        arguments.address(limit),
        arguments.address(weights),
        arguments.add_all(weights.strides[:2]),
        arguments.address(ahead[0]) if ahead else None,
        arguments.add(TapProducts(matrix, blocking) if op.in_registers else 0),
        tuple(map(arguments.add, functions)),
        arguments.add_all([channels, filters, TAPS - 1 if op.mirrored else 0]),
        arguments.add_all([tasks, blocks, blocking.width, blocking.depth]),
        arguments.address(Workspace(tasks * sum(parts) * F32.size)),
        arguments.add_all(list(itertools.accumulate(parts))),
        arguments.add_all(blocking.pitches),
        arguments.add(0),
    )
    slot = len(arguments.items) - 1
    sizes = arguments.add_all([*op.space, method.tile, blocking.width])
    body, registers = (
        epilogue.finish(arguments, epilogue.axes(), 3),
        epilogue_registers(epilogue, blocking.width, filters, lanes),
    )
    arguments.items[slot] = TileEpilogue(body, lanes * registers, filters % lanes != 0, sizes)
    return Launch(kernel, arguments, tasks, 2 * method.places * tiles * channels * filters, True)


@record
class Filters:
    """A task transforms some channels of every panel."""

    transform: Argument
    weights: Argument
    result: Argument
    sizes: Numbers
    """Channels, filters, the weights' strides along those, and the result's first three strides."""
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        b = KernelBuilder()
        channels, filters, channel_stride, filter_stride, panel_stride, pitch, width = b.sizes(self.sizes)
        panels = (filters + width - 1) / width
        for (panel,), first, last in runs(b, [panels, channels], *share(b.task, b.size(self.tasks), panels * channels)):
            source = b.address(self.weights).offset(first * channel_stride + panel * width * filter_stride, F32)
            planes = Planes(b.address(self.result), pitch, width).moved(panel * panel_stride + first * width)
            sizes = last - first, (filters - panel * width).min(width), channel_stride, filter_stride
            b.call(b.function(self.transform), None, source, *planes, *sizes)
        return b


def launch_filters(op: TileFilters, weights: Region, result: Region) -> Launch:
    arguments, tasks = Arguments(), max(1, task_count(hint(math.prod(result.shape))))
    kernel = Filters(
        arguments.add(FilterBlock(op.matrix)),
        arguments.address(weights),
        arguments.address(result),
        arguments.add_all([*weights.shape[:2], *weights.strides[:2], *result.strides[:3]]),
        arguments.add(tasks),
    )
    return Launch(kernel, arguments, tasks)
