"""The interface of modules, and the loops that train, score and predict through it."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mxnet import metric
from mxnet import ndarray as nd
from mxnet._checkpoint import Params, read_params, write_params
from mxnet._formats.files import PathLike
from mxnet._support.coerce import as_list
from mxnet._support.members import each_by_name
from mxnet.base import _as_list  # noqa: F401
from mxnet.initializer import Filler, Uniform
from mxnet.io import DataBatch, DataIter
from mxnet.kvstore._replicas import StoreLike
from mxnet.metric.base import EvalMetric, MetricLike
from mxnet.module._inputs import _check_input_names, _check_names_match, _parse_data_desc  # noqa: F401
from mxnet.module._types import Batch, Callbacks, Logger, Options, RowChooser
from mxnet.monitor import Monitor
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)


class BatchEndParam(NamedTuple):
    """What a callback is told after a batch."""

    epoch: int
    nbatch: int
    eval_metric: EvalMetric | None
    locals: dict[str, Any] | None


def _required(name: str) -> Callable[..., Any]:
    def method(self: BaseModule, *args: object, **kwargs: object) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define {name}")

    return method


def _required_property(name: str) -> Any:
    return property(_required(name))


def _multiple_callbacks(callbacks: Callbacks, *args: object, **kwargs: object) -> None:
    for callback in as_list(callbacks):
        callback(*args, **kwargs)


class BaseModule:
    """A computation that is bound to input shapes, then given weights, and then, for training, an optimizer.

    A subclass supplies the steps, as `Module` does, and inherits the loops.
    """

    _total_exec_bytes = 0

    def __init__(self, logger: Logger = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    bind = init_params = get_params = init_optimizer = install_monitor = each_by_name(_required)
    forward = backward = update = update_metric = get_outputs = get_input_grads = each_by_name(_required)
    data_names = output_names = data_shapes = label_shapes = output_shapes = each_by_name(_required_property)

    @property
    def symbol(self) -> Any:
        return self._symbol

    def _check_bound(self) -> None:
        assert self.binded, "the module has no input shapes yet; call bind first"

    def _check_ready(self) -> None:
        self._check_bound()
        assert self.params_initialized, "the module has no weights yet; call init_params or set_params first"

    def _was_done(self, done: bool, force: bool, step: str) -> bool:
        """Whether to leave alone a step that has been taken already."""
        if done and not force:
            self.logger.warning("%s was called before, so this call has no effect unless it is forced", step)
        return done and not force

    def set_params(
        self,
        arg_params: Params | None,
        aux_params: Params | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy weights in. Those that are missing, if that is allowed, keep any values that they had.

        A surplus name is then refused unless that is allowed too, since it may be a misspelling of a missing one.
        """
        if allow_missing and not allow_extra:
            self._refuse_surplus({*(arg_params or ()), *(aux_params or ())})
        options = {"allow_missing": allow_missing, "force_init": force_init, "allow_extra": allow_extra}
        self.init_params(initializer=None, arg_params=arg_params, aux_params=aux_params, **options)

    def _refuse_surplus(self, names: set[str]) -> None:
        """Raise if any of these is known not to be a parameter."""

    def save_params(self, fname: PathLike) -> None:
        write_params(fname, *self.get_params())

    def load_params(self, fname: PathLike) -> None:
        self.set_params(*read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays that carry over from batch to batch. By default there are none."""
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        assert not states and not value, "this module has no states"

    def prepare(self, data_batch: Batch, sparse_row_id_fn: RowChooser = None) -> None:
        """Called before each batch. `sparse_row_id_fn` has no effect, since every process holds whole weights."""

    def forward_backward(self, data_batch: Batch) -> None:
        self.forward(data_batch, is_train=True)
        self.backward()

    def _measure_batch(self, eval_metric: EvalMetric, batch: Batch) -> None:
        if isinstance(batch, list):  # One batch for each context.
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predicted_batches(
        self, batches: DataIter, num_batch: int | None, reset: bool, sparse_row_id_fn: RowChooser
    ) -> Iterator[DataBatch]:
        """Yield each batch once it has been run."""
        self._check_ready()
        if reset:
            batches.reset()
        for batch in itertools.islice(batches, num_batch):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    def score(
        self,
        eval_data: DataIter,
        eval_metric: MetricLike,
        num_batch: int | None = None,
        batch_end_callback: Callbacks = None,
        score_end_callback: Callbacks = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowChooser = None,
    ) -> list[tuple[str, float]]:
        """Measure predictions against labels, and return the metric's (name, value) pairs."""
        eval_metric, nbatch = metric.create(eval_metric), -1
        eval_metric.reset()
        for nbatch, eval_batch in enumerate(self._predicted_batches(eval_data, num_batch, reset, sparse_row_id_fn)):
            self._measure_batch(eval_metric, eval_batch)
            _multiple_callbacks(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _multiple_callbacks(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self, eval_data: DataIter, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: RowChooser = None
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """Yield each batch's outputs without their padding, its number, and the batch itself."""
        for nbatch, batch in enumerate(self._predicted_batches(eval_data, num_batch, reset, sparse_row_id_fn)):
            pad = getattr(batch, "pad", None) or 0
            yield [output[: output.shape[0] - pad] for output in self.get_outputs()], nbatch, batch

    def predict(
        self,
        eval_data: DataIter | NDArray | np.ndarray,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowChooser = None,
    ) -> Any:
        """The outputs for all of an iterator's batches, joined or batch by batch; or the first output for an array."""
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([nd.array(eval_data, dtype=eval_data.dtype)]), is_train=False)
            return self.get_outputs()[0].copy()
        if not hasattr(eval_data, "reset"):
            raise ValueError(f"predict takes an array or a data iterator, not {type(eval_data).__name__}")
        results = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [[output.copy() for output in outputs] for outputs, _, _ in results]
        if not merge_batches:
            return batches
        joined = [nd.concat(*parts, dim=0) for parts in zip(*batches, strict=True)]
        return joined[0] if len(joined) == 1 and not always_output_list else joined

    def fit(
        self,
        train_data: DataIter,
        eval_data: DataIter | None = None,
        eval_metric: MetricLike = "acc",
        epoch_end_callback: Callbacks = None,
        batch_end_callback: Callbacks = None,
        kvstore: StoreLike = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Options = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Callbacks = None,
        eval_batch_end_callback: Callbacks = None,
        initializer: Filler | None = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: MetricLike | None = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: RowChooser = None,
    ) -> None:
        """Bind and initialize whatever is not yet, and train from `begin_epoch` up to `num_epoch`.

        Each callback may be a list. `epoch_end_callback` gets the epoch, the symbol, the weights and the auxiliary
        states, and the others get a `BatchEndParam`.
        """
        assert num_epoch is not None, "fit needs num_epoch"
        shapes = {"data_shapes": train_data.provide_data, "label_shapes": train_data.provide_label}
        self.bind(**shapes, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        given = {"arg_params": arg_params, "aux_params": aux_params, "allow_missing": allow_missing}
        self.init_params(initializer=initializer, force_init=force_init, **given)
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        eval_metric = metric.create(eval_metric)
        validation_metric = eval_metric if validation_metric is None else validation_metric

        for epoch in range(begin_epoch, num_epoch):
            start = time.perf_counter()
            eval_metric.reset()
            batches = iter(train_data)
            nbatch, data_batch, scores = 0, next(batches, None), []
            while data_batch is not None:
                self._train_on_one_batch(data_batch, eval_metric, monitor, sparse_row_id_fn)
                next_data_batch = next(batches, None)
                if next_data_batch is None:  # Read now, because a callback may reset the metric.
                    scores = eval_metric.get_global_name_value()
                _multiple_callbacks(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
                nbatch, data_batch = nbatch + 1, next_data_batch
            # Tools parse these lines, so they keep MXNet's form.
            for name, value in scores:
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, name, value)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - start)
            weights = self.get_params()
            self.set_params(*weights)  # Gives every context the average of the auxiliary states.
            _multiple_callbacks(epoch_end_callback, epoch, self.symbol, *weights)
            if eval_data is not None:
                told: Any = {"batch_end_callback": eval_batch_end_callback, "score_end_callback": eval_end_callback}
                for name, value in self.score(eval_data, validation_metric, epoch=epoch, **told):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, name, value)
            train_data.reset()

    def _train_on_one_batch(
        self, batch: Batch, eval_metric: EvalMetric, monitor: Monitor | None, sparse_row_id_fn: RowChooser
    ) -> None:
        self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
        if monitor is not None:
            monitor.tic()
        self.forward_backward(batch)
        self.update()
        self._measure_batch(eval_metric, batch)
        if monitor is not None:
            monitor.toc_print()
