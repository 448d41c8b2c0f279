"""Depthwise convolution. Several rows of the result are computed together, and share the loads of image and filter."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from regluon import primitives as P
from regluon.cpu.body import Body, BodyBuilder, Place
from regluon.cpu.builder import F32, Builder
from regluon.cpu.launch import Argument, Arguments, KernelBuilder, Launch
from regluon.cpu.loops import runs, share, share_out, vectors
from regluon.cpu.target import Target
from regluon.ir import Graph, Value, ceil_div, hint, same, transform
from regluon.plan.regions import Region
from regluon.primitives.lowered import Copy, Depthwise
from regluon.primitives.reduction import Reduce
from regluon.primitives.views import Broadcast, Windows
from regluon.settings import thread_count

BAND_HEIGHTS = (7, 6, 5, 4)
MOST_TAPS = 9
"""Along each axis. A column of the filter must fit in registers, beside the sums of the shortest band."""


def choose_depthwise(graph: Graph) -> Graph:
    """Find the sums over windows times one filter for each channel. Small flat ones get the kernel below."""

    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        match node.op, operands:
            case Reduce(P.add, axes), (Value(P.multiply, (Value(Windows() as windows, (image,)) as taps, spread)),):
                rank, filters = len(windows.kernel), spread.inputs[0] if isinstance(spread.op, Broadcast) else spread
                shape = taps.shape[rank + 1 :]
                if axes == tuple(range(rank + 1, 2 * rank + 1)) and same(filters.shape, (1,) * (rank + 1) + shape):
                    filters = Copy()(P.reshape(filters, shape))  # Either kernel wants the channels side by side.
                    if _suits_kernel(windows, image):
                        return P.reshape(Depthwise(windows)(image, filters), node.shape)
                    return node.op(taps * filters)
        return None

    return transform(graph, visit) if any(type(node.op) is Windows for node in graph.nodes) else graph


def _suits_kernel(windows: Windows, image: Value) -> bool:
    is_small = len(windows.kernel) == 2 and all(isinstance(taps, int) and taps <= MOST_TAPS for taps in windows.kernel)
    rows_are_near = windows.dilation[0] == 1 and windows.strides[0] <= 2
    return is_small and rows_are_near and image.dtype == np.float32 and hint(image.shape[-1]) >= 8


@dataclass(frozen=True)
class DepthwiseKernel:
    epilogue: Body
    """Its loops are the batch, the height, the width and the channels."""
    window: tuple[int, ...]
    band: int
    """How many rows are computed together."""
    step: int
    """Rows of the image from one window to the next."""
    ragged: bool
    image: Argument
    filters: Argument
    shape: tuple[Argument, ...]
    strides: tuple[Argument, ...]
    """In the image, between samples, rows, windows along a row, and their taps; in the filters, down and across."""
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
                    source = image.offset(sample * per_sample + column * per_window + channel, F32)
                    sums = [b.variable(b.constant(vector, 0)) for _ in range(self.band)]
                    with b.loop(0, wide) as j:
                        weights = [
                            filters.offset(down * i + across * j + channel, F32).load(vector, mask) for i in range(tall)
                        ]
                        for k, row in enumerate(rows):
                            value = source.offset(per_tap * j, F32).offset(row, F32).load(vector, mask)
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
    tasks = share_out(batch * ceil_div(height, band) * width, band * hint(channels) * math.prod(windows.kernel) / 3)
    per_sample, _, per_window, per_row, per_tap, _ = windows.result_strides(image.strides)
    kernel = DepthwiseKernel(
        epilogue.finish(arguments, epilogue.axes(), 3),
        windows.kernel,
        band,
        windows.strides[0],
        not same(channels % target.lanes(), 0),
        arguments.address(image),
        arguments.address(filters),
        arguments.add_all(epilogue.shape),
        arguments.add_all([per_sample, per_row, per_window, per_tap, *filters.strides[:2]]),
        arguments.add(tasks),
    )
    return Launch(kernel, arguments, tasks, 2 * math.prod(epilogue.shape) * math.prod(windows.kernel))
