"""What lets code written for arrays be traced with symbols, where MXNet's own symbols would refuse it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import numpy as np

from mxnet._ops.methods import Binary, Operand

_broadcasts = ContextVar("broadcasts", default=False)
indexes_rows = ContextVar("indexes_rows", default=False)
amends_results: ContextVar[Callable[..., Any] | None] = ContextVar("amends_results", default=None)
"""While a block is traced, each operator's result passes through this, which applies the autograd scope it is in."""


@contextlib.contextmanager
def indexing_rows() -> Iterator[None]:
    """Within it, `x[0]` and `x[:2]` on a symbol with one output pick rows, as on arrays, rather than that output."""
    token = indexes_rows.set(True)
    try:
        yield
    finally:
        indexes_rows.reset(token)


@contextlib.contextmanager
def broadcasting() -> Iterator[None]:
    """Within it, `a + b` and the like broadcast as on arrays. Inference then cannot go back across them."""
    token = _broadcasts.set(True)
    try:
        yield
    finally:
        _broadcasts.reset(token)


class LikeArrays(Operand):
    """The array methods that need no values, and are not just one operator."""

    __slots__ = ()

    def _combine(self, operation: Binary, other: Any, reflected: bool = False) -> Any:
        if _broadcasts.get():
            operation = operation._replace(elementwise=operation.broadcast)
        return super()._combine(operation, other, reflected)

    def _index_axes(self, index: tuple[Any, ...]) -> Any:
        """`x[:, 0]` and the like, for integers and slices."""
        if not index or not all(isinstance(part, int | np.integer | slice) for part in index):
            raise TypeError(f"a Symbol's axes are indexed by integers and slices only, not by {index!r}")
        spans = [part if isinstance(part, slice) else slice(part, part + 1 or None) for part in index]
        begin, end, step = zip(*((span.start, span.stop, span.step) for span in spans))
        sliced = self.slice(begin=begin, end=end, step=step)
        dropped = tuple(axis for axis, part in enumerate(index) if not isinstance(part, slice))
        return sliced.squeeze(axis=dropped) if dropped else sliced

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """The `Reshape` operator. The sizes may be given one by one."""
        if len(shape) > 1 and not isinstance(shape[0], tuple | list):
            shape = (shape,)
        return self._functions["reshape"](self, *shape, **kwargs)

    @property
    def T(self) -> Any:
        return self.transpose()

    def astype(self, dtype: Any = None, copy: bool = True, **kwargs: Any) -> Any:
        return self._functions["cast"](self, dtype=dtype, **kwargs)

    def flatten(self, inplace: bool = False, **kwargs: Any) -> Any:
        return self._functions["flatten"](self, **kwargs)

    def expand_dims(self, axis: int, inplace: bool = False, **kwargs: Any) -> Any:
        return self._functions["expand_dims"](self, axis=axis, **kwargs)

    def squeeze(self, axis: Any = None, inplace: bool = False, **kwargs: Any) -> Any:
        return self._functions["squeeze"](self, axis=axis, **kwargs)

    def split_v2(self, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False) -> Any:
        """Split into so many equal parts, or at the given positions."""
        if isinstance(indices_or_sections, int):
            cuts: dict[str, Any] = {"indices": [], "sections": indices_or_sections}
        elif isinstance(indices_or_sections, tuple | list):
            cuts = {"indices": [0, *indices_or_sections], "sections": 0}
        else:
            raise ValueError("indices_or_sections must be an integer or a tuple of integers")
        return self._functions["_split_v2"](self, axis=axis, squeeze_axis=squeeze_axis, **cuts)

    def copy(self) -> Any:
        return self._functions["_copy"](self)

    def detach(self) -> Any:
        return self._functions["BlockGrad"](self)

    def as_in_context(self, context: Any = None) -> Any:
        """A graph runs on one context, so this is the symbol itself."""
        return self
