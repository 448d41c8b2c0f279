"""Running a float32 model on sample data, for a collector to see."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Protocol

from mxnet import ndarray as nd
from mxnet._graph.callable import inline_subgraphs
from mxnet._graph.node import SourceGraph
from mxnet._support.progress import meter
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.contrib.quantization._collectors import CalibrationCollector, Logger
from mxnet.io import DataBatch, DataIter
from mxnet.module import Module
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

Arrays = Mapping[str, NDArray]
Batches = DataIter | Iterable[NDArray | Sequence[NDArray]]
"""An iterator of `mx.io`, a DataLoader, or anything else that gives arrays or lists of them."""


class OlderCollector(Protocol):
    """A collector written for MXNet 1.x, which has no base class."""

    min_max_dict: dict[str, tuple[float, float]]

    def collect(self, name: bytes, arr: NDArray, /) -> None: ...


Collector = CalibrationCollector | OlderCollector


def batches_of(data: Batches, examples: int | None = None, count: int | None = None) -> Iterator[list[NDArray]]:
    """Each batch's data and then its labels, until there have been so many examples or batches."""
    if isinstance(data, NDArray | str | Mapping) or not isinstance(data, Iterable):
        raise ValueError(
            f"calib_data should be a DataIter, a DataLoader or a list of batches, not {type(data).__name__}"
        )
    if isinstance(data, DataIter):
        data.reset()
    seen = 0
    for batch in itertools.islice(data, count):
        arrays = [*batch.data, *(batch.label or ())] if isinstance(batch, DataBatch) else _leaves(batch)
        yield arrays
        seen += len(arrays[0])
        if examples is not None and seen >= examples:
            return


def _leaves(batch: object) -> list[NDArray]:
    if isinstance(batch, list | tuple):
        return [array for part in batch for array in _leaves(part)]
    return [batch if isinstance(batch, NDArray) else nd.array(batch)]


def expected_batches(data: Batches, examples: int | None, count: int | None) -> int | None:
    return count or (len(data) if isinstance(data, Sized) and examples is None else None)


def observe(
    symbol: Symbol,
    weights: Arrays,
    names: Collection[str],
    feeds: Iterable[Arrays],
    collector: Collector,
    ctx: Context,
    total: int | None = None,
) -> int:
    """Show the collector the values of these names, for each feed of inputs. Returns how many feeds there were."""
    entries = [(node, i) for node, i in inline_subgraphs(symbol._graph).internals if node.output_name(i) in names]
    watched = Symbol(SourceGraph(entries))
    on_device = {name: array.as_nd_ndarray().as_in_context(ctx) for name, array in weights.items()}
    bound, count = None, 0
    with meter("calibrating", total, "batches") as show:
        for count, feed in enumerate(feeds if entries else (), 1):
            arrays = on_device | {name: array.as_nd_ndarray().as_in_context(ctx) for name, array in feed.items()}
            if missing := [name for name in watched.list_inputs() if name not in arrays]:
                raise MXNetError(
                    f"cannot calibrate without {', '.join(missing):.300}: no parameter has that name, and the batches "
                    f"give only {', '.join(feed)} (see data_names)"
                )
            bound = watched.bind(ctx, arrays, grad_req="null", aux_states=arrays, shared_exec=bound)
            for (node, i), value in zip(entries, bound.forward(is_train=False)):
                if isinstance(collector, CalibrationCollector):
                    collector.collect(node.output_name(i), node.op.name if node.op else "", value)
                else:
                    collector.collect(node.output_name(i).encode(), value)
            show(count)
    if entries and not count:
        raise ValueError("calib_data has no batches")
    return count


def _collect_layer_statistics(
    mod: Module, data: DataIter, collector: Collector, max_num_examples: int | None = None, logger: Logger | None = None
) -> int:
    """Show the collector every value that a bound module computes. Returns the number of examples."""
    monitor = functools.partial(mod._exec_group.execs[0].set_monitor_callback, monitor_all=True)
    examples = 0
    monitor(collector.collect)
    try:
        for batch in data:
            mod.forward(batch, is_train=False)
            examples += len(batch.data[0])
            if max_num_examples is not None and examples >= max_num_examples:
                break
    finally:
        monitor(None)
    return examples
