"""The symbol class of `mx.sym.np`."""

from __future__ import annotations

from mxnet.numpy._methods import NumpyMethods
from mxnet.symbol.symbol import Symbol


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """A symbol with the methods and operators of an `mx.np` array."""

    __slots__ = ()

    @property
    def num_outputs(self) -> int:
        return len(self._graph.heads)

    def as_nd_ndarray(self) -> Symbol:
        """The same graph as a classic symbol."""
        return Symbol(self._graph)
