"""The host's memory. Large blocks are recycled, since fresh pages cost more than most kernels that fill them."""

from __future__ import annotations

import math
import os
import sys
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from regluon.backend.interface import Backend
from regluon.plan.memory import ALIGNMENT

SMALLEST_POOLED = 1 << 15
PROMPTLY_SHELVED = 1 << 22
"""A smaller block is taken back at the next allocation, which is cheaper."""
FEW_CHANNELS = 4
RECENT_LEASES, LARGEST_RECENT = 16, 1 << 20
MOST_IDLE = 1 << 30
HEADROOM = 1.25
"""The pool holds, busy and idle together, at most this much of the most that was ever busy at once."""
MIXED_DEVICES = "the arrays must be on one device, but some are on the cpu and some on a gpu"
devices: list[Backend] = []
"""The back ends with memory of their own. While there is none, no call needs to ask where an array is."""
_BYTE = np.dtype(np.uint8)


class _Lease(weakref.ref):  # type: ignore[type-arg]
    __slots__ = ("block",)
    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]
    block: memoryview


class _Pool:
    """A signal handler, or the garbage collector, can enter while the same thread is in the middle of the books.

    So the lock is reentrant, and whoever finds the pool `_in_use` leaves the books alone. A handler can also raise at
    any point, which may leave a count off, but never lends a block twice.
    """

    def __init__(self) -> None:
        self._lock, self._in_use = threading.RLock(), False
        self._leases: set[_Lease] = set()
        self._ended: deque[_Lease] = deque()
        self._idle: dict[int, list[memoryview]] = {}
        """Blocks by size. The size that was used longest ago comes first."""
        self._idle_bytes = self._busy_bytes = self._most_busy = 0

    def lease(self, size: int, is_brief: bool = False) -> np.ndarray:
        """At least `size` bytes, which go back to the pool when they, and every view of them, are gone.

        A large lease that `is_brief` takes any idle block that fits, or else replaces idle ones, so that
        the passes of a training step share one arena.
        """
        step = 1 << (size.bit_length() - 4)
        size = -(-size // step) * step
        with self._lock:
            if self._in_use:
                return np.frombuffer(_new_block(size), _BYTE)
            try:
                self._in_use = True
                if self._ended:
                    self._shelve()
                headroom = HEADROOM
                if is_brief and size >= PROMPTLY_SHELVED:
                    size, headroom = min((idle for idle in self._idle if idle >= size), default=size), 1
                block = self._take(size) if size in self._idle else self._create(size, headroom)
                self._busy_bytes += size
            finally:
                self._in_use = False
        # Its base is no array, so NumPy makes this array, not the block, the base of its views.
        leased = np.frombuffer(block, _BYTE)
        lease = _Lease(leased, self._ended.append if size < PROMPTLY_SHELVED else self._end)
        lease.block = block
        self._leases.add(lease)
        return leased

    def _end(self, lease: _Lease) -> None:
        self._ended.append(lease)
        if self._in_use or sys.is_finalizing():  # At exit, a daemon thread may have been stopped with the lock held.
            return
        with self._lock:
            try:
                self._in_use = True
                self._shelve()
            finally:
                self._in_use = False

    def _shelve(self) -> None:
        if self._busy_bytes > self._most_busy:
            self._most_busy = self._busy_bytes
        while self._ended:
            self._leases.discard(lease := self._ended.popleft())
            size = len(lease.block)
            blocks = self._idle.pop(size, [])
            blocks.append(lease.block)
            self._idle[size] = blocks
            self._idle_bytes += size
            self._busy_bytes -= size
        if self._idle_bytes > MOST_IDLE:
            self._trim(MOST_IDLE)

    def _take(self, size: int) -> memoryview:
        blocks = self._idle[size]
        if len(blocks) == 1:
            del self._idle[size]
        self._idle_bytes -= size
        return blocks.pop()

    def _trim(self, idle_bytes: float) -> None:
        while self._idle and self._idle_bytes > idle_bytes:
            self._take(next(iter(self._idle)))

    def _create(self, size: int, headroom: float) -> memoryview:
        busy = self._busy_bytes + size
        self._trim(max(self._most_busy, busy) * headroom - busy)
        try:
            return _new_block(size)
        except MemoryError:
            self._trim(0)
            return _new_block(size)

    def after_fork(self) -> None:
        self._lock, self._in_use = threading.RLock(), False


def _new_block(size: int) -> memoryview:
    if size >= 1 << 62:
        raise MemoryError(f"{size} bytes are too many to address")
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].data


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.after_fork)


