"""Allocation. Large blocks are recycled, since fresh pages cost more than most kernels that fill them."""

from __future__ import annotations

import math
import os
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from regluon.plan.memory import ALIGNMENT

SMALLEST_POOLED = 1 << 15
MOST_IDLE = 1 << 30
HEADROOM = 1.25
"""The pool holds, busy and idle together, at most this much of the most that was ever busy at once."""


class _Pool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._leases: dict[int, tuple[Any, memoryview]] = {}
        self._returned: deque[memoryview] = deque()
        self._idle: dict[int, list[memoryview]] = {}
        """Blocks by size. The size that was used longest ago comes first."""
        self._idle_bytes = self._busy_bytes = self._most_busy = 0

    def lease(self, size: int) -> np.ndarray:
        """Bytes that go back to the pool when they, and every view of them, are gone."""
        step = 1 << max(size.bit_length() - 4, 0)
        size = -(-size // step) * step
        with self._lock:
            self._shelve()
            block = self._take(size) if size in self._idle else self._create(size)
            self._busy_bytes += size
            self._most_busy = max(self._most_busy, self._busy_bytes)
        # Its base is no array, so NumPy makes this array, not the block, the base of its views.
        leased = np.frombuffer(block, np.uint8)
        reference = weakref.ref(leased, self._release)
        self._leases[id(reference)] = reference, block
        return leased

    def _release(self, reference: Any) -> None:
        self._returned.append(self._leases.pop(id(reference))[1])
        # The garbage collector can call this while the same thread holds the lock.
        if self._lock.acquire(blocking=False):
            try:
                self._shelve()
            finally:
                self._lock.release()

    def _shelve(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            self._idle[len(block)] = blocks = self._idle.pop(len(block), [])
            blocks.append(block)
            self._idle_bytes += len(block)
            self._busy_bytes -= len(block)
        self._trim(MOST_IDLE)

    def _take(self, size: int) -> memoryview:
        block = self._idle[size].pop()
        if not self._idle[size]:
            del self._idle[size]
        self._idle_bytes -= size
        return block

    def _trim(self, idle_bytes: float) -> None:
        while self._idle_bytes > idle_bytes:
            self._take(next(iter(self._idle)))

    def _create(self, size: int) -> memoryview:
        busy = self._busy_bytes + size
        self._trim(max(self._most_busy, busy) * HEADROOM - busy)
        raw = np.empty(size + ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % ALIGNMENT
        return raw[start : start + size].data

    def after_fork(self) -> None:
        self._lock = threading.Lock()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.after_fork)


def is_pooled(size: int) -> bool:
    return SMALLEST_POOLED <= size < 1 << 62


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array. Large ones start on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, _pool.lease(size)) if is_pooled(size) else np.empty(shape, dtype)
