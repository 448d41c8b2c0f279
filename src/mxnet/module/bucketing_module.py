"""A family of symbols with one set of weights, such as a recurrent network unrolled to several lengths."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._checkpoint import Params, epoch_path, load_params
from mxnet._formats.files import PathLike, path_name, together
from mxnet._support.coerce import as_list
from mxnet._support.members import each_by_name
from mxnet.context import cpu
from mxnet.executor.binding import Requests
from mxnet.initializer import Filler
from mxnet.io import DataBatch
from mxnet.kvstore._replicas import StoreLike
from mxnet.kvstore.base import Compression
from mxnet.module._types import Contexts, InputShapes, Logger, Options, Placements
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from mxnet.module.module import Module
from mxnet.monitor import Monitor
from mxnet.name import NameManager
from mxnet.optimizer import Optimizer
from mxnet.symbol import Symbol
from regluon.collector import collector_paused

Generated = tuple[Symbol, Sequence[str] | None, Sequence[str] | None]
SymbolGenerator = Callable[[Hashable], Generated]


def _of_current(name: str) -> Any:
    """The current bucket's method or property."""
    if isinstance(getattr(Module, name), property):
        return property(lambda self: getattr(self._curr_module, name))
    return lambda self, *args, **kwargs: getattr(self._curr_module, name)(*args, **kwargs)


class BucketingModule(BaseModule):
    """Runs each batch on the symbol for its `bucket_key`.

    `sym_gen(key)` returns a symbol, its data names and its label names. The default key's symbol must have every
    parameter. The other arguments are `Module`'s.
    """

    def __init__(
        self,
        sym_gen: SymbolGenerator,
        default_bucket_key: Hashable | None = None,
        logger: Logger = logging,
        context: Contexts = cpu(),  # noqa: B008
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Placements = None,
        compression_params: Compression | None = None,
    ) -> None:
        super().__init__(logger)
        assert default_bucket_key is not None, "BucketingModule needs a default_bucket_key"
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._context, self._work_load_list, self._group2ctxs = as_list(context), work_load_list, group2ctxs
        self._fixed_param_names, self._state_names = list(fixed_param_names or ()), list(state_names or ())
        self._compression_params = compression_params
        self._monitor: Monitor | None = None
        self._curr_bucket_key, self._curr_module = default_bucket_key, self._make(default_bucket_key)
        self._buckets = {default_bucket_key: self._curr_module}

    def _make(self, key: Hashable) -> Module:
        symbol, data_names, label_names = self._call_sym_gen(key)
        options = self._work_load_list, self._fixed_param_names, self._state_names, self._group2ctxs
        return Module(symbol, data_names, label_names, self.logger, self._context, *options, self._compression_params)

    def _call_sym_gen(self, key: Hashable) -> Generated:
        with NameManager(), collector_paused():  # Unnamed layers must get the same names in every bucket.
            return self._sym_gen(key)

    @property
    def _default(self) -> Module:
        return self._buckets[self._default_bucket_key]

    _grad_req = property(lambda self: self._default._grad_req)
    _params_dirty = False

    def _reset_bind(self) -> None:
        self._default._reset_bind()
        self._curr_bucket_key, self._curr_module = self._default_bucket_key, self._default
        self.binded, self._buckets = False, {self._default_bucket_key: self._default}

    symbol = data_names = output_names = data_shapes = label_shapes = output_shapes = each_by_name(_of_current)
    backward = update = update_metric = each_by_name(_of_current)
    get_outputs = get_input_grads = get_states = set_states = each_by_name(_of_current)

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BucketingModule | None = None,
        grad_req: Requests = "write",
    ) -> None:
        """Bind the default bucket. The others are bound as batches call for them."""
        if self._was_done(self.binded, force_rebind, "bind"):
            return
        default, lender = self._default, shared_module._default if shared_module else None
        default.bind(data_shapes, label_shapes, for_training, inputs_need_grad, True, lender, grad_req)
        self._curr_bucket_key, self._curr_module = self._default_bucket_key, default
        self._buckets = {self._default_bucket_key: default}
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self.params_initialized, self.optimizer_initialized = default.params_initialized, default.optimizer_initialized

    def switch_bucket(self, bucket_key: Hashable, data_shapes: InputShapes, label_shapes: InputShapes = None) -> None:
        """Make a bucket the current one. The shapes matter only if it is new."""
        self._check_bound()
        if bucket_key not in self._buckets:
            module, default = self._make(bucket_key), self._default
            purpose = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *purpose, shared_module=default, grad_req=default._grad_req)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        self._curr_bucket_key, self._curr_module = bucket_key, self._buckets[bucket_key]

    def get_params(self) -> tuple[Params, Params]:
        return self._default.get_params()

    def init_params(
        self,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def _refuse_surplus(self, names: set[str]) -> None:
        self._default._refuse_surplus(names)

    def init_optimizer(
        self,
        kvstore: StoreLike = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        self._check_ready()
        key = self._default_bucket_key if data_batch.bucket_key is None else data_batch.bucket_key
        self.switch_bucket(key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def install_monitor(self, mon: Monitor) -> None:
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)

    def save_checkpoint(self, prefix: PathLike, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write the weights, the symbol of every bucket so far, and `prefix.buckets` with their integer keys."""
        with together(prefix):
            self.save_params(epoch_path(prefix, epoch, "params"))
            for key, module in self._buckets.items():
                module.symbol.save(f"{path_name(prefix)}-{key}-symbol.json", remove_amp_cast=remove_amp_cast)
            keys = [key for key in self._buckets if isinstance(key, int | np.integer)]
            if keys:
                nd.save(f"{path_name(prefix)}.buckets", nd.array(keys, dtype=np.int32))

    @staticmethod
    def load(
        prefix: PathLike,
        epoch: int,
        sym_gen: SymbolGenerator | None = None,
        default_bucket_key: Hashable | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """A module with a checkpoint's weights, still to be bound."""
        return BucketingModule.load_dict(None, sym_gen, default_bucket_key, *load_params(prefix, epoch), **kwargs)

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Hashable, Symbol] | None = None,
        sym_gen: SymbolGenerator | None = None,
        default_bucket_key: Hashable | None = None,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """A module with these weights, still to be bound. Symbols in `sym_dict` replace those that `sym_gen` makes."""
        assert sym_gen is not None and arg_params is not None, "loading needs sym_gen and arg_params"

        def generate(key: Hashable) -> Generated:
            symbol, data_names, label_names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), data_names, label_names

        module = BucketingModule(generate, default_bucket_key, **kwargs)
        module._default._unbound_params = arg_params, aux_params or {}
        module.params_initialized = module._default.params_initialized = True
        return module
