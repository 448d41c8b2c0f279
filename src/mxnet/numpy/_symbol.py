"""The symbol class of `mx.sym.np`."""

from __future__ import annotations

from typing import Any

from mxnet._deferred_compute.tracer import current
from mxnet.numpy._methods import NumpyMethods
from mxnet.symbol import indexing
from mxnet.symbol.symbol import Symbol


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """A symbol with the methods and operators of an `mx.np` array."""

    __slots__ = ()

    @property
    def num_outputs(self) -> int:
        return len(self._graph.heads)

    def __getitem__(self, key: Any) -> Any:
        """Index the axes, as on an array. A name, or any key of a symbol with several outputs, picks outputs."""
        if isinstance(key, str) or self.num_outputs > 1:
            return Symbol.__getitem__(self, key)
        return indexing.select(self, key, current.tracer)

    def as_nd_ndarray(self) -> Symbol:
        """The same graph as a classic symbol."""
        return Symbol(self._graph)
