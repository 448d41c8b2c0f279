"""Loading a data set in batches. Programs that build loaders of their own import the parts from here too."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from multiprocessing.reduction import ForkingPickler  # noqa: F401
from typing import Any

from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet.context import cpu_pinned
from mxnet.gluon.data._loader_parts import (  # noqa: F401
    _as_in_context,
    _MultiWorkerIter,
    _thread_worker_fn,
    _thread_worker_initializer,
    _worker_fn,
    _worker_initializer,
)
from mxnet.gluon.data._workers import Batchify, ProcessWorkers, Recipe, ThreadWorkers
from mxnet.gluon.data.batchify import stack
from mxnet.gluon.data.sampler import BatchSampler, Examples, RandomSampler, Sampler, SequentialSampler

__all__ = ["DataLoader"]


def default_batchify_fn(data: Sequence) -> nd.NDArray | list:
    """Stack examples along a new first axis, keeping their dtype. Tuples give a list, with an array for each member."""
    return stack(data, (tuple, list) if release.LISTS_ARE_FIELDS else (tuple,))


default_mp_batchify_fn = default_batchify_fn


class DataLoader:
    """An iterable of batches, each made by `batchify_fn` from a list of a data set's examples.

    The examples are chosen by `batch_sampler`, or else by `batch_size`, `last_batch` (see `BatchSampler`) and one of
    `shuffle` and `sampler`. With `num_workers`, that many processes (threads, with `thread_pool`) load up to
    `prefetch` batches ahead, and each may take `timeout` seconds. They start with the first epoch and are kept,
    unless `auto_reload` asks for new ones in each epoch. MXNet 2.0's `try_nopython` has no effect.
    """

    def __init__(
        self,
        dataset: Examples,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Sampler | None = None,
        last_batch: str | None = None,
        batch_sampler: Sampler | None = None,
        batchify_fn: Batchify | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float | None = 120,
        auto_reload: bool = False,
        try_nopython: bool | None = None,
    ) -> None:
        assert timeout is None or timeout > 0, f"timeout must be positive, not {timeout}"
        if batch_sampler is not None:
            if shuffle or any(option is not None for option in (batch_size, sampler, last_batch)):
                raise ValueError("batch_sampler leaves no room for batch_size, shuffle, sampler or last_batch")
        elif batch_size is None:
            raise ValueError("DataLoader needs batch_size or batch_sampler")
        elif shuffle and sampler is not None:
            raise ValueError("sampler decides the order, so it cannot go with shuffle")
        else:
            order = (RandomSampler if shuffle else SequentialSampler)(len(dataset)) if sampler is None else sampler
            batch_sampler = BatchSampler(order, batch_size, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._num_workers, self._thread_pool = max(num_workers, 0), thread_pool
        self._prefetch = 2 * self._num_workers if prefetch is None else max(int(prefetch), 0)
        self._timeout, self.auto_reload = timeout, auto_reload
        self._worker_pool: ThreadWorkers | None = None

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator:
        return self._prefetch_iter()

    def _prefetch_iter(self) -> Iterator:
        recipe = Recipe(self._dataset, self._batchify_fn)
        if self._num_workers:
            batches = self._workers_for(recipe).map(self._batch_sampler, self._prefetch, self._timeout)
        else:
            batches = (recipe.load(indices) for indices in self._batch_sampler)
        if self._pin_memory:
            return (_as_in_context(batch, cpu_pinned(self._pin_device_id)) for batch in batches)
        return batches

    def clean(self) -> None:
        """Let the workers go, once any epoch under way has ended. The next epoch starts new ones."""
        self._worker_pool = None

    def refresh(self) -> None:
        """Use new workers, which see the data set as it is then, from the next epoch on."""
        self.clean()

    def _workers_for(self, recipe: Recipe) -> ThreadWorkers:
        if self._worker_pool is not None and self._worker_pool.serves(recipe):
            return self._worker_pool
        workers = (ThreadWorkers if self._thread_pool else ProcessWorkers)(recipe, self._num_workers)
        self._worker_pool = None if self.auto_reload else workers
        return workers


class DataLoaderV1(DataLoader):
    """MXNet's first loader, which starts new workers for each epoch and waits for them without limit."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._timeout, self.auto_reload = None, True
