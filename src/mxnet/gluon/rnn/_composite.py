"""Cells made of other cells. Their states are their children's, one after another."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet._support.overrides import overrides
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, StateInfo
from mxnet.gluon.rnn._helpers import _cells_begin_state, _cells_state_info
from mxnet.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.gluon._types import ModuleType


class _Composite(RecurrentCell):
    def _cells(self) -> list[Any]:
        return list(self._children.values())

    def _with_states(self, states: States) -> Iterator[tuple[Any, States]]:
        return sequences.deal_states(self._cells(), states, lambda cell: len(cell.state_info()))

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return _cells_state_info(self._cells(), batch_size)

    def begin_state(self, batch_size: int = 0, **kwargs: Any) -> States:  # type: ignore[override]
        return _cells_begin_state(self._cells(), batch_size=batch_size, **kwargs)


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top."""
        self.register_child(cell)

    def _step(self, x: Tensor, states: States) -> Step:
        return sequences.run_stack(self._with_states(states), x, lambda cell, x, own: cell(x, own))

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        # A layer at a time, since a bidirectional one needs the whole sequence from below.
        cells, options = self._with_states(states), {"valid_length": valid_length}
        return sequences.run_stack(cells, inputs, lambda cell, x, own: cell.unroll(length, x, own, layout, **options))

    @property
    def _output_width(self) -> int | None:
        return self[-1]._output_width if self._children else None

    def _size_inputs(self, i: int, x: NDArray, is_bidirect: bool = False) -> None:
        """A cell above one of unknown width is left to find its shape at the first call."""
        cells = self._cells()
        for place, (below, cell) in enumerate(zip([None, *cells], cells)):
            if below is None or overrides(cell, "infer_shape"):
                cell.infer_shape(i + place, x, isinstance(below, BidirectionalCell) if place else is_bidirect)
            elif below._output_width:
                cell.infer_shape(0, ndarray.empty((1, below._output_width)))

    def __getitem__(self, i: int) -> RecurrentCell:
        return self._cells()[i]

    def __len__(self) -> int:
        return len(self._children)

    def __repr__(self) -> str:
        lines = (f"({i}): {cell!r}".replace("\n", "\n  ") for i, cell in enumerate(self._cells()))
        return "\n".join((f"{type(self).__name__}(", *lines, ")"))


class SequentialRNNCell(_Stack):
    """A stack of cells, each fed by the output of the one below."""

    def forward(self, inputs: Tensor, states: States) -> Step:
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of cells whose step can be hybridized as a whole."""

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        return self._step(inputs, states)


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards, and concatenates their outputs. It can only be unrolled."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.l_cell, self.r_cell, self._output_prefix = l_cell, r_cell, output_prefix

    @property
    def _output_width(self) -> int | None:
        left, right = self.l_cell._output_width, self.r_cell._output_width
        return left and right and left + right

    def hybrid_forward(self, F: ModuleType, inputs: Tensor, states: States) -> Step:
        raise NotImplementedError("a bidirectional cell needs the whole sequence: call unroll")

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        axis = sequences.time_axis(layout)
        steps = sequences.split_steps(inputs, length, axis)
        (_, left), (_, right) = self._with_states(states)
        forward, left = self.l_cell.unroll(length, steps, left, layout, valid_length=valid_length)
        backward, right = self.r_cell.unroll(
            length, sequences.reverse_steps(steps, valid_length), right, layout, False, valid_length
        )
        backward = sequences.reverse_steps(backward, valid_length)
        return sequences.join_directions(forward, backward, axis, self._output_prefix), [*left, *right]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(forward={self.l_cell}, backward={self.r_cell})"
