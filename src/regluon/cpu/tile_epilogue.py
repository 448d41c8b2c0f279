"""The pointwise work on a tile of Winograd's results. It is a small function, so that layers share all the rest."""

from __future__ import annotations

from regluon.cpu.body import Body, Place
from regluon.cpu.builder import F32, I64, POINTER, Builder
from regluon.cpu.launch import KernelBuilder, Numbers
from regluon.cpu.loops import dot, vectors
from regluon.cpu.target import Target
from regluon.cpu.tiles import LINE
from regluon.ir.records import record


@record
class TileEpilogue:
    """Takes the tile's corner, its first column and how many, its pixels, and a factor of 0 or 1 for each pixel."""

    body: Body
    """Its loops are the batch, the height, the width and the filters."""
    lanes: int
    ragged: bool
    sizes: Numbers
    """The result's height and width, a tile's side, and the distance between pixels."""

    def emit(self, target: Target) -> Builder:
        b, body = KernelBuilder([I64] * 4 + [POINTER] * 2), self.body
        sample, top, left, column, columns, pixels, factors = b.parameters[2:]
        (height, width, tile, pitch), place = b.sizes(self.sizes), Place.start(b, body, self.lanes, 3)
        is_last, written = left + tile >= width, {store.operand for store in body.stores}
        to_next_tile = {
            at: dot([is_last.select(tile, 0), is_last.select(-left, tile)], place.strides[at][1:3])
            for at, operand in enumerate(body.operands)
            if operand.strides[2] != 0 and operand.strides[3] == 1 and not operand.counts
        }
        with b.loop(0, (height - top).min(tile)) as y:
            row = place.enter({0: sample, 1: top + y})
            with b.loop(0, (width - left).min(tile)) as x:
                pixel, factor = row.enter({2: left + x}), factors.offset(y * tile + x, F32).load(F32)
                for position, mask in vectors(b, 0, columns, self.lanes, self.ragged):
                    total = pixels.offset((y * tile + x) * pitch + position, F32).load(F32._replace(lanes=self.lanes))
                    strip = pixel.enter({3: column + position}, mask)
                    for at, distance in to_next_tile.items():
                        for line in range(0, self.lanes, LINE):
                            strip.origins[at].offset(distance + line, body.operands[at].type).prefetch(at in written)
                    # Unlike a selection, a product with 0 still passes on a weight that is NaN.
                    strip.finish(total.fma(factor.splat(self.lanes), 0))
        return b
