"""The module of one symbol."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Sequence
from typing import Any

from mxnet import optimizer as optimizers
from mxnet._formats.files import PathLike, together
from mxnet._support.coerce import as_list
from mxnet.context import cpu
from mxnet.initializer import InitDesc
from mxnet.io import DataDesc
from mxnet.kvstore._replicas import ReplicaUpdater, resolve_store
from mxnet.kvstore.base import copy_to_each
from mxnet.module._checkpoint import Params, epoch_path, load_checkpoint, save_checkpoint
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.module.executor_group import DataParallelExecutorGroup, describe
from mxnet.symbol import Symbol


def _half_of_params(half: int) -> property:
    """The weights or the auxiliary states. What is assigned before `bind` is copied in by it."""
    return property(lambda self: self.get_params()[half], lambda self, given: self._unbound_params[half].update(given))


class Module(BaseModule):
    """Runs a symbol on one context, or on several that split each batch in the proportions of `work_load_list`.

    Every argument that is not named as data, a label or a state is a parameter. For prediction, labels need neither
    shapes nor values.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Any = cpu(),  # noqa: B008
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, self._context = symbol, as_list(context)
        assert work_load_list is None or len(work_load_list) == len(self._context), "each context needs a workload"
        self._work_load_list, self._group2ctxs, self._compression_params = (
            work_load_list,
            group2ctxs,
            compression_params,
        )
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names, self._fixed_param_names = list(state_names or ()), list(fixed_param_names or ())
        arguments = symbol.list_arguments()
        for name in (*self._data_names, *self._state_names, *self._fixed_param_names):
            if name not in arguments:
                likely = [other for other in arguments if not other.endswith(("_weight", "_bias", "_gamma", "_beta"))]
                raise ValueError(f"the symbol has no argument {name!r}; those that look like inputs are {likely}")
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._unbound_params: tuple[Params, Params] = {}, {}
        self._exec_group: Any = None
        self._replicas: Any = None
        self._indices: dict[str, int] = {}
        self._grad_req: Any = None
        self._known_labels: list[DataDesc] | None = None
        self._preload_opt_states: str | None = None

    @staticmethod
    def load(prefix: PathLike, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """A module from a checkpoint, still to be bound. Other arguments go to the constructor."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._unbound_params, module.params_initialized = (arg_params, aux_params), True
        module._preload_opt_states = epoch_path(prefix, epoch, "states") if load_optimizer_states else None
        return module

    def save_checkpoint(
        self, prefix: PathLike, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        with together(prefix):
            save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast=remove_amp_cast)
            if save_optimizer_states:
                self.save_optimizer_states(epoch_path(prefix, epoch, "states"))

    data_names = property(lambda self: self._data_names)
    label_names = property(lambda self: self._label_names)
    output_names = property(lambda self: self._output_names)
    data_shapes = property(lambda self: self._group.data_shapes)
    label_shapes = property(lambda self: self._group.label_shapes)
    output_shapes = property(lambda self: self._group.get_output_shapes())

    # Programs written for MXNet reach for these.
    _data_shapes, _label_shapes = data_shapes, label_shapes
    _arg_params, _aux_params = _half_of_params(0), _half_of_params(1)
    _optimizer = property(lambda self: self._replicas and self._replicas.optimizer)
    _updater = property(lambda self: self._replicas and self._replicas.updaters[0])
    _kvstore = property(lambda self: self._replicas and self._replicas.store)

    @property
    def _group(self) -> DataParallelExecutorGroup:
        self._check_bound()
        return self._exec_group

    @property
    def _ready_group(self) -> DataParallelExecutorGroup:
        self._check_ready()
        return self._exec_group

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Allocate for these input shapes. With `shared_module`, use that module's very weights and optimizer."""
        if self._skips(self.binded, force_rebind, "bind"):
            return
        assert for_training or not inputs_need_grad, "input gradients need for_training=True"
        self._check_names(data_shapes, label_shapes)
        if shared_module is not None:
            shared_module._check_ready()
        kept = self.get_params() if self.params_initialized and shared_module is None else None
        names = [name for name in self._param_names if for_training or not name.endswith("label")]
        self._exec_group = DataParallelExecutorGroup(
            self._symbol, self._context, self._work_load_list, data_shapes, label_shapes, names,
            for_training, inputs_need_grad, shared_module._exec_group if shared_module else None, self.logger,
            self._fixed_param_names, grad_req, self._state_names, self._group2ctxs,
        )  # fmt: skip
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        if kept is not None:
            self._exec_group.set_params(*kept, allow_extra=True)
            absent = {*names, *self._aux_names} - {*kept[0], *kept[1]}
            if missing := sorted(name for name in absent if not name.endswith("label")):
                warnings.warn(f"no values were loaded for {missing}, so they are zero", stacklevel=2)
        self.binded, self._unbound_params = True, ({}, {})
        if shared_module is not None:
            self.params_initialized = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)

    def _check_names(self, data_shapes: Any, label_shapes: Any) -> None:
        data, labels = ([desc.name for desc in describe(shapes)] for shapes in (data_shapes, label_shapes))
        if sorted(data) != sorted(self._data_names):
            raise ValueError(f"the data are named {data}, but the module's data_names are {self._data_names}")
        if labels and sorted(labels) != sorted(self._label_names):
            warnings.warn(f"the labels are named {labels}, but label_names is {self._label_names}", stacklevel=3)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Change the input shapes. `forward` does this by itself when a batch needs it."""
        self._check_names(data_shapes, label_shapes)
        self._group.reshape(data_shapes, label_shapes)

    def get_params(self) -> tuple[Params, Params]:
        """Copies of the weights and of the auxiliary states."""
        assert self.params_initialized, "the module has no weights yet; call init_params or set_params first"
        if self._exec_group is None:
            return self._unbound_params
        copies: tuple[Params, Params] = {}, {}
        self._exec_group.get_params(*copies)
        return copies

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy in the weights that are given, and initialize the rest. A given dict must be complete unless allowed."""
        if self._skips(self.params_initialized, force_init, "init_params"):
            return
        group, fresh = self._group, {}
        roles = (arg_params, group.param_names, group.param_arrays), (aux_params, group.aux_names, group.aux_arrays)
        for given, names, arrays in roles:
            missing = {name: replicas for name, replicas in zip(names, arrays) if name not in (given or ())}
            if missing and given is not None and not allow_missing:
                raise RuntimeError(f"no values were given for {list(missing)}; allow_missing=True would permit that")
            fresh.update(missing)
        group.set_params(arg_params or {}, aux_params or {}, allow_extra)
        if initializer is not None:
            attributes = self._symbol.attr_dict()
            for name, replicas in sorted(fresh.items()):
                initializer(InitDesc(name, attributes.get(name)), replicas[0])
                copy_to_each(replicas[0], replicas)
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """An optimizer given by name divides gradients by the batch size of all ranks together, unless told not to."""
        group = self._ready_group
        if self._skips(self.optimizer_initialized, force_init, "init_optimizer"):
            return
        store = resolve_store(kvstore, len(self._context), self._compression_params)
        scale = 1 / (group.batch_size * (1 if store is None else store.num_workers))
        names: dict[Any, str] = dict(enumerate(group.param_names))
        if isinstance(optimizer, str):
            options = {"rescale_grad": scale, **dict(optimizer_params)}
            optimizer = optimizers.create(optimizer, sym=self._symbol, param_idx2name=names, **options)
        else:
            assert isinstance(optimizer, optimizers.Optimizer), f"{optimizer!r} is neither a name nor an Optimizer"
            if optimizer.rescale_grad != scale:
                message = f"the optimizer's rescale_grad is {optimizer.rescale_grad}, but {scale} would give averages"
                warnings.warn(message, stacklevel=2)
            optimizer.idx2name = optimizer.idx2name or names
        if store is not None:
            store._equalize(group.param_names + group.aux_names, group.param_arrays + group.aux_arrays)
        self._replicas = ReplicaUpdater(optimizer, store, len(self._context))
        self._indices = {name: index for index, name in names.items()}
        self.optimizer_initialized = True
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer and states."""
        shared_module._check_optimizer()
        self._replicas, self._indices, self.optimizer_initialized = (
            shared_module._replicas,
            shared_module._indices,
            True,
        )

    def _check_optimizer(self) -> None:
        assert self.optimizer_initialized, "the module has no optimizer yet; call init_optimizer first"

    def save_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        self._updater.save(fname)

    def load_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        self._replicas.load(fname)
        for updater in self._replicas.updaters:  # MXNet keys states by name when it trains on several devices.
            updater.states = {self._indices.get(key, key): state for key, state in updater.states.items()}

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch of any shape, or a list with a batch for each context."""
        group = self._ready_group
        if not isinstance(data_batch, list):
            if len(data_batch.data) != len(group.data_shapes):
                raise ValueError(
                    f"the module takes {self._data_names}, but the batch has {len(data_batch.data)} arrays"
                )
            resized = any(array.shape != desc.shape for array, desc in zip(data_batch.data, group.data_shapes))
            if resized or (self._known_labels and not group.label_shapes and getattr(data_batch, "label", None)):
                self._fit_to(data_batch)
        group.forward(data_batch, is_train)

    def _fit_to(self, batch: Any) -> None:
        def resized(descs: Any, arrays: Any) -> list[DataDesc]:
            return [DataDesc(d.name, array.shape, d.dtype, d.layout) for d, array in zip(descs or (), arrays or ())]

        # A batch without labels must not make the module forget that it takes them.
        self._known_labels = self.label_shapes or self._known_labels
        labels = resized(getattr(batch, "provide_label", None) or self._known_labels, getattr(batch, "label", None))
        self._exec_group.reshape(resized(self.data_shapes, batch.data), labels)

    def backward(self, out_grads: Any = None) -> None:
        """Compute gradients. Outputs that are not loss layers need `out_grads`."""
        self._ready_group.backward(out_grads)

    def update(self) -> None:
        """Take one optimizer step with the gradients of the last `backward`."""
        group = self._ready_group
        self._check_optimizer()
        names = [name for name in self._indices if group.grad_req.get(name, "null") != "null"]
        grads = [group._grads[name] for name in names]
        if self._replicas.store is not None:
            self._replicas.store._allreduce(names, grads)
        self._replicas.update([self._indices[name] for name in names], grads, [group._weights[name] for name in names])

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs, which the next `forward` overwrites; unmerged, a list for each with its part on each context."""
        return self._ready_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._ready_group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._ready_group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Set the arguments in `state_names` to arrays, or fill them with one value."""
        self._ready_group.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._group.install_monitor(mon)
