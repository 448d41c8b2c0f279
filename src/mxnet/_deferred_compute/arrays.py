"""Arrays that stand for a place in a graph, so that code written for arrays can be traced."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from mxnet._graph.node import Entry
from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet._deferred_compute.tracer import Tracer


def _as_on_symbols(name: str) -> Callable[..., Any]:
    """A method whose form for arrays would look at the shape or the memory."""

    def method(self: Traced, *args: Any, **kwargs: Any) -> Any:
        return self._tracer.on_symbols(
            lambda x, *rest, **named: getattr(x, name)(*rest, **named), self, *args, **kwargs
        )

    return method


class Traced:
    """Comes before an array class among the bases, and answers from the graph what that class reads from memory."""

    _tracer: Tracer
    _head: Entry
    _is_numpy: bool
    _entry = None

    @staticmethod
    def create(kind: Any, tracer: Tracer, head: Entry) -> Any:
        traced: Any = object.__new__(_traced_class(kind))
        traced._tracer, traced._head, traced._ctx = tracer, head, tracer.ctx
        return traced

    @property
    def array(self) -> np.ndarray:
        return self._tracer.value_of(self._head).array

    @property
    def storage(self) -> Any:
        return self._tracer.value_of(self._head).storage

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tracer.read_type(self._head)[0]

    @property
    def dtype(self) -> Any:
        dtype = self._tracer.read_type(self._head)[1]
        return dtype if self._is_numpy else dtype.type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def writable(self) -> bool:
        return True

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<traced array {self._head[0].output_name(self._head[1])}>"

    def __str__(self) -> str:
        return repr(self)

    def __format__(self, spec: str) -> str:
        return format(self.array, spec) if spec else repr(self)

    def __deepcopy__(self, memo: Any) -> Traced:
        """It never changes, and a block that kept one must stay copyable."""
        return self

    def __getitem__(self, key: Any) -> Any:
        return self._tracer.index(self, key)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise self._tracer.write_error()

    def _as_kind(self, kind: type[NDArray]) -> Any:
        return Traced.create(kind, self._tracer, self._head)

    def copyto(self, other: Any) -> Any:
        if not isinstance(other, Context):
            raise self._tracer.write_error()
        return self.copy()

    astype = _as_on_symbols("astype")
    copy = _as_on_symbols("copy")
    detach = _as_on_symbols("detach")
    expand_dims = _as_on_symbols("expand_dims")
    flatten = _as_on_symbols("flatten")
    reshape = reshape_view = _as_on_symbols("reshape")
    split_v2 = _as_on_symbols("split_v2")
    squeeze = _as_on_symbols("squeeze")
    T = property(_as_on_symbols("transpose"))


@functools.cache  # There are two kinds of array.
def _traced_class(kind: type[NDArray]) -> type:
    return type(f"Traced{kind.__name__.capitalize()}", (Traced, kind), {"wrap": kind.wrap, "__hash__": object.__hash__})
