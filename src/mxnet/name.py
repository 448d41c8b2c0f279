"""Automatic names for the nodes of symbols."""

from __future__ import annotations

from collections import Counter
from typing import TypeVar

from mxnet._support.scopes import HasCurrent, Scopes

__all__ = ["NameManager", "Prefix", "current"]

Manager = TypeVar("Manager", bound="NameManager")


class NameManager(metaclass=HasCurrent):
    """Numbers unnamed nodes, separately for each hint. Use it in a `with` statement to start counting anew."""

    def __init__(self) -> None:
        self._counter: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, or else `hint` with its next number."""
        if name:
            return name
        self._counter[hint] += 1
        return f"{hint}{self._counter[hint] - 1}"

    def __enter__(self: Manager) -> Manager:
        _active.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _active.stack.pop()


class Prefix(NameManager):
    """Puts a prefix before every name, given or generated."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_active = NameManager._current = Scopes(NameManager)


def current() -> NameManager:
    """The manager in force on this thread."""
    return _active.stack[-1]
