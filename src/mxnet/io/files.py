"""Iterators over CSV and MNIST files, which are read whole."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._formats import mnist, tables
from mxnet._ops.attributes import attr
from mxnet.base import MXNetError, as_dtype
from mxnet.io.epochs import EpochCursor, share
from mxnet.io.options import Options, path
from mxnet.io.protocol import BatchSource, DataBatch, DataDesc


class MXDataIter(BatchSource):
    """The base of the iterators that read files. A batch has one data array and one label array."""

    def __init__(self, options: Options, data: tuple[Sequence[int], Any], label: tuple[Sequence[int], Any]) -> None:
        """`data` and `label` are the shape and dtype of one example. A single label has no axis of its own."""
        super().__init__(options.batch_size)
        self._label_shape = (self.batch_size, *(() if tuple(label[0]) == (1,) else label[0]))
        self.provide_data = [DataDesc(options.data_name, (self.batch_size, *data[0]), np.dtype(data[1]).type)]
        self.provide_label = [DataDesc(options.label_name, self._label_shape, np.dtype(label[1]).type)]

    def _batch(self, data: np.ndarray, label: np.ndarray, pad: int, index: np.ndarray) -> DataBatch:
        arrays = [nd.NDArray(data)], [nd.NDArray(label.reshape(self._label_shape))]
        return DataBatch(*arrays, pad, index.astype(np.uint64))

    def getdata(self) -> nd.NDArray:
        return self.current_batch.data[0]

    def getlabel(self) -> nd.NDArray:
        return self.current_batch.label[0]


class _TableIter(MXDataIter):
    def __init__(self, options: Options, data: np.ndarray, label: np.ndarray, last_batch: str) -> None:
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
        return self._batch(self._data[rows], self._label[rows], pad, rows)


class _CSVOptions(Options):
    data_csv: str = path()
    data_shape: tuple[int, ...] = attr(minimum=1)
    label_csv: str = path("NULL")
    label_shape: tuple[int, ...] = attr((1,), minimum=1)


class CSVIter(_TableIter):
    """Batches from `data_csv`, whose rows are reshaped to `data_shape`, and likewise `label_csv` and `label_shape`.

    Without a label file the labels are zeros. Also takes `batch_size`, `round_batch` and `dtype`.
    """

    def __init__(self, **kwargs: Any) -> None:
        options = _CSVOptions("CSVIter", kwargs)
        dtype = as_dtype(options.dtype)

        def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
            return tables.read_csv(name, math.prod(shape), dtype).reshape(-1, *shape)

        data = read(options.data_csv, options.data_shape)
        labelled = options.label_csv != "NULL"
        label = read(options.label_csv, options.label_shape) if labelled else np.zeros(len(data), dtype)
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

    def __init__(self, **kwargs: Any) -> None:
        options = _MNISTOptions("MNISTIter", kwargs)
        images, labels = mnist.read_examples(options.image, options.label)
        rows = np.arange(len(images))[share(len(images), options.num_parts, options.part_index)]
        if options.shuffle:
            np.random.default_rng(options.seed % 2**32).shuffle(rows)
        shape = (math.prod(images.shape[1:]),) if options.flat else (1, *images.shape[1:])
        data, dtype = images[rows].reshape(len(rows), *shape) / np.float32(256), as_dtype(options.dtype)
        super().__init__(options, data.astype(dtype, copy=False), labels[rows].astype(dtype), "discard")


class LibSVMIter(MXDataIter):
    """Not supported, since its batches are sparse arrays."""

    def __init__(self, **kwargs: Any) -> None:
        raise MXNetError("LibSVMIter is not supported; pass dense arrays to NDArrayIter, or use CSVIter")
