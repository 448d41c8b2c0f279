"""Ways to make a batch from a list of examples, for a loader's `batchify_fn`.

Batches come back from workers by pipe, so `use_shared_mem` has no effect.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet._support.coerce import as_numpy
from mxnet._support.types import DTypeLike
from mxnet.base import MXNetError, as_dtype
from mxnet.context import resolve
from mxnet.ndarray import NDArray
from mxnet.util import as_switched

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]


def _as_array(values: np.ndarray) -> NDArray:
    return as_switched(nd.array(values, dtype=values.dtype))


def stack(data: Sequence, records: tuple[type, ...]) -> NDArray | list:
    """Stack examples along a new first axis, keeping their dtype. `records` give a list, with a batch of each field."""
    if isinstance(data[0], records):
        return [stack(column, records) for column in zip(*data)]
    if not isinstance(data[0], NDArray):
        values = np.array(data, order="C")
        return as_switched(NDArray.wrap(values.astype(as_dtype(values.dtype), copy=False), resolve(None)))
    data = list(map(as_switched, data))
    if len(shapes := dict.fromkeys(each.shape for each in data)) > 1:
        first, second, *_ = shapes
        raise MXNetError(
            f"a batch's examples must have one shape, not {first} and {second}; resize them, or give a batchify_fn"
        )
    if autograd.is_recording() or len({each.dtype for each in data}) > 1:
        return nd.stack(*data)  # The operator tapes the call, and explains a mismatch.
    return type(data[0]).wrap(np.stack([each.host_values() for each in data]), data[0].context)


class Stack:
    """Stacks examples of one shape. Tuples and lists give a list, with an array for each member."""

    def __init__(self, use_shared_mem: bool = False) -> None:
        pass

    def __call__(self, data: Sequence) -> NDArray | list:
        return stack(data, (tuple, list))


class Pad:
    """Stacks examples after filling each axis up with `val`: to its longest length, and to a multiple of `round_to`."""

    def __init__(
        self,
        val: float | None = None,
        dtype: DTypeLike | None = None,
        round_to: int | None = None,
        use_shared_mem: bool = False,
    ) -> None:
        self._pad_val, self._dtype, self._round_to = val or 0, dtype, round_to or 1

    def __call__(self, data: Sequence[ArrayLike]) -> NDArray:
        examples = [as_numpy(example) for example in data]
        if len(ranks := {example.ndim for example in examples}) != 1:
            raise ValueError(f"Pad needs examples with one number of axes, not {sorted(ranks)}")
        longest = map(max, zip(*(example.shape for example in examples)))
        shape = [length + -length % self._round_to for length in longest]
        filled = [example for example in examples if example.size] or examples  # An empty list says nothing of dtype.
        batch = np.full(
            (len(examples), *shape), self._pad_val, self._dtype or np.result_type(*{x.dtype for x in filled})
        )
        for row, example in enumerate(examples):
            batch[row, ...][tuple(slice(length) for length in example.shape)] = example
        return _as_array(batch)


class Append:
    """Keeps examples apart, as a list of arrays. With `expand`, each gets an axis of length 1 at `batch_axis`."""

    def __init__(self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False) -> None:
        self._new_axes = (batch_axis,) if expand else ()

    def __call__(self, data: Sequence[ArrayLike]) -> list[NDArray]:
        return [_as_array(np.expand_dims(as_numpy(example), self._new_axes)) for example in data]


class Group:
    """Batches each field of the examples with a function of its own. The functions come one by one, or in a list."""

    def __init__(
        self, fn: Callable[[list], object] | Sequence[Callable[[list], object]], *args: Callable[[list], object]
    ) -> None:
        if isinstance(fn, Sequence) and args:
            raise ValueError("Group takes its functions either one by one or in a list, not both")
        self._fn = (*fn,) if isinstance(fn, Sequence) else (fn, *args)
        if not all(map(callable, self._fn)):
            raise TypeError("Group needs a function for each field")

    def __call__(self, data: Sequence[Sequence]) -> tuple:
        if wrong := {len(example) for example in data} - {len(self._fn)}:
            raise ValueError(f"Group has {len(self._fn)} functions, but an example has {wrong.pop()} fields")
        return tuple(fn(list(column)) for fn, column in zip(self._fn, zip(*data)))


class AsList:
    """Leaves examples as they are, as is wanted for text."""

    def __call__(self, data: Sequence) -> list:
        return list(data)
