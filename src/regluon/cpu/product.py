"""The loops around the microkernel: dense, batched and convolution products, with their epilogues.

A product is described by strides alone. Its axes are of four kinds: batch axes, which move both operands; rows, which
move the left; the column axis, which moves the right; and summed axes. Windows of a padded image are just more strides.
"""

from __future__ import annotations

import math

from regluon.cpu.body import Body, BodyBuilder, Place
from regluon.cpu.builder import I64, POINTER, Builder, Register, Type
from regluon.cpu.dots import dot_for
from regluon.cpu.grid import FEWEST_THREADS, best_grid
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, runs, share, task_count, unravel, vectors
from regluon.cpu.microkernel import LINE_BYTES, Microkernel, lines_to_prefetch, tallest_tile, widest_tile
from regluon.cpu.packing import tile_vectors
from regluon.cpu.target import Target
from regluon.ir import Dim, ceil_div, hint, same
from regluon.ir.records import record
from regluon.plan.regions import Axis, Region, loops_over, merged
from regluon.primitives.lowered import PanelProduct, WordProduct
from regluon.primitives.narrow import accumulator
from regluon.settings import thread_count

MOST_BLOCK_ROWS = 192
FEWEST_BLOCK_TILES = 6
MOST_UNEVENNESS = 1.06
MOST_BLOCK_DEPTH = 512
"""A block of the right operand this deep stays in the second-level cache, beside the next one."""
SPAN_BYTES = 384
"""Narrow panels are taken several abreast, so that rows of the result are written in stretches of up to this."""
LARGE_BYTES = 1 << 20
"""A smaller result is likely to be in the cache, where prefetching it costs more than it saves."""
STREAMED_BYTES = 1 << 19
"""A right operand this large is likely to come from main memory, so even a few tiles prefetch all of it."""
CONVOLUTION_LOOPS = 3
SHARING = 3.5
"""Threads split the rows and each read all of the right operand, unless it is this many times larger than the rest."""
PRODUCTS_PER_ELEMENT = 10
"""About how many multiply-adds take as long as one element of a loop nest."""


@record
class Product:
    epilogue: Body
    """Its loops are the batch axes, the row axes, and the columns."""
    element: Type
    lanes: int
    """Of the epilogue. Several registers side by side hide the latency of a long one."""
    ragged: bool
    abreast: int
    """How many panels make a span, which a row of tiles covers before the next row starts."""
    is_large: bool
    """Whether to prefetch each tile's part of the epilogue's arrays, while its sums are computed."""
    left: Argument
    right: Argument
    batch: tuple[Numbers, ...]
    """Lengths, then the strides of the left and right operands, in bytes."""
    rows: tuple[Numbers, ...]
    summed: tuple[Numbers, ...]
    columns: Numbers
    """How many there are, how many in a panel, and the bytes from one panel to the next."""
    blocks: Numbers
    """Rows in a tile; the rows that are dealt together, and how many such lots; a block's columns and depth."""
    order: Numbers
    """For blocks of rows, blocks of columns and the batch: how many there are, and how many tasks apart."""
    prefetch: Numbers
    """Bytes to prefetch for each summed element: a panel's row, or none if it has gaps; and the most in one tile."""
    microkernels: Numbers
    """For a whole tile, the last rows, the last columns, and both."""

    def emit(self, target: Target) -> Builder:
        return _Emitter(self, target).b


