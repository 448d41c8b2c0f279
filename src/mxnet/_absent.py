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
