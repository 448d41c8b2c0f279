"""One executor for each context, each with its share of the batch."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._checkpoint import Params
from mxnet._ops.synchronized import at_most_parts
from mxnet._support.coerce import as_list
from mxnet._support.types import Shape
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError
from mxnet.context import Context, cpu
from mxnet.executor import Executor
from mxnet.executor.binding import Pool, Requests, simple_bind
from mxnet.io import DataDesc
from mxnet.kvstore.base import Values, add_up, copy_to_each
from mxnet.metric.base import EvalMetric
from mxnet.module._group_names import GroupNames, _load_data, _load_general, _load_label  # noqa: F401
from mxnet.module._inputs import describe
from mxnet.module._types import Batch, InputShapes, Logger, Placements
from mxnet.monitor import Monitor
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


def _batch_axis(desc: DataDesc) -> int:
    return DataDesc.get_batch_axis(desc.layout)


class DataParallelExecutorGroup(GroupNames):
    """Lists named `*_arrays` hold, for each name, its array on each context."""

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float] | None,
        data_shapes: InputShapes,
        label_shapes: InputShapes,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Logger = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: Requests = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Placements = None,
    ) -> None:
        self.symbol, self.contexts, self.workload = symbol, contexts, workload or [1] * len(contexts)
        self.for_training, self.inputs_need_grad, self.logger = for_training, inputs_need_grad, logger
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.param_names, self.state_names = list(param_names), list(state_names or ())
        self.fixed_param_names, self.output_names = list(fixed_param_names or ()), symbol.list_outputs()
        self.group2ctxs = _prepare_group2ctxs(group2ctxs, len(contexts))
        self.grad_req = self._requests(grad_req, describe(data_shapes), set(self.fixed_param_names))
        self._weights: dict[str, list[NDArray]] = shared_group._weights if shared_group else {}
        self._grads: dict[str, list[NDArray]] = shared_group._grads if shared_group else {}
        self._monitor: Monitor | None = None
        self.execs: list[Executor] = []
        if shared_group and (unknown := {*param_names, *self.aux_names} - self._weights.keys()):
            raise MXNetError(f"the module to share with has no parameters named {sorted(unknown)}")
        self.bind_exec(data_shapes, label_shapes, shared_group)
        self.param_arrays = [self._weights[name] for name in self.param_names]
        self.aux_arrays = [self._weights[name] for name in self.aux_names]
        self.grad_arrays = [[run.grad_dict.get(name) for run in self.execs] for name in self.param_names]

    def _requests(self, given: Requests, data: Sequence[DataDesc], fixed: set[str]) -> dict[str, str]:
        requests = dict.fromkeys(self.arg_names, "null")
        if not self.for_training:
            return requests
        if isinstance(given, list | tuple):
            assert len(given) == len(self.arg_names), f"grad_req needs an entry for each of {self.arg_names}"
            return dict(zip(self.arg_names, given))
        if not isinstance(given, str | Mapping):
            raise ValueError(f"grad_req is a string, a list or a dict, not {given!r}")
        wanted = [name for name in self.param_names if name not in fixed]
        wanted += [desc.name for desc in data if self.inputs_need_grad]
        if isinstance(given, str):
            return requests | dict.fromkeys(wanted, given)
        return requests | dict.fromkeys(wanted, "write") | {name: given[name] for name in requests if name in given}

    def reshape(self, data_shapes: InputShapes, label_shapes: InputShapes) -> None:
        """Bind for other input shapes, keeping the weights. If that fails, the old binding stays."""
        self.bind_exec(data_shapes, label_shapes, reshape=True)

    def bind_exec(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes,
        shared_group: DataParallelExecutorGroup | None = None,
        reshape: bool = False,
    ) -> None:
        """The work of `reshape`. Weights are always kept, and shared with the group that the constructor was given."""
        data, labels = describe(data_shapes), describe(label_shapes)
        sizes = {desc.shape[_batch_axis(desc)] for desc in data + labels if _batch_axis(desc) >= 0}
        assert len(sizes) <= 1 or len(self.contexts) == 1, f"the inputs differ in batch size: {data + labels}"
        batch_size = next((desc.shape[_batch_axis(desc)] for desc in data if _batch_axis(desc) >= 0), 1)
        slices = _split_input_slice(batch_size, self.workload)
        inputs = [desc for desc in data + labels if desc.name in self.arg_names]
        self.execs = [self._bind(place, inputs, rows) for place, rows in enumerate(slices)]
        self.data_shapes, self.label_shapes, self.batch_size, self.slices = data, labels or None, batch_size, slices
        if self._monitor is not None:
            self.install_monitor(self._monitor)

    def _bind(self, place: int, inputs: Sequence[DataDesc], rows: slice) -> Executor:
        shapes = {desc.name: desc.shape for desc in inputs}
        for desc in inputs:
            if len(self.contexts) > 1 and (axis := _batch_axis(desc)) >= 0:
                shapes[desc.name] = (*desc.shape[:axis], rows.stop - rows.start, *desc.shape[axis + 1 :])
        previous = self.execs[place] if self.execs else None
        pool = Pool(self.contexts[place], self.group2ctxs[place], None, previous, None)
        tables = ("{}", self._weights), ("grad of {}", self._grads)
        pool.lent = {key.format(n): held[place] for key, table in tables for n, held in table.items() if held[place:]}
        run = simple_bind(self.symbol, pool, self.grad_req, shapes, {desc.name: desc.dtype for desc in inputs}, {})
        for table, arrays in (self._weights, run.arg_dict | run.aux_dict), (self._grads, run.grad_dict):
            for name in *self.param_names, *self.aux_names:
                if (array := arrays.get(name)) is not None:
                    table.setdefault(name, [])[place : place + 1] = [array]
        for name in run.arg_dict.keys() - shapes.keys() - self._weights.keys():  # States carry over where they fit.
            if previous and previous.arg_dict[name].shape == run.arg_dict[name].shape:
                previous.arg_dict[name].copyto(run.arg_dict[name])
        return run

    def set_params(self, arg_params: Params, aux_params: Params, allow_extra: bool = False) -> None:
        for run in self.execs:
            run._release()
        for name, array in {**arg_params, **(aux_params or {})}.items():
            if name in self._weights:
                replicas = self._weights[name]
                if tuple(array.shape) != replicas[0].shape:
                    raise MXNetError(f"parameter {name!r} needs shape {replicas[0].shape}, but got {array.shape}")
                if array is not replicas[0]:
                    replicas[0][:] = array
                copy_to_each(replicas[0], replicas)
            elif name in self.arg_names:  # Such as a dummy label, which people add to get past MXNet's checks.
                copy_to_each(array, [x for run in self.execs if (x := run.arg_dict[name]).shape == array.shape])
            elif not allow_extra:
                raise ValueError(f"the symbol has no parameter {name!r}; allow_extra=True would ignore it")

    def get_params(self, arg_params: Params, aux_params: Params) -> None:
        """Copy the weights, averaged over the contexts, into two dicts and any arrays that they hold."""
        for found, names in (arg_params, self.param_names), (aux_params, self.aux_names):
            for name in names:
                first, *others = replicas = self._weights[name]
                alike = all(np.array_equal(first.asnumpy(), other.asnumpy()) for other in others)
                mean = first if alike else add_up(replicas) / len(replicas)
                if name in found:
                    found[name][:] = mean
                else:
                    found[name] = mean.copyto(cpu()) if mean.context.device_type == "gpu" else mean.copy()

    def _share(self, array: Any, axis: int, place: int) -> Any:
        """A context's part of an array, or of a list that has been split already."""
        if isinstance(array, list | tuple):
            return array[place]
        if axis < 0 or len(self.execs) == 1:
            return array
        rows = self.slices[place]
        if getattr(array, "stype", "default") != "default":
            return array.slice((None,) * axis + (rows.start,), (None,) * axis + (rows.stop,))
        return array[(*[slice(None)] * axis, rows)]

    def forward(self, data_batch: Batch, is_train: bool | None = None) -> None:
        if isinstance(data_batch, list):
            for run, batch in zip(self.execs, data_batch, strict=True):
                self._load(run, batch, None)
        else:
            for place, run in enumerate(self.execs):
                self._load(run, data_batch, place)
        is_train = self.for_training if is_train is None else is_train
        for run in self.execs:
            if run._engine.meets:
                with at_most_parts(len(self.execs)):
                    run.forward(is_train=is_train)
            else:
                run.forward(is_train=is_train)

    def _load(self, run: Executor, batch: Any, place: int | None) -> None:
        """Copy in the share of a batch that goes with a place, or else all of it."""
        run._release(regardless=True)
        given: Iterable[tuple[DataDesc, Any]] = zip(self.data_shapes, batch.data)
        if self.label_shapes and (labels := getattr(batch, "label", None)):
            given = itertools.chain(given, zip(self.label_shapes, labels))
        for desc, part in given:
            if (target := run.arg_dict.get(desc.name)) is None:
                continue
            if place is not None and (len(self.execs) > 1 or type(part) is not NDArray):
                part = self._share(part, _batch_axis(desc), place)
            if type(part) is NDArray and type(target) is NDArray and not modes.recording and target.take_values(part):
                continue
            if part.shape != target.shape:
                raise MXNetError(f"input {desc.name!r} is bound as {target.shape}, but got {part.shape}")
            target[:] = part

    def backward(self, out_grads: Values | None = None) -> None:
        assert self.for_training, "backward needs a module that was bound with for_training=True"
        heads = as_list(out_grads)
        for place, run in enumerate(self.execs):
            parts = [self._share(head, axis, place) for head, axis in zip(heads, self._output_axes() if heads else ())]
            with at_most_parts(len(self.execs)):
                run.backward([part.as_in_context(self.contexts[place]) for part in parts] or None)

    def _output_axes(self) -> list[int]:
        if len(self.execs) == 1:
            return [0] * len(self.output_names)
        return [DataDesc.get_batch_axis(output.attr("__layout__")) for output in self.symbol]

    def get_output_shapes(self) -> list[tuple[str, Shape]]:
        return [(name, output.shape) for name, output in zip(self.output_names, self.get_outputs())]

    def get_outputs(self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None) -> list[Any]:
        if merge_multi_context and len(self.execs) == 1:
            return self.execs[0].outputs[begin:end]
        columns = [list(parts) for parts in zip(*(run.outputs[begin:end] for run in self.execs))]
        return _merge_multi_context(columns, self._output_axes()[begin:end]) if merge_multi_context else columns

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        assert self.inputs_need_grad, "input gradients need a module that was bound with inputs_need_grad=True"
        columns = self.input_grad_arrays
        return _merge_multi_context(columns, self.data_layouts) if merge_multi_context else columns

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        columns = self.state_arrays
        return _merge_multi_context(columns, [0] * len(columns)) if merge_multi_context else columns

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        assert (states is None) != (value is None), "give either states or a value"
        for index, column in enumerate(self.get_states(merge_multi_context=False)):
            for place, target in enumerate(column):
                target[:] = value if states is None else self._share(states[index], 0, place)

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        for place, run in enumerate(self.execs):
            given = zip(self.label_shapes or (), (labels[place] if pre_sliced else labels) or ())
            parts = {d.name: label if pre_sliced else self._share(label, _batch_axis(d), place) for d, label in given}
            eval_metric.update_dict(parts, dict(zip(self.output_names, run.outputs)))

    def install_monitor(self, mon: Monitor) -> None:
        self._monitor = mon
        for run in self.execs:
            mon.install(run)


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Consecutive rows for each context, in proportion to its workload."""
    counts = [round(batch_size * load / sum(work_load_list)) for load in work_load_list[:-1]]
    edges = [0, *itertools.accumulate(counts), batch_size]
    if any(stop <= start for start, stop in itertools.pairwise(edges)):
        raise ValueError(f"a batch of {batch_size} is too small to give rows to {len(work_load_list)} contexts")
    return list(itertools.starmap(slice, itertools.pairwise(edges)))


def _merge_multi_context(outputs: Sequence[Sequence[NDArray]], major_axis: Sequence[int]) -> list[NDArray]:
    """Join each array's parts along its batch axis. Where it has none, the first part stands for all."""
    return [
        nd.concat(first, *(part.as_in_context(first.context) for part in rest), dim=axis)
        if rest and axis >= 0
        else first
        for (first, *rest), axis in zip(outputs, major_axis)
    ]


def _prepare_group2ctxs(group2ctxs: Placements, count: int) -> Sequence[Mapping[str, Context] | None]:
    """For each context, where each group of nodes goes."""
    if group2ctxs is None or isinstance(group2ctxs, list):
        assert group2ctxs is None or len(group2ctxs) == count, "a list of group2ctxs needs a dict for each context"
        return group2ctxs or [None] * count
    choices = {group: as_list(contexts) for group, contexts in group2ctxs.items()}
    assert all(len(found) in (1, count) for found in choices.values()), f"each group needs 1 or {count} contexts"
    return [{group: found[place % len(found)] for group, found in choices.items()} for place in range(count)]
