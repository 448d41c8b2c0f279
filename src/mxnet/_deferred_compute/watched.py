"""Objects and containers that tell the traces which have read them of each change, so that a call need not look."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from mxnet._tape.nodes import modes
from mxnet.context import Context

PLAIN_TYPES = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, type, Context)
"""Values that cannot change behind a graph's back, so that a graph may depend on them."""

ABSENT = object()
ITEMS = "[]"
"""Stands in the place of an attribute's name, for what a container holds."""


class Watched:
    """An object whose attributes a trace may depend on."""

    _unwatched: ClassVar[frozenset[str]] = frozenset({"__class__", "__dict__"})
    """Attributes that have no part in what a graph computes."""

    def __setattr__(self, name: str, value: object) -> None:
        state = vars(self)
        old = state.get(name, ABSENT)
        super().__setattr__(name, value)
        if modes.tracer:
            modes.tracer.reads.note_write(self, name)
        if "_readers" in state and not is_same(old, value):
            tell_readers(self, name)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        tell_readers(self, name)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_readers"}


def tell_readers(owner: object, *names: str) -> None:
    """Make stale the traces that read these attributes, or, given none, any. A trace does not make itself stale."""
    writer = modes.tracer and modes.tracer.reads.dependencies
    for reader, read in list(vars(owner).get("_readers", {}).items()):
        if not (names and read.isdisjoint(names)) and (dependencies := reader()) not in (None, writer):
            dependencies.is_broken, dependencies.surely_hold = True, False


def _telling(edit: Callable[..., object]) -> Callable[..., object]:
    def method(self: object, *args: object, **kwargs: object) -> object:
        result = edit(self, *args, **kwargs)
        tell_readers(self, ITEMS)
        return result

    return method


class WatchedContainer:
    """Comes before a container class among the bases. It only saves time, so a copy or pickle is a plain one."""

    def __init_subclass__(cls) -> None:
        edits = "__setitem__ __delitem__ __ior__ __iadd__ __imul__ append clear extend insert move_to_end pop popitem"
        for name in (*edits.split(), "remove", "reverse", "setdefault", "sort", "update"):
            if hasattr(cls, name):
                setattr(cls, name, _telling(getattr(cls, name)))

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[object]]:
        plain = type(self).__bases__[-1]
        return plain, (plain(self),)


class WatchedList(WatchedContainer, list[Any]): ...


class WatchedDict(WatchedContainer, dict[str, Any]): ...


class WatchedOrderedDict(WatchedContainer, OrderedDict[str, Any]): ...


def is_same(old: object, new: object) -> bool:
    if type(old) is tuple and type(new) is tuple:
        return len(old) == len(new) and all(map(is_same, old, new))
    return old is new or (type(old) is type(new) and isinstance(old, PLAIN_TYPES) and old == new)
