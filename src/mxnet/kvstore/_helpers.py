"""The steps of data-parallel training as functions, which copies of MXNet's Module import from `mxnet.model`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from mxnet.kvstore import KVStore, KVStoreBase, create
from mxnet.kvstore._replicas import StoreLike, resolve_store
from mxnet.kvstore.base import Replicas
from mxnet.ndarray import NDArray

Gradients = Sequence[Sequence[NDArray | None]]
"""As `Replicas`, with None for a weight that is not trained."""


def _create_kvstore(kvstore: StoreLike, num_device: int, arg_params: object) -> tuple[KVStoreBase | None, bool]:
    """The store, if one is needed, and whether it can take the optimizer's steps."""
    store = resolve_store(kvstore, num_device, None)
    return store, store is not None and store.is_capable(KVStoreBase.OPTIMIZER)


def _create_sparse_kvstore(kvstore: str | KVStoreBase) -> tuple[KVStoreBase, bool]:
    return create(kvstore) if isinstance(kvstore, str) else kvstore, True


def _initialize_kvstore(
    kvstore: KVStoreBase,
    param_arrays: Replicas,
    arg_params: Mapping[str, NDArray],
    param_names: Sequence[str],
    update_on_kvstore: bool,
) -> None:
    """Enter the weights under their names, and give every replica rank 0's."""
    for name, replicas in zip(param_names, param_arrays):
        kvstore.broadcast(name, arg_params[name], list(replicas))


def _trained(grad_arrays: Gradients) -> Iterator[tuple[int, list[NDArray]]]:
    for index, replicas in enumerate(grad_arrays):
        if grads := [grad for grad in replicas if grad is not None]:
            yield index, grads


def _update_params_on_kvstore(
    param_arrays: Replicas, grad_arrays: Gradients, kvstore: KVStore, param_names: Sequence[str]
) -> None:
    """Have a store that holds an optimizer take a step."""
    for index, grads in _trained(grad_arrays):
        kvstore.push(param_names[index], grads)
        kvstore.pull(param_names[index], list(param_arrays[index]), ignore_sparse=False)


_update_params_on_kvstore_nccl = _update_params_on_kvstore


def _update_params(
    param_arrays: Replicas,
    grad_arrays: Gradients,
    updater: Callable[[list[int], list[NDArray], list[NDArray]], None],
    num_device: int,
    kvstore: KVStoreBase | None = None,
    param_names: Sequence[str] | None = None,
) -> None:
    """Add up the gradients if there is a store, and step each replica under the index `weight * num_device + place`."""
    grads = dict(_trained(grad_arrays))
    if kvstore is not None:
        kvstore._allreduce([param_names[index] if param_names else index for index in grads], list(grads.values()))
    for place in range(num_device):
        indices = [index * num_device + place for index in grads]
        updater(indices, [grads[index][place] for index in grads], [param_arrays[index][place] for index in grads])
