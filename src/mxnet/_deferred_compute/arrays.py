"""Arrays that stand for a place in a graph, so that code written for arrays can be traced."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

import mxnet
from mxnet._support.members import each_by_name
from mxnet._support.types import Shape
from mxnet._tape.nodes import modes
from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.like_arrays import LikeArrays
from mxnet.symbol.symbol import Symbol
from regluon.runtime import Storage

if TYPE_CHECKING:
    from mxnet._deferred_compute.tracer import Tracer


def _as_on_symbols(name: str) -> Callable[..., NDArray]:
    """A method whose form for arrays would look at the shape or the memory."""

    def method(self: Traced, *args: object, **kwargs: object) -> NDArray:
        return self._tracer.on_symbols(getattr(self._symbol, name), *args, **kwargs)

    return method


class Traced:
    """Comes before an array class among the bases, and answers from the graph what that class reads from memory."""

    _tracer: Tracer
    _symbol: Symbol
    _entry = None
    writable = True

    @staticmethod
    def create(tracer: Tracer, symbol: Symbol) -> NDArray:
        traced: Any = object.__new__(_traced_class(symbol._is_numpy))
        traced._tracer, traced._symbol, traced._ctx = tracer, symbol, tracer.ctx
        return traced

    @property
    def array(self) -> np.ndarray:
        return self._tracer.value_of(self._symbol).host_values()

    @property
    def storage(self) -> Storage:
        return self._tracer.value_of(self._symbol).storage

    @property
    def shape(self) -> Shape:
        return self._tracer.read_type(self._symbol)[0]

    @property
    def element_type(self) -> np.dtype:
        return self._tracer.read_type(self._symbol)[1]

    def __repr__(self) -> str:
        return f"<traced array {self._symbol.list_outputs()[0]}>"

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        return format(self._tracer.value_of(self._symbol).host_values(), spec) if spec else repr(self)

    def __deepcopy__(self, memo: object) -> Traced | NDArray:
        """Once its trace is over it never changes, and a block that kept one must stay copyable."""
        return self.copy() if modes.tracer is self._tracer else self

    def __getitem__(self, key: object) -> NDArray:
        return self._tracer.index(self._symbol, key)

    def __setitem__(self, key: object, value: object) -> None:
        self._tracer.assign(self._symbol, key, value)

    def _as_kind(self, kind: type[NDArray]) -> NDArray:
        return self._tracer.on_symbols(self._symbol.as_np_ndarray if kind._is_numpy else self._symbol.as_nd_ndarray)

    def copyto(self, other: NDArray | Context) -> NDArray:
        if isinstance(other, Context):
            return self.copy()
        self._tracer.assign(other, ..., self)
        return other

    def reshape_view(self, *shape: int | Shape, **kwargs: object) -> NDArray:
        return self._tracer.on_symbols(LikeArrays.reshape, self, *shape, **kwargs)

    astype = copy = detach = each_by_name(_as_on_symbols)
    reshape = flatten = expand_dims = squeeze = split_v2 = each_by_name(_as_on_symbols)
    T = property(lambda self: self._tracer.on_symbols(getattr, self, "T"))


@functools.cache
def _traced_class(numpy: bool) -> type:
    kind = mxnet.np.ndarray if numpy else NDArray
    return type(f"Traced{kind.__name__.capitalize()}", (Traced, kind), {"wrap": kind.wrap, "__hash__": object.__hash__})
