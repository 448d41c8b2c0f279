"""Convolution in which each channel has its own small filter, and the filters' gradient for narrow groups."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from regluon import primitives as P
from regluon.cpu.body import Body, BodyBuilder, Place
from regluon.cpu.builder import F32, Builder, Index, Register, Type
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch
from regluon.cpu.loops import dot, runs, share, share_out, unravel, vectors
from regluon.cpu.procedures import Array, ItemWriter, launch_items
from regluon.cpu.target import Target
from regluon.cpu.vector_math import cast
from regluon.ir import Graph, Value, ceil_div, hint, same, transform
from regluon.ir.records import record
from regluon.plan.regions import Region
from regluon.primitives.assembly import Pad
from regluon.primitives.convolution import Conv, ConvData, ConvFilter, apply_filters
from regluon.primitives.elementwise import Cast
from regluon.primitives.lowered import Copy, Depthwise, DepthwiseGradient
from regluon.primitives.views import Windows
from regluon.settings import thread_count
from regluon.transforms.pipeline import Pass

BAND_HEIGHTS = (7, 4)
"""Each is another kernel to compile."""
MOST_TAPS = 9
"""Along each axis. A column of the filter must fit in registers, beside the sums of the shortest band."""
MOST_MIXED_TAPS = 25
"""In all, for the gradient of groups of several channels, whose code is written out for each member."""
BAND_PIXELS = 96
"""Enough that adding a band's sums to the totals takes little of its time."""
PIXELS_IN_PART, MOST_PARTS = 256, 32


def choose_depthwise(target: Target) -> Pass:
    """Expand depthwise convolutions, and the filters' gradient for groups that fit in a vector and keep their size."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        op = node.op
        if not isinstance(op, Conv | ConvData | ConvFilter):
            return None
        conv, filters = op if isinstance(op, Conv) else op.conv, node if isinstance(op, ConvFilter) else operands[1]
        members = filters.shape[-2]
        is_narrow = isinstance(members, int) and members > 0 and target.lanes() % members == 0
        if conv.groups == 1 or not is_narrow or not same(filters.shape[-1], conv.groups * members):
            return None
        if isinstance(op, ConvFilter):
            return _filter_gradient(op, *operands)
        return op.expand_by(_apply_filters, *operands) if members == 1 else None

    def choose_depthwise(graph: Graph) -> Graph:
        return transform(graph, visit)

    return choose_depthwise


def _apply_filters(taps: Value, w: Value) -> Value:
    windows, (image,) = taps.op, taps.inputs
    assert isinstance(windows, Windows)
    side_by_side = Copy()(P.reshape(w, (*windows.kernel, image.shape[-1])))
    if _suits_kernel(windows, image, 1) and windows.dilation[0] == 1 and windows.strides[0] <= 2:
        return Depthwise(windows)(before_widening(image), side_by_side)
    return apply_filters(taps, P.reshape(side_by_side, w.shape))


def before_widening(image: Value) -> Value:
    """The narrow image that this one is cast from, if there is one, for a kernel to convert as it loads."""
    match image:
        case Value(Pad(fill=0) as pad, (inside,)):
            return image if (narrow := before_widening(inside)) is inside else pad(narrow)
        case Value(Cast(), (narrow,)) if narrow.dtype.itemsize < 4 and narrow.dtype != bool:
            return narrow
    return image


def _filter_gradient(op: ConvFilter, x: Value, grad: Value) -> Value | None:
    taps, groups = op.conv.geometry.windows(x, op.kernel), op.conv.groups
    windows, (image,), members = taps.op, taps.inputs, int(x.shape[-1] // groups)
    assert isinstance(windows, Windows)
    if not _suits_kernel(windows, image, members):
        return None
    wanted = hint(math.prod(grad.shape[:-1])) // PIXELS_IN_PART
    (parts,) = DepthwiseGradient(windows, members, min(2 << (wanted // 4).bit_length(), MOST_PARTS))(image, grad)
    by_filter = P.reshape(P.reduce_sum(parts, 0), (*op.kernel, members, groups, members))
    return P.reshape(P.transpose(by_filter, (0, 1, 4, 3, 2)), (*op.kernel, members, groups * members))


def _suits_kernel(windows: Windows, image: Value, members: int) -> bool:
    is_small = len(windows.kernel) == 2 and all(isinstance(taps, int) and taps <= MOST_TAPS for taps in windows.kernel)
    is_short = is_small and (members == 1 or math.prod(windows.kernel) <= MOST_MIXED_TAPS)
    return is_short and image.dtype == np.float32 and hint(image.shape[-1]) >= 8


def _member(address: Register, lanes: int, mask: Register | None, member: int, members: int) -> Register:
    """Of the vector of channels at `address`: in each lane, one member of that lane's group."""
    if members == lanes:
        return address.offset(member, F32).load(F32).splat(lanes)
    channels = address.load(F32._replace(lanes=lanes), mask)
    picks = [lane - lane % members + member for lane in range(lanes)]
    return channels.shuffle(channels, picks) if members > 1 else channels


