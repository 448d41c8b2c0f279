"""Which layers are too thin for a matrix product, and how their filters fill vectors instead."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from regluon import primitives as P
from regluon.cpu.depthwise import before_widening
from regluon.cpu.direct import holds_taps, longest_strip, strip_length
from regluon.cpu.dots import WORD_BYTES
from regluon.cpu.packing import layout_of
from regluon.cpu.target import Target
from regluon.ir import Graph, Value, ceil_div, hint, transform
from regluon.primitives.convolution import Conv, ConvData, apply_filters
from regluon.primitives.lowered import Copy, DirectConv
from regluon.primitives.matmul import MatMul
from regluon.primitives.sliding import Geometry
from regluon.primitives.views import Transpose, Windows
from regluon.transforms.pipeline import Pass
from regluon.transforms.simplify import NARROW

FEWEST_PRODUCTS = 1 << 17
"""A layer that does fewer is not worth a kernel of its own..."""
MORE_FOR_FULL_TILES = 32
"""...and this many times as many, if a matrix product would have several full vectors, and so would lose little."""
MOST_FILTERS, MOST_RAGGED_FILTERS = 48, 96
MOST_WEIGHTS = 1 << 16
"""Of a group. Each strip reads them all, so they must stay in the second-level cache."""
FEWEST_CHANNELS = 4
"""A depthwise layer that has fewer does better with vectors along its rows."""
SHALLOW = 64
"""With fewer terms than this in the sum over a window, a matrix product spends its time between taps."""
BUSY_SUMS = 8
"""How many running totals it takes to hide the latency of a multiply-add."""


class Layer(NamedTuple):
    kernel: tuple[int, ...]
    members: int
    groups: int
    filters: int
    """Of each group."""
    width: int
    is_planar: bool


class Blocking(NamedTuple):
    """The lanes of a pixel's sums: [filter, group, fold]."""

    filters: int
    abreast: int
    fold: int


def choose_direct(target: Target) -> Pass:
    def visit(node: Value, operands: tuple[Value, ...]) -> Value | None:
        op = node.op
        if not isinstance(op, Conv | ConvData | MatMul) or any(x.dtype != np.float32 for x in operands):
            return None
        x, w = operands
        if isinstance(op, MatMul):
            return _as_convolution(x, w, target) if _is_thin_product(x, w, target) else None
        if not is_thin(op, w, hint(math.prod(node.shape[:-1])), target):
            return None
        is_planar = isinstance(x.op, Transpose) and hint(x.shape[-1]) < NARROW
        return op.expand_by(partial(apply_directly, is_planar=is_planar, target=target), x, w)

    def choose_direct(graph: Graph) -> Graph:
        return transform(graph, visit)

    return choose_direct


def _is_thin_product(x: Value, w: Value, target: Target) -> bool:
    """A dense layer with few results, such as a regression's, fills at most half of each of a product's vectors."""
    if w.ndim != 2 or not all(isinstance(size, int) and size > 0 for size in w.shape):
        return False
    rows, (depth, columns), lanes = hint(math.prod(x.shape[:-1])), map(int, w.shape), target.lanes()
    is_worthwhile = rows >= BUSY_SUMS and rows * (depth + SHALLOW) * lanes >= 2 * FEWEST_PRODUCTS
    return is_worthwhile and 2 * columns <= lanes and depth * columns <= MOST_WEIGHTS and layout_of(x).is_contiguous


def _as_convolution(x: Value, w: Value, target: Target) -> Value:
    """Rows become the pixels of one image."""
    conv, image = Conv(Geometry.of(1), 1), P.reshape(x, (1, math.prod(x.shape[:-1]), x.shape[-1]))
    sums = conv.expand_by(partial(apply_directly, is_planar=False, target=target), image, w[None])
    return P.reshape(sums, (*x.shape[:-1], w.shape[1]))


