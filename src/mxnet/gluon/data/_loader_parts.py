"""Parts for loaders that bring their own `multiprocessing.Pool`, as GluonCV's and GluonNLP's do."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.pool import AsyncResult, Pool
from multiprocessing.reduction import ForkingPickler

from mxnet._support import nesting
from mxnet.context import Context, cpu_pinned
from mxnet.gluon.data._workers import Batchify, Recipe
from mxnet.gluon.data.sampler import BatchSampler, Examples
from mxnet.ndarray import NDArray
from mxnet.util import set_np

_worker = threading.local()


def _as_in_context(data: object, ctx: Context) -> object:
    leaves, layout = nesting.flatten(data)
    moved = (leaf.as_in_context(ctx) if isinstance(leaf, NDArray) else leaf for leaf in leaves)
    return nesting.unflatten(layout, moved, list)


def _thread_worker_initializer(active_shape: bool, active_array: bool) -> None:
    set_np(active_shape, active_array)


def _worker_initializer(dataset: Examples, active_shape: bool, active_array: bool) -> None:
    _worker.dataset = dataset
    set_np(active_shape, active_array)


def _thread_worker_fn(samples: Sequence[int], batchify_fn: Batchify, dataset: Examples) -> object:
    return Recipe(dataset, batchify_fn).load(samples)


def _worker_fn(samples: Sequence[int], batchify_fn: Batchify, dataset: None = None) -> bytes:
    """A pickled batch of the data set that this worker was initialised with."""
    return bytes(ForkingPickler.dumps(Recipe(_worker.dataset, batchify_fn).load(samples)))


class _MultiWorkerIter:
    """One epoch from a pool. Given a `dataset`, the workers are threads; otherwise they return pickles.

    A subclass may replace `_push_next`, which files the promise of a batch in `_data_buffer[_sent_idx]` and counts it.
    """

    def __init__(
        self,
        worker_pool: Pool,
        batchify_fn: Batchify,
        batch_sampler: BatchSampler,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., object] = _worker_fn,
        prefetch: int = 0,
        dataset: Examples | None = None,
        data_loader: Iterable[object] | None = None,
        timeout: float | None = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._timeout = worker_pool, worker_fn, timeout
        self._dataset, self._batchify_fn = dataset, batchify_fn
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._data_loader = data_loader  # It owns the pool, so it must outlive the epoch.
        self._data_buffer: dict[int, AsyncResult] = {}
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    @property
    def _rcvd_idx(self) -> int:
        return min(self._data_buffer, default=self._sent_idx)

    def _push_next(self) -> None:
        if (indices := next(self._iter, None)) is not None:
            request = indices, self._batchify_fn, self._dataset
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, request)
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> _MultiWorkerIter:
        return self

    def __next__(self) -> object:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        reply = self._data_buffer.pop(self._rcvd_idx).get(self._timeout)
        batch = pickle.loads(reply) if self._dataset is None else reply  # From this program's own workers.
        return _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    def next(self) -> object:
        return next(self)
