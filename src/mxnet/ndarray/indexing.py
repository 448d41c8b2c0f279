"""Indexing, assignment and views. NumPy does them directly, so a new index costs no new graph.

Each is linear, and its gradient is another of them, so they differentiate to any order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mxnet._support.memory import out_of_memory
from mxnet._tape import views
from mxnet._tape.nodes import Array, Gradients, Node, Targets, deliver, in_place_error, modes, prepare_write
from mxnet.base import as_numbers, integer_types, numeric_types
from mxnet.util import is_np_shape
from regluon.primitives.constants import as_scalar
from regluon.runtime import Tensor, copied
from regluon.runtime.deferred import in_turn, unfinished

Key = tuple[Any, ...]


def numpy_key(key: object) -> Key:
    """A key for NumPy. It always has an ellipsis, so that it selects an array even where it names one element."""
    if type(key) is int or type(key) is slice:
        return key, ...
    parts = tuple(map(_numpy_index, key if isinstance(key, tuple) else (key,)))
    return parts if any(part is ... for part in parts) else (*parts, ...)


def _numpy_index(index: object) -> object:
    if index is None or index is ... or isinstance(index, slice):
        return index
    if isinstance(index, bool | np.bool_):
        return np.asarray(index)
    if isinstance(index, integer_types):
        return int(index)
    if isinstance(index, Array | np.ndarray | list | tuple | range):
        values = index.host_values() if isinstance(index, Array) else np.asarray(index)
        with np.errstate(invalid="ignore"):  # NaN becomes an index that is out of bounds.
            return values.astype(bool if values.dtype == bool else np.intp)
    raise ValueError(f"an NDArray cannot be indexed by {index!r}, of type {type(index).__name__}")


def _is_basic(key: Key) -> bool:
    return not any(isinstance(part, np.ndarray) for part in key)


def _is_view(part: np.ndarray, base: Array, key: Key) -> bool:
    return _is_basic(key) if isinstance(part, np.ndarray) else part.base is base.array.base


def select(base: Array, key: Key) -> Any:
    """`base[key]`: a view where the key is basic and the elements are adjacent, else a copy."""
    try:
        values = base.array[key]
        selected = values.shape
        if not selected and not (base._is_numpy or is_np_shape()):
            values = values.reshape(1)
        if is_view := values.flags.c_contiguous and _is_view(values, base, key):
            result = base._result_type.wrap(values, base._ctx, base.storage)
        else:
            result = base._result_type.wrap(values if values.flags.c_contiguous else copied(values), base._ctx)
            if base.storage.writer:  # What has just been copied is not written yet.
                in_turn(lambda: result.overwrite(base.values()[key]), [base.storage], [result.storage])
    except MemoryError as error:
        raise out_of_memory("indexing", error) from error
    if modes.recording:
        _Select(base, key, values.shape, selected, is_view).attach((result,))
    return result


def view(base: Array, shape: tuple[int, ...]) -> Any:
    """The same memory under another shape."""
    if modes.tracer and modes.tracer.takes_arrays:
        return modes.tracer.reshape(base, shape)
    result = base._result_type.wrap(base.array.reshape(shape), base._ctx, base.storage)
    if modes.recording:
        _View((base,), lambda symbols: [symbols[0].reshape(shape)]).attach((result,))
    return result


def assign(target: Array, key: Key, value: object) -> None:
    """`target[key] = value`, with broadcasting."""
    node = _record_assignment(target, key, value) if modes.recording else None
    try:
        values = value if isinstance(value, Array) else as_values(value, target.element_type)
        if unfinished:
            source = values if isinstance(values, Array) else Tensor(values)
            in_turn(lambda: target.overwrite(source.values(), key), [source.storage], [target.storage])
        else:
            target.overwrite(values.values() if isinstance(values, Array) else values, key)
    except MemoryError as error:
        raise out_of_memory("assignment", error) from error
    if node:
        node.attach((target,))


def _record_assignment(target: Array, key: Key, value: object) -> Node | None:
    node = _Place(value, key) if isinstance(value, Array) else None
    bases, history = views.bases_of(target), target._entry
    # After a constant is written, a view still shares its memory, and the rest of an array holds what it did.
    keeps_history = bool(bases) or (views.holds_hidden_write(target) and len(key) > 1)
    prepare_write(target, node)
    if node is None or not node.differentiable:
        if keeps_history:
            target._entry = history
        if node:
            views.note_write(target, bases, node)
        return None
    part = target.array[key]
    if not (_is_view(part, target, key) and part.size == math.prod(target.shape) and part.flags.c_contiguous):
        raise in_place_error("a value that needs a gradient can only fill a whole array; join parts with concat")
    views.note_write(target, bases, node)
    return node


def as_values(source: object, dtype: np.dtype) -> np.ndarray:
    """What an assignment stores. A number is converted as an operator's scalar is."""
    return as_scalar(source, dtype) if isinstance(source, numeric_types) else as_numpy(source, dtype)


