"""Writes in place, as part of a graph.

In a trace, a Symbol object plays the part of an array's memory. A write points that object at a new node, so every
name for it sees the new value. A view is a Symbol that is derived from another: a write to it is put back into its
base, and then every live view of what changed is derived again.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import NamedTuple

from mxnet._graph.node import Node, next_serial
from mxnet.symbol.like_arrays import View
from mxnet.symbol.symbol import Symbol


class _Alias(NamedTuple):
    symbol: weakref.ref[Symbol]
    base: Symbol
    view: View


class Aliases:
    """Which symbols of one trace would share memory if they were arrays."""

    def __init__(self) -> None:
        self._views: dict[int, _Alias] = {}
        """By identity, and in the order of their making, so that a base comes before its views."""
        self._writes: list[tuple[int, int]] = []
        """For each write, the serial numbers of the oldest node that it replaced, and of the moment."""

    def add(self, symbol: Symbol, base: Symbol, view: View) -> None:
        views, identity = self._views, id(symbol)
        views[identity] = _Alias(weakref.ref(symbol, lambda _: views.pop(identity, None)), base, view)

    def write(self, target: Symbol, value: Symbol, check: Callable[[list[Node], list[View]], None]) -> None:
        """Give `target` a new value, once `check` has seen the nodes that it replaces and the views that it reaches."""
        path = []
        while (alias := self._views.get(id(target))) and alias.view.shares(alias.base):
            path.append(alias)
            target = alias.base
        changed, stale = {id(target)}, []
        for identity, alias in list(self._views.items()):
            if id(alias.base) in changed and (symbol := alias.symbol()) is not None and alias.view.shares(alias.base):
                changed.add(identity)
                stale.append((symbol, alias))
        replaced = [node for node, _ in target._graph.heads]
        check(replaced, [alias.view for _, alias in stale])
        self._writes.append((min(node.serial for node in replaced), next_serial()))
        for alias in path:
            value = alias.view.put(alias.base, value)
        target._graph = value._graph
        for symbol, alias in stale:
            symbol._graph = alias.view.read(alias.base)._graph

    def wrote_across(self, serial: int) -> bool:
        """Whether something older than a serial number has been overwritten since."""
        return any(made < serial < written for made, written in self._writes)
