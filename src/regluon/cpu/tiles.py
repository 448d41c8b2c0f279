"""Kernels for Winograd's transforms: M X M' on small square tiles, with vectors along the channels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from regluon.cpu.body import Body, BodyBuilder, Place
from regluon.cpu.builder import F32, Builder, Register
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.cpu.tile_guard import Guard
from regluon.ir import hint, same
from regluon.plan.regions import Region
from regluon.primitives.lowered import Matrix, TileMerge, TileTransform


def _times(matrix: Matrix, values: Sequence[Register]) -> list[Register]:
    results = []
    for row in matrix:
        terms = sorted(((weight, x) for weight, x in zip(row, values) if weight), key=lambda term: term[0] != 1)
        total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
        for weight, x in terms[1:]:
            total = total + x if weight == 1 else total - x if weight == -1 else x.fma(weight, total)
        results.append(total)
    return results


@dataclass(frozen=True)
class _Tiles:
    """The source: [*tiles, n, n, channel]."""

    matrix: Matrix
    address: Argument
    lengths: Numbers
    """Of the axes that count tiles, and of the channels."""
    strides: Numbers
    """Of the axes that count tiles, and of the two within a tile."""
    ragged: bool
    tasks: Argument

    def sweep(self, b: KernelBuilder) -> Iterator[tuple[list[Register], Register]]:
        """Yields the indices and the address of each tile of the task."""
        source, lengths, strides = b.address(self.address), b.sizes(self.lengths[:-1]), b.sizes(self.strides[:-2])
        for indices, first, last in runs(b, lengths, *share(b.task, b.size(self.tasks), math.prod(lengths))):
            with b.loop(first, last) as index:
                yield [*indices, index], source.offset(dot([*indices, index], strides), F32)

    def channels(self, b: KernelBuilder, lanes: int) -> Iterator[tuple[Register, Register | None]]:
        return vectors(b, 0, b.size(self.lengths[-1]), lanes, self.ragged)

    def transformed(
        self, row: Register, steps: Sequence[Register], lanes: int, mask: Register | None
    ) -> list[list[Register]]:
        """The columns of the result, for a vector of channels. `steps` are the two strides within a tile."""
        rows, side, (down, across) = [], range(len(self.matrix[0])), steps
        for _ in side:
            cells = [row.offset(across * j, F32).load(F32._replace(lanes=lanes), mask) for j in side]
            rows.append(_times(self.matrix, cells))
            row = row.offset(down, F32)
        return [_times(self.matrix, column) for column in zip(*rows)]


@dataclass(frozen=True)
class Transform:
    tiles: _Tiles
    address: Argument
    strides: Numbers
    """Of the result, like those of the source."""

    def emit(self, target: Target) -> Builder:
        b, lanes = KernelBuilder(), target.lanes()
        result, (*strides, down, across) = b.address(self.address), b.sizes(self.strides)
        steps = b.sizes(self.tiles.strides[-2:])
        for indices, tile in self.tiles.sweep(b):
            for channel, mask in self.tiles.channels(b, lanes):
                top = result.offset(dot(indices, strides) + channel, F32)
                for column in self.tiles.transformed(tile.offset(channel, F32), steps, lanes, mask):
                    for i, value in enumerate(column):
                        top.offset(down * i, F32).store(value, mask)
                    top = top.offset(across, F32)
        return b


@dataclass(frozen=True)
class Merge:
    """For each tile and vector of channels: fill `pixels` by one method or the other, then run the epilogue on them."""

    tiles: _Tiles
    guard: Guard
    epilogue: Body
    """Its loops are the batch, the height, the width and the channels."""
    space: Numbers

    def emit(self, target: Target) -> Builder:
        b, lanes, side = KernelBuilder(), target.lanes(), len(self.tiles.matrix)
        place, (height, width) = Place.start(b, self.epilogue, lanes, 3), b.sizes(self.space)
        pixels, occupied = b.stack(F32, side * side * lanes), b.stack(F32, side * side)
        steps = b.sizes(self.tiles.strides[-2:])
        for (sample, row, column), tile in self.tiles.sweep(b):
            is_safe = self.guard.assess(b, (sample, row, column), occupied)
            for channel, mask in self.tiles.channels(b, lanes):
                with b.when(is_safe):
                    for j, values in enumerate(self.tiles.transformed(tile.offset(channel, F32), steps, lanes, mask)):
                        for i, value in enumerate(values):
                            pixels.offset((i * side + j) * lanes, F32).store(value)
                with b.when(~is_safe):
                    self.guard.sum_directly(b, (sample, row * side, column * side), channel, pixels)
                strip = place.enter({0: sample, 3: channel}, mask)
                with b.loop(0, (height - row * side).min(side)) as y:
                    line = strip.enter({1: row * side + y})
                    with b.loop(0, (width - column * side).min(side)) as x:
                        pixel = pixels.offset((y * side + x) * lanes, F32).load(F32._replace(lanes=lanes))
                        # Unlike a selection, a product with 0 still passes on a weight that is NaN.
                        pixel = pixel.fma(occupied.offset(y * side + x, F32).load(F32).splat(lanes), 0)
                        line.enter({2: column * side + x}).finish(pixel)
        return b


def _tiles(op: TileTransform, source: Region, arguments: Arguments, target: Target) -> tuple[_Tiles, int]:
    counts, channels = source.shape[:-3], source.shape[-1]
    tasks = share_out(math.prod(counts), hint(channels) * 2 * len(op.matrix) * len(op.matrix[0]))
    lengths, strides = arguments.add_all([*counts, channels]), arguments.add_all(source.strides[:-1])
    ragged = not same(channels % target.lanes(), 0)
    return _Tiles(op.matrix, arguments.address(source), lengths, strides, ragged, arguments.add(tasks)), tasks


def launch_transform(op: TileTransform, source: Region, result: Region, target: Target) -> Launch:
    arguments = Arguments()
    tiles, tasks = _tiles(op, source, arguments, target)
    return Launch(Transform(tiles, arguments.address(result), arguments.add_all(result.strides[:-1])), arguments, tasks)


def launch_merge(op: TileMerge, operands: Sequence[Region], epilogue: BodyBuilder, target: Target) -> Launch:
    arguments = Arguments()
    tiles, tasks = _tiles(op.transform, operands[0], arguments, target)
    guard = Guard.of(len(op.transform.matrix), len(op.transform.matrix[0]), operands[1:], arguments)
    merge = Merge(tiles, guard, epilogue.finish(arguments, epilogue.axes(), 3), arguments.add_all(op.space))
    return Launch(merge, arguments, tasks)
