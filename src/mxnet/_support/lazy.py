"""Names that a package offers, but imports only when a program uses them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from regluon.collector import collector_paused


def load(module: str) -> ModuleType:
    with collector_paused():
        return importlib.import_module(module)


def names_on_use(package: str, names: Mapping[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`, given the names that each module holds, separated by spaces."""
    homes = {name: home for home, listed in names.items() for name in listed.split()}
    offered = vars(sys.modules[package])

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return offered.setdefault(name, getattr(load(homes[name]), name))

    return find, lambda: sorted({*offered, *homes})
