"""Modules that are written in Python and have no parameters."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._checkpoint import Params
from mxnet.io import DataBatch
from mxnet.metric.base import EvalMetric
from mxnet.module._types import InputShapes, Logger
from mxnet.module.base_module import BaseModule
from mxnet.ndarray import NDArray


class PythonModule(BaseModule):
    """A subclass defines `_compute_output_shapes`, `forward`, `backward`, `get_outputs` and `get_input_grads`."""

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Logger = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._label_names = list(data_names), list(label_names or ())
        self._output_names = output_names
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    data_names = property(lambda self: self._data_names)
    output_names = property(lambda self: self._output_names)
    data_shapes = property(lambda self: self._data_shapes)
    label_shapes = property(lambda self: self._label_shapes)
    output_shapes = property(lambda self: self._output_shapes)

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BaseModule | None = None,
        grad_req: str = "write",
    ) -> None:
        if self._was_done(self.binded, force_rebind, "bind"):
            return
        assert grad_req == "write", "a PythonModule only overwrites its gradients"
        assert [name for name, _ in data_shapes or ()] == self._data_names, f"the data must be {self._data_names}"
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def _compute_output_shapes(self) -> list[tuple[str, Sequence[int]]]:
        """Each output's name and shape, given `data_shapes` and `label_shapes`."""
        raise NotImplementedError(f"{type(self).__name__} does not define _compute_output_shapes")

    def get_params(self) -> tuple[Params, Params]:
        return {}, {}

    def init_params(self, *args: object, **kwargs: object) -> None:
        self.params_initialized = True

    def init_optimizer(self, *args: object, **kwargs: object) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """There is nothing to update."""

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            raise RuntimeError("a PythonModule has one context, so its labels cannot come split")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """The end of a chain. It outputs its input, and takes the gradient from `grad_func(scores, labels)`."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Logger = logging,
        grad_func: Callable[[NDArray, NDArray], NDArray | np.ndarray] | None = None,
    ) -> None:
        assert len(data_names) == len(label_names) == 1, "a PythonLossModule takes one input and one label"
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._grad_func = grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> list[tuple[str, Sequence[int]]]:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        (self._scores,) = data_batch.data
        if self.for_training if is_train is None else is_train:
            assert data_batch.label, "training a loss needs labels"
            self._labels = data_batch.label[0]

    def backward(self, out_grads: None = None) -> None:
        assert out_grads is None and self.for_training, "a loss takes no gradient, and must be bound for training"
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may override this instead of passing `grad_func`."""
        if self._grad_func is None:
            raise NotImplementedError("this PythonLossModule has no grad_func")
        gradient = self._grad_func(self._scores, self._labels)
        self._scores_grad = gradient if isinstance(gradient, NDArray) else nd.array(gradient)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
