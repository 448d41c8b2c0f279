"""Keeping what a program compiled to on disk, so that another process runs no pass."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable
from typing import TypeVar

from regluon import settings
from regluon.backend import Backend, disk_cache, serialization
from regluon.ir import Expr, Origin, Primitive, Symbols

Item = TypeVar("Item")
SMALL_BYTES = 1 << 14
MOST_SMALL_WRITES = 256
"""A small program is rebuilt in a millisecond or two. A process stores those that it starts with, not thousands."""
_small_writes = itertools.count()


class ExecutableCache:
    """The entries of one program. A key is a hash of all that compiling reads.

    That is the `request`, which holds the graph with its constants' bytes; the symbols' hints and guards; the back
    end's signature; and the engine's source. Only the graph's Python functions and origins are left out: no pass
    calls or reads them, and an entry borrows them from the graph at hand. So it serves layers of any names.
    """

    def __init__(self, backend: Backend, symbols: Symbols, request: object) -> None:
        self._backend, self._symbols = backend, symbols
        self._borrowed: dict[object, int] = {}
        self._key: str | None = None
        if backend.signature() and settings.cache_folder() and not settings.debugging():
            described = self._dumps((request, symbols.hints[: symbols.count]))
            if all(type(x) is Origin or (callable(x) and not isinstance(x, Primitive)) for x in self._borrowed):
                self._key = disk_cache.key(described)
        self._lent = len(self._borrowed)

    def fetch(self, part: object, build: Callable[[], Item]) -> Item:
        """What `build` gives. An entry also holds the guards that building records, which it relies on."""
        if self._key is None:
            return build()
        key = disk_cache.key(serialization.dumps((self._key, self._backend.signature(), self._guards(), part), {}))
        if entry := disk_cache.read(key):
            item, guards = serialization.loads(entry, self._symbols, list(self._borrowed))
            for test, difference in guards:
                self._symbols.decide(getattr(operator, test), difference)
            return item
        item = build()
        entry = self._dumps((item, self._guards()))
        is_loadable = len(self._borrowed) == self._lent  # Another process has only what the request lends.
        if is_loadable and (len(entry) > SMALL_BYTES or next(_small_writes) < MOST_SMALL_WRITES):
            disk_cache.write(key, entry)
        return item

    def _dumps(self, item: object) -> bytes:
        return serialization.dumps(item, self._borrowed, origins=True)

    def _guards(self) -> list[tuple[str, Expr]]:
        return [(test.__name__, Expr(self._symbols, terms)) for test, terms in self._symbols.guards]

    def seal(self, item: Item) -> Item | bytes:
        """For a part of an entry that is seldom needed, so that loading the entry does not build it."""
        return item if self._key is None else self._dumps(item)

    def unseal(self, item: Item | bytes) -> Item:
        return serialization.loads(item, self._symbols, list(self._borrowed)) if isinstance(item, bytes) else item
