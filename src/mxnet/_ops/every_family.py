"""Importing this completes the operator table."""

import importlib
import os
import pkgutil

from mxnet._ops.npx import add_aliases

for _module in pkgutil.iter_modules([os.path.dirname(__file__)]):
    importlib.import_module(f"{__package__}.{_module.name}")
add_aliases()
