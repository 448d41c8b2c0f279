"""The operator table. Each module here enters one family of operators as it is imported."""

import importlib
import pkgutil

from mxnet._ops.npx import add_aliases
from mxnet._ops.schema import OPERATORS, Operator, lookup

# Apache MXNet, installed over regluon, replaces mxnet/__init__.py and then fails on its way through here.
from mxnet._support import installation  # noqa: F401

__all__ = ["OPERATORS", "Operator", "lookup"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
add_aliases()
