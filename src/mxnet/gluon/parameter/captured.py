"""An array that a traced `forward` used without being given it."""

from __future__ import annotations

import weakref
from typing import ClassVar

from mxnet.context import Context
from mxnet.gluon.parameter.parameter import Parameter
from mxnet.ndarray import NDArray


class Captured(Parameter):
    """Shows the very array to a graph as a parameter, so that later writes are seen and gradients reach it."""

    _alive: ClassVar[weakref.WeakSet[Captured]] = weakref.WeakSet()

    def __init__(self, name: str, array: NDArray) -> None:
        super().__init__(name, "null", dtype=array.dtype)
        self._data, self._ctx_list = [array], [array.context]
        self._alive.add(self)

    @classmethod
    def is_in_use(cls, array: NDArray) -> bool:
        """Whether any graph holds this array."""
        return any(captured._held(None) is array for captured in list(cls._alive))

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.list_data()[0].shape

    @shape.setter
    def shape(self, shape: object) -> None:
        """The array has settled it."""

    def _held(self, ctx: Context | None) -> NDArray:
        return self.list_data()[0]
