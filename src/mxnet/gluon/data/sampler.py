"""Samplers: the orders in which a data set's examples are visited."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

__all__ = ["BatchSampler", "FilterSampler", "IntervalSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Examples(Protocol):
    """A data set, a list, an array, or anything else with a length and an example at each index."""

    def __getitem__(self, index: int, /) -> object: ...

    def __len__(self) -> int: ...


class Sampler:
    """The base of samplers, which are iterables of indices with a length."""

    def __iter__(self) -> Iterator:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class FixedSampler(Sampler):
    """The same indices in every epoch."""

    def __init__(self, indices: Sequence[int]) -> None:
        self._indices = indices

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class SequentialSampler(Sampler):
    """`length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        self._length, self._start = length, start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class FilterSampler(FixedSampler):
    """The indices of the examples for which `fn` is true."""

    def __init__(self, fn: Callable[..., object], dataset: Examples) -> None:
        super().__init__([index for index in range(len(dataset)) if fn(dataset[index])])


class RandomSampler(Sampler):
    """The indices below `length`, shuffled by `numpy.random` in each epoch."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __iter__(self) -> Iterator[int]:
        return iter(np.random.permutation(self._length).tolist())

    def __len__(self) -> int:
        return self._length


class BatchSampler(Sampler):
    """Lists of `batch_size` indices from `sampler`.

    An incomplete last batch is yielded if `last_batch` is "keep", dropped if it is "discard", and completed in the
    next epoch if it is "rollover".
    """

    def __init__(self, sampler: Sampler, batch_size: int, last_batch: str = "keep") -> None:
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(f'last_batch must be "keep", "discard" or "rollover", not {last_batch!r}')
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        self._sampler, self._batch_size, self._last_batch = sampler, batch_size, last_batch
        self._prev: list[int] = []

    def __iter__(self) -> Iterator[list[int]]:
        filling, self._prev = self._prev, []
        for index in self._sampler:
            filling.append(index)
            if len(filling) == self._batch_size:
                yield filling
                filling = []
        if self._last_batch == "rollover":
            self._prev = filling
        elif self._last_batch == "keep" and filling:
            yield filling

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")


class IntervalSampler(FixedSampler):
    """Every `interval`-th index below `length`, from 0; with `rollover` then from 1, and so on until all are seen."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        assert 0 < interval <= length, f"interval must be between 1 and length ({length}), not {interval}"
        starts = range(interval if rollover else 1)
        super().__init__([index for start in starts for index in range(start, length, interval)])
