"""Stand-ins for unsupported parts of MXNet, so that programs which only import or test for them still run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn

from mxnet.base import MXNetError


class AbsentError(MXNetError, AttributeError):
    """Also an AttributeError, so that `hasattr` answers False."""


def refuse_names(module: str, reason: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__` that says why its names are missing."""

    def refuse(name: str) -> NoReturn:
        raise AbsentError(f"{module}.{name} is not available: {reason}")

    return refuse


class Refusal:
    """Stands for a function: it can be imported and passed around, and says why it cannot be called."""

    def __init__(self, module: str, name: str, reason: str) -> None:
        self.__name__, self.__doc__ = name, f"Raise an error: {reason}."
        self.message = f"{module}.{name} is not available: {reason}"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise MXNetError(self.message)


def refuse_calls(module: str, names: str, reason: str) -> dict[str, Refusal]:
    """A Refusal for each of these space-separated names."""
    return {name: Refusal(module, name, reason) for name in names.split()}


NO_C_API = "regluon has no C API, so use the Python one, with mx.operator for operators of your own"
NO_CUDA = "regluon reaches GPUs through XLA, so it runs no CUDA source or TensorRT"
_OPERATOR_FAMILIES = {
    "regluon lacks intgemm's operators, so quantize with mx.contrib.quantization": ("_contrib_intgemm_",),
    "regluon lacks the graph sampling operators of DGL": ("_contrib_dgl_", "_contrib_edge_id"),
    NO_CUDA: ("_TensorRT",),
}


def why_absent(operator: str) -> str | None:
    """The reason, if this is one of MXNet's operators that are left out on purpose."""
    return next((reason for reason, prefixes in _OPERATOR_FAMILIES.items() if operator.startswith(prefixes)), None)