def as_numpy(source: object, dtype: np.dtype) -> np.ndarray:
    """A new C-contiguous array with the values of anything array-like."""
    try:
        with np.errstate(all="ignore"):
            values = np.asarray(source.host_values() if isinstance(source, Array) else source)
            if source is None:  # Among other values it is NaN, as in NumPy.
                raise ValueError("None is not a number")
            return copied(as_numbers(values), dtype)
    except MemoryError as error:
        raise out_of_memory("conversion", error) from error
    except (TypeError, ValueError) as error:
        raise TypeError(f"cannot make an array of {dtype} from this {type(source).__name__}: {error}") from None


def _sliced(rank: int, key: Key, shape: tuple[int, ...], symbols: list[Any]) -> list[Any]:
    """A selection by a basic key, repeated on a symbol."""
    parts = [part for part in key if part is not None]
    gap = parts.index(...)
    parts[gap : gap + 1] = [slice(None)] * (rank - len(parts) + 1)
    return [(symbols[0][tuple(parts)] if parts else symbols[0]).reshape(shape)]


class _View(views.Selection):
    __slots__ = ()
    is_view = True

    def backward(self, heads: Gradients, into: Targets, add: Sequence[bool]) -> Gradients:
        assert heads[0] is not None
        return [deliver(heads[0].reshape(self.inputs[0].shape), into[0], add[0])]

    def differentiate(self, heads: Sequence[Any]) -> Sequence[Array]:
        return [view(heads[0], self.inputs[0].shape)]


class _Select(views.Selection):
    __slots__ = ("is_view", "key", "selected")

    def __init__(self, base: Array, key: Key, shape: tuple[int, ...], selected: tuple[int, ...], is_view: bool) -> None:
        """The result has `shape`, which is what NumPy has `selected` unless that is a scalar."""
        super().__init__((base,), partial(_sliced, len(base.shape), key, shape) if _is_basic(key) else None)
        self.key, self.selected, self.is_view = key, selected, is_view

    def backward(self, heads: Gradients, into: Targets, add: Sequence[bool]) -> Gradients:
        # Adding into the running total keeps a loop over the rows of a long array linear.
        target = self.inputs[0]._filled(0) if into[0] is None else into[0]
        if into[0] is not None and not add[0]:
            target.overwrite(0)
        assert heads[0] is not None
        target.add(heads[0].reshape(self.selected), self.key)
        return [target.values()]

    def differentiate(self, heads: Sequence[Any]) -> Sequence[Array]:
        (head,) = heads
        result = self.inputs[0]._filled(0)
        result.add(head.values().reshape(self.selected), self.key)
        _Place(head, self.key).attach((result,))
        return [result]


class _Place(Node):
    """Values assigned to the whole of an array, or added into part of an array of zeros."""

    __slots__ = ("key",)

    def __init__(self, values: Array, key: Key) -> None:
        super().__init__((values,))
        self.key = key

    def differentiate(self, heads: Sequence[Any]) -> Sequence[Array]:
        (head,), values = heads, self.inputs[0]
        gradient = select(head, self.key)
        shape = gradient.shape
        if gradient.size != math.prod(values.shape):
            aligned = ((1,) * len(shape) + values.shape)[-len(shape) :]
            gradient = gradient.sum(axis=tuple(axis for axis, size in enumerate(shape) if aligned[axis] != size))
        return [view(gradient.astype(values.element_type, copy=False), values.shape)]
