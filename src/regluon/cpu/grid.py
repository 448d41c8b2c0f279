"""Cutting a product into tasks for many threads, where a split along one axis would leave some idle."""

from __future__ import annotations

import functools

from regluon.ir import ceil_div

FEWEST_THREADS = 4
"""Fewer do as well with a split of the rows, or of the columns."""
MOST_ROUNDS = 4
FETCH = 6
"""Fetching an element from a shared cache takes as long as this many multiply-adds, and starting a task..."""
START = 30_000
"""...as this many."""
UNEVENNESS = 0.15


@functools.lru_cache(1024)
def best_grid(
    batch: int, tiles: int, spans: int, cell: tuple[int, int, int], most_tiles: int, threads: int
) -> tuple[int, int]:
    """Tiles in a block of rows, and spans in a block of columns, that let the busiest thread finish soonest.

    `cell` is the rows of a tile, the columns of a span, and the depth.
    """
    tile_rows, span, depth = cell

    def time(grid: tuple[int, int]) -> float:
        height, width = grid
        rows, columns = height * tile_rows, width * span
        rounds = ceil_div(batch * ceil_div(tiles, height) * ceil_div(spans, width), threads)
        return (rounds + UNEVENNESS) * (depth * (rows * columns + FETCH * (rows + columns)) + START)

    grids = []
    for width in sorted({ceil_div(spans, count) for count in range(1, min(spans, MOST_ROUNDS * threads) + 1)}):
        for rounds in range(1, MOST_ROUNDS + 1):
            row_blocks = max(rounds * threads // (batch * ceil_div(spans, width)), ceil_div(tiles, most_tiles))
            grids.append((ceil_div(tiles, row_blocks), width))
    return min(grids, key=time)
