"""Arrays whose writes are counted, so that what was derived from one or saved of it can be known to be stale."""

from __future__ import annotations

import itertools

import numpy as np

_stamps = itertools.count(1)

last_watched_write = [0]
"""Changes with every write to a watched storage. While it stands still, nothing derived needs checking."""


class Storage:
    """What all the views of one array share."""

    version = 0
    watched = False
    """Whether something has been derived from it."""
    exposed = False
    """Whether outside code can write to it unseen. If so, nothing derived from it is kept."""

    def touch(self) -> None:
        """Call this after every write."""
        self.version = stamp = next(_stamps)
        if self.watched:
            last_watched_write[0] = stamp

    def expose(self) -> None:
        self.exposed = True
        if self.watched:
            last_watched_write[0] = next(_stamps)


class Tensor:
    """A C-contiguous, aligned, native-endian array, which is never rebound, and its storage."""

    __slots__ = ("array", "storage")

    def __init__(self, array: np.ndarray, storage: Storage | None = None) -> None:
        self.array, self.storage = array, storage or Storage()
