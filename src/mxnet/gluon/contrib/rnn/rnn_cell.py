"""Variational dropout, the projected LSTM cell, and unrolling as a loop."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mxnet._recurrent import equations, sequences
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.gluon.rnn._base import RecurrentCell, StateInfo
from mxnet.gluon.rnn._dense import DenseCell
from mxnet.gluon.rnn._modifiers import RememberingModifier, can_step

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, ParameterDict

__all__ = ["LSTMPCell", "VariationalDropoutCell"]


class VariationalDropoutCell(RememberingModifier):
    """Dropout on a cell's input, first state and output, with masks that last until `reset` or the next `unroll`."""

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        if drop_states and not can_step(base_cell):
            raise AssertionError("drop_states works step by step: apply it to the cells inside the BidirectionalCell")
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _drop(self, F: ModuleType, x: Tensor, role: str, rate: float) -> Tensor:
        if not rate:
            return x
        if getattr(self, mask := f"drop_{role}_mask", None) is None:
            setattr(self, mask, F.Dropout(F.ones_like(x), p=rate))
        return x * getattr(self, mask)

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        states = [self._drop(F, state, "states", self.drop_states) for state in states[:1]] + list(states[1:])
        output, states = self.base_cell(self._drop(F, inputs, "inputs", self.drop_inputs), states)
        return self._drop(F, output, "outputs", self.drop_outputs), states

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        if self.drop_states:
            return super()._unroll(length, inputs, states, layout, valid_length)
        axis = sequences.time_axis(layout)
        inputs = _drop_all_steps(inputs, self.drop_inputs, axis)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, valid_length=valid_length)
        return _drop_all_steps(outputs, self.drop_outputs, axis), states

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"


def _drop_all_steps(sequence: Steps, rate: float, axis: int) -> Tensor:
    merged = sequences.merge_steps(sequence, axis)
    return sequences.namespace_of(merged).Dropout(merged, p=rate, axes=(axis,)) if rate else merged


class LSTMPCell(DenseCell):
    """An LSTM cell whose output, which is also its first state, is projected to `projection_size` features."""

    _equations = equations.LSTM

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        h2r_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._projection_size = projection_size
        inits = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._set_up(input_size, hidden_size, inits)
        self._declare(h2r_weight=((projection_size, hidden_size), h2r_weight_initializer))

    def _alias(self) -> str:
        return "lstmp"

    def _options(self, F: ModuleType) -> dict[str, object]:
        return super()._options(F) | {"output_name": "hidden"}

    def _details(self) -> str:
        return f" -> {self._projection_size}"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        output, memory = super().state_info(batch_size)
        return [output | {"shape": (batch_size, self._projection_size)}, memory]

    def hybrid_forward(  # type: ignore[override]
        self, F: ModuleType, inputs: Tensor, states: States, h2r_weight: Tensor, **others: Tensor
    ) -> Step:
        hidden, (_, memory) = super().hybrid_forward(F, inputs, states, **others)
        name = f"t{self._counter}_out"
        output = F.FullyConnected(hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=name)
        return output, [output, memory]


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Steps,
    begin_state: States,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Tensor | None = None,
) -> tuple[Tensor, States]:
    """Like `cell.unroll`, but as one `foreach`, so that a single graph serves sequences of every length."""
    F, axis = sequences.namespace_of(inputs), sequences.time_axis(layout)

    def swapped(x: Tensor) -> Tensor:
        return F.swapaxes(x, dim1=0, dim2=axis) if axis else x

    def step_while_valid(x: Tensor, carried: States) -> Step:
        *states, remaining = carried
        output, proposed = cell(x, states)
        return output, [*(F.where(remaining > 0, new, old) for new, old in zip(proposed, states)), remaining - 1]

    steps = swapped(_drop_all_steps(inputs, drop_inputs, axis))
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, steps, begin_state)
    else:
        outputs, (*states, _) = F.contrib.foreach(step_while_valid, steps, [*begin_state, valid_length])
        outputs = sequences.mask_steps(outputs, valid_length, 0)
    return _drop_all_steps(swapped(outputs), drop_outputs, axis), states
