"""Iterators that change how other iterators run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import wait

from mxnet._support.threads import ThreadPool
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc, DataIter

_Renames = Sequence[Mapping[str, str]] | None


def _next_or_none(batches: DataIter) -> DataBatch | None:
    try:
        return batches.next()
    except StopIteration:
        return None


class ResizeIter(BatchSource):
    """Makes an epoch `size` batches long, restarting `data_iter` when it runs out.

    With `reset_internal=False`, each epoch goes on from where the last one stopped.
    """

    def __init__(self, data_iter: DataIter, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal = data_iter, size, reset_internal
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key
        self.cur = 0

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _produce(self) -> DataBatch | None:
        if 0 <= self.size <= self.cur:
            return None
        self.cur += 1
        batch = _next_or_none(self.data_iter)
        if batch is None:
            self.data_iter.reset()
            batch = _next_or_none(self.data_iter)
        return batch


def _renamed(groups: Sequence[Sequence[DataDesc]], renames: _Renames) -> list[DataDesc]:
    if renames is None:
        return [desc for group in groups for desc in group]
    descs = [(names, DataDesc(*d) if type(d) is tuple else d) for names, group in zip(renames, groups) for d in group]
    return [DataDesc(names.get(desc.name, desc.name), desc.shape, desc.dtype, desc.layout) for names, desc in descs]


class PrefetchingIter(BatchSource):
    """Runs one or more iterators a batch ahead, each in a thread, and joins their batches.

    `rename_data` and `rename_label` hold, for each iterator, a dict from its names to new ones.
    """

    def __init__(
        self, iters: DataIter | list[DataIter], rename_data: _Renames = None, rename_label: _Renames = None
    ) -> None:
        self.iters = iters if isinstance(iters, list) else [iters]
        assert self.iters, "PrefetchingIter needs at least one iterator"
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        super().__init__(self.provide_data[0][1][0])
        self._threads = [ThreadPool(1, "prefetch") for _ in self.iters]
        self._fetch_ahead()

    @property
    def provide_data(self) -> list[DataDesc]:
        """What the iterators say of their data now."""
        return _renamed([each.provide_data for each in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """What the iterators say of their labels now."""
        return _renamed([each.provide_label or [] for each in self.iters], self.rename_label)

    def _fetch_ahead(self) -> None:
        self._pending = [thread.submit(_next_or_none, each) for thread, each in zip(self._threads, self.iters)]

    def reset(self) -> None:
        wait(self._pending)
        for each in self.iters:
            each.reset()
        self._fetch_ahead()

    def _produce(self) -> DataBatch | None:
        batches = [batch for future in self._pending if (batch := future.result()) is not None]
        if not batches:
            return None
        in_step = len(batches) == len(self.iters) and all(batch.pad == batches[0].pad for batch in batches)
        assert in_step, "the iterators of a PrefetchingIter must have the same number of examples"
        joined = DataBatch(
            [array for batch in batches for array in batch.data],
            [array for batch in batches for array in batch.label or ()],
            batches[0].pad,
            batches[0].index,
            getattr(batches[0], "bucket_key", None),
            self.provide_data,
            self.provide_label,
        )
        self._fetch_ahead()  # Only now, since an iterator's shapes may follow its latest batch.
        return joined
