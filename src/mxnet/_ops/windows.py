"""The attributes of a sliding window, checked and with their defaults filled in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from regluon.ir import GraphError, Shape

MAX_STRIDE = 1 << 16
"""Building a gradient takes time in proportion to the stride, however small the input is."""


def per_axis(name: str, given: Sequence[int], rank: int, default: int) -> tuple[int, ...]:
    if given and len(given) != rank:
        raise GraphError(f"{name} {tuple(given)} should have {rank} entries, one for each spatial axis")
    return tuple(given) or (default,) * rank


def channel_axis(layout: str | None, ndim: int) -> int:
    if layout is not None and len(layout) != ndim:
        raise GraphError(f"layout {layout} does not suit {ndim} dimensions")
    return layout.index("C") if layout else 1


class Window(NamedTuple):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    pad: tuple[int, ...]
    dilate: tuple[int, ...]

    @staticmethod
    def of(kernel: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilate: Sequence[int] = ()) -> Window:
        rank = len(kernel)
        if not 1 <= rank <= 3 or min(kernel) < 1:
            raise GraphError(f"kernel should hold 1 to 3 positive sizes, not {tuple(kernel)}")
        steps, gaps = per_axis("stride", stride, rank, 1), per_axis("dilate", dilate, rank, 1)
        if min(steps) < 1 or max(steps) > MAX_STRIDE:
            raise GraphError(f"stride should be positive and at most {MAX_STRIDE}, not {steps}")
        return Window(tuple(kernel), steps, per_axis("pad", pad, rank, 0), gaps)

    @property
    def spans(self) -> tuple[int, ...]:
        """The kernel's extent, once dilated."""
        return tuple((taps - 1) * gap + 1 for taps, gap in zip(self.kernel, self.dilate))

    def check_rank(self, data: Shape) -> None:
        if len(data) != len(self.kernel) + 2:
            raise GraphError(f"kernel {self.kernel} needs data of {len(self.kernel) + 2} dimensions, not shape {data}")

    def positions(self, space: Shape) -> Shape:
        """How many whole windows fit along each axis; None where its size is unknown."""
        axes = list(zip(space, self.spans, self.pad, self.stride))
        if any(size is not None and size + 2 * pad < span for size, span, pad, _ in axes):
            raise GraphError(f"a window of {self.spans} exceeds the input's {space}, even padded by {self.pad}")
        return tuple(None if size is None else (size + 2 * pad - span) // step + 1 for size, span, pad, step in axes)
