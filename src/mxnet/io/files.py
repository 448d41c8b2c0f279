"""Iterators over CSV, LibSVM and MNIST files, which are read whole."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mxnet import ndarray as nd
from mxnet._formats import libsvm, mnist, tables
from mxnet._ops.attributes import attr
from mxnet._support.types import DTypeLike
from mxnet.base import MXNetError, as_dtype
from mxnet.io.epochs import EpochCursor, share
from mxnet.io.options import Options, path
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc
from mxnet.ndarray.sparse._arrays import from_record

Table = np.ndarray | nd.NDArray
"""Dense examples, or a csr array of them."""


class MXDataIter(BatchSource):
    """The base of the iterators that read files. A batch has one data array and one label array."""

    _repeats = False

    def __init__(
        self, options: Options, data: tuple[Sequence[int], DTypeLike], label: tuple[Sequence[int], DTypeLike]
    ) -> None:
        """`data` and `label` are the shape and dtype of one example. A single label has no axis of its own."""
        super().__init__(options.batch_size)
        self._label_shape = (self.batch_size, *(() if tuple(label[0]) == (1,) else label[0]))
        self.provide_data = [DataDesc(options.data_name, (self.batch_size, *data[0]), np.dtype(data[1]).type)]
        self.provide_label = [DataDesc(options.label_name, self._label_shape, np.dtype(label[1]).type)]

    def _batch(self, data: Table, label: Table, pad: int, index: np.ndarray) -> DataBatch:
        data = nd.NDArray(data) if isinstance(data, np.ndarray) else data
        label = nd.NDArray(label.reshape(self._label_shape)) if isinstance(label, np.ndarray) else label
        return DataBatch([data], [label], pad, index.astype(np.uint64))

    def debug_skip_load(self) -> None:
        """Repeat one batch from now on, without end, to time a network apart from its input."""
        self._repeats = True

    def iter_next(self) -> bool:
        return (self._repeats and self.current_batch is not None) or super().iter_next()

    def getdata(self) -> nd.NDArray:
        return self.current_batch.data[0]

    def getlabel(self) -> nd.NDArray:
        return self.current_batch.label[0]


class _TableIter(MXDataIter):
    def __init__(self, options: Options, data: Table, label: Table, last_batch: str) -> None:
        super().__init__(options, (data.shape[1:], data.dtype), (label.shape[1:], label.dtype))
        self._data, self._label = data, label
        self._cursor = EpochCursor(len(data), self.batch_size, last_batch)

    def reset(self) -> None:
        self._cursor.reset()

    def _produce(self) -> DataBatch | None:
        step = self._cursor.advance()
        if step is None:
            return None
        rows, pad = step
        data, label = (
            table[rows] if isinstance(table, np.ndarray) else table.take(nd.NDArray(rows))
            for table in (self._data, self._label)
        )
        return self._batch(data, label, pad, rows)


class _CSVOptions(Options):
    data_csv: str = path()
    data_shape: tuple[int, ...] = attr(minimum=1)
    label_csv: str = path("NULL")
    label_shape: tuple[int, ...] = attr((1,), minimum=1)


class CSVIter(_TableIter):
    """Batches from `data_csv`, whose rows are reshaped to `data_shape`, and likewise `label_csv` and `label_shape`.

    Without a label file the labels are zeros. Also takes `batch_size`, `round_batch` and `dtype`. A path may name a
    folder or several files, `a.csv;b.csv`, and may end in options: `?delimiter=:&label_column=0`.
    """

    def __init__(self, **kwargs: object) -> None:
        options = _CSVOptions("CSVIter", kwargs)
        dtype = as_dtype(options.dtype)

        def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
            return tables.read_csv(name, math.prod(shape), dtype).reshape(-1, *shape)

        data = read(options.data_csv, options.data_shape)
        labelled = options.label_csv != "NULL"
        label = read(options.label_csv, options.label_shape) if labelled else np.zeros(len(data), dtype)
        label = label.reshape(-1) if label.size == len(label) else label
        if len(label) != len(data):
            raise MXNetError(f"{options.data_csv} has {len(data)} rows, but {options.label_csv} has {len(label)}")
        super().__init__(options, data, label, "wrap" if options.round_batch else "pad")


class _MNISTOptions(Options):
    image: str = path("./train-images-idx3-ubyte")
    label: str = path("./train-labels-idx1-ubyte")
    batch_size: int = attr(128, minimum=1)
    shuffle: bool = True
    flat: bool = False
    seed: int = 0
    num_parts: int = 1
    part_index: int = 0


class MNISTIter(_TableIter):
    """Batches from the IDX files `image` and `label`, with pixels divided by 256. An incomplete batch is dropped.

    Images are (1, height, width), or vectors if `flat`. `shuffle` orders them once, by `seed`. Also takes
    `batch_size`, `dtype`, `num_parts` and `part_index`.
    """

    def __init__(self, **kwargs: object) -> None:
        options = _MNISTOptions("MNISTIter", kwargs)
        images, labels = mnist.read_examples(options.image, options.label)
        rows = np.arange(len(images))[share(len(images), options.num_parts, options.part_index)]
        if options.shuffle:
            np.random.default_rng(options.seed % 2**32).shuffle(rows)
        shape = (math.prod(images.shape[1:]),) if options.flat else (1, *images.shape[1:])
        data, dtype = images[rows].reshape(len(rows), *shape) / np.float32(256), as_dtype(options.dtype)
        super().__init__(options, data.astype(dtype, copy=False), labels[rows].astype(dtype), "discard")


class _LibSVMOptions(Options):
    data_libsvm: str = path()
    data_shape: tuple[int, ...] = attr(minimum=1)
    label_libsvm: str = path("NULL")
    label_shape: tuple[int, ...] = attr((1,), minimum=1)
    num_parts: int = 1
    part_index: int = 0


class LibSVMIter(_TableIter):
    """Batches of csr rows from `data_libsvm`, whose indices are below `data_shape[0]`.

    Each line starts with its label. Longer labels are the csr rows of `label_libsvm`, with `label_shape`. Also takes
    `batch_size`, `round_batch`, `dtype`, `num_parts` and `part_index`.
    """

    def __init__(self, **kwargs: object) -> None:
        options = _LibSVMOptions("LibSVMIter", kwargs)
        dtype, has_label_file = as_dtype(options.dtype), options.label_libsvm != "NULL"
        if len(options.data_shape) != 1 or len(options.label_shape) != 1:
            raise MXNetError("LibSVMIter: data_shape and label_shape must each have one dimension")
        if has_label_file == (options.label_shape == (1,)):
            raise MXNetError("LibSVMIter: a label_shape other than (1,) and a label_libsvm need each other")
        numbers, record = libsvm.read_examples(options.data_libsvm, *options.data_shape)
        data, label = from_record(record).astype(dtype), numbers.astype(dtype)
        if has_label_file:
            label = from_record(libsvm.read_examples(options.label_libsvm, *options.label_shape)[1]).astype(dtype)
        if len(label) != len(data):
            raise MXNetError(f"{options.data_libsvm} has {len(data)} rows, but {options.label_libsvm} has {len(label)}")
        part = share(len(data), options.num_parts, options.part_index)
        super().__init__(options, data[part], label[part], "wrap" if options.round_batch else "pad")