class _Recent:
    """The last few small leases. One that nothing else refers to is lent again at a fraction of the pool's cost.

    A borrower holds a block before it counts the references, so two that come at once both see the other's.
    """

    def __init__(self) -> None:
        self._blocks: deque[tuple[int, np.ndarray]] = deque([(0, np.empty(0))], RECENT_LEASES)
        for _, block in tuple(self._blocks):  # Counted just as below, since interpreters differ.
            self._unused = sys.getrefcount(block)

    def lease(self, size: int, is_brief: bool = False) -> np.ndarray:
        if size > LARGEST_RECENT:
            return _pool.lease(size, is_brief)
        for length, block in tuple(self._blocks):
            if length == size and sys.getrefcount(block) == self._unused:
                return block
        self._blocks.append((size, block := _pool.lease(size)))
        return block


_recent = _Recent()


def is_pooled(size: int) -> bool:
    return size >= SMALLEST_POOLED


def allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An uninitialised array. Large ones start on a cache line."""
    size = math.prod(shape) * dtype.itemsize
    return np.ndarray(shape, dtype, _recent.lease(size)) if size >= SMALLEST_POOLED else np.empty(shape, dtype)


def allocate_arena(length: int, dtype: np.dtype) -> np.ndarray:
    """Bytes for `length` elements or more, to be dropped when the call ends."""
    return _recent.lease(length * dtype.itemsize, is_brief=True)


def _has_short_runs(values: np.ndarray) -> bool:
    """Whether pixels of a few channels do not follow each other in memory, as in a mirrored image."""
    *outer, channels = values.shape
    return bool(outer) and channels <= FEW_CHANNELS and values.strides[-2] != channels * values.strides[-1]


class HostBackend(Backend):
    """A back end whose arrays are NumPy's."""

    name = "cpu"
    allocate = staticmethod(allocate)

    def full(self, shape: tuple[int, ...], number: float, dtype: np.dtype) -> np.ndarray:
        if not number:
            return np.zeros(shape, dtype)  # Fresh zeros take no memory.
        result = np.empty(shape, dtype)
        result[...] = number  # Every backward pass starts here, and `np.full` takes three times as long.
        return result

    def copy(self, values: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
        result = allocate(values.shape, values.dtype if dtype is None else dtype)
        if is_pooled(values.size) and _has_short_runs(values):
            for channel in range(values.shape[-1]):  # NumPy would start its inner loop anew for every pixel.
                result[..., channel] = values[..., channel]
        else:
            result[...] = values
        return result

    def adopt(self, array: np.ndarray) -> np.ndarray:
        return array if isinstance(array, np.ndarray) else self.copy(array)

    def add_at(self, total: np.ndarray, key: tuple[Any, ...], values: np.ndarray) -> None:
        if np.ndarray in map(type, key):
            np.add.at(total, key, values)
        else:
            np.add(part := total[key], values, out=part, casting="unsafe")

    def read_only(self, array: np.ndarray) -> np.ndarray:
        view = array.view()
        view.flags.writeable = False
        return view

    def lend(self, array: np.ndarray) -> np.ndarray:
        return array

    def wait(self, array: np.ndarray | None = None) -> None:
        """Every call has finished by the time it returns."""
