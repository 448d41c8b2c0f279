"""Keeping the garbage collector out of work that makes many lasting objects and no cycles of garbage."""

from __future__ import annotations

import atexit
import contextlib
import gc
from collections.abc import Iterator

WORTH_PROMOTING = 5000
"""So many new objects would otherwise be traversed once in each of the collector's generations."""

# Python would collect once after its exit handlers, and then again as it unloads modules, which finds the same garbage.
atexit.register(gc.disable)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For importing, and for building graphs, which the collector would make slower than linear."""
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        if gc.get_count()[0] > WORTH_PROMOTING and not gc.get_freeze_count():  # What a program froze stays so.
            gc.freeze()
            gc.unfreeze()  # Into the oldest generation.
        gc.enable()
