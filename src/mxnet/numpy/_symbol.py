"""The symbol class of `mx.sym.np`."""

from __future__ import annotations

from typing import Any

from mxnet.numpy._methods import NumpyMethods
from mxnet.symbol import indexing
from mxnet.symbol.like_arrays import in_place
from mxnet.symbol.symbol import Symbol


class _Symbol(NumpyMethods, Symbol):  # type: ignore[misc]
    """A symbol with the methods and operators of an `mx.np` array."""

    __slots__ = ()

    __ipow__, __iand__ = in_place("__pow__"), in_place("__and__")
    __ior__, __ixor__ = in_place("__or__"), in_place("__xor__")

    @property
    def num_outputs(self) -> int:
        return len(self._graph.heads)

    def __getitem__(self, key: Any) -> Any:
        """Index the axes, as on an array. A name, or any key of a symbol with several outputs, picks outputs."""
        if isinstance(key, str) or self.num_outputs > 1:
            return Symbol.__getitem__(self, key)
        return indexing.select(self, key)

    def as_nd_ndarray(self) -> Symbol:
        """The same graph as a classic symbol."""
        return self._retyped(Symbol)
