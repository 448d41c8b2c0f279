"""The geometry of sliding windows, which convolution and pooling share. Arrays are [batch, *space, channel]."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from regluon.ir import Dim, GraphError, Shape, TensorType, Value, ceil_div
from regluon.ir.records import record
from regluon.primitives.assembly import Interleave, pad
from regluon.primitives.constants import full
from regluon.primitives.views import Windows

Padding = Sequence[Dim | tuple[Dim, Dim]]


@record
class Geometry:
    """For each spatial axis: the stride, the padding (before, after), and the distance between a kernel's taps."""

    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    dilation: tuple[int, ...]

    @staticmethod
    def of(rank: int, strides: Sequence[int] = (), padding: Padding = (), dilation: Sequence[int] = ()) -> Geometry:
        """Fills in defaults. An axis's padding is one number for both sides, or a pair."""
        pairs = [width if isinstance(width, Sequence) else (width, width) for width in padding or [0] * rank]
        strides, dilation = (tuple(map(int, steps or [1] * rank)) for steps in (strides, dilation))
        if {len(strides), len(pairs), len(dilation)} != {rank} or min(strides + dilation) < 1:
            raise GraphError(f"strides {strides}, padding {padding} and dilation {dilation} do not suit {rank} axes")
        return Geometry(strides, tuple((int(low), int(high)) for low, high in pairs), dilation)

    @property
    def rank(self) -> int:
        return len(self.strides)

    def positions(self, shape: Shape, kernel: Shape) -> Shape:
        """How many windows fit along each spatial axis."""
        if len(shape) != self.rank + 2 or len(kernel) != self.rank:
            raise GraphError(f"a kernel {kernel} cannot slide over {len(shape)} dimensions")
        counts = []
        for size, taps, stride, (low, high), gap in zip(shape[1:], kernel, self.strides, self.padding, self.dilation):
            slack = low + size + high - (taps - 1) * gap - 1
            if taps < 1 or slack < 0:
                raise GraphError(f"kernel {kernel} does not fit in {shape[1:-1]} with padding {self.padding}")
            counts.append(slack // stride + 1)
        return tuple(counts)

    def windows(self, x: Value, kernel: Shape, fill: float = 0) -> Value:
        """[batch, *positions, *kernel, channel]."""
        view = Windows(self.positions(x.shape, kernel), kernel, self.strides, self.dilation)
        return view(pad(x, [(0, 0), *self.padding, (0, 0)], fill))

    def taps(self, kernel: Shape, positions: Shape) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Each tap of the kernel, with the slice of the padded array that it meets."""
        for tap in np.ndindex(*kernel):
            starts = (place * gap for place, gap in zip(tap, self.dilation))
            space = (slice(at, at + (n - 1) * step + 1, step) for at, n, step in zip(starts, positions, self.strides))
            yield tap, (slice(None), *space)

    def _overlap(self, shape: Shape) -> tuple[Shape, tuple[slice, ...], tuple[slice, ...]]:
        """The padded shape, and the part that an array and its padded form share, as a slice of each."""
        axes = list(zip(shape, [(0, 0), *self.padding, (0, 0)]))
        padded = tuple(low + size + high for size, (low, high) in axes)
        outer = tuple(slice(max(low, 0), max(0, low + size + min(high, 0))) for size, (low, high) in axes)
        inner = tuple(slice(max(-low, 0), max(0, size + min(high, 0))) for size, (low, high) in axes)
        return padded, inner, outer

    def pad_array(self, x: np.ndarray, fill: float = 0) -> np.ndarray:
        shape, inner, outer = self._overlap(x.shape)
        padded = np.full(shape, fill, x.dtype)
        padded[outer] = x[inner]
        return padded

    def spread_array(
        self, shape: Shape, dtype: np.dtype, kernel: Shape, share: Callable[..., np.ndarray]
    ) -> np.ndarray:
        """An array of `shape` in which each window has added `share(tap)` at each of its taps."""
        padded_shape, inner, outer = self._overlap(shape)
        padded, result = np.zeros(padded_shape, dtype), np.zeros(shape, dtype)
        for tap, region in self.taps(kernel, self.positions(shape, kernel)):
            padded[region] += share(tap)
        result[inner] = padded[outer]
        return result

    def spread(
        self, sources: Sequence[Value], kernel: Shape, whole: TensorType, combine: Callable[..., Value]
    ) -> Value:
        """`spread_array` as a graph that gathers, so that no two threads add to one element.

        Elements whose indices agree modulo the strides meet the same taps, in windows of unit stride. For each such
        phase, `combine(taps, *windows)` gets a slice of the kernel for each axis, and those windows of each source.
        """
        result = Interleave((1, *self.strides, 1), whole.shape)
        axes = [_phases(*axis) for axis in zip(kernel, self.strides, self.padding, self.dilation)]
        widths = [self._reach(axis, phases, kernel, whole.shape) for axis, phases in enumerate(axes)]
        padded = [pad(source, [(0, 0), *widths, (0, 0)]) for source in sources]
        pieces = []
        for region in result.phases():
            phases = [axis[start] for axis, start in zip(axes, region.starts[1:])]
            if any(phase.count == 0 for phase in phases) or math.prod(region.shape) == 0:
                pieces.append(full(region.shape, 0, whole.dtype))
                continue
            counts, gaps = tuple(phase.count for phase in phases), tuple(phase.gap for phase in phases)
            view = Windows(region.shape[1:-1], counts, (1,) * self.rank, gaps)
            origin = (slice(None), *(slice(phase.first + low, None) for phase, (low, _) in zip(phases, widths)))
            pieces.append(combine(tuple(phase.taps for phase in phases), *[view(x[origin]) for x in padded]))
        return result(*pieces) if len(pieces) > 1 else pieces[0]

    def _reach(self, axis: int, phases: list[_Phase], kernel: Shape, shape: Shape) -> tuple[int, int]:
        """How far before the first window and after the last the phases look."""
        stride, (low, high) = self.strides[axis], self.padding[axis]
        after = ceil_div(shape[axis + 1] + low, stride) - self.positions(shape, kernel)[axis]
        if not isinstance(after, int):  # A bound that holds at every size needs no guard.
            after = ceil_div((kernel[axis] - 1) * self.dilation[axis] - high, stride)
        return max([0, *(-phase.first for phase in phases if phase.count)]), max(0, after)


@record
class _Phase:
    """Element j of a phase meets `count` kernel `taps`, in the windows at j + first, j + first + gap, and so on."""

    taps: slice
    count: int
    first: int
    gap: int


def _phases(taps: int, stride: int, padding: tuple[int, int], dilation: int) -> list[_Phase]:
    common = math.gcd(stride, dilation)
    by_start: dict[int, list[int]] = {}
    for tap in range(taps):
        by_start.setdefault((tap * dilation - padding[0]) % stride, []).append(tap)
    phases = []
    for start in range(stride):
        met = by_start.get(start, [-1])
        first = (start + padding[0] - met[-1] * dilation) // stride
        phases.append(
            _Phase(slice(met[-1], None, -(stride // common)), len(met) * (met[0] >= 0), first, dilation // common)
        )
    return phases
