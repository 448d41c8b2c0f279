"""The conditions under which programs are built."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

from regluon.cpu import jit


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Threads that miss together build once. Building holds the interpreter lock anyway, so one lock serves them all.

    It makes many objects and no garbage cycles, so the collector, which would make it slower than linear, is paused.
    """
    with jit.lock:
        was_enabled = gc.isenabled()
        try:
            gc.disable()
            yield
        finally:
            if was_enabled:
                gc.enable()
