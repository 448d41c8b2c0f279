"""The private attributes of MXNet's Module that programs read and write, as views of a module's own state."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mxnet._checkpoint import Params
from mxnet.context import Context
from mxnet.kvstore import KVStoreBase
from mxnet.kvstore._replicas import ReplicaUpdater
from mxnet.module._types import InputShapes
from mxnet.module.base_module import BaseModule
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater


class _BoundParams(dict[str, NDArray]):
    """A bound module's own weights, on its first context. An array that is put here is copied into them."""

    def __init__(self, group: DataParallelExecutorGroup, names: Sequence[str]) -> None:
        super().__init__({name: group._weights[name][0] for name in names})
        self._group = group

    def __setitem__(self, name: str, array: NDArray) -> None:
        self._group.set_params({name: array}, {}, allow_extra=True)

    def update(self, *given: Any, **named: NDArray) -> None:
        self._group.set_params(dict(*given, **named), {}, allow_extra=True)

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)


def _half_of_params(half: int) -> property:
    """The weights or the auxiliary states themselves. What is assigned before `bind` is copied in by it."""

    def read(module: PrivateNames) -> Params:
        if (group := module._exec_group) is None:
            return module._unbound_params[half]
        return _BoundParams(group, (group.param_names, group.aux_names)[half])

    return property(read, lambda module, given: read(module).update(given or {}))


class PrivateNames(BaseModule):
    """The part of `Module` that only subclasses and other programs' code need."""

    _context: list[Context]
    _unbound_params: tuple[Params, Params]
    _indices: dict[str, int]
    _exec_group: Any = None
    _replicas: Any = None
    _data_shapes: InputShapes = None
    _label_shapes: InputShapes = None

    _params_dirty = False
    """Never true here, since `_arg_params` and `_aux_params` are not copies."""
    _update_on_kvstore = False
    """True only where a subclass has given the optimizer to the store, which then takes the steps."""
    _arg_params, _aux_params = _half_of_params(0), _half_of_params(1)

    @property
    def _optimizer(self) -> Optimizer | None:
        return self._replicas and self._replicas.optimizer

    @_optimizer.setter
    def _optimizer(self, optimizer: Optimizer | None) -> None:
        if optimizer is None:
            self._replicas = None
        elif self._replicas is None:
            self._replicas = ReplicaUpdater(optimizer, None, len(self._context))
            self._indices = {name: index for index, name in enumerate(self._exec_group.param_names)}
        else:
            self._replicas.optimizer = optimizer

    @property
    def _kvstore(self) -> KVStoreBase | None:
        return self._replicas and self._replicas.store

    @_kvstore.setter
    def _kvstore(self, store: KVStoreBase | None) -> None:
        if self._replicas or store:
            self._replicas.spread(store, len(self._context))

    @property
    def _updater(self) -> Updater | None:
        return self._replicas and self._replicas.updaters[0]

    @_updater.setter
    def _updater(self, updater: Updater | None) -> None:
        if updater is not None:
            self._optimizer = updater.optimizer
            self._replicas.updaters[0] = updater
            self._replicas.spread(self._kvstore, len(self._context))

    def _sync_params_from_devices(self) -> None:
        """Give every context the mean of the weights and the auxiliary states."""
        self._exec_group.set_params(*self.get_params())
