"""A Module that corrects each batch's gradient by a snapshot of the weights."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Sequence
from typing import Any

from mxnet.context import cpu
from mxnet.io import DataBatch, DataIter
from mxnet.kvstore.base import Compression, Values
from mxnet.module import Module
from mxnet.module._types import Batch, Contexts, Logger, Placements
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """Steps along `gradient(weights) - gradient(snapshot) + the snapshot's mean gradient over all batches`.

    `update_full_grads` takes the snapshot, and `fit` calls it every `update_freq` epochs. Until there is one, steps are
    plain. Each context and rank corrects its own share, since the update adds the shares up.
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
        update_freq: int | None = None,
    ) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq is a number of epochs, not {update_freq!r}")
        if update_freq < 1:
            raise ValueError(f"update_freq must be at least 1, not {update_freq}")
        settings = symbol, data_names, label_names, logger, context, work_load_list, fixed_param_names, state_names
        super().__init__(*settings, group2ctxs, compression_params)
        self.update_freq = update_freq
        self._mod_aux = Module(*settings, group2ctxs)
        self._full_gradients: list[NDArray] = []

    def bind(self, *args: Any, **kwargs: Any) -> None:
        """As a Module's. Binding anew drops the snapshot."""
        group = self._exec_group
        super().bind(*args, **kwargs)
        if self._exec_group is not group:
            self._full_gradients = []

    def update_full_grads(self, train_data: DataIter) -> None:
        """Take a snapshot of the weights, and average its gradient over one pass through the data."""
        snapshot = self._mod_aux
        snapshot.bind(self.data_shapes, self.label_shapes, force_rebind=True, grad_req=self._exec_group.grad_req)
        snapshot.set_params(*self.get_params())
        totals, batches = [gradient.zeros_like().tostype("default") for gradient in _gradients(snapshot)], 0
        train_data.reset()
        for batch in train_data:
            snapshot.forward_backward(batch)
            totals = [total + gradient for total, gradient in zip(totals, _gradients(snapshot))]
            batches += 1
        train_data.reset()
        if not batches:
            raise ValueError("train_data has no batches")
        self._full_gradients = [total / batches for total in totals]

    def forward(self, data_batch: Batch, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._full_gradients and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, True)

    def backward(self, out_grads: Values | None = None) -> None:
        super().backward(out_grads)
        if self._full_gradients:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        if self._full_gradients:
            for gradient, stale, full in zip(_gradients(self), _gradients(self._mod_aux), self._full_gradients):
                (gradient - stale + full).copyto(gradient)
        super().update()

    def fit(self, train_data: DataIter, *args: Any, **kwargs: Any) -> None:
        """As a Module's, with a snapshot before the first epoch and after every `update_freq`."""
        super().fit(_Epochs(self, train_data), *args, **kwargs)


class _Epochs(DataIter):
    """The training data, which has the snapshot renewed before an epoch that is due one."""

    def __init__(self, module: SVRGModule, batches: DataIter) -> None:
        self.module, self.batches, self.epochs = module, batches, itertools.count()
        self.provide_data, self.provide_label = batches.provide_data, batches.provide_label

    def __iter__(self) -> DataIter:
        if next(self.epochs) % self.module.update_freq == 0:
            self.module.update_full_grads(self.batches)
        self.remaining = iter(self.batches)
        return self

    def next(self) -> DataBatch:
        return next(self.remaining)

    def reset(self) -> None:
        self.batches.reset()


def _gradients(module: Module) -> list[NDArray]:
    return [gradient for replicas in module._exec_group.grad_arrays for gradient in replicas if gradient is not None]
