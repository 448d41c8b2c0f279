"""Importing MXNet loaded these packages' submodules, so programs say `urllib.request` after a bare `import urllib`.

Loading them all would double the time to import. Importing this module makes each load on its first use.
"""

from __future__ import annotations

import functools
import importlib
import sys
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


for _package in _SUBMODULES:
    if _package != "distutils" or _package in sys.modules:  # It is slow to import, and gone since Python 3.12.
        vars(importlib.import_module(_package)).setdefault("__getattr__", functools.partial(_load, _package))
