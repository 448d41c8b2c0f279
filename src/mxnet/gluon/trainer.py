"""Applying an optimizer to a network's parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import ndarray as nd
from mxnet._formats.files import PathLike
from mxnet.base import numeric_types
from mxnet.context import Context
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.kvstore import KVStore, KVStoreBase
from mxnet.kvstore._replicas import ReplicaUpdater, StoreLike, resolve_store
from mxnet.kvstore.base import Compression
from mxnet.optimizer import Optimizer, Updater, create

if TYPE_CHECKING:
    from mxnet.contrib.amp import LossScaler

__all__ = ["Trainer"]

Parameters = ParameterDict | Mapping[str, Parameter] | Sequence[Parameter]


class Trainer:
    """Updates parameters from the gradients that `backward` left in them, all in one compiled call.

    `optimizer` is an `Optimizer`, or a name with `optimizer_params`. `kvstore` adds up gradients over contexts and, if
    it is "dist_sync" or "horovod", over MPI ranks, which then all start from rank 0's weights. `update_on_kvstore`
    has no effect, since the result is the same either way.
    """

    _amp_loss_scaler: LossScaler
    _amp_original_scale: float
    """`amp.init_trainer` sets these two. `_scale` then includes the reciprocal of the loss's scale."""

    def __init__(
        self,
        params: Parameters,
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, object] | None = None,
        kvstore: StoreLike = "device",
        compression_params: Compression | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _parameter_list(params)
        self._param2idx = {parameter.name: index for index, parameter in enumerate(self._params)}
        self._compression_params = compression_params
        self._kvstore_params: dict[str, Any] = {"kvstore": kvstore, "update_on_kvstore": update_on_kvstore}
        self._contexts = self._check_contexts()
        self._init_optimizer(optimizer, optimizer_params or {})
        written, own = self._optimizer._trainer_scaling or (None, 1.0)
        self._scale = own if self._optimizer.rescale_grad == written else self._optimizer.rescale_grad
        self._reset_kvstore()
        # The first gradient must be taken at the same weights everywhere, so they are shared now as well.
        self._share([index for index, parameter in enumerate(self._params) if parameter._data is not None])
        for parameter in self._params:
            parameter._set_trainer(self)

    def _check_contexts(self) -> list[Context]:
        contexts = self._params[0].list_ctx() if self._params else []
        for parameter in self._params:
            assert parameter.list_ctx() == contexts, (
                f"parameter {parameter.name!r} is on {parameter.list_ctx()}, but others are on {contexts}"
            )
        return contexts

    def _init_optimizer(self, optimizer: str | Optimizer, optimizer_params: Mapping[str, object]) -> None:
        if isinstance(optimizer_params, numeric_types):
            raise TypeError(f"optimizer_params must be a dict, such as {{'learning_rate': {optimizer_params}}}")
        if isinstance(optimizer, type):
            raise TypeError(f"Trainer takes an optimizer or its name, not its class; write {optimizer.__name__}()")
        if isinstance(optimizer, Optimizer):
            assert not optimizer_params, "optimizer_params cannot change an optimizer that is already made"
        else:
            optimizer = create(optimizer, **dict(optimizer_params))
        self._optimizer = optimizer

    def _reset_kvstore(self) -> None:
        """Fit the store and the updaters to the contexts. The next step starts by sharing the weights."""
        count = max(len(self._contexts), 1)
        store = resolve_store(self._kvstore_params["kvstore"], count, self._compression_params)
        self._replicas.spread(store, count)
        self._kv_initialized, self._params_to_init = False, list(self._params)

    @property
    def optimizer(self) -> Optimizer:
        return self._replicas.optimizer

    # Subclasses and programs written for MXNet read and replace these.

    _update_on_kvstore = False
    _distributed = property(lambda self: self._kvstore is not None and "dist" in self._kvstore.type)

    @property
    def _optimizer(self) -> Optimizer:
        return self._replicas.optimizer

    @_optimizer.setter
    def _optimizer(self, optimizer: Optimizer) -> None:
        optimizer.param_dict = dict(enumerate(self._params))
        if "_replicas" not in vars(self):
            self._replicas = ReplicaUpdater(optimizer, None, 1)
        self._replicas.optimizer = optimizer

    @property
    def _updaters(self) -> list[Updater]:
        return self._replicas.updaters

    @_updaters.setter
    def _updaters(self, updaters: list[Updater]) -> None:
        self._replicas.updaters = updaters

    @property
    def _kvstore(self) -> KVStoreBase | None:
        return self._replicas.store

    @_kvstore.setter
    def _kvstore(self, store: KVStoreBase | None) -> None:
        self._replicas.spread(store, max(len(self._contexts), 1))

    @property
    def learning_rate(self) -> float:
        return self.optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.set_learning_rate(lr)

    def _scale_for(self, batch_size: float) -> float:
        try:
            return self._scale / batch_size
        except (TypeError, ZeroDivisionError) as error:
            error.args = (f"batch_size must be the number of samples, such as x.shape[0], not {batch_size!r:.40}",)
            raise

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Add up the gradients, divide them by `batch_size`, and update the parameters.

        A parameter that no `backward` has reached since the last step raises UserWarning, or with
        `ignore_stale_grad` is left as it is.
        """
        self._check_and_rescale_grad(self._scale_for(batch_size))
        self._prepare_step()
        if ignore_stale_grad and self._replicas.store is not None:
            self._agree_on_freshness()
        self._allreduce_grads()
        self._update(ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """The first half of `step`, for those who change the summed gradients before calling `update`."""
        self._prepare_step()
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`."""
        self._check_and_rescale_grad(self._scale_for(batch_size))
        self._prepare_step()
        self._update(ignore_stale_grad)

    def save_states(self, fname: PathLike) -> None:
        """Save the optimizer and its states, but not the weights."""
        self._updaters[0].save(fname, dump_optimizer=True)

    def load_states(self, fname: PathLike) -> None:
        """Replace the optimizer and its states with saved ones."""
        self._replicas.load(fname)

    def _trained(self) -> dict[int, Parameter]:
        return {i: p for i, p in enumerate(self._params) if p.grad_req != "null" and p._data is not None}

    def _check_and_rescale_grad(self, scale: float) -> None:
        optimizer = self._replicas.optimizer
        optimizer.rescale_grad = scale
        optimizer._trainer_scaling = scale, getattr(self, "_amp_original_scale", self._scale)

    def _prepare_step(self) -> None:
        if self._params and self._params[0].list_ctx() != self._contexts:
            self._contexts = self._check_contexts()
            self._reset_kvstore()
        if not self._kv_initialized:
            self._init_kvstore()
        if self._params_to_init:
            self._init_params()

    def _init_kvstore(self) -> None:
        """Called before the first step. The store is made with the trainer, so nothing is left to do."""
        self._kv_initialized = True

    def _init_params(self) -> None:
        """Share the weights that now have values, since one rank may have loaded others after the trainer was made.

        Running statistics are each replica's own by now.
        """
        waiting = {id(parameter) for parameter in self._params_to_init if parameter._data is not None}
        self._share([index for index, p in enumerate(self._params) if id(p) in waiting and p._differentiable])
        self._params_to_init = [parameter for parameter in self._params_to_init if parameter._data is None]

    def _share_first_value(self, parameter: Parameter) -> None:
        """Called when a deferred parameter has got its value, before anything is computed from it."""
        if self._kvstore is not None and self._kvstore.num_workers > 1:
            self._share([self._params.index(parameter)])

    def _share(self, indices: list[int]) -> None:
        if self._kvstore is not None and indices:
            self._kvstore._equalize(indices, [self._params[index]._replicas() for index in indices])

    def _agree_on_freshness(self) -> None:
        """A gradient counts as fresh everywhere if it is fresh anywhere. Its stale replicas add nothing to it."""
        trained = list(self._trained().values())
        votes = nd.array([any(array._fresh_grad for array in p._replicas()) for p in trained] or [0])
        if isinstance(self._kvstore, KVStore):
            self._kvstore._sum_ranks([votes])
        for parameter, count in zip(trained, votes.asnumpy()):
            for weight, grad in zip(parameter._replicas(), parameter.list_grad()):
                if not weight._fresh_grad:
                    grad[:] = 0
                weight._fresh_grad = bool(count)

    def _allreduce_grads(self) -> None:
        if (store := self._replicas.store) is not None:
            trained = self._trained()
            store._allreduce(list(trained), [parameter.list_grad() for parameter in trained.values()])

    def _update(self, ignore_stale_grad: bool = False) -> None:
        indices, weights, grads, variables = [], [], [], []
        for index, parameter in enumerate(self._params):
            if parameter.grad_req == "null" or (ignore_stale_grad and parameter._data is None):
                continue
            replicas, fresh = parameter._replicas(), []
            for weight in replicas:
                if (variable := weight._variable) is None or not variable.fresh:
                    if ignore_stale_grad:
                        break
                    raise UserWarning(
                        f"no backward has reached parameter {parameter.name!r} on {weight.context} since the last"
                        " step; if the network is meant to use only some parameters, pass ignore_stale_grad=True"
                    )
                fresh.append(variable)
            else:
                indices.append(index)
                weights.append(replicas)
                grads.append(parameter.list_grad())
                variables += fresh
        scaler = getattr(self, "_amp_loss_scaler", None)
        if scaler is None or not scaler.has_overflow([self._params[index] for index in indices]):
            self._replicas.update(indices, grads, weights)
        for variable in variables:
            variable.fresh = False


def _parameter_list(params: Parameters) -> list[Parameter]:
    """A dictionary's parameters go in the order of their names, which is the order that state files assume."""
    if isinstance(params, Mapping | ParameterDict):
        params = [params[name] for name in sorted(params.keys())]
    if not isinstance(params, list | tuple) or not all(isinstance(entry, Parameter) for entry in params):
        given = f"{params!r:.100}" if isinstance(params, list | tuple) else f"a {type(params).__name__}"
        raise ValueError(f"Trainer takes a list or a dict of Parameters, such as net.collect_params(), not {given}")
    return list({id(parameter): parameter for parameter in params}.values())
