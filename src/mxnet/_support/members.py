"""Members of a class that differ only in their names."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

Member = TypeVar("Member")


class _Placeholder:
    def __init__(self, make: Callable[[str], object]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, self._make(name))


def each_by_name(make: Callable[[str], Member]) -> Member:
    """In a class's body, `sin = cos = each_by_name(make)` defines `make("sin")` and `make("cos")`."""
    return cast(Member, _Placeholder(make))
