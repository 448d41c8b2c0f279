"""Batches from arrays that are already in memory."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.io.epochs import EpochCursor, check_last_batch_handle
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc


def _is_on_disk(source: Any) -> bool:
    return type(source).__module__.startswith("h5py")


def _as_source(name: str, value: Any) -> Any:
    if isinstance(value, nd.NDArray) or _is_on_disk(value):
        return value
    try:
        return nd.array(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an NDArray, a NumPy array or an h5py dataset, not {type(value)}") from error


def _named_sources(given: Any, default_name: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        arrays = [] if given is None else given if isinstance(given, (list, tuple)) else [given]
        given = {default_name if len(arrays) == 1 else f"_{i}_{default_name}": a for i, a in enumerate(arrays)}
    return [(name, _as_source(name, given[name])) for name in sorted(given)]


def _take_rows(source: Any, rows: np.ndarray) -> nd.NDArray:
    if _is_on_disk(source):
        distinct, positions = np.unique(rows, return_inverse=True)  # HDF5 reads only increasing rows.
        return nd.array(source[distinct][positions], dtype=source.dtype)
    if source.stype == "csr":
        return source.take(nd.NDArray(rows))
    return nd.array(source.array[rows], ctx=source.context, dtype=source.dtype)


class NDArrayIter(BatchSource):
    """Batches along the first axis of an array, or of a list or dict of arrays.

    `last_batch_handle` says what becomes of an incomplete last batch: "pad" fills it from the start of the epoch,
    "discard" drops it, and "roll_over" saves it for the next epoch.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        self.data, self.label = _named_sources(data, data_name), _named_sources(label, label_name)
        assert self.data, "NDArrayIter needs at least one data array"
        self.data_list = [source for _, source in self.data + self.label]
        self.num_data, self.num_source = self.data_list[0].shape[0], len(self.data_list)
        for name, source in self.data + self.label:
            if source.shape[0] < self.num_data:
                raise ValueError(f"{name} has {source.shape[0]} examples, but {self.data[0][0]} has {self.num_data}")
            if getattr(source, "stype", "default") != "default" and last_batch_handle != "discard":
                raise NotImplementedError(f'{name} is sparse, which needs last_batch_handle="discard"')
        self.shuffle, self.layout = shuffle, layout
        self.last_batch_handle = check_last_batch_handle(last_batch_handle)
        self._cursor = EpochCursor(self.num_data, batch_size, last_batch_handle, np.random.shuffle if shuffle else None)

    @property
    def idx(self) -> np.ndarray:
        """The order of the examples in this epoch."""
        return self._cursor.order

    @property
    def provide_data(self) -> list[DataDesc]:
        """What each batch's data look like."""
        return self._describe(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """What each batch's labels look like."""
        return self._describe(self.label)

    def _describe(self, sources: list[tuple[str, Any]]) -> list[DataDesc]:
        return [DataDesc(name, (self.batch_size, *a.shape[1:]), a.dtype, self.layout) for name, a in sources]

    def reset(self) -> None:
        self._cursor.reset()

    def hard_reset(self) -> None:
        """Start another epoch, dropping any examples that were rolled over."""
        self._cursor.hard_reset()

    def _produce(self) -> DataBatch | None:
        step = self._cursor.advance()
        if step is None:
            return None
        rows, pad = step
        data, label = ([_take_rows(source, rows) for _, source in group] for group in (self.data, self.label))
        return DataBatch(data, label, pad)
