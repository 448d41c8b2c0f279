"""NumPy's indexing, as operators on a symbol."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from mxnet._ops.npx import ARRAY_INDEX
from mxnet.symbol.symbol import Symbol, functions
from mxnet.util import is_np_shape, np_shape

_KEEP, _DROP, _REST = -2, -3, -4


def select(symbol: Symbol, key: Any, tracer: Any) -> Symbol:
    """`symbol[key]`. Lists and masks need the `tracer` of a hybridized call, which holds constants and knows dtypes."""
    parts = [_read(part, tracer) for part in (key if isinstance(key, tuple) else (key,))]
    if parts and parts[-1] is ... and sum(part is ... for part in parts) == 1:
        parts.pop()
    if not parts:
        return symbol
    if all(isinstance(part, int | slice) for part in parts):
        return _sliced(symbol, parts)
    parts = [entry for part in parts for entry in _without_mask(part, tracer)]
    arrays = [part for part in parts if isinstance(part, Symbol)]
    with np_shape(symbol._is_numpy or is_np_shape()):
        return functions["_npx_index"](symbol, *arrays, key=tuple(map(_word, parts)))


def _read(part: Any, tracer: Any) -> Any:
    if part is None or part is ... or isinstance(part, Symbol):
        return part
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    if tracer is None or not isinstance(part, list | tuple | range | np.ndarray):
        raise TypeError(f"a symbol cannot be indexed by {part!r:.60}")
    values = np.asarray(part)
    return tracer.constant(values if values.dtype == bool else values.astype(np.int64))


def _sliced(symbol: Symbol, parts: list[Any]) -> Symbol:
    """Integers and slices, in operators that MXNet has too."""
    if not symbol._is_numpy:
        return symbol._index_axes(tuple(parts))
    spans = [part if isinstance(part, slice) else slice(part, part + 1 or None) for part in parts]
    begin, end, step = zip(*((span.start, span.stop, span.step) for span in spans))
    sliced = functions["slice"](symbol, begin=begin, end=end, step=step)
    codes = [_KEEP if isinstance(part, slice) else _DROP for part in parts]
    return functions["_npx_reshape"](sliced, newshape=(*codes, _REST)) if _DROP in codes else sliced


def _without_mask(part: Any, tracer: Any) -> list[Any]:
    """A mask becomes the coordinates of its true elements, one array for each of its axes."""
    if not isinstance(part, Symbol) or tracer is None:
        return [part]
    shape, dtype = tracer.read_type(part._graph.heads[0])
    if dtype != np.bool_:
        return [part]
    if not shape:
        raise TypeError("a symbol cannot be indexed by a scalar mask")
    coordinates = functions["_npx_nonzero"](part.as_np_ndarray())
    return [_sliced(coordinates, [slice(None), axis]) for axis in range(len(shape))]


def _word(part: Any) -> str:
    if isinstance(part, slice):
        return ":".join("" if bound is None else str(bound) for bound in (part.start, part.stop, part.step))
    return ARRAY_INDEX if isinstance(part, Symbol) else "..." if part is ... else str(part)
