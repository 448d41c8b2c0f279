"""Kernels for Winograd's transforms: M X M' on small square tiles, with vectors along the channels."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from regluon.cpu.builder import F32, Builder, Register
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch, Numbers
from regluon.cpu.loops import dot, runs, share, share_out, vectors
from regluon.cpu.recipe import Draft, Place, Recipe
from regluon.cpu.target import Target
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

    def sweep(
        self, b: KernelBuilder, lanes: int
    ) -> Iterator[tuple[list[Any], Register, Register | None, list[list[Register]]]]:
        """Yields each tile's indices, a channel, its mask, and the transformed tile."""
        source, tasks, side = b.address(self.address), b.size(self.tasks), range(len(self.matrix[0]))
        (*lengths, channels), (*strides, down, across) = b.sizes(self.lengths), b.sizes(self.strides)
        for indices, first, last in runs(b, lengths, *share(b.task, tasks, math.prod(lengths))):
            with b.loop(first, last) as index:
                tile = source.offset(dot([*indices, index], strides), F32)
                for channel, mask in vectors(b, 0, channels, lanes, self.ragged):
                    rows, row = [], tile.offset(channel, F32)
                    for _ in side:
                        cells = [row.offset(across * j, F32).load(F32._replace(lanes=lanes), mask) for j in side]
                        rows.append(_times(self.matrix, cells))
                        row = row.offset(down, F32)
                    columns = [_times(self.matrix, column) for column in zip(*rows)]
                    yield [*indices, index], channel, mask, columns


@dataclass(frozen=True)
class Transform:
    tiles: _Tiles
    address: Argument
    strides: Numbers
    """Of the result, like those of the source."""

    def emit(self, target: Target) -> Builder:
        b = KernelBuilder()
        result, (*strides, down, across) = b.address(self.address), b.sizes(self.strides)
        for indices, channel, mask, columns in self.tiles.sweep(b, target.lanes()):
            top = result.offset(dot(indices, strides) + channel, F32)
            for column in columns:
                for i, value in enumerate(column):
                    top.offset(down * i, F32).store(value, mask)
                top = top.offset(across, F32)
        return b


@dataclass(frozen=True)
class Merge:
    tiles: _Tiles
    epilogue: Recipe
    """Its loops are the batch, the height, the width and the channels."""
    space: Numbers

    def emit(self, target: Target) -> Builder:
        b, lanes, side = KernelBuilder(), target.lanes(), len(self.tiles.matrix)
        place, (height, width) = Place.start(b, self.epilogue, lanes, 3), b.sizes(self.space)
        pixels = b.stack(F32, side * side * lanes)
        for (sample, row, column), channel, mask, columns in self.tiles.sweep(b, lanes):
            for j, values in enumerate(columns):
                for i, value in enumerate(values):
                    pixels.offset((i * side + j) * lanes, F32).store(value)
            strip = place.enter({0: sample, 3: channel}, mask)
            with b.loop(0, (height - row * side).min(side)) as y:
                line = strip.enter({1: row * side + y})
                with b.loop(0, (width - column * side).min(side)) as x:
                    pixel = pixels.offset((y * side + x) * lanes, F32).load(F32._replace(lanes=lanes))
                    line.enter({2: column * side + x}).finish(pixel)
        return b


def _tiles(op: TileTransform, source: Region, arguments: Arguments, target: Target) -> tuple[_Tiles, Any]:
    counts, channels = source.shape[:-3], source.shape[-1]
    tasks = share_out(math.prod(counts), hint(channels) * 2 * len(op.matrix) * len(op.matrix[0]))
    lengths, strides = arguments.add_all([*counts, channels]), arguments.add_all(source.strides[:-1])
    ragged = not same(channels % target.lanes(), 0)
    return _Tiles(op.matrix, arguments.address(source), lengths, strides, ragged, arguments.add(tasks)), tasks


def launch_transform(op: TileTransform, source: Region, result: Region, target: Target) -> Launch:
    arguments = Arguments()
    tiles, tasks = _tiles(op, source, arguments, target)
    return Launch(Transform(tiles, arguments.address(result), arguments.add_all(result.strides[:-1])), arguments, tasks)


def launch_merge(op: TileMerge, source: Region, epilogue: Draft, target: Target) -> Launch:
    arguments = Arguments()
    tiles, tasks = _tiles(op.transform, source, arguments, target)
    return Launch(
        Merge(tiles, epilogue.finish(arguments, epilogue.axes(), 3), arguments.add_all(op.space)), arguments, tasks
    )
