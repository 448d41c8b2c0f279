"""The two ways of storing only part of an array.

Both are values at sorted, distinct keys. A key numbers a whole row of a `Rows`, and one element of a `Compressed`, so
most work is written once for both. Forms may share their indices, which nothing changes, but never their values.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from mxnet.base import MXNetError, require
from regluon.dtypes import is_half
from regluon.primitives.sorting import stable_order

INDEX = np.dtype(np.int64)


class Form:
    """An array that is zero except at its keys."""

    stype: ClassVar[str]
    shape: tuple[int, ...]
    values: np.ndarray
    keys: np.ndarray

    @classmethod
    def from_keys(cls, shape: tuple[int, ...], keys: np.ndarray, values: np.ndarray) -> Form:
        raise NotImplementedError

    @staticmethod
    def cells(dense: np.ndarray) -> np.ndarray:
        """A view of a dense array that keys can index."""
        raise NotImplementedError

    def with_values(self, values: np.ndarray) -> Form:
        """Other values at the same keys."""
        raise NotImplementedError

    def index_arrays(self) -> tuple[np.ndarray, ...]:
        """In the order in which files hold them."""
        raise NotImplementedError

    def damage(self) -> str | None:
        """What is wrong with indices that came from outside, other than their order."""
        raise NotImplementedError

    def is_ordered(self) -> bool:
        return bool((self.keys[1:] > self.keys[:-1]).all())

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @classmethod
    def zeros(cls, shape: tuple[int, ...], dtype: DTypeLike) -> Form:
        return cls.from_keys(shape, np.empty(0, INDEX), cls.cells(np.empty((0, *shape[1:]), dtype)))

    def dense(self) -> np.ndarray:
        """A new array."""
        try:
            result = np.zeros(self.shape, self.dtype)
        except (MemoryError, ValueError):
            raise MXNetError(f"a {self.stype} array of shape {self.shape} is too large to be made dense") from None
        self.cells(result)[self.keys] = self.values
        return result

    def at(self, keys: np.ndarray) -> np.ndarray:
        """A copy of the values at any keys that are in range."""
        if not len(self.keys):
            return np.zeros((len(keys), *self.values.shape[1:]), self.dtype)
        places = np.searchsorted(self.keys, keys)
        result = self.values.take(places, 0, mode="clip")
        result[self.keys.take(places, mode="clip") != keys] = 0
        return result


class Rows(Form):
    """row_sparse: some of the slices along the first axis."""

    stype = "row_sparse"

    def __init__(self, shape: tuple[int, ...], keys: np.ndarray, values: np.ndarray) -> None:
        self.shape, self.keys, self.values = shape, keys, values

    @classmethod
    def from_keys(cls, shape: tuple[int, ...], keys: np.ndarray, values: np.ndarray) -> Rows:
        return cls(shape, keys, values)

    @staticmethod
    def cells(dense: np.ndarray) -> np.ndarray:
        return dense

    def with_values(self, values: np.ndarray) -> Rows:
        return Rows(self.shape, self.keys, values)

    def index_arrays(self) -> tuple[np.ndarray, ...]:
        return (self.keys,)

    def damage(self) -> str | None:
        if self.keys.ndim != 1 or self.values.shape != (len(self.keys), *self.shape[1:]):
            return f"data of shape {self.values.shape} does not fit indices of shape {self.keys.shape}"
        return _outside(self.keys, self.shape[0])

    @property
    def is_full(self) -> bool:
        """Whether every row is stored, as it usually is for a weight."""
        return len(self.keys) == self.shape[0]

    def at(self, keys: np.ndarray) -> np.ndarray:
        return self.values.take(keys, 0) if self.is_full else super().at(keys)

    def overwritten(self, keys: np.ndarray, rows: np.ndarray) -> Rows:
        """With new rows at sorted keys. This form itself is changed, unless it lacks some of them."""
        places = keys if self.is_full else np.searchsorted(self.keys, keys)
        if self.is_full or np.array_equal(self.keys[places[places < len(self.keys)]], keys):
            self.values[places] = rows
            return self
        union = distinct(np.concatenate([self.keys, keys]))
        return Rows(self.shape, union, self.at(union)).overwritten(keys, rows)


class Compressed(Form):
    """csr: a matrix whose row `i` has the values and columns from `starts[i]` up to `starts[i + 1]`."""

    stype = "csr"

    def __init__(self, shape: tuple[int, ...], starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> None:
        self.shape, self.starts, self.columns, self.values = shape, starts, columns, values

    @classmethod
    def from_keys(cls, shape: tuple[int, ...], keys: np.ndarray, values: np.ndarray) -> Compressed:
        rows, columns = np.divmod(keys, max(shape[1], 1))
        return cls(shape, starts_of(np.bincount(rows, minlength=shape[0])), columns, values)

    @staticmethod
    def cells(dense: np.ndarray) -> np.ndarray:
        return dense.reshape(-1)

    def with_values(self, values: np.ndarray) -> Compressed:
        return Compressed(self.shape, self.starts, self.columns, values)

    def index_arrays(self) -> tuple[np.ndarray, ...]:
        return self.starts, self.columns

    def damage(self) -> str | None:
        starts = self.starts
        if self.columns.ndim != 1 or self.values.shape != self.columns.shape:
            return f"data of shape {self.values.shape} does not fit indices of shape {self.columns.shape}"
        if starts.shape != (self.shape[0] + 1,):
            return f"indptr must have shape {(self.shape[0] + 1,)}, not {starts.shape}"
        if starts[0] != 0 or starts[-1] != len(self.columns) or (starts[1:] < starts[:-1]).any():
            return f"indptr must rise from 0 to the number of values, {len(self.columns)}"
        return _outside(self.columns, self.shape[1])

    @property
    def rows(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(self.shape[0], dtype=INDEX), np.diff(self.starts))

    @cached_property
    def keys(self) -> np.ndarray:  # type: ignore[override]
        return self.rows * self.shape[1] + self.columns

    def take(self, rows: np.ndarray) -> Compressed:
        """A matrix of these rows, which are in range."""
        firsts = self.starts[rows]
        lengths = self.starts[rows + 1] - firsts
        starts = starts_of(lengths)
        places = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
        return Compressed((len(rows), self.shape[1]), starts, self.columns[places], self.values[places])

    def scipy(self, dtype: DTypeLike | None = None) -> Any:
        """A SciPy matrix, which may share this one's memory."""
        parts = np.asarray(self.values, dtype), self.columns, self.starts
        return require("scipy.sparse", extra="scipy").csr_matrix(parts, shape=self.shape)


