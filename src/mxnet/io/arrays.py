"""Batches from arrays that are already in memory."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from mxnet import ndarray as nd
from mxnet.io.protocol import DataBatch, DataDesc, DataIter
from mxnet.io.utils import _init_data
from regluon.dtypes import is_float

if TYPE_CHECKING:
    from mxnet.io.utils import NamedSources, Source

_LARGEST_EXACT_FLOAT32 = 2**24


class NDArrayIter(DataIter):
    """Batches along the N axis of `layout` in an array, or in a list or dict of arrays.

    `last_batch_handle` says what becomes of an incomplete last batch: "pad" fills it from the start of the epoch,
    "discard" drops it, and "roll_over" saves it for the next epoch.

    Subclasses may rely on this state: `data` and `label` are (name, array) pairs in this epoch's order, `idx` gives
    each example's original place, and `cursor` is where the current batch starts. It is negative for a batch that
    opens with examples of the last epoch.
    """

    def __init__(
        self,
        data: object,
        label: object = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_size}")
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            warnings.warn(f'last_batch_handle={last_batch_handle!r} is unknown, and acts as "discard"', stacklevel=2)
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.data, self.label = _init_data(data, False, data_name), _init_data(label, True, label_name)
        self.num_data = self._count(self.data[0][1])
        for name, source in self.data + self.label:
            if (count := self._count(source)) < self.num_data:
                raise ValueError(f"{name} has {count} examples, but {self.data[0][0]} has {self.num_data}")
            if getattr(source, "stype", "default") == "csr" and last_batch_handle != "discard":
                raise NotImplementedError(f'{name} is sparse, which needs last_batch_handle="discard"')
        self.idx, self._permutation = np.arange(self.num_data), np.arange(self.num_data)
        self.cursor, self._carried = -batch_size, self.idx[:0]
        self.reset()
        self.data_list = [source for _, source in self.data + self.label]
        self.num_source = len(self.data_list)

    @property
    def provide_data(self) -> list[DataDesc]:
        """What each batch's data look like."""
        return [self._describe(*each) for each in self.data]

    @property
    def provide_label(self) -> list[DataDesc]:
        """What each batch's labels look like."""
        return [self._describe(*each) for each in self.label]

    def reset(self) -> None:
        if self.last_batch_handle == "roll_over" and self.cursor > -self.batch_size:
            places = [place for run in self._runs() for place in run] if self._missing() else []
            self._carried = self.idx[places]
        self._start_epoch()

    def hard_reset(self) -> None:
        """Start another epoch, dropping any examples that were rolled over."""
        self._carried = self.idx[:0]
        self._start_epoch()

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        return self.cursor < self.num_data

    def next(self) -> DataBatch:
        if not self.iter_next() or (self._missing() and self.last_batch_handle != "pad"):
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def getdata(self) -> list[nd.NDArray]:
        return self._batchify(self.data)

    def getlabel(self) -> list[nd.NDArray]:
        return self._batchify(self.label)

    def getpad(self) -> int:
        return self._missing() if self.last_batch_handle == "pad" else max(-self.cursor, 0)

    def _axis(self, source: Source) -> int:
        """The axis of examples: the layout's N, or the first in an array that has no such axis."""
        axis = DataDesc.get_batch_axis(self.layout)
        return axis if 0 < axis < len(source.shape) else 0

    def _count(self, source: Source) -> int:
        return source.shape[self._axis(source)]

    def _describe(self, name: str, source: Source) -> DataDesc:
        shape = list(source.shape)
        shape[self._axis(source)] = self.batch_size
        return DataDesc(name, tuple(shape), source.dtype, self.layout)

    def _start_epoch(self) -> None:
        if self.shuffle:
            self._shuffle_data()
        self.cursor = -self.batch_size - len(self._carried)

    def _shuffle_data(self) -> None:
        # One permutation, shuffled further in each epoch, gives MXNet's orders under the same `np.random.seed`.
        np.random.shuffle(self._permutation)
        self.idx = self.idx[self._permutation]
        self.data, self.label = (
            [(name, self._permuted(source)) for name, source in group] for group in (self.data, self.label)
        )

    def _permuted(self, source: Source) -> Source:
        if not isinstance(source, nd.NDArray):
            return source  # It stays on disk, and is read through `idx`.
        if source.stype == "csr":
            return source.take(nd.NDArray(self._permutation))
        values = source.host_values().take(self._permutation, self._axis(source))
        # Programs count on MXNet's shuffle turning integers into float32. Here it does unless that would round them.
        if not is_float(values.dtype) and np.abs(values, dtype=np.float64).max(initial=0) <= _LARGEST_EXACT_FLOAT32:
            values = values.astype(np.float32)
        return nd.NDArray.wrap(values, source.context)

    def _missing(self) -> int:
        """How many examples the current batch lacks, because the epoch ends within it."""
        return max(self.cursor + self.batch_size - self.num_data, 0)

    def _runs(self) -> list[range]:
        """The places of the current batch's examples, as runs of neighbours."""
        runs = [range(max(self.cursor, 0), min(self.cursor + self.batch_size, self.num_data))]
        if self.cursor < 0:
            runs[:0] = [range(place, place + 1) for place in np.argsort(self.idx)[self._carried]]
        if self.last_batch_handle == "pad":
            runs += [range(min(left, self.num_data)) for left in range(self._missing(), 0, -self.num_data)]
        return runs

    def _batchify(self, data_source: NamedSources) -> list[nd.NDArray]:
        assert -self.batch_size < self.cursor < self.num_data, "there is no current batch: call reset or iter_next"
        pieces = [self._getdata(data_source, run.start, run.stop) for run in self._runs()]
        return pieces[0] if len(pieces) == 1 else [self._joined(*column) for column in zip(*pieces)]

    def _joined(self, *pieces: nd.NDArray) -> nd.NDArray:
        values = np.concatenate([piece.host_values() for piece in pieces], self._axis(pieces[0]))
        return nd.NDArray.wrap(values, pieces[0].context)

    def _getdata(self, data_source: NamedSources, start: int | None = None, end: int | None = None) -> list[nd.NDArray]:
        return [self._run_of(source, slice(start, end)) for _, source in data_source]

    def _run_of(self, source: Source, run: slice) -> nd.NDArray:
        before = (slice(None),) * self._axis(source)
        if not isinstance(source, nd.NDArray):
            distinct, positions = np.unique(self.idx[run], return_inverse=True)  # HDF5 reads only increasing places.
            return nd.array(source[(*before, distinct)][(*before, positions)], dtype=source.dtype)
        if source.stype == "csr":
            return source[run]
        return nd.NDArray.wrap(source.host_values()[(*before, run)].copy(), source.context)