@record
class DepthwiseKernel:
    epilogue: Body
    """Its loops are the batch, the height, the width and the channels."""
    window: tuple[int, ...]
    element: Type
    """Of the image."""
    band: int
    """How many rows are computed together."""
    step: int
    """Rows of the image from one window to the next."""
    ragged: bool
    image: Argument
    filters: Argument
    shape: tuple[Argument, ...]
    strides: tuple[Argument, ...]
    """In the image, between samples, rows, windows along a row, and their taps; in the filters, all but the last."""
    tasks: Argument

    def emit(self, target: Target) -> Builder:
        """For each sample, band, column and vector of channels, and each column of the filter: load every image row
        that the band touches once, and add it to the sum of each result row whose window holds it.

        A last band that is short reads the image's last row again, and stores nothing for the rows that it lacks.
        """
        b, vector, (tall, wide) = KernelBuilder(), F32._replace(lanes=target.lanes()), self.window
        place, tasks = Place.start(b, self.epilogue, vector.lanes, 3), b.size(self.tasks)
        image, filters, (batch, height, width, channels) = (
            b.address(self.image),
            b.address(self.filters),
            b.sizes(self.shape),
        )
        per_sample, per_row, per_window, per_tap, down, across = b.sizes(self.strides)
        lengths = batch, (height + self.band - 1) / self.band, width
        for (sample, band), first, last in runs(b, lengths, *share(b.task, tasks, math.prod(lengths))):
            top, final_row = band * self.band, (height - 1) * self.step + tall - 1
            rows = [(top * self.step + k).min(final_row) * per_row for k in range((self.band - 1) * self.step + tall)]
            with b.loop(first, last) as column:
                pixel = place.enter({0: sample, 2: column})
                for channel, mask in vectors(b, 0, channels, vector.lanes, self.ragged):
                    source = image.offset(sample * per_sample + column * per_window + channel, self.element)
                    sums = [b.variable(b.constant(vector, 0)) for _ in range(self.band)]
                    with b.loop(0, wide) as j:
                        top_pixel = source.offset(per_tap * j, self.element)
                        first_tap = filters.offset(across * j + channel, F32)
                        weights = [first_tap.offset(down * i, F32).load(vector, mask) for i in range(tall)]
                        for k, row in enumerate(rows):
                            value = cast(top_pixel.offset(row, self.element).load(vector.like(self.element), mask), F32)
                            for y, total in enumerate(sums):
                                if 0 <= k - y * self.step < tall:
                                    total.set(value.fma(weights[k - y * self.step], total.get()))
                    strip, done = pixel.enter({3: channel}, mask), b.fresh("stored")
                    for y, total in enumerate(sums):
                        b.jump_if(top + y >= height, done)
                        strip.enter({1: top + y}).finish(total.get())
                    b.label(done)
        return b


