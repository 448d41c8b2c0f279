"""Applying an optimizer to a network's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from mxnet import ndarray as nd
from mxnet._formats.files import PathLike
from mxnet.gluon.parameter import Parameter, ParameterDict
from mxnet.kvstore import KVStore
from mxnet.kvstore._replicas import ReplicaUpdater, resolve_store
from mxnet.optimizer import Optimizer, Updater, create

__all__ = ["Trainer"]


class Trainer:
    """Updates parameters from the gradients that `backward` left in them, all in one compiled call.

    `optimizer` is an `Optimizer`, or a name with `optimizer_params`. `kvstore` adds up gradients over contexts and, if
    it is "dist_sync" or "horovod", over MPI ranks, which then all start from rank 0's weights. `update_on_kvstore`
    has no effect, since the result is the same either way.
    """

    def __init__(
        self,
        params: Any,
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        self._params = _parameter_list(params)
        self._param2idx = {parameter.name: index for index, parameter in enumerate(self._params)}
        for parameter in self._params:
            parameter._has_trainer = True
        self._contexts = self._params[0].list_ctx() if self._params else []
        for parameter in self._params:
            assert parameter.list_ctx() == self._contexts, (
                f"parameter {parameter.name!r} is on {parameter.list_ctx()}, but others are on {self._contexts}"
            )
        if isinstance(optimizer, Optimizer):
            assert not optimizer_params, "optimizer_params cannot change an optimizer that is already made"
        else:
            optimizer = create(optimizer, **dict(optimizer_params or {}))
        optimizer.param_dict = dict(enumerate(self._params))
        self._scale = optimizer.rescale_grad if optimizer_params else 1.0
        count = max(len(self._contexts), 1)
        self._kvstore = resolve_store(kvstore, count, compression_params)
        self._replicas = ReplicaUpdater(optimizer, self._kvstore, count)
        self._params_to_init = list(range(len(self._params)))
        self._share_new_weights()

    @property
    def optimizer(self) -> Optimizer:
        return self._replicas.optimizer

    _optimizer = optimizer

    @property
    def _updaters(self) -> list[Updater]:
        return self._replicas.updaters

    @property
    def learning_rate(self) -> float:
        return self.optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self.optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Add up the gradients, divide them by `batch_size`, and update the parameters.

        A parameter that no `backward` has reached since the last step raises UserWarning, or with
        `ignore_stale_grad` is left as it is.
        """
        if ignore_stale_grad and self._kvstore is not None:
            self._agree_on_freshness()
        self._allreduce_grads()
        self.update(batch_size, ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """The first half of `step`, for those who change the summed gradients before calling `update`."""
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`."""
        self._replicas.optimizer.rescale_grad = self._scale / batch_size
        self._update(ignore_stale_grad)

    def save_states(self, fname: PathLike) -> None:
        """Save the optimizer and its states, but not the weights."""
        self._updaters[0].save(fname, dump_optimizer=True)

    def load_states(self, fname: PathLike) -> None:
        """Replace the optimizer and its states with saved ones."""
        self._replicas.load(fname)

    def _trained(self) -> dict[int, Parameter]:
        return {i: p for i, p in enumerate(self._params) if p.grad_req != "null" and p._data is not None}

    def _share_new_weights(self) -> None:
        """Make replicas agree on each weight, as soon as its shape is known."""
        ready = {i: self._params[i]._replicas() for i in self._params_to_init if self._params[i]._data is not None}
        if self._kvstore is not None and ready:
            self._kvstore._equalize(list(ready), list(ready.values()))
        self._params_to_init = [index for index in self._params_to_init if index not in ready]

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
        if self._kvstore is not None:
            self._share_new_weights()
            trained = self._trained()
            self._kvstore._allreduce(list(trained), [parameter.list_grad() for parameter in trained.values()])

    def _update(self, ignore_stale_grad: bool = False) -> None:
        indices, weights, grads = [], [], []
        for index, parameter in enumerate(self._params):
            if parameter.grad_req == "null" or (ignore_stale_grad and parameter._data is None):
                continue
            replicas = parameter._replicas()
            for weight in replicas:
                if not weight._fresh_grad:
                    if ignore_stale_grad:
                        break
                    raise UserWarning(
                        f"no backward has reached parameter {parameter.name!r} on {weight.context} since the last"
                        " step; if the network is meant to use only some parameters, pass ignore_stale_grad=True"
                    )
            else:
                indices.append(index)
                weights.append(replicas)
                grads.append(parameter.list_grad())
        self._replicas.update(indices, grads, weights)
        for replicas in weights:
            for weight in replicas:
                weight._fresh_grad = False


def _parameter_list(params: Any) -> list[Parameter]:
    """A dictionary's parameters go in the order of their names, which is the order that state files assume."""
    if isinstance(params, dict | ParameterDict):
        params = [params[name] for name in sorted(params.keys())]
    if not isinstance(params, list | tuple) or not all(isinstance(entry, Parameter) for entry in params):
        raise ValueError(f"Trainer takes a list or a dict of Parameters, not {params!r:.100}")
    return list({id(parameter): parameter for parameter in params}.values())
