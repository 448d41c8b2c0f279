"""The conditions under which programs are built."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator

from regluon.collector import collector_paused
from regluon.ir.origin import current, origin_restored

build_lock = threading.RLock()
"""Held while building or compiling. A fork waits for it, since the child would have no thread to finish the work."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=build_lock.acquire, after_in_parent=build_lock.release, after_in_child=build_lock.release
    )


@contextlib.contextmanager
def building() -> Iterator[None]:
    """Threads that miss together build once. Building holds the interpreter lock anyway, so one lock serves all."""
    with build_lock, origin_restored(), collector_paused():
        current.origin = None  # A lowering may run other graphs, which are no part of its layer.
        yield
