"""Cutting epochs into batches of example numbers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


class EpochCursor:
    """Walks the examples `0..size` a batch at a time.

    What happens to those left over at the end of an epoch depends on `last_batch`:

    - "pad": the epoch's first examples fill the batch up.
    - "discard": they are dropped.
    - "roll_over": they open the next epoch's first batch, whose `pad` counts them.
    - "wrap": as "pad", and the next epoch goes on after the examples used as filler.
    """

    def __init__(self, size: int, batch_size: int, last_batch: str, shuffle: Callable | None = None) -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self.order = np.arange(size)
        self.batch_size, self.last_batch, self._shuffle = batch_size, last_batch, shuffle
        self.hard_reset()

    def hard_reset(self) -> None:
        """Start an epoch that owes nothing to the last."""
        self._carried = self.order[:0]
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
        carried, self._carried = self._carried, self.order[:0]
        stop = self.position + self.batch_size - len(carried)
        rows = np.concatenate([carried, self.order[self.position : stop]])
        self.position = stop
        missing = self.batch_size - len(rows)
        if not missing:
            return rows, len(carried)
        if self.last_batch == "roll_over":
            self._carried = rows
        if self.last_batch in ("roll_over", "discard"):
            return None
        if self.last_batch == "wrap":
            if self._shuffle:
                self._shuffle(self.order)
            self._borrowed = missing % len(self.order)
        return np.concatenate([rows, np.resize(self.order, missing)]), missing


def check_last_batch_handle(value: str) -> str:
    """Return `value` if it is one of the choices that iterators offer their users."""
    if value not in ("pad", "discard", "roll_over"):
        raise ValueError(f'last_batch_handle must be "pad", "discard" or "roll_over", not {value!r}')
    return value


def share(size: int, num_parts: int, part_index: int) -> slice:
    """One of `num_parts` nearly equal runs that together cover `size` examples."""
    if not 0 <= part_index < num_parts:
        raise ValueError(f"part_index must be at least 0 and below num_parts ({num_parts}), not {part_index}")
    return slice(size * part_index // num_parts, size * (part_index + 1) // num_parts)
