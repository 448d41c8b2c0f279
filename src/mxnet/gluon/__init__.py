"""Gluon: networks as Python objects, which run eagerly or, once hybridized, as cached graphs."""

from __future__ import annotations

import importlib
from typing import Any

from mxnet.gluon import loss, nn, utils
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types

_LAZY_MODULES = ("contrib", "data", "metric", "model_zoo", "probability", "rnn", "trainer")

__all__ = ["Block", "Constant", "DeferredInitializationError", "HybridBlock", "Parameter", "ParameterDict"]
__all__ += ["SymbolBlock", "loss", "nn", "tensor_types", "utils"]
__all__.extend(("Trainer", *_LAZY_MODULES))


def __getattr__(name: str) -> Any:
    if name == "Trainer":
        return __getattr__("trainer").Trainer
    if name in _LAZY_MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
