"""What convolution and pooling layers share: sizes given once or for each spatial axis, and layouts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

Sizes = int | Sequence[int]

_SPATIAL_AXES = {1: "W", 2: "HW", 3: "DHW"}


def per_axis(sizes: Sizes, rank: int, what: str) -> tuple[int, ...]:
    """One size for each of `rank` spatial axes, or none at all, which leaves them to the operator."""
    listed = np.ravel(sizes).tolist() * (1 if np.ndim(sizes) else rank)
    if len(listed) not in (0, rank):
        raise AssertionError(f"{what} must be a number or {rank} numbers, got {sizes}")
    return tuple(map(int, listed))


def checked_layout(layout: str | None, rank: int) -> str:
    """A layout with channels first, which None stands for, or last."""
    first, last = f"NC{_SPATIAL_AXES[rank]}", f"N{_SPATIAL_AXES[rank]}C"
    if layout not in (None, first, last):
        raise AssertionError(f"layout must be {first} or {last}, got {layout!r}")
    return layout or first
