"""What a store must offer to serve `Trainer` and `Module`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar

from mxnet._formats.files import PathLike
from mxnet._support.coerce import as_list
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer
from mxnet.registry import Class, enter

Key = int | str
Keys = Key | Sequence[Key]
Values = NDArray | Sequence[NDArray | Sequence[NDArray]]
Replicas = Sequence[Sequence[NDArray]]
"""For each key, its array on each context."""
Compression = Mapping[str, str | float]


def add_up(arrays: Sequence[NDArray]) -> NDArray:
    """The sum, as a new array on the first one's context."""
    total = arrays[0].copy()
    for array in arrays[1:]:
        total += array.as_in_context(total.context)
    return total


def copy_to_each(source: NDArray, targets: Sequence[NDArray]) -> None:
    for target in targets:
        if target is not source:
            source.copyto(target)


class KVStoreBase:
    """Subclass and `register` this to train over a transport of your own. Priorities are only hints."""

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, Callable[[], KVStoreBase]]] = {}

    @staticmethod
    def register(klass: Class) -> Class:
        """Let `create` find a class by its name, in any case."""
        return enter(KVStoreBase.kv_registry, klass, "kvstore")

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        """Copy rank 0's `value` into `out` on every rank."""
        raise NotImplementedError

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        """Write the sum of `value` over all contexts and ranks into `out`, or else back into `value`."""
        raise NotImplementedError

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether the store has a feature. The only one is `OPTIMIZER`: updating the values that it holds."""
        raise NotImplementedError

    def set_optimizer(self, optimizer: Optimizer) -> None:
        raise NotImplementedError

    def set_gradient_compression(self, compression_params: Compression) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not compress gradients")

    def save_optimizer_states(self, fname: PathLike, dump_optimizer: bool = False) -> None:
        raise NotImplementedError

    def load_optimizer_states(self, fname: PathLike) -> None:
        raise NotImplementedError

    @property
    def type(self) -> str:
        raise NotImplementedError

    @property
    def rank(self) -> int:
        raise NotImplementedError

    @property
    def num_workers(self) -> int:
        raise NotImplementedError

    def _equalize(self, keys: Sequence[Key], replicas: Replicas) -> None:
        """Give every replica the values of rank 0's first."""
        for key, arrays in zip(keys, replicas):
            self.broadcast(key, arrays[0], list(arrays))

    def _allreduce(self, keys: Sequence[Key], replicas: Replicas) -> None:
        """Give every replica the sum of all."""
        for place, (key, arrays) in enumerate(zip(keys, replicas)):
            self.pushpull(key, list(arrays), priority=-place)


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The least that a store can be: one process, and no memory."""

    type, rank, num_workers = "teststore", 0, 1

    def broadcast(self, key: Keys, value: Values, out: Values, priority: int = 0) -> None:
        copy_to_each(as_list(value)[0], as_list(out))

    def pushpull(self, key: Keys, value: Values, out: Values | None = None, priority: int = 0) -> None:
        copy_to_each(add_up(as_list(value)), as_list(value if out is None else out))

    @staticmethod
    def is_capable(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise ValueError(f"unknown capability {capability!r}")
        return False
