"""The kernels that average bilinear samples in regions, and spread the gradient. Vectors run along the channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from regluon.cpu.builder import I64, Builder, Register
from regluon.cpu.launch import Launch
from regluon.cpu.loops import vectors
from regluon.cpu.procedures import Array, ItemWriter, launch_items
from regluon.cpu.target import Target
from regluon.ir import ceil_div, hint
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.region_mean import FIELDS, SPARE_SAMPLES, RegionMean, RegionSpread


def launch_region_mean(op: RegionMean | RegionSpread, regions: Sequence[Region], target: Target) -> Launch:
    mean, means = (op, regions[2]) if isinstance(op, RegionMean) else (op.mean, regions[0])
    count, rows, columns, channels = means.shape
    lanes = target.lanes(means.buffer.dtype.itemsize)
    lanes = 1 if hint(channels) == 1 else 4 * lanes if hint(channels) >= 4 * lanes else lanes
    work_each = hint(rows * columns) * 16 * (lanes + 64)
    if op is mean:
        return launch_items(Averaging(mean, lanes), regions, work_each * ceil_div(hint(channels), lanes))
    return launch_items(Spreading(mean, lanes), regions, work_each * hint(count), ceil_div(channels, lanes))


@record
class _Sampling(ItemWriter):
    op: RegionMean
    lanes: int

    def taps(
        self, b: Builder, pixels: Array, region: Array, cell: Sequence[Register], channel: Register
    ) -> Iterator[tuple[Register, Register]]:
        """For each of a cell's samples on the image, the address and the weight of each of its four pixels."""
        image, top, left, height, width, cosine, sine = map(region.get, range(FIELDS))
        sizes = pixels.shape[1:3]
        limits = [_as_float(size, image) for size in (pixels.shape[0], *sizes)]
        with b.when((image >= 0) & (image < limits[0]) & (sizes[0] * sizes[1] > 0)):
            plane = pixels.part(_as_index(image).min(pixels.shape[0] - 1))
            for down, row_share in self._offsets(b, top, height, cell[0], self.op.cells[0], sizes[0]):
                for across, column_share in self._offsets(b, left, width, cell[1], self.op.cells[1], sizes[1]):
                    y, x = (
                        (down, across)
                        if self.op.upright
                        else (down * cosine - across * sine, across * cosine + down * sine)
                    )
                    y, x, share = top + y, left + x, row_share * column_share
                    with b.when((y >= -1) & (y <= limits[1]) & (x >= -1) & (x <= limits[2])):
                        columns = _neighbours(x, sizes[1])
                        for row, row_weight in _neighbours(y, sizes[0]):
                            for column, weight in columns:
                                yield plane.at(row, column, channel), (share * row_weight * weight).splat(self.lanes)

    def _offsets(
        self, b: Builder, start: Register, length: Register, index: Register, cells: int, size: Register
    ) -> Iterator[tuple[Register, Register]]:
        """A loop over one side of a cell: each sample's distance from the region's corner, and its share."""
        cell = length / cells
        count = cell.lift(self.op.samples) if self.op.samples else cell.intrinsic("ceil")
        edge, step, share = _as_float(index, cell) * cell, cell / count.max(1), 1 / count.max(1)
        first, taken = cell.lift(0), count.min(1 << 30)
        if self.op.upright and not self.op.samples:
            first = ((-2 - (start + edge)) / step).intrinsic("floor").max(0)
            taken = (count - first).min(_as_float(2 * size + SPARE_SAMPLES, cell))
        with b.loop(0, _as_index(taken.max(0))) as sample:
            yield edge + (first + _as_float(sample, cell) + 0.5) * step, share


def _as_float(index: Register, like: Register) -> Register:
    return index.convert("sitofp", like.type)


def _as_index(number: Register) -> Register:
    """For a number that is known to be in range."""
    return number.convert("fptosi", I64)


def _neighbours(place: Register, size: Register) -> list[tuple[Register, Register]]:
    place = place.max(0)
    below = _as_index(place).min(size - 1)
    excess = place - _as_float(below, place)
    return [(below, 1 - excess), ((below + (excess > 0).select(1, 0)).min(size - 1), excess)]


class Averaging(_Sampling):
    """An item is a region."""

    def write(self, b: Builder, target: Target, item: Register, pixels: Array, regions: Array, means: Array) -> None:
        vector = pixels.element._replace(lanes=self.lanes)
        for channel, mask in vectors(b, 0, pixels.shape[3], self.lanes, self.lanes > 1):
            with b.loop(0, means.shape[1]) as i, b.loop(0, means.shape[2]) as j:
                total = b.variable(b.constant(vector, 0))
                for address, weight in self.taps(b, pixels, regions.part(item), (i, j), channel):
                    total.set(weight.fma(address.load(vector, mask), total.get()))
                means.at(item, i, j, channel).store(total.get(), mask)


class Spreading(_Sampling):
    """An item is a vector of channels, so that no two threads add to one element."""

    def write(self, b: Builder, target: Target, item: Register, grad: Array, regions: Array, pixels: Array) -> None:
        vector, first = pixels.element._replace(lanes=self.lanes), item * self.lanes
        images, height, width, channels = pixels.shape
        for channel, mask in vectors(b, first, (first + self.lanes).min(channels), self.lanes, self.lanes > 1):
            with b.loop(0, images * height * width) as pixel:
                pixels.at(0, 0, pixel, channel).store(b.constant(vector, 0), mask)
            with b.loop(0, grad.shape[0]) as region, b.loop(0, grad.shape[1]) as i, b.loop(0, grad.shape[2]) as j:
                head = grad.vector(self.lanes, mask, region, i, j, channel)
                for address, weight in self.taps(b, pixels, regions.part(region), (i, j), channel):
                    address.store(weight.fma(head, address.load(vector, mask)), mask)
