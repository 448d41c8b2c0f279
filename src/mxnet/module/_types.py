"""The kinds of argument that modules take."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType

from mxnet.context import Context
from mxnet.io import DataBatch, DataDesc
from mxnet.ndarray import NDArray

InputShapes = Sequence[DataDesc | tuple[str, Sequence[int]]] | None
Batch = DataBatch | list[DataBatch]
"""A batch, or one for each context."""
Contexts = Context | Sequence[Context]
Placements = Mapping[str, Contexts] | list[Mapping[str, Context]] | None
"""Where each `ctx_group` goes: the same for each of a module's contexts, or one mapping for each."""
Logger = logging.Logger | ModuleType
Options = Mapping[str, object] | Iterable[tuple[str, object]]
Callbacks = Callable[..., object] | Sequence[Callable[..., object]] | None
RowChooser = Callable[[DataBatch], Mapping[str, NDArray]] | None
