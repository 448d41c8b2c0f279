"""What programs read from MXNet's executor group, and the functions with which its copies load a batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mxnet.executor import Executor
from mxnet.io import DataDesc
from mxnet.module._types import Batch
from mxnet.ndarray import NDArray

Target = NDArray | Sequence[tuple[slice, NDArray]]
"""Where an input goes: one array, or for each context its rows of the batch and the array for them."""


class GroupNames:
    """Views of a group's current executors."""

    execs: list[Executor]
    slices: list[slice]
    data_shapes: list[DataDesc]
    label_shapes: list[DataDesc] | None
    state_names: list[str]
    output_names: list[str]
    inputs_need_grad: bool
    _total_exec_bytes = 0

    train_execs = property(lambda self: self.execs)
    num_outputs = property(lambda self: len(self.output_names))
    output_layouts = property(lambda self: self._output_axes())
    data_names = property(lambda self: [desc.name for desc in self.data_shapes])
    label_names = property(lambda self: [desc.name for desc in self.label_shapes or ()])
    data_layouts = property(lambda self: self.decide_slices(self.data_shapes))
    label_layouts = property(lambda self: self.label_shapes and self.decide_slices(self.label_shapes))
    data_arrays = property(lambda self: self._targets(self.data_names))
    label_arrays = property(lambda self: self.label_shapes and self._targets(self.label_names))
    state_arrays = property(lambda self: [[run.arg_dict[name] for run in self.execs] for name in self.state_names])

    @property
    def input_grad_arrays(self) -> Any:
        if not self.inputs_need_grad:
            return None
        return [[run.grad_dict[name] for run in self.execs] for name in self.data_names]

    def decide_slices(self, data_shapes: Sequence[DataDesc]) -> list[int]:
        """Each input's batch axis. The slices themselves are decided by binding."""
        return [DataDesc.get_batch_axis(getattr(desc, "layout", None)) for desc in data_shapes]

    def _targets(self, names: Sequence[str]) -> list[Target]:
        return [[(rows, run.arg_dict[name]) for rows, run in zip(self.slices, self.execs)] for name in names]


def _load_general(data: Sequence[Any], targets: Sequence[Target], major_axis: Sequence[int] | None = None) -> None:
    """Copy each array, or list with a part for each context, to its target. The batch axis is 0 unless given."""
    for source, target, axis in zip(data, targets, major_axis or [0] * len(targets)):
        if isinstance(target, NDArray):
            source.copyto(target)
            continue
        for place, (rows, array) in enumerate(target):
            if isinstance(source, list | tuple):
                source[place].copyto(array)
            else:
                (source if axis < 0 else source[(*[slice(None)] * axis, rows)]).copyto(array)


def _load_data(batch: Batch, targets: Sequence[Target], major_axis: Sequence[int] | None = None) -> None:
    data = list(zip(*(part.data for part in batch))) if isinstance(batch, list) else batch.data
    _load_general(data, targets, major_axis)


def _load_label(batch: Batch, targets: Sequence[Target], major_axis: Sequence[int] | None = None) -> None:
    labels = list(zip(*(part.label for part in batch))) if isinstance(batch, list) else batch.label
    _load_general(labels or (), targets, major_axis)
