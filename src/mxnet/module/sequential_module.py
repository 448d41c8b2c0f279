"""A chain of modules."""

from __future__ import annotations

import copy
import logging
from typing import Any

from mxnet._checkpoint import Params
from mxnet.executor.binding import Requests
from mxnet.initializer import Filler
from mxnet.io import DataBatch, DataDesc
from mxnet.kvstore._replicas import StoreLike
from mxnet.kvstore.base import Values
from mxnet.metric.base import EvalMetric
from mxnet.module._types import InputShapes, Logger, Options
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.monitor import Monitor
from mxnet.optimizer import Optimizer


class SequentialModule(BaseModule):
    """Feeds each module's outputs to the next as its data. One symbol in one `Module` is faster, where that will do."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Logger = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._labelled: list[BaseModule] = []
        self._wired: list[BaseModule] = []

    def add(self, module: BaseModule, take_labels: bool = False, auto_wiring: bool = False) -> SequentialModule:
        """Append a module, which may get the labels too. With `auto_wiring` its inputs match by position, not name."""
        self._modules.append(module)
        self._labelled += [module] * take_labels
        self._wired += [module] * auto_wiring
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    data_names = property(lambda self: self._modules[0].data_names if self._modules else [])
    output_names = property(lambda self: self._modules[-1].output_names if self._modules else [])
    data_shapes = property(lambda self: self._modules[0].data_shapes)
    label_shapes = property(lambda self: self._labelled[0].label_shapes if self._labelled else None)
    output_shapes = property(lambda self: self._modules[-1].output_shapes)

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: None = None,
        grad_req: Requests = "write",
    ) -> None:
        if self._was_done(self.binded, force_rebind, "bind"):
            return
        assert self._modules, "the chain is empty"
        assert shared_module is None, "a SequentialModule cannot share another's weights"
        for place, module in enumerate(self._modules):
            if module in self._wired:
                pairs = zip(module.data_names, data_shapes or (), strict=True)
                data_shapes = [DataDesc(name, shape) for name, (_, shape) in pairs]
            labels = label_shapes if module in self._labelled else None
            passes_back = inputs_need_grad or (for_training and place > 0)
            module.bind(data_shapes, labels, for_training, passes_back, force_rebind, grad_req=grad_req)
            data_shapes = module.output_shapes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[Params, Params]:
        merged: tuple[Params, Params] = {}, {}
        for module in self._modules:
            for found, part in zip(merged, module.get_params()):
                assert found.keys().isdisjoint(part), f"two modules have parameters named {found.keys() & part.keys()}"
                found.update(part)
        return merged

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self._was_done(self.params_initialized, force_init, "init_params"):
            return
        for module in self._modules:
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.get_params()  # Raises if two modules have parameters of one name.
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: StoreLike = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        batch = copy.copy(data_batch)
        for module in self._modules:
            batch.provide_label = getattr(data_batch, "provide_label", None) if module in self._labelled else None
            module.forward(batch, is_train=is_train)
            batch.data = module.get_outputs()
            batch.provide_data = [DataDesc(name, array.shape) for name, array in zip(module.output_names, batch.data)]

    def backward(self, out_grads: Values | None = None) -> None:
        for module in reversed(self._modules):
            module.backward(out_grads=out_grads)
            if module is not self._modules[0]:
                out_grads = module.get_input_grads()

    def update(self) -> None:
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        for module in self._labelled:
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        for module in self._modules:
            module.install_monitor(mon)
