"""Where calls get their random keys."""

from __future__ import annotations

import hashlib
import os
import threading

import numpy as np

_lock = threading.RLock()


class KeyStream:
    """Consecutive counters from a point that the seed decides. Graphs hash a counter to get a key."""

    def __init__(self, seed: int | None = None) -> None:
        entropy = os.urandom(16) if seed is None else str(int(seed)).encode()
        self._counter = int.from_bytes(hashlib.blake2b(entropy, digest_size=8).digest(), "little")

    def __copy__(self) -> KeyStream:
        """A stream that repeats this one's draws. An executor takes one at each pass, for which the default is slow."""
        twin = object.__new__(KeyStream)
        twin._counter = self._counter
        return twin

    def reserve(self, count: int) -> np.ndarray:
        """The first of `count` unused counters, as a uint64 scalar."""
        with _lock:  # Reentrant, for signal handlers. One cannot run between these two lines, which make no call.
            first = self._counter
            self._counter = (first + count) % 2**64
        return np.array(first, np.uint64)


UNSEEDED = KeyStream()


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