class _Emitter:
    """A task is one block of rows by one block of columns, in one matrix of the batch:

    tabulate the addresses of the block's rows
    for each span of columns:
        for each block of the summed axes:
            list its runs, the stretches that have one stride
            for each tile of rows:
                for each panel of the span: call a microkernel, which adds to `sums`
                after the last block, run the epilogue on the tile
    """

    def __init__(self, product: Product, target: Target) -> None:
        self.product, self.lanes = product, product.lanes
        b = self.b = KernelBuilder()
        batch_count = len(product.batch[0])
        self.row_loops = range(batch_count, batch_count + len(product.rows[0]))
        self.tile_rows, lot, lots, block_columns, self.block_depth = b.sizes(product.blocks)
        columns, self.width, self.panel_stride = b.sizes(product.columns)
        self.tile_columns = widest_tile(target) * target.lanes(product.element.size)
        self.span = self.width * product.abreast

        row_blocks, row_period, column_blocks, column_period, batches, batch_period = b.sizes(product.order)
        row_block = b.task / row_period % row_blocks
        first_row, last_row = (at * lot for at in share(row_block, row_blocks, lots))
        first_column = b.task / column_period % column_blocks * block_columns
        lengths, left_strides, right_strides = map(b.sizes, product.batch)
        batch = unravel(b.task / batch_period % batches, lengths)
        self.place = Place.start(b, product.epilogue, self.lanes, self.row_loops.stop).enter(dict(enumerate(batch)))
        self.row_count = self._tabulate_rows(
            b.address(product.left).offset(dot(batch, left_strides)), first_row, last_row
        )

        self.sums = b.stack(product.element, MOST_BLOCK_ROWS * SPAN_BYTES // product.element.size)
        self.runs = b.stack(I64, 3 * MOST_BLOCK_DEPTH)
        self.depth = b.index(math.prod(b.sizes(product.summed[0])))
        right = b.address(product.right).offset(dot(batch, right_strides))
        stop_column = (first_column + block_columns).min(columns)
        with b.loop(first_column, stop_column, self.span) as column:
            panel = right.offset(column / self.width * self.panel_stride)
            with b.loop(0, self.depth, self.block_depth) as start:
                self._multiply_block(panel, column, (stop_column - column).min(self.span), start)

    def _tabulate_rows(self, left: Register, first: Register, stop_row: Register) -> Register:
        """Note where each row of the block is, in the left operand and in each operand of the epilogue."""
        b = self.b
        lengths, left_strides = map(b.sizes, self.product.rows)
        strides = [[all_strides[loop] for loop in self.row_loops] for all_strides in self.place.strides]
        self.lefts = b.stack(POINTER, 2 * MOST_BLOCK_ROWS)
        self.offsets = [
            b.stack(I64, MOST_BLOCK_ROWS) if any(isinstance(x, Register) for x in row) else None for row in strides
        ]
        count = b.variable(0)
        for indices, start, stop in runs(b, lengths, first, stop_row.min(math.prod(lengths))):
            with b.loop(start, stop) as last:
                self.lefts.offset(count.get(), I64).store(left.offset(dot([*indices, last], left_strides)))
                for table, row_strides in zip(self.offsets, strides):
                    if table is not None:
                        table.offset(count.get(), I64).store(dot([*indices, last], row_strides))
                count.set(count.get() + 1)
        with b.when(count.get().equals(0)):
            b.leave()
        with b.loop(count.get(), count.get() + self.tile_rows) as spare:  # A whole tile may run on the last rows.
            self.lefts.offset(spare, I64).store(self.lefts.load(POINTER))
        return count.get()

    def _multiply_block(self, panel: Register, column: Register, columns: Register, start: Register) -> None:
        b, product = self.b, self.product
        lengths, left_strides, right_strides = map(b.sizes, product.summed)
        stop, entry = (start + self.block_depth).min(self.depth), b.variable(self.runs)
        for indices, first, last in runs(b, lengths, start, stop):
            for k, number in enumerate(
                [dot([*indices, first], left_strides), dot([*indices, first], right_strides), last - first]
            ):
                entry.get().offset(k, I64).store(number)
            entry.set(entry.get().offset(3, I64))

        # Between them, the tiles prefetch each panel's next block: a deeper one, or the top of one in the next span.
        row_bytes, most = b.sizes(product.prefetch)
        ahead_step = (row_bytes * self.tile_rows / self.row_count + 1).min(most)
        skipped = stop.equals(self.depth).select(self.panel_stride * (product.abreast - 1), 0)
        ahead = b.variable(stop * row_bytes + skipped)
        whole, short, narrow, corner = map(b.function, product.microkernels)
        pitch = (self.depth > self.block_depth).select(self.span, 0)  # Sums that need not wait reuse one tile.
        with b.loop(0, self.row_count, self.tile_rows) as row:
            tile, rows = self.sums.offset(row * pitch, product.element), (self.row_count - row).min(self.tile_rows)
            is_short, right = rows < self.tile_rows, b.variable(panel)
            with b.loop(0, columns, self.width) as at:
                is_narrow = columns - at < self.width
                function = is_narrow.select(is_short.select(corner, narrow), is_short.select(short, whole))
                operands = self.lefts.offset(row, I64), right.get(), tile.offset(at, product.element)
                steps = right.get().offset(ahead.get()), ahead_step, left_strides[-1], right_strides[-1]
                if product.is_large:
                    with b.when(stop.equals(self.depth)):
                        self._prefetch_tile(row, rows, column + at)
                b.call(function, None, *operands, self.runs, entry.get(), *steps, columns - at, start)
                right.set(right.get().offset(self.panel_stride))
            ahead.set(ahead.get() + ahead_step * (stop - start))
            with b.when(stop.equals(self.depth)):
                self._finish_tile(tile, row, rows, column, columns)

    def _prefetch_tile(self, row: Register, rows: Register, column: Register) -> None:
        b, body = self.b, self.product.epilogue
        written = {store.operand for store in body.stores}
        with b.loop(row, row + rows) as i:
            for at, (operand, origin, table) in enumerate(zip(body.operands, self.place.origins, self.offsets)):
                if table is not None and operand.strides[-1] == 1 and not operand.counts:
                    first = origin.offset(table.offset(i, I64).load() + column, operand.type)
                    for line in range(0, self.tile_columns * operand.type.size, LINE_BYTES):
                        first.offset(line).prefetch(at in written, level=2)

    def _finish_tile(self, tile: Register, row: Register, rows: Register, column: Register, columns: Register) -> None:
        b, vector = self.b, self.product.element._replace(lanes=self.lanes)
        for position, mask in vectors(b, 0, columns, self.lanes, self.product.ragged):
            strip = self.place.enter({self.row_loops.stop: column + position}, mask)
            with b.loop(0, rows) as i:
                offsets = [0 if table is None else table.offset(row + i, I64).load() for table in self.offsets]
                strip.shift(offsets, self.row_loops).finish(tile.offset(i * self.span + position, vector).load(vector))


def launch_product(op: PanelProduct, left: Region, right: Region, epilogue: BodyBuilder, target: Target) -> Launch:
    dtype, instruction = left.buffer.dtype, None
    if isinstance(op, WordProduct):  # From here on, a word is like a float32.
        instruction = dot_for(dtype, target)
        left, right = (x._replace(shape=x.shape[:-1], strides=x.strides[:-1]) for x in (left, right))
    shape, element = epilogue.shape, Type.of(accumulator(dtype))
    group = element.size // dtype.itemsize
    last, lanes = len(shape) - 1, target.lanes(element.size)
    operands = [
        x._replace(shape=x.shape[:last], strides=x.strides[:last]).broadcast(shape[:last]) for x in (left, right)
    ]
    strides = [region.strides for region in (*epilogue.regions, *operands)]
    batch = loops_over([k for k in range(last) if not same(strides[-1][k], 0)], shape, strides)
    rows = loops_over([k for k in range(last) if same(strides[-1][k], 0)], shape, strides) or [
        Axis(1, (0,) * len(strides))
    ]
    summed = merged(left.shape[last + 1 :], [left.strides[last + 1 :], right.strides[last + 1 : -1]]) or [
        Axis(1, (0, 0))
    ]
    if len(rows) > 1 and any(same(axis.strides[-2], group) for axis in rows):  # Let a tile's rows share cache lines.
        rows.sort(key=lambda axis: same(axis.strides[-2], group))
    columns = Axis(op.columns, tuple(region.strides[last] for region in epilogue.regions))
    batch_count, row_count, depth = (math.prod(axis.length for axis in axes) for axes in (batch, rows, summed))

    pitch = tile_vectors(op.columns, element.size, target)
    width, tile_rows = pitch * lanes, tallest_tile(target, pitch, instruction)
    tile_rows = min(tile_rows, row_count) if isinstance(row_count, int) else tile_rows
    abreast = min(SPAN_BYTES // (widest_tile(target) * target.vector_bytes), max(1, ceil_div(hint(op.columns), width)))
    span = abreast * width
    is_cut = not same(right.shape[last], 1)
    panel_rows = merged(left.shape[last + 1 :], [right.strides[last + 1 : -1]])
    is_dense = (
        same(tuple(x.strides[0] for x in panel_rows), (right.shape[-1] * group,)) and hint(right.shape[-1]) <= width
    )
    prefetched = right.shape[-1] * element.size if is_dense else 0
    left_size = min(hint(batch_count * row_count * depth), max(hint(left.buffer.length), 0) // group or math.inf)
    by_columns = hint(batch_count * depth * op.columns) > SHARING * (left_size + hint(math.prod(shape)))
    result = epilogue.stores[0].operand
    rows_first = not by_columns and all(hint(x.strides[result]) < hint(rows[0].strides[result]) for x in batch)
    # Tasks are numbered over the batch, the blocks of rows and the blocks of columns, outermost first.
    nesting = "bcr" if by_columns else "rbc" if rows_first else "brc"
    row_blocks, block_spans = _blocks(
        hint(batch_count), row_count, hint(op.columns), hint(depth), tile_rows, span, nesting
    )
    block_depth = ceil_div(hint(depth), ceil_div(hint(depth), MOST_BLOCK_DEPTH))
    column_blocks = ceil_div(op.columns, block_spans * span)

    if len(rows) > 1 or len(summed) > 1:  # Loops of one turn let convolutions of all forms share a kernel.
        rows, summed = ([x[0]._replace(length=1)] * (CONVOLUTION_LOOPS - len(x)) + x for x in (rows, summed))
    counts = {"r": row_blocks, "c": column_blocks, "b": batch_count}
    arguments = Arguments()

    def period(kind: str) -> Dim:
        return math.prod(counts[inner] for inner in nesting.partition(kind)[2])

    def sizes(axes: list[Axis], *which: int) -> tuple[Numbers, ...]:
        in_bytes = (arguments.add_all([axis.strides[k] * dtype.itemsize for axis in axes]) for k in which)
        return arguments.add_all([axis.length for axis in axes]), *in_bytes

    lot, last_rows = _dealing(row_count, row_blocks, tile_rows)
    last_columns = op.columns % width or width if isinstance(op.columns, int) else width - 1
    ragged = last_columns % lanes != 0
    has_whole = not isinstance(op.columns, int) or op.columns >= width
    narrow = ceil_div(last_columns, lanes), pitch * abreast, ragged and not is_cut
    tile_share = min(1, tile_rows * hint(row_blocks) / max(1, hint(row_count)))
    is_streamed = hint(batch_count * depth * op.columns) * element.size >= STREAMED_BYTES
    lines = lines_to_prefetch(hint(prefetched) * tile_share) if is_streamed else 1
    shapes = [(pitch, pitch * abreast, False) if has_whole else narrow, narrow]
    product = Product(
        epilogue.finish(arguments, [*batch, *rows, columns], len(batch) + len(rows)),
        element,
        lanes * epilogue_registers(epilogue, span, op.columns, lanes),
        ragged,
        abreast,
        hint(math.prod(shape)) * epilogue.regions[result].buffer.dtype.itemsize >= LARGE_BYTES,
        arguments.address(left),
        arguments.address(right),
        sizes(batch, -2, -1),
        sizes(rows, -2),
        sizes(summed, 0, 1),
        arguments.add_all(
            [op.columns, width, right.strides[last] * dtype.itemsize if is_cut else width * element.size]
        ),
        arguments.add_all([tile_rows, lot, ceil_div(row_count, lot), block_spans * span, block_depth]),
        arguments.add_all([number for kind in "rcb" for number in (counts[kind], period(kind))]),
        arguments.add_all([prefetched, min(hint(prefetched), lines * LINE_BYTES)]),
        tuple(
            arguments.add(Microkernel(element, count, *form, lines, instruction))
            for form in shapes
            for count in (tile_rows, last_rows)
        ),
    )
    return Launch(
        product, arguments, batch_count * row_blocks * column_blocks, 2 * math.prod(shape) * depth * group, True
    )


def _dealing(rows: Dim, blocks: Dim, tile_rows: int) -> tuple[int, int]:
    """How many rows are dealt to a block at a time, and how many a short tile has.

    Whole tiles would give two threads 36 and 28 of 64 rows. Then equal blocks are quicker, though each ends short.
    """
    if not (isinstance(rows, int) and isinstance(blocks, int) and blocks):
        return tile_rows, tile_rows
    each, rest = divmod(rows, blocks)
    is_uneven = ceil_div(rows, tile_rows * blocks) * tile_rows > each * MOST_UNEVENNESS
    return (
        (each, each % tile_rows or tile_rows) if is_uneven and not rest else (tile_rows, rows % tile_rows or tile_rows)
    )


def epilogue_registers(epilogue: BodyBuilder, span: int, columns: Dim, lanes: int) -> int:
    if not isinstance(columns, int) or not all(
        same(x.strides[-1], 0) or same(x.strides[-1], 1) for x in epilogue.regions
    ):
        return 1
    return next((k for k in (4, 2) if math.gcd(span, columns) % (k * lanes) == 0), 1)


def _blocks(
    batch: int, rows: Dim, columns: int, depth: int, tile_rows: int, span: int, nesting: str
) -> tuple[Dim, int]:
    """How many blocks of rows there are, and how many spans in a block of columns.

    Threads split the outermost of the three. Blocks of rows are kept tall, since each reads the right operand anew.
    """
    tiles, spans, most_tiles = ceil_div(rows, tile_rows), ceil_div(columns, span), MOST_BLOCK_ROWS // tile_rows
    tasks = task_count(batch * max(hint(rows), 8) * spans * span * (depth + 8) / PRODUCTS_PER_ELEMENT)
    if (team := min(tasks, thread_count())) >= FEWEST_THREADS:
        height, width = best_grid(batch, hint(tiles), spans, (tile_rows, span, depth), most_tiles, team)
        return ceil_div(tiles, height), width
    wanted = ceil_div(tasks, batch)
    shares = (
        min(thread_count(), hint(tiles))
        if tasks > 1 and (nesting == "rbc" or (nesting == "brc" and batch % thread_count()))
        else 1
    )
    height = min(most_tiles, max(FEWEST_BLOCK_TILES, ceil_div(hint(tiles) * spans, wanted)))
    row_blocks = ceil_div(tiles, height * shares) * shares
    return row_blocks, ceil_div(spans, min(spans, ceil_div(wanted, hint(row_blocks))))