Content = np.ndarray | Form
"""What an array of any storage type holds."""

KINDS: dict[str, type[Form]] = {Rows.stype: Rows, Compressed.stype: Compressed}


def _outside(indices: np.ndarray, limit: int) -> str | None:
    wrong = indices[(indices < 0) | (indices >= limit)]
    return f"the index {wrong[0]} is outside [0, {limit})" if wrong.size else None


def starts_of(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([np.zeros(1, INDEX), np.cumsum(lengths, dtype=INDEX)])


def kind_for(stype: str, shape: tuple[int, ...]) -> type[Form]:
    """The form of a storage type, if it can have this shape."""
    if stype not in KINDS:
        raise ValueError(f"a sparse storage type is 'csr' or 'row_sparse', not {stype!r}")
    if not shape or min(shape) < 0 or (stype == "csr" and (len(shape) != 2 or shape[0] * shape[1] >= 2**63)):
        raise ValueError(f"a {stype} array cannot have the shape {shape}")
    return KINDS[stype]


def dense(content: Content) -> np.ndarray:
    """All the values, to be read only, since they may be the content's own."""
    if isinstance(content, Form):
        return content.values if isinstance(content, Rows) and content.is_full else content.dense()
    return content


def converted(content: Content, stype: str, dtype: np.dtype | None = None) -> Any:
    """A copy in a storage type. Zeros are dropped where the type changes."""
    dtype = dtype or content.dtype
    if stype == "default":
        return content.dense().astype(dtype, copy=False) if isinstance(content, Form) else content.astype(dtype)
    kind = kind_for(stype, content.shape)
    if isinstance(content, kind):
        return content.with_values(content.values.astype(dtype))
    cells = kind.cells(dense(content))
    keys = np.flatnonzero((cells != 0).any(axis=tuple(range(1, cells.ndim)))).astype(INDEX, copy=False)
    return kind.from_keys(content.shape, keys, cells[keys].astype(dtype, copy=False))


def sample(content: Content, kind: type[Form], keys: np.ndarray) -> np.ndarray:
    """A copy of what any content has at keys of the given kind."""
    return content.at(keys) if isinstance(content, kind) else _cells_at(kind.cells(dense(content)), keys)


def _cells_at(cells: np.ndarray, keys: np.ndarray) -> np.ndarray:
    return cells.take(keys, 0) if cells.flags.c_contiguous else cells[keys]  # `take` would copy all the cells first.


def padded(array: np.ndarray) -> np.ndarray:
    """With its last entry repeated, up to one of four lengths in each doubling.

    The number of stored values differs from batch to batch, and a graph is planned anew for each length that it meets.
    """
    step = max(1 << max(len(array).bit_length() - 3, 0), 16)
    return np.concatenate([array, array[-1:].repeat(-len(array) % step, 0)])


def _run_starts(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    is_first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
    return np.flatnonzero(is_first)


def distinct(keys: np.ndarray) -> np.ndarray:
    """As NumPy's `unique`, which is many times slower."""
    keys = np.sort(keys)
    return keys[_run_starts(keys)]


def grouped(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys in order; the positions that sort the keys; and where each one's start among those, and end."""
    order = stable_order(keys)
    firsts = _run_starts(keys := keys.take(order))
    return keys.take(firsts), order, np.append(firsts, len(keys))


def sum_by_key(keys: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in order, and the sum of the values of each."""
    keys, order, starts = grouped(keys)
    totals, lengths = values.take(order.take(starts[:-1]), 0), np.diff(starts)
    if (repeated := lengths > 1).any():  # Most keys come once, and reduceat is slow for each run that it is given.
        wide = np.float32 if is_half(values.dtype) else values.dtype
        runs = values.take(order[np.repeat(repeated, lengths)], 0)
        totals[repeated] = np.add.reduceat(runs, starts_of(lengths[repeated])[:-1], axis=0, dtype=wide)
    return keys, totals


def add_up(forms: Sequence[Form]) -> Form:
    """The sum of forms of one kind and shape. Their keys may repeat, and come in any order."""
    keys, values = np.concatenate([form.keys for form in forms]), np.concatenate([form.values for form in forms])
    return forms[0].from_keys(forms[0].shape, *sum_by_key(keys, values))
