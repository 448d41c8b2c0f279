"""Key-value stores, which add up arrays over contexts and over processes."""

from __future__ import annotations

from mxnet.base import MXNetError
from mxnet.kvstore.base import KVStoreBase, TestStore
from mxnet.kvstore.distributed import DistributedStore
from mxnet.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "TestStore", "create"]


def create(name: str = "local") -> KVStoreBase:
    """A new store: "local" or "device" for one process, "dist_sync" or "horovod" for MPI ranks, or one registered."""
    if not isinstance(name, str):
        raise TypeError(f"a store's name is a string, not {name!r}")
    kind = name.lower()
    if kind in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    if "dist" in kind and "async" in kind:
        raise MXNetError(f"kvstore {name!r} is not supported, since there are no parameter servers; use 'dist_sync'")
    if "dist" in kind or kind == "horovod":
        return DistributedStore(kind)
    if any(word in kind for word in ("local", "device", "nccl", "none")):
        return KVStore(kind)
    raise MXNetError(f"no kvstore is named {name!r}; there are: local, device, dist_sync, horovod")
