"""What Winograd's kernels are made of: M X M' on small square tiles, and a matrix product at each place of a tile.

The transforms are functions of their own, so that all layers share them. Their vectors run along the channels, and
their strides count elements.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from regluon.cpu.builder import F32, I64, POINTER, Builder, Index, Register
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Numbers
from regluon.cpu.loops import dot, lane_mask, runs, task_count, vectors
from regluon.cpu.microkernel import MOST_ROWS, Microkernel, lines_to_prefetch
from regluon.cpu.packing import tile_vectors
from regluon.cpu.product import PRODUCTS_PER_ELEMENT
from regluon.cpu.target import Target
from regluon.cpu.transposition import transposed
from regluon.ir import Dim, ceil_div
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.tiled import TAPS, Matrix
from regluon.settings import thread_count

MOST_LEAD = 3
"""How many tiles ahead a transform may prefetch."""
MOST_HEIGHT = 128
"""Of a block."""
LINE = 16
"""Elements in a line of the cache."""


class Blocking(NamedTuple):
    """How the product at each place of a tile is cut up."""

    rows: int
    """Of the microkernel."""
    height: int
    """The most rows in a block."""
    width: int
    """Columns in a panel."""
    depth: int
    """The most summed elements in a block."""
    streamed: float = 0
    """How many elements are to be prefetched for each that a block's right operand has."""

    @property
    def pitches(self) -> list[int]:
        """Of the Planes for a block's left operand, its right operand and its sums.

        A spare line keeps them from lying a power of two apart, where they would share a set of the cache.
        """
        sizes = self.height * self.depth, self.depth * self.width, self.height * self.width
        return [(ceil_div(size, LINE) + 1) * LINE for size in sizes]


def panel_width(columns: int, target: Target) -> int:
    return tile_vectors(columns, F32.size, target) * target.lanes()


def even_part(total: int, most: int) -> int:
    """The size of the fewest parts of up to `most`."""
    return ceil_div(total, ceil_div(total, most))


def task_limit(products: int) -> int:
    """Each task has a workspace to warm, so a thread gets only one."""
    return min(thread_count(), task_count(products / PRODUCTS_PER_ELEMENT))


class Planes(NamedTuple):
    """A matrix for each place of a tile."""

    address: Register
    pitch: Register
    """From one matrix to the next."""
    stride: Register
    """From one row to the next."""

    def moved(self, elements: Index) -> Planes:
        return self._replace(address=self.address.offset(elements, F32))


class Stretches(NamedTuple):
    """Memory that is wanted next, and is prefetched while products run."""

    address: Register
    number: Register
    length: Register
    stride: Register


def times(matrix: Matrix, values: Sequence[Register]) -> list[Register]:
    """Points come in pairs, x and -x. Rows that belong to such a pair share their even and their odd terms."""

    def plus(result: Register, weight: float, x: Register) -> Register:
        return result + x if weight == 1 else result - x if weight == -1 else x.fma(weight, result)

    def total(terms: Sequence[tuple[float, Register]]) -> tuple[float, Register]:
        """As a weight and a sum. The weight comes free with the next addition."""
        (scale, result), *rest = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
        for weight, x in rest:
            result = plus(result, weight / scale, x)
        return scale, result

    def scaled(weight: float, x: Register) -> Register:
        return x if weight == 1 else x * weight

    results: dict[tuple[float, ...], Register] = {}
    for row in matrix:
        twin, terms = tuple(-x if k % 2 else x for k, x in enumerate(row)), list(zip(row, values))
        if row not in results and twin in matrix and any(row[::2]) and any(row[1::2]):
            even, (weight, odd) = scaled(*total(terms[::2])), total(terms[1::2])
            results[row], results[twin] = plus(even, weight, odd), plus(even, -weight, odd)
        elif row not in results:
            results[row] = scaled(*total(terms))
    return [results[row] for row in matrix]


def _both_ways(matrix: Matrix, cells: Sequence[Register]) -> list[Register]:
    """M X M', with both squares listed row by row."""
    side = len(matrix[0])
    columns = [times(matrix, cells[j::side]) for j in range(side)]
    return [cell for row in zip(*columns) for cell in times(matrix, row)]


def _store_places(cells: Sequence[Register], first: Register, pitch: Register) -> None:
    for cell in cells:
        first.store(cell)
        first = first.offset(pitch, F32)


@record
class TileRun:
    """Transforms `count` tiles, each into a row of Planes, which it fills to a whole vector.

    Tiles start `offset` past their entries in a table of `corners`. One tile fills the processor's window, so those
    that come from memory are prefetched, `lead` entries ahead.
    """

    matrix: Matrix
    ragged: bool = False
    lead: int = 0

    def emit(self, target: Target) -> Builder:
        b, vector, side = Builder([POINTER] * 2 + [I64] * 7), F32._replace(lanes=target.lanes()), len(self.matrix[0])
        corners, result, pitch, stride, count, offset, channels, down, across = b.parameters

        def pixels(corner: Register) -> list[Register]:
            lines = [corner.offset(down * i, F32) for i in range(side)]
            return [line.offset(across * j, F32) for line in lines for j in range(side)]

        with b.loop(0, count) as tile:
            this, coming = (corners.offset(tile + k, I64).load(POINTER).offset(offset, F32) for k in (0, self.lead))
            for channel, mask in vectors(b, 0, channels, vector.lanes, self.ragged):
                for pixel in pixels(coming.offset(channel, F32)) if self.lead else ():
                    pixel.prefetch()
                cells = [pixel.load(vector, mask) for pixel in pixels(this.offset(channel, F32))]
                _store_places(_both_ways(self.matrix, cells), result.offset(tile * stride + channel, F32), pitch)
        return b


