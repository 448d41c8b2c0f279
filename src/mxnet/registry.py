"""Registries that make instances of a base class's subclasses from a name or a JSON description."""

from __future__ import annotations

import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
_registries: defaultdict[type, dict[str, type]] = defaultdict(dict)


def enter(table: dict[str, Any], klass: Class, nickname: str, name: str | None = None) -> Class:
    """Put a class in a table under a lower-case name, by default its own."""
    assert isinstance(klass, type), f"only classes can be registered, not {klass!r}"
    key = (name or klass.__name__).lower()
    if table.get(key, klass) is not klass:
        warnings.warn(f"the {nickname} {key!r} was {table[key]} and is now {klass}", stacklevel=3)
    table[key] = klass
    return klass


def get_registry(base_class: type) -> dict[str, type]:
    """A copy of the registered classes, by lower-case name."""
    return dict(_registries[base_class])


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """The decorator that registers a subclass. Messages call such a class a `nickname`."""
    classes = _registries[base_class]

    def register(klass: type, name: str | None = None) -> type:
        """Make a class available under a name, by default its own, in any case."""
        if not issubclass(klass, base_class):
            raise AssertionError(f"{klass.__name__} is no {nickname}: it must derive from {base_class.__name__}")
        return enter(classes, klass, nickname, name)

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Callable[[Any], Any]]:
    """The decorator factory that registers a subclass under further names."""
    register = get_register_func(base_class, nickname)

    def alias(*aliases: str) -> Callable[[type], type]:
        """Make the decorated class available under these names."""

        def decorate(klass: type) -> type:
            for name in aliases:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """The function that makes instances of the registered subclasses."""
    classes = _registries[base_class]

    def create(*args: Any, **kwargs: Any) -> Any:
        """Make an instance from a name and arguments, or from `[name, arguments]` or `{nickname: name, ...}` in JSON.

        An instance is returned as it is.
        """
        wanted, args = (args[0], args[1:]) if args else (kwargs.pop(nickname), args)
        if isinstance(wanted, str) and not wanted.startswith(("[", "{")):
            if wanted.lower() not in classes:
                raise AssertionError(f"no {nickname} is registered as {wanted!r}; there are: {', '.join(classes)}")
            return classes[wanted.lower()](*args, **kwargs)
        if args or kwargs:
            raise AssertionError(f"arguments can follow only the name of a {nickname}, not {wanted!r}")
        description = json.loads(wanted) if isinstance(wanted, str) else wanted
        match description:
            case dict():
                return create(**description)
            case [str(name), dict(arguments)]:
                return create(name, **arguments)
        if not isinstance(wanted, base_class):
            raise AssertionError(f"{wanted!r} does not describe a {nickname}")
        return wanted

    return create
