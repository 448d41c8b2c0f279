"""Feeds a `Module` from Gluon's data pipeline."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from numpy.typing import DTypeLike

from mxnet import ndarray as nd
from mxnet.base import MXNetError
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchSource):
    """A loader's (data, label) batches, cast to `dtype`. Batches shorter than the first are filled up with zeros."""

    def __init__(
        self,
        loader: Iterable[Sequence[nd.NDArray]],
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: DTypeLike = "float32",
    ) -> None:
        self._loader, self.dtype = loader, dtype
        batches = iter(loader)
        if (first := next(batches, None)) is None:
            raise MXNetError("DataLoaderIter needs a loader with at least one batch")
        self._batches: Iterator[Sequence[nd.NDArray]] = itertools.chain([first], batches)
        data, label = first
        super().__init__(len(data))
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def _produce(self) -> DataBatch | None:
        if (pair := next(self._batches, None)) is None:
            return None
        data, label = pair
        if len(data) > self.batch_size:
            raise MXNetError(f"a batch of {len(data)} is larger than the loader's first, of {self.batch_size}")
        return DataBatch([self._filled(data)], [self._filled(label)], pad=self.batch_size - len(data))

    def _filled(self, rows: nd.NDArray) -> nd.NDArray:
        whole = nd.zeros((self.batch_size, *rows.shape[1:]), dtype=self.dtype)
        whole[: len(rows)] = rows
        return whole
