"""The module of one symbol."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from mxnet import optimizer as optimizers
from mxnet._checkpoint import Params, epoch_path, load_checkpoint
from mxnet._formats.checkpoints import save_graph
from mxnet._formats.files import PathLike, together
from mxnet._support.coerce import as_list
from mxnet.base import MXNetError
from mxnet.context import cpu
from mxnet.executor.binding import Requests
from mxnet.initializer import Filler, InitDesc, _rule_for_name
from mxnet.io import DataDesc
from mxnet.kvstore import KVStore
from mxnet.kvstore._helpers import _update_params_on_kvstore
from mxnet.kvstore._replicas import ReplicaUpdater, StoreLike, resolve_store
from mxnet.kvstore.base import Compression, Values, copy_to_each
from mxnet.metric.base import EvalMetric
from mxnet.module._inputs import _check_input_names, _parse_data_desc
from mxnet.module._private_names import PrivateNames
from mxnet.module._types import Batch, Contexts, InputShapes, Logger, Options, Placements
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.monitor import Monitor
from mxnet.optimizer import Optimizer
from mxnet.optimizer._base import Index, State
from mxnet.symbol import Symbol


class Module(PrivateNames):
    """Runs a symbol on one context, or on several that split each batch in the proportions of `work_load_list`.

    Every argument that is not named as data, a label or a state is a parameter. For prediction, labels need neither
    shapes nor values.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Logger = logging,
        context: Contexts = cpu(),  # noqa: B008
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Placements = None,
        compression_params: Compression | None = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, self._context = symbol, as_list(context)
        assert self._context, "context is an empty list; pass at least one context, such as mx.cpu()"
        assert work_load_list is None or len(work_load_list) == len(self._context), "each context needs a workload"
        self._work_load_list, self._group2ctxs = work_load_list or [1] * len(self._context), group2ctxs
        self._compression_params = compression_params
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names, self._fixed_param_names = list(state_names or ()), list(fixed_param_names or ())
        _check_input_names(symbol, self._data_names + self._state_names + self._fixed_param_names, "input", True)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in symbol.list_arguments() if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._unbound_params = {}, {}
        self._unloaded: dict[str, Hashable] = {}
        """The weights for which a load had no values, and their revisions since they were given default ones."""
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
        weights_file = epoch_path(prefix, epoch, "params")
        with together(prefix):
            self.save_params(weights_file)
            save_graph(prefix, self._symbol.tojson(remove_amp_cast), weights_file)
            if save_optimizer_states:
                self.save_optimizer_states(epoch_path(prefix, epoch, "states"))
        logging.info('Saved checkpoint to "%s"', weights_file)

    data_names = property(lambda self: self._data_names)
    label_names = property(lambda self: self._label_names)
    output_names = property(lambda self: self._output_names)
    data_shapes = property(lambda self: self._group.data_shapes)
    label_shapes = property(lambda self: self._group.label_shapes)
    output_shapes = property(lambda self: self._group.get_output_shapes())

    @property
    def _group(self) -> DataParallelExecutorGroup:
        self._check_bound()
        return self._exec_group

    @property
    def _ready_group(self) -> DataParallelExecutorGroup:
        if not (self.binded and self.params_initialized):
            self._check_ready()
        return self._exec_group

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Requests = "write",
    ) -> None:
        """Allocate for these input shapes. With `shared_module`, use that module's very weights and optimizer."""
        if self._was_done(self.binded, force_rebind, "bind"):
            return
        assert for_training or not inputs_need_grad, "input gradients need for_training=True"
        data_shapes, label_shapes = _parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes)
        if shared_module is not None:
            shared_module._check_ready()
        self._reset_bind()
        kept = self._unbound_params if self.params_initialized and shared_module is None else None
        names = [name for name in self._param_names if for_training or not name.endswith("label")]
        self._exec_group = DataParallelExecutorGroup(
            self._symbol, self._context, self._work_load_list, data_shapes, label_shapes, names,
            for_training, inputs_need_grad, shared_module._exec_group if shared_module else None, self.logger,
            self._fixed_param_names, grad_req, self._state_names, self._group2ctxs,
        )  # fmt: skip
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        self.binded, self._unbound_params, self._unloaded = True, ({}, {}), {}
        if kept is not None:
            self._exec_group.set_params(*kept, allow_extra=True)
            self._stand_in_for({*names, *self._aux_names} - {*kept[0], *kept[1]}, expected=False)
        if shared_module is not None:
            self.params_initialized, self._unloaded = True, shared_module._unloaded
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)

    def reshape(self, data_shapes: InputShapes, label_shapes: InputShapes = None) -> None:
        """Change the input shapes. `forward` does this by itself when a batch needs it."""
        shapes = _parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes)
        self._group.reshape(*shapes)
        self._data_shapes, self._label_shapes = shapes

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
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy in the weights that are given, and initialize the rest. A given dict must be complete unless allowed.

        Surplus weights, such as an old head's, are ignored.
        """
        group = self._group
        wanted = {*group.param_names, *group.aux_names}
        if self.params_initialized and not force_init:
            wanted = self._still_unloaded()
            if self._was_done(not wanted, False, "init_params"):
                return
            arg_params, aux_params = (
                {k: v for k, v in (p or {}).items() if k in wanted} for p in (arg_params, aux_params)
            )
            allow_missing = True
        fresh = []
        for given, names in (arg_params, group.param_names), (aux_params, group.aux_names):
            missing = [name for name in names if name in wanted and name not in (given or ())]
            if missing and given is not None and not allow_missing:
                raise RuntimeError(f"no values were given for {missing}; allow_missing=True would permit that")
            fresh += missing
        group.set_params(arg_params or {}, aux_params or {}, allow_extra=True)
        if initializer is not None:
            self._initialize_weights(fresh, initializer)
        elif not self.params_initialized:
            self._stand_in_for(fresh, expected=allow_missing)
        self.params_initialized = True

    def _refuse_surplus(self, names: set[str]) -> None:
        if extra := sorted(names - {*self._group.arg_names, *self._aux_names}):
            raise ValueError(f"the symbol has no parameters {extra}; allow_extra=True would ignore them")

    def _initialize_weights(self, names: Iterable[str], initializer: Filler) -> None:
        attributes = self._symbol.attr_dict()
        for name in sorted(names):
            replicas = self._exec_group._weights[name]
            initializer(InitDesc(name, attributes.get(name)), replicas[0])
            copy_to_each(replicas[0], replicas)

    def _stand_in_for(self, missing: Iterable[str], expected: bool) -> None:
        """Give default values to the weights that a load lacked, so that they can be trained.

        Prediction with them is refused, except for such as biases whose absence was `expected`. What is not named like
        a weight, such as a label or a recurrence's first state, is an input that stays zero.
        """
        rules = {name: _rule_for_name(name) for name in missing}
        attributes = self._symbol.attr_dict()
        names = [name for name in rules if rules[name] != "_init_default" or "__init__" in attributes.get(name, ())]
        self._initialize_weights(names, DEFAULT_INITIALIZER)
        for name in names:
            if not expected or rules[name] in ("_init_weight", "_init_default"):
                self._unloaded[name] = self._exec_group._weights[name][0].revision

    def _reset_bind(self) -> None:
        """Go back to before `bind`, keeping the weights that have real values for the next."""
        if self.binded and self.params_initialized:
            unloaded, (weights, states) = self._still_unloaded(), self.get_params()
            self._unbound_params = weights, states
            for name in unloaded:
                del (weights if name in weights else states)[name]
        self.binded, self._exec_group, self._unloaded = False, None, {}
        self._data_shapes = self._label_shapes = None

    def _still_unloaded(self) -> set[str]:
        for name, revision in list(self._unloaded.items()):
            if self._exec_group._weights[name][0].revision != revision:
                del self._unloaded[name]
        return set(self._unloaded)

    def init_optimizer(
        self,
        kvstore: StoreLike = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """An optimizer given by name divides gradients by the batch size of all ranks together, unless told not to."""
        group = self._ready_group
        if self._was_done(self.optimizer_initialized, force_init, "init_optimizer"):
            return
        store = resolve_store(kvstore, len(self._context), self._compression_params)
        scale = 1 / (group.batch_size * (1 if store is None else store.num_workers))
        names: dict[Index, str] = dict(enumerate(group.param_names))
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
            if isinstance(store, KVStore):
                store._trained.update(zip(group.param_names, group.param_arrays))
        self._replicas = ReplicaUpdater(optimizer, store, len(self._context))
        self._indices = {name: index for index, name in enumerate(group.param_names)}
        self.optimizer_initialized = True
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer and states."""
        shared_module._check_optimizer()
        self._replicas, self._indices = shared_module._replicas, shared_module._indices
        self._update_on_kvstore, self.optimizer_initialized = shared_module._update_on_kvstore, True

    def _check_optimizer(self) -> None:
        assert self.optimizer_initialized, "the module has no optimizer yet; call init_optimizer first"

    def save_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        if self._update_on_kvstore:
            self._replicas.store.save_optimizer_states(fname)
        else:
            self._replicas.updaters[0].save(fname)

    def load_optimizer_states(self, fname: PathLike) -> None:
        self._check_optimizer()
        if self._update_on_kvstore:
            self._replicas.store.load_optimizer_states(fname)
            return
        self._replicas.load(fname)
        for updater in self._replicas.updaters:
            updater.states = _by_index(updater.states, self._indices)

    def forward(self, data_batch: Batch, is_train: bool | None = None) -> None:
        """Run a batch of any shape, or a list with a batch for each context."""
        group = self._ready_group
        if self._unloaded and not self.optimizer_initialized:
            predicts = not (self.for_training if is_train is None else is_train)
            if predicts and (unloaded := self._still_unloaded()):
                raise MXNetError(f"no values were loaded for {sorted(unloaded)}, so predictions would mean nothing")
        if not isinstance(data_batch, list):
            if (count := len(data_batch.data)) < len(group.data_shapes):
                raise ValueError(f"the module takes {self._data_names}, but the batch has {count} arrays")
            resized = False
            for array, desc in zip(data_batch.data, group.data_shapes):  # A generator costs a tenth of a small call.
                resized |= array.shape != desc.shape
            if resized or (self._known_labels and not group.label_shapes and getattr(data_batch, "label", None)):
                self._fit_to(data_batch)
        group.forward(data_batch, is_train)

    def _fit_to(self, batch: Any) -> None:
        def resized(descs: Any, arrays: Any) -> list[DataDesc]:
            return [DataDesc(d.name, array.shape, d.dtype, d.layout) for d, array in zip(descs or (), arrays or ())]

        # A batch without labels must not make the module forget that it takes them.
        self._known_labels = self.label_shapes or self._known_labels
        labels = resized(getattr(batch, "provide_label", None) or self._known_labels, getattr(batch, "label", None))
        self.reshape(resized(self.data_shapes, batch.data), labels or None)

    def backward(self, out_grads: Values | None = None) -> None:
        """Compute gradients. Outputs that are not loss layers need `out_grads`."""
        self._ready_group.backward(out_grads)

    def update(self) -> None:
        """Take one optimizer step with the gradients of the last `backward`."""
        group = self._ready_group
        self._check_optimizer()
        for executor in group.execs:
            executor._release()
        if self._update_on_kvstore:
            _update_params_on_kvstore(group.param_arrays, group.grad_arrays, self._replicas.store, group.param_names)
            return
        names, grads, weights = [], [], []
        for name, gradient, weight in zip(group.param_names, group.grad_arrays, group.param_arrays):
            if gradient[0] is not None:
                names.append(name)
                grads.append(gradient)
                weights.append(weight)
        if self._replicas.store is not None:
            self._replicas.store._allreduce(names, grads)
        self._replicas.update([self._indices[name] for name in names], grads, weights)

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

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        self._group.install_monitor(mon)


def _by_index(states: dict[Index, State], indices: dict[str, int]) -> dict[Index, State]:
    """The first context's states. On several contexts, MXNet keyed them by name, or gave each replica a number."""
    numbers = [key for key in states if isinstance(key, int)]
    contexts = max(numbers, default=0) // max(len(indices), 1) + 1
    named: dict[Index, State] = {indices.get(key, key): states[key] for key in states if isinstance(key, str)}
    return named | {key // contexts: states[key] for key in numbers if key % contexts == 0}
