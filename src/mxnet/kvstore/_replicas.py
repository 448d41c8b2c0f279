"""Data-parallel updates, as both `Trainer` and `Module` make them."""

from __future__ import annotations

from collections.abc import Sequence

from mxnet._formats.files import PathLike
from mxnet.kvstore import KVStore, KVStoreBase, create
from mxnet.kvstore.base import Compression, Key, Replicas, copy_to_each
from mxnet.optimizer import Optimizer, Updater

StoreLike = str | KVStoreBase | None


def resolve_store(kvstore: StoreLike, contexts: int, compression: Compression | None) -> KVStoreBase | None:
    """The store that a `kvstore` argument asks for, or None where one would have nothing to add up."""
    store = create(kvstore) if isinstance(kvstore, str) else kvstore
    if store is not None and not isinstance(store, KVStoreBase):
        raise TypeError(f"kvstore is a name, a store or None, not {kvstore!r}")
    if isinstance(kvstore, str) and type(store) is KVStore and contexts == 1:
        return None
    if store is not None and compression:
        store.set_gradient_compression(compression)
    return store


class ReplicaUpdater:
    """Steps weights that have a replica on each context.

    With a store, all replicas have the same gradient, so the first takes the step and the others copy it. Without one,
    each takes its own.
    """

    def __init__(self, optimizer: Optimizer, store: KVStoreBase | None, contexts: int) -> None:
        self.updaters = [Updater(optimizer)]
        self.updaters[0]._counter = 0
        self.spread(store, contexts)

    def spread(self, store: KVStoreBase | None, contexts: int) -> None:
        """Go on with so many replicas, from the first one's states."""
        first = self.updaters[0]
        first.states_synced = {}
        self.store = store
        self.updaters = [first, *map(first._replica, range(1, contexts if store is None else 1))]

    @property
    def optimizer(self) -> Optimizer:
        return self.updaters[0].optimizer

    @optimizer.setter
    def optimizer(self, optimizer: Optimizer) -> None:
        for updater in self.updaters:
            updater.optimizer = optimizer

    def update(self, keys: Sequence[Key], grads: Replicas, weights: Replicas) -> None:
        for place, updater in enumerate(self.updaters):
            updater(keys, [arrays[place] for arrays in grads], [arrays[place] for arrays in weights])
        if self.store is not None:
            for arrays in weights:
                copy_to_each(arrays[0], arrays)

    def load(self, path: PathLike) -> None:
        for updater in self.updaters:
            updater.load(path)
        self.optimizer = self.updaters[0].optimizer
