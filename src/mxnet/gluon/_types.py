"""Names for the types that recur in the signatures of layers. Only type checkers import this."""

# ruff: noqa: F401
from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, TypedDict

from mxnet._recurrent.sequences import Tensor
from mxnet._support.types import DTypeLike
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.gluon.parameter.parameter import Contexts, Init

if TYPE_CHECKING:
    from typing_extensions import Unpack

Folder = str | Path


class Naming(TypedDict, total=False):
    """The keywords that every block takes."""

    prefix: str | None
    params: ParameterDict | None
