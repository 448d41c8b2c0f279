"""What every data iterator offers: descriptions of its arrays, and batches of them."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from mxnet._support.coerce import as_list
from mxnet._support.overrides import overrides
from mxnet.ndarray import NDArray


class DataDesc(namedtuple("DataDesc", ["name", "shape"])):
    """An input's name and shape. It unpacks as that pair, and also carries a dtype and a layout."""

    dtype: DTypeLike
    layout: str | None

    def __new__(
        cls, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32, layout: str | None = "NCHW"
    ) -> DataDesc:
        self = super().__new__(cls, name, shape)
        self.dtype, self.layout = dtype, layout
        return self

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Where N stands in a layout: 0 if there is no layout, -1 if it has no N."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[tuple], types: Iterable[tuple] | None) -> list[DataDesc]:
        """Join (name, shape) pairs with (name, dtype) pairs."""
        dtypes = None if types is None else dict(types)
        return [DataDesc(name, shape, np.float32 if dtypes is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of data and label arrays. The last `pad` examples only fill the batch up, and should be ignored."""

    def __init__(
        self,
        data: Sequence[NDArray],
        label: Sequence[NDArray] | None = None,
        pad: int | None = None,
        index: ArrayLike | None = None,
        bucket_key: Hashable = None,
        provide_data: Sequence[DataDesc] | None = None,
        provide_label: Sequence[DataDesc] | None = None,
    ) -> None:
        for role, arrays in (("data", data), ("label", label)):
            assert arrays is None or isinstance(arrays, (list, tuple)), f"a batch's {role} must be a list of arrays"
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, label = ([array.shape for array in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {label}"


class DataIter:
    """The base of data iterators. Override `next`, or else `iter_next` and the `get...` methods."""

    # Lists of DataDesc or of (name, shape), which a subclass sets as attributes or defines as properties.
    provide_data: Any
    provide_label: Any

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> DataIter:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def next(self) -> DataBatch:
        """The next batch; StopIteration at the end of the epoch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def reset(self) -> None:
        """Start another epoch."""

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there was one."""
        return False

    def getdata(self) -> Any:
        """The current batch's data."""

    def getlabel(self) -> Any:
        """The current batch's labels."""

    def getindex(self) -> Any:
        """The ids of the current batch's examples, if they have any."""

    def getpad(self) -> Any:
        """How many of the current batch's examples are filler."""


class BatchSource(DataIter):
    """An iterator that makes whole batches in `_produce`, and answers the rest of the protocol from the latest."""

    current_batch: Any = None

    def _produce(self) -> DataBatch | None:
        """The next batch, or None at the end of the epoch."""
        raise NotImplementedError

    def iter_next(self) -> bool:
        batch = self._produce()
        if batch is not None:
            self.current_batch = batch
        return batch is not None

    def next(self) -> DataBatch:
        if not self.iter_next():
            raise StopIteration
        if overrides(self, "getdata", "getlabel", "getpad", "getindex"):
            return DataBatch(as_list(self.getdata()), as_list(self.getlabel()), self.getpad(), self.getindex())
        return self.current_batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> ArrayLike | None:
        return self.current_batch.index

    def getpad(self) -> int | None:
        return self.current_batch.pad