@record
class FilterBlock:
    """Transforms weights that are stored with their taps adjacent, into Planes of [channel, filter].

    The last filter fills its vector.
    """

    matrix: Matrix

    def emit(self, target: Target) -> Builder:
        b, lanes = Builder([POINTER] * 2 + [I64] * 6), target.lanes()
        weights, result, pitch, stride, channels, filters, channel_stride, filter_stride = b.parameters
        vector, mask = F32._replace(lanes=lanes), lane_mask(b, b.index(TAPS), lanes) if lanes > TAPS else None
        with b.loop(0, filters, lanes) as column:
            offsets = [(column + lane).min(filters - 1) * filter_stride for lane in range(lanes)]
            with b.loop(0, channels) as channel:
                starts = [weights.offset(channel * channel_stride, F32).offset(offset, F32) for offset in offsets]
                for start in starts:
                    start.offset(channel_stride * 3, F32).prefetch()
                taps: dict[int, Register] = {}
                for first in (min(tap, max(0, TAPS - lanes)) for tap in range(0, TAPS, lanes)):
                    square = transposed([start.offset(first, F32).load(vector, mask) for start in starts])
                    taps = dict(enumerate(square, first)) | taps
                cells = _both_ways(self.matrix, [taps[tap] for tap in range(TAPS)])
                _store_places(cells, result.offset(channel * stride + column, F32), pitch)
        return b


@record
class TapBlock:
    """Transforms Planes of [filter, channel] into 3 by 3 taps, and stores or adds those as [filter, channel, tap]."""

    matrix: Matrix
    ragged: bool

    def emit(self, target: Target) -> Builder:
        b, lanes = Builder([POINTER] * 2 + [I64] * 6), target.lanes()
        result, sums, pitch, stride, filters, channels, filter_stride, adds = b.parameters
        vector, places = F32._replace(lanes=lanes), range(len(self.matrix[0]) ** 2)
        with b.loop(0, filters) as row:
            for channel, partial in vectors(b, 0, channels, lanes, self.ragged):
                first = sums.offset(row * stride + channel, F32)
                taps = _both_ways(self.matrix, [first.offset(pitch * place, F32).load(vector) for place in places])
                for k, value in enumerate(_interleaved(taps)):
                    mask = None if partial is None else lane_mask(b, (channels - channel) * TAPS - k * lanes, lanes)
                    slot = result.offset(row * filter_stride + channel * TAPS, F32).offset(k * lanes, F32)
                    slot.store(adds.differs(0).select(slot.load(vector, mask) + value, value), mask)
        return b


def _interleaved(taps: Sequence[Register]) -> list[Register]:
    """The first lane of each, then the second of each, and so on.

    Their number is odd, so each one's elements end in different lanes. It is permuted once, and blends do the rest.
    """
    count, lanes = len(taps), range(taps[0].type.lanes)
    placed = [
        tap.shuffle(tap, sorted(lanes, key=lambda lane: (lane * count + t) % len(lanes))) for t, tap in enumerate(taps)
    ]
    results = []
    for k in range(count):
        result = placed[0]
        for t in range(1, count):
            result = result.shuffle(placed[t], [x + len(lanes) * ((k * len(lanes) + x) % count == t) for x in lanes])
        results.append(result)
    return results


@record
class TiledImage:
    """A kernel's view of [batch, row, column, channel], with the function that transforms its tiles."""

    tile: Argument
    address: Argument
    counts: Numbers
    """Of samples, and of tiles down and across."""
    strides: Numbers
    transform: Argument

    @staticmethod
    def of(image: Region, counts: Sequence[Dim], tile: int, run: TileRun, arguments: Arguments) -> TiledImage:
        lengths, strides = arguments.add_all([image.shape[0], *counts]), arguments.add_all(image.strides[:3])
        return TiledImage(arguments.add(tile), arguments.address(image), lengths, strides, arguments.add(run))

    def corners(self, b: KernelBuilder, first: Register, last: Register) -> Register:
        """A table of where tiles `first` to `last` start, and the few that follow them."""
        entry = b.variable(table := b.stack(POINTER, MOST_HEIGHT + MOST_LEAD))
        for (sample, row), start, stop in runs(b, b.sizes(self.counts), first, last + MOST_LEAD):
            with b.loop(start, stop) as column:
                pixel = sample, row * b.size(self.tile), column * b.size(self.tile)
                entry.get().store(b.address(self.address).offset(dot(pixel, b.sizes(self.strides)), F32))
                entry.set(entry.get().offset(1, I64))
        return table

    def transform_into(
        self,
        b: KernelBuilder,
        planes: Planes,
        corners: Register,
        count: Register,
        first: Register,
        channels: Register,
    ) -> None:
        """The tiles become the rows of `planes`, and so many `channels` from `first` its columns."""
        b.call(b.function(self.transform), None, corners, *planes, count, first, channels, *b.sizes(self.strides[1:]))


