"""Importing MXNet loaded these packages' submodules, so programs say `urllib.request` after a bare `import urllib`.

Loading them all would double the time to import. Importing this module makes each load on its first use.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_SUBMODULES = {
    "distutils": "dir_util file_util spawn util version",
    "email": "header message parser utils",
    "http": "client cookiejar cookies",
    "importlib": "abc machinery metadata resources util",
    "multiprocessing": "connection pool queues resource_sharer util",
    "urllib": "error parse request response",
}


def _load(package: str, name: str) -> ModuleType:
    if name not in _SUBMODULES[package].split():
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")


def _extend(package: ModuleType) -> None:
    vars(package).setdefault("__getattr__", functools.partial(_load, package.__name__))


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _extend(module)


class _Finder:
    """Extends the packages that are imported later. Importing them now would take longer than importing this one."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Setuptools has a finder of its own for distutils.
        spec = PathFinder.find_spec(name, path) if name in _SUBMODULES and name != "distutils" else None
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, spec.loader.path)
        return spec


for _package in _SUBMODULES.keys() & sys.modules.keys():
    _extend(sys.modules[_package])
sys.meta_path.insert(0, _Finder)
