"""Data sets: sequences of examples, and views that select or transform them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from mxnet._formats import files
from mxnet.gluon.data.sampler import Examples, FilterSampler, Sampler
from mxnet.io.numbered_records import NumberedRecords
from mxnet.ndarray import NDArray

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """The base of data sets. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> object:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def sample(self, sampler: Sampler) -> Dataset:
        """The examples that one pass over `sampler` picks."""
        if not isinstance(sampler, Sampler):
            raise TypeError(f"sample needs a Sampler, not {type(sampler).__name__}")
        return _SampledDataset(self, sampler)

    def filter(self, fn: Callable[..., object]) -> Dataset:
        """The examples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        """At most the first `count` examples; all of them for None."""
        return _SampledDataset(self, range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` consecutive parts. If they cannot be equal, the first ones are longer by one."""
        assert 0 <= index < num_shards, f"there is no shard {index} among {num_shards}"
        size, longer = divmod(len(self), num_shards)
        return _SampledDataset(self, range(*(size * i + min(i, longer) for i in (index, index + 1))))

    def transform(self, fn: Callable[..., object], lazy: bool = True) -> Dataset:
        """The results of `fn`, which gets a tuple unpacked. Unless `lazy`, they are computed once, now."""
        view = _LazyTransformDataset(self, fn)
        return view if lazy else SimpleDataset([view[index] for index in range(len(view))])

    def transform_first(self, fn: Callable[..., object], lazy: bool = True) -> Dataset:
        """`transform` only the first member of each example, leaving its label as it is."""
        return self.transform(_TransformFirstClosure(fn), lazy)


class _TransformFirstClosure:
    def __init__(self, fn: Callable[..., object]) -> None:
        self._fn = fn

    def __call__(self, first: object, *rest: object) -> object:
        return (self._fn(first), *rest) if rest else self._fn(first)


class SimpleDataset(Dataset):
    """Any sequence, as a data set."""

    def __init__(self, data: Examples) -> None:
        self._data = data

    def __getitem__(self, idx: int) -> object:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _SampledDataset(Dataset):
    def __init__(self, dataset: Examples, sampler: Iterable[int]) -> None:
        self._dataset, self._indices = dataset, sampler if isinstance(sampler, range) else list(iter(sampler))

    def __getitem__(self, idx: int) -> object:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class _LazyTransformDataset(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., object]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, idx: int) -> object:
        example = self._data[idx]
        return self._fn(*example) if isinstance(example, tuple) else self._fn(example)


class ArrayDataset(Dataset):
    """Sequences of one length side by side: an example is a tuple with a member from each, if there are several."""

    def __init__(self, *args: Examples) -> None:
        lengths = [len(column) for column in args]
        assert len(set(lengths)) == 1, f"ArrayDataset needs one or more arrays of one length, not of lengths {lengths}"
        self._length = lengths[0]
        # Indexing a vector NDArray gives shape (1,), where a scalar is wanted.
        self._data = [each.asnumpy() if isinstance(each, NDArray) and each.ndim == 1 else each for each in args]

    def __getitem__(self, idx: int) -> object:
        example = tuple(column[idx] for column in self._data)
        return example if len(example) > 1 else example[0]

    def __len__(self) -> int:
        return self._length


class _DownloadedDataset(Dataset):
    """(data, label) pairs, which a subclass's `_get_data` reads from files under `root` into `_data` and `_label`."""

    _data: Examples
    _label: Examples

    def __init__(self, root: files.PathLike, transform: Callable[..., object] | None) -> None:
        self._root, self._transform = os.path.expanduser(files.path_name(root)), transform
        os.makedirs(self._root, exist_ok=True)
        self._get_data()

    def __getitem__(self, idx: int) -> object:
        example = self._data[idx], self._label[idx]
        return example if self._transform is None else self._transform(*example)

    def __len__(self) -> int:
        return len(self._label)

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data")


class RecordFileDataset(Dataset):
    """The records of a RecordIO file, as bytes: those in the .idx file beside it or, without one, all of them."""

    def __init__(self, filename: files.PathLike) -> None:
        self.filename = files.path_name(filename)
        self.idx_file = os.path.splitext(self.filename)[0] + ".idx"
        self._record = NumberedRecords(self.idx_file if os.path.exists(self.idx_file) else None, filename)

    def __getitem__(self, idx: int) -> Any:
        return self._record.read_idx(self._record.keys[idx])

    def __len__(self) -> int:
        return len(self._record.keys)