@record
class PlaceProducts:
    places: Argument
    rows: Argument
    microkernels: Numbers
    """For a whole tile of sums, the last rows, the last panel, and both."""
    prefetches: Argument
    """Whether blocks outgrow the second-level cache, so that each tile's left operand and sums are prefetched."""

    @staticmethod
    def of(
        places: int, rows: Dim, columns: int, blocking: Blocking, prefetches: bool, arguments: Arguments, lanes: int
    ) -> PlaceProducts:
        """For `rows` in all, which come in blocks of whole tiles but for the last."""
        last_rows = rows % blocking.rows if isinstance(rows, int) else 0
        widths = [ceil_div(width, lanes) for width in (blocking.width, columns % blocking.width or blocking.width)]
        lines = lines_to_prefetch(blocking.streamed * blocking.width * F32.size * blocking.rows / blocking.height)
        kernels = [
            Microkernel(F32, height, width, widths[0], False, lines)
            for width in widths
            for height in (blocking.rows, last_rows or blocking.rows)
        ]
        add = arguments.add
        return PlaceProducts(add(places), add(blocking.rows), tuple(map(add, kernels)), add(int(prefetches)))

    def kernels(self, b: KernelBuilder, is_narrow: Register) -> list[Register]:
        """For a whole tile of sums, and for the last rows."""
        functions = list(map(b.function, self.microkernels))
        return [is_narrow.select(narrow, whole) for whole, narrow in zip(functions, functions[2:])]

    def multiply(
        self,
        b: KernelBuilder,
        operands: tuple[Planes, Planes, Planes],
        sizes: tuple[Register, Register, Register],
        left_step: Index,
        resumes: Index,
        ahead: Stretches,
    ) -> None:
        """sums (+)= left @ right at each place. `sizes` are the rows, columns and depth."""
        (left, right, sums), (rows, columns, depth), tile_rows = operands, sizes, b.size(self.rows)
        whole, short = self.kernels(b, columns < right.stride)
        lefts, run = b.stack(POINTER, MOST_HEIGHT + MOST_ROWS), b.stack(I64, 3)
        with b.loop(0, rows + tile_rows) as row:
            lefts.offset(row, I64).store(left.moved(row.min(rows - 1) * left.stride).address)
        run.offset(1, I64).store(0)
        run.offset(2, I64).store(depth)
        fetcher = _Fetcher(b, ahead, ((rows - 1) / tile_rows + 1) * b.size(self.places), depth)
        with b.loop(0, b.size(self.places)) as place:
            run.store(place * left.pitch * F32.size)
            with b.loop(0, rows, tile_rows) as row:
                with b.when(b.size(self.prefetches).differs(0)):
                    is_last = rows - row <= tile_rows
                    for planes in left, sums:
                        first = is_last.select(planes.pitch, (row + tile_rows) * planes.stride) + place * planes.pitch
                        _prefetch(b, planes.moved(first).address, tile_rows * planes.stride)
                tile = sums.moved(place * sums.pitch + row * sums.stride)
                addresses = lefts.offset(row, I64), right.moved(place * right.pitch).address, tile.address
                steps = *fetcher.next_piece(), left_step * F32.size, right.stride * F32.size
                function = (rows - row < tile_rows).select(short, whole)
                b.call(function, None, *addresses, run, run.offset(3, I64), *steps, 0, resumes)


def _prefetch(b: Builder, first: Register, length: Register) -> None:
    with b.loop(0, length, 4 * LINE) as at:
        for line in range(4):
            first.offset(at + line * LINE, F32).prefetch()


class _Fetcher:
    """Deals Stretches out evenly to so many calls of the microkernel, each of so many steps."""

    def __init__(self, b: Builder, ahead: Stretches, calls: Register, steps: Register) -> None:
        self.ahead, self.pieces = ahead, (calls / ahead.number).max(1)
        self.length = ahead.length / self.pieces
        self.step = self.length * F32.size / steps.max(1) + 1
        self.stretch, self.piece = b.variable(0), b.variable(0)

    def next_piece(self) -> tuple[Register, Register]:
        """Where the next call starts to prefetch, and its step in bytes."""
        ahead, stretch, piece = self.ahead, self.stretch.get(), self.piece.get()
        is_done, is_left = (piece + 1).equals(self.pieces), stretch < ahead.number
        self.stretch.set(is_done.select(stretch + 1, stretch))
        self.piece.set(is_done.select(0, piece + 1))
        offset = is_left.select(stretch * ahead.stride + piece * self.length, 0)
        return ahead.address.offset(offset, F32), is_left.select(self.step, 0)
