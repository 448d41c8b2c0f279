"""Nested lists, tuples and dicts, taken apart into their leaves and a layout, and put together again."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple


class Container(NamedTuple):
    kind: type
    keys: tuple[Hashable, ...] | None
    parts: tuple[Layout, ...]


Layout = Container | None
"""All of a value but its leaves, in a form that can be hashed. None marks the place of a leaf."""


def flatten(nested: object) -> tuple[list[Any], Layout]:
    """The leaves in order, and their layout. Whatever is not a list, tuple or dict is a leaf, None included."""
    leaves: list[object] = []
    return leaves, _take_apart(nested, leaves)


def _take_apart(nested: object, leaves: list[object]) -> Layout:
    if isinstance(nested, (list, tuple)):
        return Container(type(nested), None, tuple([_take_apart(part, leaves) for part in nested]))
    if isinstance(nested, dict):
        return Container(type(nested), tuple(nested), tuple([_take_apart(part, leaves) for part in nested.values()]))
    leaves.append(nested)
    return None


def unflatten(layout: Layout, leaves: Iterable[object], sequence: type | None = None) -> Any:
    """The reverse of `flatten`. Plain lists and tuples become a `sequence`, if one is given."""
    return _assemble(layout, iter(leaves), sequence)


def _assemble(layout: Layout, leaves: Iterator[object], sequence: type | None) -> object:
    if layout is None:
        return next(leaves)
    parts = [_assemble(part, leaves, sequence) for part in layout.parts]
    if layout.keys is not None:
        return dict(zip(layout.keys, parts))
    if hasattr(layout.kind, "_fields"):
        return layout.kind(*parts)
    return (sequence or (tuple if issubclass(layout.kind, tuple) else list))(parts)


def map_leaves(function: Callable[[Any], object], nested: object) -> Any:
    leaves, layout = flatten(nested)
    return unflatten(layout, map(function, leaves))
