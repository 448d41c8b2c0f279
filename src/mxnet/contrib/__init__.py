"""MXNet's contributed modules. Each loads on first use."""

import importlib
import importlib.util
from types import ModuleType

_SHORT_NAMES = {"nd": "ndarray", "quant": "quantization", "sym": "symbol"}


def __getattr__(name: str) -> ModuleType:
    module = f"{__name__}.{_SHORT_NAMES.get(name, name)}"
    if not importlib.util.find_spec(module):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(module)
