"""Which part of the user's model each value serves, for profiles and errors. Nothing that is computed depends on it.

A new value takes the origin that is current. The drivers make that of a node current while they replace or
differentiate it, so a pass needs to know nothing of origins.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator


class Origin:
    """A layer's name, and anything whose text says where it was written. Origins are compared by identity."""

    __slots__ = ("name", "place")

    def __init__(self, name: str, place: object = None) -> None:
        self.name, self.place = name, place

    def blame(self, error: Exception) -> str:
        return f"Error in operator {self.name}: {error}" + (f"\n  made at {self.place}" if self.place else "")


class _Current(threading.local):
    origin: Origin | None = None


current = _Current()


@contextlib.contextmanager
def origin_restored() -> Iterator[Origin | None]:
    """Gives the current origin, and makes it current again afterwards."""
    outer = current.origin
    try:
        yield outer
    finally:
        current.origin = outer
