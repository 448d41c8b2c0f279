"""What `with` statements put in force, separately for each thread."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Scopes(threading.local, Generic[T]):
    """A stack with a default at its foot. Libraries read and assign `value`, as in `NameManager._current.value`."""

    def __init__(self, make_default: Callable[[], T]) -> None:
        self.stack = [make_default()]

    @property
    def value(self) -> T:
        return self.stack[-1]

    @value.setter
    def value(self, innermost: T) -> None:
        self.stack[-1] = innermost


class HasCurrent(type):
    """For a class whose `current` is its instance in force, which can be assigned to."""

    _current: Scopes

    current = property(lambda cls: cls._current.value, lambda cls, value: setattr(cls._current, "value", value))
