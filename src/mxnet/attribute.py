"""Attributes that every symbol made inside a `with` block receives."""

from __future__ import annotations

import copy
from collections.abc import Mapping

from mxnet._support.scopes import HasCurrent, Scopes

__all__ = ["AttrScope", "current"]


class AttrScope(metaclass=HasCurrent):
    """Gives string attributes to new symbols. Inner scopes override outer ones, and a symbol's own override both."""

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"attribute {key} must be a string, not {type(value).__name__}")
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """This scope's attributes, updated with `attr`."""
        return {**self._attr, **attr} if attr else dict(self._attr)

    def __enter__(self) -> AttrScope:
        _active.stack.append(merged := copy.copy(self))
        merged._attr = _active.stack[-2]._attr | self._attr
        return merged

    def __exit__(self, *exception: object) -> None:
        _active.stack.pop()


_active = AttrScope._current = Scopes(AttrScope)


def current() -> AttrScope:
    """The scope in force on this thread."""
    return _active.stack[-1]
