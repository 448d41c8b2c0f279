"""Modules that offer another module's functions, such as `mx.sym.np`."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable

from mxnet.numpy._invoke import on_symbols

_SUBMODULES = ("image", "linalg", "random")


def mirror(name: str, source: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """A `__getattr__` and `__dir__` for the module `name`. Under `mxnet.symbol`, its functions build symbols."""
    module, original = sys.modules[name], importlib.import_module(source)

    def find(key: str) -> object:
        if key.startswith("__") and key != "__all__":
            raise AttributeError(f"module {name!r} has no attribute {key!r}")
        if key == "_internal":
            return importlib.import_module(f"{name}._internal")
        found = getattr(original, key)
        if key in _SUBMODULES and inspect.ismodule(found):
            found = _submodule(f"{name}.{key}", found.__name__)
        elif inspect.isfunction(found) and name.startswith("mxnet.symbol."):
            found = on_symbols(found)
        setattr(module, key, found)
        return found

    return find, lambda: sorted({*vars(module), *dir(original)})


def _submodule(name: str, source: str) -> object:
    module = sys.modules[name] = type(sys)(name, sys.modules[source].__doc__)
    vars(module)["__getattr__"], vars(module)["__dir__"] = mirror(name, source)
    return module
