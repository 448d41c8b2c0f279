"""Data-parallel training as it was before `Module`. Data loaders still import `_split_input_slice` from here."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from mxnet._checkpoint import Params
from mxnet.context import Context
from mxnet.io import DataBatch, DataIter
from mxnet.metric.base import EvalMetric
from mxnet.module._group_names import _load_data, _load_general, _load_label
from mxnet.module._types import Logger
from mxnet.module.executor_group import DataParallelExecutorGroup, _split_input_slice
from mxnet.monitor import Monitor
from mxnet.symbol import Symbol

__all__ = ["DataParallelExecutorManager", "_load_data", "_load_general", "_load_label", "_split_input_slice"]


def _check_arguments(symbol: Symbol) -> None:
    """Raise if two arguments, or two auxiliary states, have one name."""
    for names in symbol.list_arguments(), symbol.list_auxiliary_states():
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"several variables are named {repeated[0]!r}; give each its own name")


class DataParallelExecutorManager:
    """Runs a symbol on several contexts, each with its share of a batch.

    `sym_gen(bucket_key)` gives the symbol for batches of another bucket. `arg_names` and `aux_names` are only kept.
    """

    def __init__(
        self,
        symbol: Symbol,
        ctx: Sequence[Context],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Logger | None = None,
        sym_gen: Callable[[Hashable], Symbol] | None = None,
    ) -> None:
        self.symbol, self.ctx, self.sym_gen = symbol, ctx, sym_gen
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self._workload, self._logger = work_load_list, logger or logging
        self.execgrp = self.curr_execgrp = first = self._bind(symbol, train_data, None)
        self.execgrp_bucket = {train_data.default_bucket_key: first} if sym_gen else {}
        self.param_arrays, self.grad_arrays, self.aux_arrays = first.param_arrays, first.grad_arrays, first.aux_arrays
        self.slices = first.slices
        self._batch: DataBatch | None = None

    def _bind(
        self, symbol: Symbol, source: DataIter | DataBatch, shared: DataParallelExecutorGroup | None
    ) -> DataParallelExecutorGroup:
        shapes = source.provide_data, source.provide_label
        return DataParallelExecutorGroup(
            symbol, self.ctx, self._workload, *shapes, self.param_names, True, False, shared, self._logger
        )

    def install_monitor(self, monitor: Monitor) -> None:
        """Show the monitor the values of the default bucket's executors."""
        self.execgrp.install_monitor(monitor)

    def set_params(self, arg_params: Params, aux_params: Params) -> None:
        """Copy weights and auxiliary states to every context."""
        self.execgrp.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: Params, aux_params: Params) -> None:
        """Fill two dicts with the weights and auxiliary states, averaged over the contexts."""
        self.execgrp.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: DataBatch) -> None:
        """Choose the batch for the next `forward`."""
        if self.sym_gen:
            key = data_batch.bucket_key
            if key not in self.execgrp_bucket:
                self.execgrp_bucket[key] = self._bind(self.sym_gen(key), data_batch, self.execgrp)
            self.curr_execgrp = self.execgrp_bucket[key]
        self._batch = data_batch

    def forward(self, is_train: bool = False) -> None:
        assert self._batch is not None, "call load_data_batch before forward"
        self.curr_execgrp.forward(self._batch, is_train)

    def backward(self) -> None:
        self.curr_execgrp.backward()

    def update_metric(self, metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
