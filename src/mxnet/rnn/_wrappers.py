"""Symbolic cells that combine or modify other cells."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from mxnet import symbol
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import zone_out
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.rnn._base import Arrays, BaseRNNCell, RNNParams, StateInfo

__all__ = ["BidirectionalCell", "DropoutCell", "ModifierCell", "ResidualCell", "SequentialRNNCell", "ZoneoutCell"]


class _Wrapper(BaseRNNCell):
    """Its variables, states and weights are those of the cells inside it, in order."""

    def __init__(self, *cells: BaseRNNCell, params: RNNParams | None = None) -> None:
        self._cells: list[BaseRNNCell] = []
        super().__init__("", params)
        for cell in cells:
            self._adopt(cell)

    def _adopt(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self._params._params.update(cell.params._params)

    def _with_states(self, states: States) -> Iterator[tuple[BaseRNNCell, States]]:
        return sequences.deal_states(self._cells, states, lambda cell: len(cell.state_info))

    def reset(self) -> None:
        super().reset()
        for cell in self._cells:
            cell.reset()

    @property
    def state_info(self) -> list[StateInfo]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, *args: Any, **kwargs: Any) -> States:
        return [state for cell in self._cells for state in cell.begin_state(*args, **kwargs)]

    def unpack_weights(self, args: Arrays) -> Arrays:
        return functools.reduce(lambda arrays, cell: cell.unpack_weights(arrays), self._cells, args)

    def pack_weights(self, args: Arrays) -> Arrays:
        return functools.reduce(lambda arrays, cell: cell.pack_weights(arrays), self._cells, args)


class SequentialRNNCell(_Wrapper):
    """A stack of cells, each fed by the output of the one below."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params=params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Tensor, states: States) -> Step:
        return sequences.run_stack(self._with_states(states), inputs, lambda cell, x, own: cell(x, own))

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        cells = self._with_states(states)
        return sequences.run_stack(cells, inputs, lambda cell, x, own: cell.unroll(length, x, own, layout))


class BidirectionalCell(_Wrapper):
    """Runs `l_cell` forwards and `r_cell` backwards. It can only be unrolled, and returns a list of states for each."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(l_cell, r_cell, params=params)
        self._output_prefix = output_prefix

    def __call__(self, inputs: Tensor, states: States) -> Step:
        raise NotImplementedError("a bidirectional cell needs the whole sequence: call unroll")

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        axis = sequences.time_axis(layout)
        steps = sequences.split_steps(inputs, length, axis)
        (l_cell, left), (r_cell, right) = self._with_states(states)
        forward, left = l_cell.unroll(length, steps, left, layout)
        backward, right = r_cell.unroll(length, steps[::-1], right, layout, False)
        return sequences.join_directions(forward, backward[::-1], axis, self._output_prefix), [left, right]  # type: ignore[list-item]


class DropoutCell(BaseRNNCell):
    """Dropout as a stateless layer of a stack."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        assert isinstance(dropout, numbers.Real), f"the dropout rate must be a number, got {dropout!r}"
        self.dropout: float = dropout

    @property
    def state_info(self) -> list[StateInfo]:
        return []

    def __call__(self, inputs: Tensor, states: States) -> Step:
        return (symbol.Dropout(inputs, p=self.dropout) if self.dropout else inputs), states

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        return self(inputs, states) if sequences.is_merged(inputs) else super()._unroll(length, inputs, states, layout)


class ModifierCell(_Wrapper):
    """Wraps a cell to change what it does. From then on, use the wrapper in its place."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(base_cell, params=base_cell.params)
        self.base_cell = base_cell
        base_cell._modified = True

    def begin_state(self, init_sym: Callable[..., Tensor] = symbol.zeros, **kwargs: Any) -> States:  # type: ignore[override]
        self.base_cell._modified = False
        try:
            return self.base_cell.begin_state(**{"func": init_sym} | kwargs)
        finally:
            self.base_cell._modified = True


class ZoneoutCell(ModifierCell):
    """In training, each element of the output or the states keeps its previous value with the given probability."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if isinstance(base_cell, BidirectionalCell) or hasattr(base_cell, "unfuse"):
            raise AssertionError(f"zoneout works step by step, which a {type(base_cell).__name__} does not")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output: Tensor | None = None

    def __call__(self, inputs: Tensor, states: States) -> Step:
        output, proposed = self.base_cell(inputs, states)
        self.prev_output = zone_out(symbol, self.zoneout_outputs, output, self.prev_output)
        return self.prev_output, [zone_out(symbol, self.zoneout_states, *pair) for pair in zip(proposed, states)]


class ResidualCell(ModifierCell):
    """Adds a cell's input to its output."""

    def __call__(self, inputs: Tensor, states: States) -> Step:
        output, states = self.base_cell(inputs, states)
        return _plus_residual(output, inputs), states

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        outputs, states = self.base_cell.unroll(length, inputs, states, layout)
        axis = sequences.time_axis(layout)
        if sequences.is_merged(outputs):
            return _plus_residual(outputs, sequences.merge_steps(inputs, axis)), states
        return list(map(_plus_residual, outputs, sequences.split_steps(inputs, length, axis))), states


def _plus_residual(output: Tensor, residual: Tensor) -> Tensor:
    assert isinstance(output, symbol.Symbol)
    return symbol.elemwise_add(output, residual, name=f"{output.name}_plus_residual")
