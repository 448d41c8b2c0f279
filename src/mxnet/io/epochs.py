"""Cutting epochs into batches of example numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


class EpochCursor:
    """Walks the examples `0..size` a batch at a time.

    What happens to those left over at the end of an epoch depends on `last_batch`:

    - "pad": the epoch's first examples fill the batch up.
    - "discard": they are dropped.
    - "wrap": as "pad", and the next epoch goes on after the examples used as filler.
    """

    def __init__(
        self, size: int, batch_size: int, last_batch: str, shuffle: Callable[[np.ndarray], None] | None = None
    ) -> None:
        self.order = np.arange(size)
        self.batch_size, self.last_batch, self._shuffle = batch_size, last_batch, shuffle
        self.hard_reset()

    def hard_reset(self) -> None:
        """Start an epoch that owes nothing to the last."""
        self._borrowed = 0
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        if self._shuffle and not self._borrowed:
            self._shuffle(self.order)
        self.position, self._borrowed = self._borrowed, 0

    def advance(self) -> tuple[np.ndarray, int] | None:
        """The next batch's example numbers and its `pad`, or None at the end of the epoch."""
        if self.position >= len(self.order):
            return None
        rows = self.order[self.position : self.position + self.batch_size].copy()
        self.position += self.batch_size
        missing = self.batch_size - len(rows)
        if not missing:
            return rows, 0
        if self.last_batch == "discard":
            return None
        if self.last_batch == "wrap":
            if self._shuffle:
                self._shuffle(self.order)
            self._borrowed = missing % len(self.order)
        return np.concatenate([rows, np.resize(self.order, missing)]), missing


def share(size: int, num_parts: int, part_index: int) -> slice:
    """One of `num_parts` nearly equal runs that together cover `size` examples."""
    if not 0 <= part_index < num_parts:
        raise ValueError(f"part_index must be at least 0 and below num_parts ({num_parts}), not {part_index}")
    return slice(size * part_index // num_parts, size * (part_index + 1) // num_parts)
