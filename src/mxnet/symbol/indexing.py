"""NumPy's indexing, as operators on a symbol. Lists, masks and assignment need a trace, which knows the types."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from mxnet._ops.common import ARRAY_INDEX
from mxnet._tape.nodes import modes
from mxnet.symbol.like_arrays import LikeArrays, View
from mxnet.util import is_np_shape, np_shape

Part = int | slice | EllipsisType | LikeArrays | None

_KEEP, _DROP, _REST = -2, -3, -4


def select(symbol: LikeArrays, key: object) -> Any:
    """`symbol[key]`. As on an array, it is a view where the key is basic and the elements are adjacent."""
    parts = _parts(key)
    if not _is_basic(parts):
        return _selected(symbol, parts)

    def is_contiguous(base: LikeArrays) -> bool:
        stand_in: Any = np.empty(modes.tracer.read_type(base)[0], bool)  # Its memory is never touched.
        return stand_in[tuple(parts)].flags.c_contiguous

    return symbol._viewed(View(lambda x: _selected(x, parts), lambda x, new: assigned(x, key, new), is_contiguous))


def assigned(symbol: LikeArrays, key: object, value: LikeArrays | float) -> Any:
    """What `symbol[key] = value` makes of the symbol."""
    parts = _parts(key)
    if not _is_basic(parts):
        raise TypeError("in a graph, only integers and slices can pick the elements to assign")
    (shape, dtype), functions = modes.tracer.read_type(symbol), symbol._functions
    with np_shape():
        zeros = functions["zeros_like"](_selected(symbol, parts)).as_nd_ndarray()
        filled = (
            functions["broadcast_add"](zeros, value.astype(dtype)) if isinstance(value, LikeArrays) else zeros + value
        )
        axes = [part for part in parts if part is not None]
        if ... in axes:
            axes[axes.index(...) : axes.index(...) + 1] = [slice(None)] * (len(shape) - len(axes) + 1)
        if not axes:
            return functions["reshape_like"](filled, symbol)
        region = _region(axes)
        filled = functions["reshape_like"](filled, functions["slice"](symbol, **region))
        return functions["_slice_assign"](symbol, filled, **region)


def _parts(key: object) -> list[Part]:
    parts = [_read(part) for part in (key if isinstance(key, tuple) else (key,))]
    return parts[:-1] if parts and parts[-1] is ... and sum(part is ... for part in parts) == 1 else parts


def _read(part: object) -> Part:
    if part is None or isinstance(part, EllipsisType | LikeArrays):
        return part
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(part, int | np.integer) and not isinstance(part, bool):
        return int(part)
    if not modes.tracer or not isinstance(part, list | tuple | range | np.ndarray):
        raise TypeError(f"a symbol cannot be indexed by {part!r:.60}")
    values = np.asarray(part)
    return modes.tracer.constant(values if values.dtype == bool else values.astype(np.int64))


def _is_basic(parts: list[Part]) -> bool:
    return not any(isinstance(part, LikeArrays) for part in parts)


def _selected(symbol: LikeArrays, parts: list[Part]) -> LikeArrays:
    if not parts:
        return symbol
    if all(isinstance(part, int | slice) for part in parts):
        return _sliced(symbol, parts)
    parts = [entry for part in parts for entry in _without_mask(part)]
    arrays = [part for part in parts if isinstance(part, LikeArrays)]
    with np_shape(symbol._is_numpy or is_np_shape()):
        return symbol._functions["_npx_index"](symbol, *arrays, key=tuple(map(_word, parts)))


def _region(parts: Sequence[Part]) -> dict[str, tuple[int | None, ...]]:
    """Integers and slices as the attributes of the `slice` operator."""
    spans = [slice(part, part + 1 or None) if isinstance(part, int) else part for part in parts]
    fields = {"begin": "start", "end": "stop", "step": "step"}
    return {name: tuple(getattr(span, field) for span in spans) for name, field in fields.items()}


def _sliced(symbol: LikeArrays, parts: list[Part]) -> LikeArrays:
    """Integers and slices, in operators that MXNet has too."""
    sliced = symbol._functions["slice"](symbol, **_region(parts))
    dropped = tuple(axis for axis, part in enumerate(parts) if isinstance(part, int))
    if not dropped:
        return sliced
    if not symbol._is_numpy:
        return sliced.squeeze(axis=dropped)
    codes = [_DROP if axis in dropped else _KEEP for axis in range(len(parts))]
    return symbol._functions["_npx_reshape"](sliced, newshape=(*codes, _REST))


def _without_mask(part: Part) -> list[Part]:
    """A mask becomes the coordinates of its true elements, one array for each of its axes."""
    if not isinstance(part, LikeArrays) or not modes.tracer:
        return [part]
    shape, dtype = modes.tracer.read_type(part)
    if dtype != np.bool_:
        return [part]
    if not shape:
        raise TypeError("a symbol cannot be indexed by a scalar mask")
    coordinates = part._functions["_npx_nonzero"](part).as_np_ndarray()
    return [_sliced(coordinates, [slice(None), axis]) for axis in range(len(shape))]


def _word(part: Part) -> str:
    if isinstance(part, slice):
        return ":".join("" if bound is None else str(bound) for bound in (part.start, part.stop, part.step))
    return ARRAY_INDEX if isinstance(part, LikeArrays) else "..." if part is ... else str(part)
