"""`FeedForward`, the interface that came before `Module`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from mxnet._checkpoint import Params, load_checkpoint, save_checkpoint
from mxnet._formats.files import PathLike
from mxnet._support.coerce import as_list
from mxnet.context import Context, cpu
from mxnet.initializer import Filler
from mxnet.io import DataIter, NDArrayIter, ResizeIter
from mxnet.kvstore._replicas import StoreLike
from mxnet.metric.arrays import Array
from mxnet.metric.base import MetricLike
from mxnet.module import BucketingModule, Module
from mxnet.module._types import Callbacks, Contexts, Logger
from mxnet.module.base_module import DEFAULT_INITIALIZER, BaseModule
from mxnet.monitor import Monitor
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer
from mxnet.symbol import Symbol

Data = Array | DataIter
_FIT_OPTIONS = (
    "eval_data", "eval_metric", "epoch_end_callback", "batch_end_callback", "kvstore", "logger", "work_load_list",
    "eval_end_callback", "eval_batch_end_callback",
)  # fmt: skip


class FeedForward:
    """A symbol with its weights, which trains and predicts on arrays or on data iterators.

    Arrays go through in batches of `numpy_batch_size`. An epoch is `epoch_size` batches, or else the whole data.
    `symbol` may be a function of a batch's `bucket_key`. Further keywords go to the optimizer.
    """

    def __init__(
        self,
        symbol: Symbol | Callable[[Hashable], Symbol],
        ctx: Contexts | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Filler | None = DEFAULT_INITIALIZER,
        numpy_batch_size: int = 128,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen = None if isinstance(symbol, Symbol) else symbol
        self.arg_params, self.aux_params = arg_params, aux_params
        self.ctx, self.allow_extra_params = as_list(ctx) or [cpu()], allow_extra_params
        self.begin_epoch, self.num_epoch, self.epoch_size = begin_epoch, num_epoch, epoch_size
        self.optimizer, self.initializer, self.kwargs = optimizer, initializer, kwargs
        self.numpy_batch_size = numpy_batch_size
        self._predictor: tuple[BaseModule, object] | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_predictor": None}

    @staticmethod
    def load(prefix: PathLike, epoch: int, ctx: Contexts | None = None, **kwargs: Any) -> FeedForward:
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **kwargs)

    def save(self, prefix: PathLike, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        epoch = self.num_epoch if epoch is None else epoch
        assert epoch is not None, "saving needs an epoch"
        save_checkpoint(prefix, epoch, self.symbol, self.arg_params or {}, self.aux_params or {}, remove_amp_cast)

    @staticmethod
    def create(symbol: Symbol, X: Data, y: Array | None = None, *args: Any, **kwargs: Any) -> FeedForward:
        """Make a model and train it, given the arguments of the constructor and of `fit` together."""
        options = dict(zip(_FIT_OPTIONS, args[5:])) | {key: kwargs.pop(key) for key in _FIT_OPTIONS if key in kwargs}
        model = FeedForward(symbol, *args[:5], **kwargs)
        model.fit(X, y, **options)
        return model

    def _batches(self, data: Data, labels: Array | None = None, training: bool = False) -> DataIter:
        if not isinstance(data, np.ndarray | NDArray):
            if not isinstance(data, DataIter):
                raise TypeError(f"expected an array or a data iterator, not {type(data).__name__}")
            return data
        if training and labels is None:
            raise ValueError("training on an array needs labels")
        if labels is not None and labels.shape[1:] == (1,):
            labels = labels.reshape(-1)
        size, last = min(len(data), self.numpy_batch_size), "roll_over" if training else "pad"
        return NDArrayIter(data, labels, size, shuffle=training, last_batch_handle=last)

    def _module(self, data: Any, contexts: Sequence[Context], **options: Any) -> BaseModule:
        data_names, label_names = ([d[0] for d in given or ()] for given in (data.provide_data, data.provide_label))
        if (generate := self.sym_gen) is None:
            return Module(self.symbol, data_names, label_names, context=contexts, **options)

        def describe(key: Hashable) -> tuple[Symbol, list[str], list[str]]:
            """A network that is unrolled by hand has an input for each step, so short buckets lack some."""
            symbol = generate(key)
            inputs = set(symbol.list_arguments())
            return symbol, [n for n in data_names if n in inputs], [n for n in label_names if n in inputs]

        module = BucketingModule(describe, data.default_bucket_key, context=contexts, **options)
        self.symbol = module.symbol
        return module

    def _bound(self, batches: DataIter) -> BaseModule:
        """A module for prediction, which is kept while the weights and the inputs' names stay the same."""
        arrays = [*(self.arg_params or {}).values(), *(self.aux_params or {}).values()]
        names = [desc[0] for desc in (*batches.provide_data, *(batches.provide_label or ()))]
        key = names, [array.revision for array in arrays]
        if self._predictor is None or self._predictor[1] != key:
            module = self._module(batches, self.ctx[:1])
            module.bind(batches.provide_data, batches.provide_label, for_training=False)
            module.set_params(self.arg_params or {}, self.aux_params or {})
            self._predictor = module, key
        return self._predictor[0]

    def predict(self, X: Data, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """The output as a NumPy array, or a list if there are several. `return_data` adds the data and the labels."""
        batches, rows = self._batches(X), []
        for outputs, _, batch in self._bound(batches).iter_predict(batches, num_batch, reset):
            inputs = (batch.data, batch.label or ()) if return_data else ()
            unpadded = [[array[: len(array) - (batch.pad or 0)] for array in arrays] for arrays in inputs]
            rows.append([[array.asnumpy() for array in arrays] for arrays in (outputs, *unpadded)])
        joined = [[np.concatenate(parts) for parts in zip(*group)] for group in zip(*rows)]
        results = [arrays[0] if len(arrays) == 1 else arrays for arrays in joined]
        return tuple(results) if return_data else results[0]

    def score(
        self,
        X: Data,
        eval_metric: MetricLike = "acc",
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        reset: bool = True,
    ) -> Any:
        """The metric's value on an iterator's batches, or a list if it has several."""
        batches = self._batches(X)
        pairs = self._bound(batches).score(batches, eval_metric, num_batch, batch_end_callback, reset=reset)
        return pairs[0][1] if len(pairs) == 1 else [value for _, value in pairs]

    def fit(
        self,
        X: Data,
        y: Array | None = None,
        eval_data: Any = None,
        eval_metric: MetricLike = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: StoreLike = "local",
        logger: Logger | None = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Monitor | None = None,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
    ) -> None:
        """Train, as `Module.fit` does. `eval_data` may be a pair of arrays."""
        batches = self._batches(X, y, training=True)
        if isinstance(eval_data, list | tuple):
            eval_data = self._batches(np.asarray(eval_data[0]), np.asarray(eval_data[1]))
        module = self._module(batches, self.ctx, logger=logger or logging, work_load_list=work_load_list)
        if self.epoch_size is not None:
            batches = ResizeIter(batches, self.epoch_size, reset_internal=False)
        epochs: dict[str, Any] = {"begin_epoch": self.begin_epoch, "num_epoch": self.num_epoch}
        module.fit(
            batches, eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore, self.optimizer,
            self.kwargs, eval_end_callback, eval_batch_end_callback, self.initializer, self.arg_params,
            self.aux_params, allow_missing=True, **epochs, monitor=monitor,
        )  # fmt: skip
        self.arg_params, self.aux_params = module.get_params()
