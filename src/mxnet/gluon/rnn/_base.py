"""The protocol of a recurrent cell."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet import ndarray
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import Activation, activate
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.gluon.block import Block, HybridBlock
from mxnet.ndarray import NDArray
from mxnet.util import as_switched

if TYPE_CHECKING:
    from mxnet.gluon._types import ModuleType, ParameterDict

StateInfo = list[dict[str, Any]]


class RecurrentCell(Block):
    """One step of a recurrence: `output, next_states = cell(input, states)`."""

    _unwatched = HybridBlock._unwatched | {"_counter", "_init_counter", "_modified"}

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Forget the previous sequence."""
        self._counter = self._init_counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """The shape and layout of each state."""
        raise NotImplementedError

    def begin_state(self, batch_size: int = 0, func: Callable[..., Tensor] = ndarray.zeros, **kwargs: object) -> States:
        """First states, each made by `func` from its name, its `state_info` and `kwargs`."""
        if self._modified:
            raise AssertionError("this cell is wrapped in a modifier: ask the modifier for its states")
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            state = func(name=f"{self.prefix}begin_state_{self._init_counter}", **(info or {}) | kwargs)
            states.append(as_switched(state))
        return states

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Tensor | None = None,
    ) -> tuple[Steps, States]:
        """Run the cell over a sequence, and return its outputs and last states.

        `inputs` is one tensor in `layout`, or a list of steps. `merge_outputs` picks the same two forms for the
        outputs, and None takes the cheaper. With `valid_length`, outputs past a sample's end are zero, and its states
        are those at its end.
        """
        self.reset()
        axis = sequences.time_axis(layout)
        states = sequences.zero_states(self.begin_state, inputs, layout) if begin_state is None else begin_state
        outputs, states = self._unroll(length, inputs, states, layout, valid_length)
        return sequences.in_form(outputs, length, axis, merge_outputs), states

    def _unroll(
        self, length: int, inputs: Steps, states: States, layout: str, valid_length: Tensor | None
    ) -> tuple[Steps, States]:
        """The work of `unroll`, with outputs in either form."""
        axis = sequences.time_axis(layout)
        outputs, history = sequences.run_steps(self, sequences.split_steps(inputs, length, axis), states)
        if valid_length is None:
            return outputs, history[-1]
        F = sequences.namespace_of(inputs)
        last = [
            F.SequenceLast(F.stack(*trace, axis=0), sequence_length=valid_length, use_sequence_length=True)
            for trace in zip(*history)
        ]
        return sequences.mask_steps(outputs, valid_length, axis), last

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Takes example arguments, or as in MXNet 2.0 `(i, x, is_bidirect)`: for layer i of a stack that is fed x."""
        if args and isinstance(args[0], int):
            self._size_inputs(*args, **kwargs)
        else:
            super().infer_shape(*args, **kwargs)  # type: ignore[misc]

    @property
    def _output_width(self) -> int | None:
        """How many features the output has, if the cell can tell."""
        return None

    def _size_inputs(self, i: int, x: NDArray, is_bidirect: bool = False) -> None:
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.infer_shape(i, x, is_bidirect)

    def _get_activation(self, F: ModuleType, inputs: Tensor, activation: Activation, **kwargs: object) -> Tensor:
        return activate(F, inputs, activation, **kwargs)

    def forward(self, inputs: Tensor, states: States) -> Step:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell whose step is written as `hybrid_forward`, and can be hybridized."""