def launch_depthwise(op: Depthwise, image: Region, filters: Region, epilogue: BodyBuilder, target: Target) -> Launch:
    (batch, height, width, channels), windows, arguments = epilogue.shape, op.windows, Arguments()
    fitting = [band for band in BAND_HEIGHTS if band + windows.kernel[0] + 2 <= target.registers]
    band = min(
        fitting, key=lambda band: ceil_div(hint(batch) * ceil_div(hint(height), band), thread_count()) * (band + 1)
    )
    depth = math.prod(windows.kernel)
    tasks = share_out(batch * ceil_div(height, band) * width, band * hint(channels * depth) / 3)
    per_sample, _, per_window, per_row, per_tap, _ = windows.result_strides(image.strides)
    kernel = DepthwiseKernel(
        epilogue.finish(arguments, epilogue.axes(), 3),
        windows.kernel,
        Type.of(image.buffer.dtype),
        band,
        windows.strides[0],
        not same(channels % target.lanes(), 0),
        arguments.address(image),
        arguments.address(filters),
        arguments.add_all(epilogue.shape),
        arguments.add_all([per_sample, per_row, per_window, per_tap, *filters.strides[:2]]),
        arguments.add(tasks),
    )
    return Launch(kernel, arguments, tasks, 2 * math.prod(epilogue.shape) * depth)


@record
class GradientSums(ItemWriter):
    """A part is some rows of the gradient. For each band of them and vector of channels, as many of the filter's
    elements as fit in registers are summed over the band, and then added to the part's totals."""

    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    members: int
    ragged: bool

    def write(self, b: Builder, target: Target, part: Register, image: Array, grad: Array, parts: Array) -> None:
        (batch, height, width, channels), totals, lanes = grad.shape, parts.part(part), target.lanes()
        zero, (tall, wide) = b.constant(F32._replace(lanes=lanes), 0), self.window
        elements = [(i, j, member) for i, member, j in np.ndindex(tall, self.members, wide)]
        at_once = ceil_div(len(elements), ceil_div(len(elements), target.registers * 3 // 4))
        with b.loop(0, totals.shape[0] * totals.strides[0]) as at:
            totals.address.offset(at, F32).store(b.constant(F32, 0))
        first_row, last_row = share(part, parts.shape[0], batch * height)
        band = BAND_PIXELS // math.prod(self.strides) / width.max(1) + 1 if len(elements) > at_once else 1
        with b.loop(first_row, last_row, band) as top:
            for channel, mask in vectors(b, 0, channels, lanes, self.ragged):
                for first in range(0, len(elements), at_once):
                    sums = {element: b.variable(zero) for element in elements[first : first + at_once]}
                    with b.loop(top, (top + band).min(last_row)) as row:
                        sample, y = unravel(row, [batch, height])
                        with b.loop(0, width) as x:
                            head = grad.at(sample, y, x, channel)
                            corner = image.at(sample, y * self.strides[0], x * self.strides[1], channel)
                            if first == 0:
                                head.offset(grad.strides[1] * band, F32).prefetch(level=2)
                                self._prefetch(corner, band, image)
                            for (i, j, member), total in sums.items():
                                tap = dot([i * self.dilation[0], j * self.dilation[1]], image.strides[1:3])
                                pixel = corner.offset(tap, F32).load(zero.type, mask)
                                total.set(pixel.fma(_member(head, lanes, mask, member, self.members), total.get()))
                    for element, total in sums.items():
                        totals.at(*element, channel).store(
                            totals.vector(lanes, mask, *element, channel) + total.get(), mask
                        )

    def _prefetch(self, corner: Register, band: Index, image: Array) -> None:
        """What only the next band reads."""
        bottom = (self.window[0] - 1) * self.dilation[0] + band * self.strides[0]
        for i, j in np.ndindex(*map(min, self.window, self.strides)):
            corner.offset(dot([bottom - i, j * self.dilation[1]], image.strides[1:3]), F32).prefetch(level=2)


def launch_depthwise_gradient(op: DepthwiseGradient, regions: Sequence[Region], target: Target) -> Launch:
    windows, grad = op.windows, regions[1]
    ragged = not same(grad.shape[-1] % target.lanes(), 0)
    products = math.prod((*grad.shape, *windows.kernel)) * op.members
    writer = GradientSums(windows.kernel, windows.strides, windows.dilation, op.members, ragged)
    return launch_items(writer, regions, hint(products) / op.parts / 3)._replace(flops=2 * products)
