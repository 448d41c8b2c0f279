"""Cells without parameters of their own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import zone_out
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.base import numeric_types
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, StateInfo
from mxnet.gluon.rnn._composite import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell

if TYPE_CHECKING:
    from mxnet.gluon._types import ModuleType, ParameterDict


class DropoutCell(HybridRecurrentCell):
    """Dropout as a stateless layer of a stack. The mask is shared along `axes`."""

    def __init__(
        self, rate: float, axes: tuple[int, ...] = (), prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        if not isinstance(rate, numeric_types):
            raise AssertionError(f"the dropout rate must be a number, got {rate!r}")
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        dropped = (
            F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd") if self._rate > 0 else inputs
        )
        return dropped, states

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        if sequences.is_merged(inputs):
            return self.hybrid_forward(sequences.namespace_of(inputs), inputs, states)
        return super()._unroll(length, inputs, states, layout, valid_length)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"


class ModifierCell(HybridRecurrentCell):
    """Wraps a cell to change what it does. From then on, use the wrapper in its place."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        if base_cell._modified:
            raise AssertionError(f"{base_cell.name} already has a modifier: wrap that instead")
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell, self._params = base_cell, base_cell.params
        base_cell._modified = True

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return self.base_cell.state_info(batch_size)

    def begin_state(self, func: Callable[..., Tensor] = ndarray.zeros, **kwargs: Any) -> States:  # type: ignore[override]
        self.base_cell._modified = False
        try:
            return self.base_cell.begin_state(func=func, **kwargs)
        finally:
            self.base_cell._modified = True

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"


def can_step(cell: RecurrentCell) -> bool:
    """Whether a cell works one step at a time, as it does unless part of it is bidirectional."""
    if isinstance(cell, SequentialRNNCell | HybridSequentialRNNCell):
        return all(map(can_step, cell._cells()))
    return not isinstance(cell, BidirectionalCell)


class RememberingModifier(ModifierCell):
    """A modifier that keeps tensors from one step to the next, which a cached graph of one step could not do."""

    def hybridize(self, *args: Any, **kwargs: Any) -> None:
        self.base_cell.hybridize(*args, **kwargs)


class ZoneoutCell(RememberingModifier):
    """In training, each element of the output or the states keeps its previous value with the given probability."""

    _prev_output: Tensor | None = None

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if not can_step(base_cell):
            raise AssertionError("zoneout works step by step: apply it to the cells inside the BidirectionalCell")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._prev_output = None

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        output, proposed = self.base_cell(inputs, states)
        self._prev_output = output = zone_out(F, self.zoneout_outputs, output, self._prev_output)
        return output, [zone_out(F, self.zoneout_states, new, old) for new, old in zip(proposed, states)]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"


class ResidualCell(ModifierCell):
    """Adds a cell's input to its output."""

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        axis = sequences.time_axis(layout)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, valid_length=valid_length)
        if valid_length is not None:
            inputs = sequences.mask_steps(inputs, valid_length, axis)
        return sequences.add_steps(outputs, inputs, length, axis), states
