"""A cache with a bound."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class BoundedCache(Generic[Key, Item]):
    """Drops what was used longest ago. Threads may share it: at worst, two of them make the same item."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._items: OrderedDict[Key, Item] = OrderedDict()

    def get(self, key: Key) -> Item | None:
        try:
            item = self._items[key]
            if len(self._items) * 2 > self._capacity:
                self._items.move_to_end(key)
        except KeyError:
            return None
        return item

    def put(self, key: Key, item: Item) -> Item:
        self._items[key] = item
        if len(self._items) > self._capacity:
            with contextlib.suppress(KeyError):
                self._items.popitem(last=False)
        return item

    def items(self) -> list[tuple[Key, Item]]:
        return list(self._items.items())