def is_thin(op: Conv | ConvData, w: Value, pixels: int, target: Target) -> bool:
    """Here and below, a word of narrow channels counts as one channel."""
    if not all(isinstance(size, int) and size > 0 for size in w.shape):
        return False
    conv, (*kernel, members, filters) = op if isinstance(op, Conv) else op.conv, map(int, w.shape)
    filters //= conv.groups
    taps = math.prod(kernel)
    if isinstance(op, ConvData):  # Each pixel meets only the taps of its phase.
        members, filters, taps = filters, members, ceil_div(taps, math.prod(conv.geometry.strides))
    products = pixels * taps * members * conv.groups * filters
    members, odd = divmod(members, WORD_BYTES // w.dtype.itemsize)
    if odd or products < FEWEST_PRODUCTS:
        return False
    if members == filters == 1:  # Filters of up to 3 by 3 wait for memory, which the depthwise kernel spares.
        is_plain = len(kernel) == 2 and max(kernel) <= 3 and conv.geometry.dilation == (1, 1)
        return conv.groups >= FEWEST_CHANNELS and not (is_plain and conv.groups > NARROW)
    depth = taps * members
    fills_tiles = filters > target.lanes() and filters % target.lanes() == 0
    if depth * filters > MOST_WEIGHTS or (fills_tiles and products < FEWEST_PRODUCTS * MORE_FOR_FULL_TILES):
        return False
    is_ragged = filters % target.lanes() != 0 and filters < MOST_RAGGED_FILTERS
    return filters <= MOST_FILTERS or is_ragged or members < depth < SHALLOW


def apply_directly(taps: Value, w: Value, is_planar: bool, target: Target) -> Value:
    windows, (image,), (*kernel, members, groups, filters) = taps.op, taps.inputs, map(int, w.shape)
    assert isinstance(windows, Windows)
    word = WORD_BYTES // w.dtype.itemsize
    layer = Layer(tuple(kernel), members // word, groups, filters, hint(windows.positions[-1]), is_planar)
    best = min(_blockings(layer, target), key=lambda blocking: _cycles(layer, blocking, target))
    if layer.width * _vectors(best, target) < BUSY_SUMS and filters > target.lanes():
        return apply_filters(taps, w)  # A product's tile takes pixels from several short rows.
    direct = DirectConv(windows, groups, filters, (0,) if best.abreast * best.fold * word > 1 else ())
    packed = _packed(w, best._replace(fold=best.fold * word))
    return direct(before_widening(image) if best.abreast > 1 and word == 1 else image, packed)


def _vectors(blocking: Blocking, target: Target) -> int:
    return math.prod(blocking) // target.lanes()


def _blockings(layer: Layer, target: Target) -> Iterator[Blocking]:
    lanes, most_vectors = target.lanes(), target.registers // 4
    for fold in [1] if layer.is_planar else [1 << power for power in range(lanes.bit_length())]:
        for vectors in range(1, min(6, most_vectors) + 1):
            yield Blocking(vectors * lanes // fold, 1, fold)
    if layer.groups > 1 and lanes > layer.members and lanes % layer.members == 0 and layer.filters <= most_vectors:
        yield Blocking(layer.filters, lanes // layer.members, layer.members)


def _cycles(layer: Layer, blocking: Blocking, target: Target) -> float:
    """Roughly, in half cycles for each pixel."""
    vectors, taps = _vectors(blocking, target), layer.kernel[-1]
    pixels = strip_length(layer.width, longest_strip(taps, vectors, target))
    loads = vectors + ((pixels + taps - 1) / taps if holds_taps(taps, vectors, target) else pixels)
    steps = math.prod(layer.kernel) * (ceil_div(layer.members, blocking.fold) + bool(layer.members % blocking.fold) / 2)
    folding = 2 * pixels * vectors * (1 - 1 / blocking.fold)
    strip = steps * (max(pixels * vectors, 1.2 * loads, BUSY_SUMS) + 0.5) + folding + 4 * pixels + 30
    passes = ceil_div(layer.groups, blocking.abreast) * ceil_div(layer.filters, blocking.filters)
    return passes * strip * ceil_div(layer.width, pixels) / max(layer.width, 1)


def _packed(w: Value, blocking: Blocking) -> Value:
    """From [*kernel, channel, group, filter] to DirectConv's order."""
    rank, units = w.ndim - 3, blocking[::-1]
    padded = P.pad(w, [(0, 0)] * rank + [(0, -size % unit) for size, unit in zip(w.shape[rank:], units)])
    cuts = [length for size, unit in zip(padded.shape[rank:], units) for length in (size // unit, unit)]
    return Copy()(P.transpose(P.reshape(padded, (*w.shape[:rank], *cuts)), (-4, -2, *range(rank), -6, -1, -3, -5)))
