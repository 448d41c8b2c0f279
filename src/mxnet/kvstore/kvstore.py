"""The store of one process."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence

from mxnet._formats.files import PathLike
from mxnet._sparse import kernels
from mxnet._support.coerce import as_list
from mxnet.base import MXNetError
from mxnet.kvstore.base import Compression, Key, Keys, KVStoreBase, Replicas, Values, add_up, copy_to_each
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse._arrays import content_of, holding
from mxnet.optimizer import Optimizer, Updater


class KVStore(KVStoreBase):
    """Holds an array for each key. Keys are all integers or all strings.

    Methods take a key with an array or a list of arrays (one for each context), or a list of keys with a list of those.
    """

    def __init__(self, kind: str = "local") -> None:
        self._kind = kind
        self._values: dict[Key, NDArray] = {}
        self._trained: dict[Key, Sequence[NDArray]] = {}
        """The weights of a module that trains through this store, which can be pulled by name."""
        self._updater: Callable[[Key, NDArray, NDArray], object] | None = None
        self._threshold: float | None = None
        self._residuals: dict[tuple[Key, int], NDArray] = {}

    @property
    def type(self) -> str:
        return self._kind

    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    @staticmethod
    def is_capable(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise ValueError(f"unknown capability {capability!r}")
        return True

    def init(self, key: Keys, value: Values) -> None:
        """Enter new keys, with copies of rank 0's values."""
        keys, replicas = _pair(key, value)
        kinds = {isinstance(name, str) for name in (*keys, *list(self._values)[:1])}
        if len(kinds) > 1:
            raise MXNetError("a kvstore's keys must be all integers or all strings")
        for name in keys:
            if name in self._values:
                raise MXNetError(f"kvstore key {name!r} is already initialized")
        copies = [arrays[0].copy() for arrays in replicas]
        self._broadcast_ranks(keys, copies)
        self._values.update(zip(keys, copies))

    def push(self, key: Keys, value: Values, priority: int = 0) -> None:
        """Add up each key's arrays. The sum replaces the stored value or, given an optimizer, is its gradient."""
        keys, replicas = _pair(key, value)
        stored = [self._stored(name, arrays, to_write=True) for name, arrays in zip(keys, replicas)]
        for name, total, target in zip(keys, self._sums(keys, replicas), stored):
            if self._updater is None:
                total.copyto(target)
            else:
                self._updater(name, total.as_in_context(target.context), target)

    def pull(self, key: Keys, out: Values | None = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy stored values into `out`, skipping sparse arrays if `ignore_sparse`."""
        for name, arrays in zip(*_pair(key, out)):
            targets = [array for array in arrays if array.stype == "default" or not ignore_sparse]
            copy_to_each(self._stored(name, arrays), targets)

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        self.push(key, value)
        self.pull(key, value if out is None else out)

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        self.init(key, value)
        self.pull(key, out)

    def row_sparse_pull(
        self, key: Keys, out: Values | None = None, priority: int = 0, row_ids: Values | None = None
    ) -> None:
        """Copy only the rows `row_ids`, given once or for each array, into row-sparse arrays."""
        keys, replicas = _pair(key, out)
        wanted = [[row_ids]] * len(keys) if isinstance(row_ids, NDArray) else _pair(key, row_ids)[1]
        for name, arrays, rows in zip(keys, replicas, wanted):
            stored = self._stored(name, arrays)
            for array, ids in zip(arrays, list(rows) * len(arrays) if len(rows) == 1 else rows, strict=True):
                if array.stype != "row_sparse":
                    raise MXNetError(f"row_sparse_pull of key {name!r} needs row_sparse arrays, not {array.stype}")
                if not any(array is weight for weight in self._trained.get(name, ())):  # Those keep all their rows.
                    array[:] = holding(kernels.retain(None, content_of(stored), content_of(ids)), array.context)

    def set_gradient_compression(self, compression_params: Compression) -> None:
        """With type "2bit", round what is pushed to zero or to ±`threshold`, and carry the error to the next push."""
        if self._kind.startswith("local") and "device" not in self._kind:
            raise MXNetError(f"kvstore {self._kind!r} does not compress gradients; use 'device'")
        kind, threshold = compression_params.get("type"), float(compression_params.get("threshold", 0.5))
        if kind not in ("2bit", "none") or not threshold > 0:
            raise MXNetError(f"compression needs type '2bit' and a positive threshold, got {compression_params}")
        self._threshold = threshold if kind == "2bit" else None

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._set_updater(Updater(optimizer))

    def _set_updater(self, updater: Callable[[Key, NDArray, NDArray], object]) -> None:
        self._updater = updater

    def save_optimizer_states(self, fname: PathLike, dump_optimizer: bool = False) -> None:
        assert isinstance(self._updater, Updater), "this kvstore has no optimizer"
        self._updater.save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: PathLike) -> None:
        assert isinstance(self._updater, Updater), "this kvstore has no optimizer"
        self._updater.load(fname)

    def _stored(self, key: Key, arrays: Sequence[NDArray], to_write: bool = False) -> NDArray:
        if key not in self._values and (to_write or key not in self._trained):
            raise MXNetError(f"kvstore key {key!r} has not been initialized")
        stored = self._values[key] if key in self._values else self._trained[key][0]
        for array in arrays:
            if array.shape != stored.shape:
                raise MXNetError(f"kvstore key {key!r} has shape {stored.shape}, not {array.shape}")
        return stored

    def _sums(self, keys: Sequence[Key], replicas: Replicas, in_place: bool = False) -> list[NDArray]:
        if self._threshold is not None:
            replicas = [[self._compress((key, i), a) for i, a in enumerate(row)] for key, row in zip(keys, replicas)]
        totals = [arrays[0] if in_place and len(arrays) == 1 else add_up(arrays) for arrays in replicas]
        self._sum_ranks(totals)
        return totals

    def _compress(self, slot: tuple[Key, int], array: NDArray) -> NDArray:
        owed = array + self._residuals.get(slot, 0)
        sent = owed.sign() * (owed.abs() >= self._threshold) * self._threshold
        self._residuals[slot] = owed - sent
        return sent

    def _equalize(self, keys: Sequence[Key], replicas: Replicas) -> None:
        self._broadcast_ranks(keys, [arrays[0] for arrays in replicas])
        for arrays in replicas:
            copy_to_each(arrays[0], arrays)

    def _allreduce(self, keys: Sequence[Key], replicas: Replicas) -> None:
        for total, arrays in zip(self._sums(keys, replicas, in_place=True), replicas):
            copy_to_each(total, arrays)

    # With one rank, these three have nothing to do.

    def _broadcast_ranks(self, keys: Sequence[Key], arrays: Sequence[NDArray]) -> None:
        """Overwrite arrays with rank 0's."""

    def _sum_ranks(self, arrays: Sequence[NDArray]) -> None:
        """Overwrite arrays with their sums over the ranks."""

    def _barrier(self) -> None:
        """Wait for the other ranks."""


def _pair(key: Keys, value: Values | None) -> tuple[list[Key], list[list[NDArray]]]:
    keys, values = as_list(key), as_list(value) if isinstance(key, list | tuple) else [value]
    replicas = [as_list(entry) for entry in values]
    assert len(keys) == len(replicas), f"{len(keys)} keys need as many values, got {len(replicas)}"
    assert all(isinstance(name, str | numbers.Integral) for name in keys), f"keys are integers or strings, got {key}"
    assert all(row and all(isinstance(a, NDArray) for a in row) for row in replicas), "every key needs NDArrays"
    grouped: dict[Key, list[NDArray]] = {}
    for name, arrays in zip(keys, replicas):  # A key that is listed twice has both lists' arrays.
        grouped.setdefault(name, []).extend(arrays)
    return list(grouped), list(grouped.values())
