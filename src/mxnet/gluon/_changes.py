"""One clock for all changes to networks, so that a hybridized call can tell at a glance that nothing has changed.

A block or parameter stamps itself when it changes in a way that a traced graph would miss. Writing new values into
a parameter's arrays is no such change. Only after the clock has moved does a block look for stamps among its own parts.
"""

from __future__ import annotations

import itertools
import threading


class Clock:
    __slots__ = ("_ticks", "now")

    def __init__(self) -> None:
        self._ticks = itertools.count(1)
        self.now = 0

    def tick(self) -> int:
        """Move to a time never seen before, and return it."""
        self.now = time = next(self._ticks)
        return time


clock = Clock()

first_call_lock = threading.RLock()
"""Held while tracing or finishing a deferred initialization. One lock serves all, as networks may share parts."""
