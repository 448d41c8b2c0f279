"""MXNet kept most of a package in one module, such as `mxnet.ndarray.ndarray`, and programs import from there."""

from __future__ import annotations

import sys
from collections.abc import Callable


def names_of_package(module: str) -> Callable[[str], object]:
    """A module's `__getattr__`, which offers the public names of the package that holds it."""
    package = sys.modules[module.rpartition(".")[0]]

    def find(name: str) -> object:
        if name.startswith("_") or not hasattr(package, name):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(package, name)

    return find
