"""An array that a traced `forward` used without being given it."""

from __future__ import annotations

from mxnet._deferred_compute.watched import WatchedList
from mxnet.context import Context
from mxnet.gluon.parameter.parameter import Parameter
from mxnet.ndarray import NDArray


class Captured(Parameter):
    """Shows the very array to a graph as a parameter, so that later writes are seen and gradients reach it."""

    def __init__(self, name: str, array: NDArray) -> None:
        super().__init__(name, "null", dtype=array.dtype)
        self._data, self._ctx_list = WatchedList([array]), [array.context]

    @property
    def shape(self) -> tuple[int, ...] | None:
        return self.list_data()[0].shape

    @shape.setter
    def shape(self, shape: object) -> None:
        """The array has settled it."""

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Context | type[list] | None) -> NDArray:
        return self.list_data()[0]
