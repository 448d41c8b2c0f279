"""MXNet's controls for batching calls. Calls here are synchronous, so the size is only remembered."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


class _Bulk(threading.local):
    size = 0


_bulk = _Bulk()


def set_bulk_size(size: int) -> int:
    """Return the size that this thread set before. The size has no effect."""
    previous, _bulk.size = _bulk.size, size
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """A `with` scope for `set_bulk_size`."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
