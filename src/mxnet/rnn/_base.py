"""The protocol of a symbolic cell."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mxnet import ndarray, symbol
from mxnet._recurrent import sequences
from mxnet._recurrent.equations import Activation, activate
from mxnet._recurrent.sequences import States, Step, Steps, Tensor

__all__ = ["BaseRNNCell", "RNNParams"]

Arrays = dict[str, ndarray.NDArray]
StateInfo = dict[str, Any]


class RNNParams:
    """Variables that cells share, created on first request."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, symbol.Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> symbol.Symbol:
        full_name = self._prefix + name
        if full_name not in self._params:
            self._params[full_name] = symbol.Variable(full_name, **kwargs)
        return self._params[full_name]


class BaseRNNCell:
    """One step of a recurrence: `output, next_states = cell(input, states)`, on symbols."""

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._modified = prefix, False
        self._params = RNNParams(prefix) if params is None else params
        self.reset()

    def reset(self) -> None:
        """Start naming steps and first states from zero again."""
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Tensor, states: States) -> Step:
        raise NotImplementedError

    @property
    def params(self) -> RNNParams:
        return self._params

    @property
    def state_info(self) -> list[StateInfo]:
        """The shape and layout of each state."""
        raise NotImplementedError

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    _num_gates = property(lambda self: len(self._gate_names))

    def begin_state(self, func: Callable[..., Tensor] = symbol.zeros, **kwargs: Any) -> States:
        """First states, each made by `func` from its name, its `state_info` and `kwargs`."""
        if self._modified:
            raise AssertionError("this cell is wrapped in a modifier: ask the modifier for its states")
        first, infos = self._init_counter + 1, self.state_info
        self._init_counter += len(infos)
        return [
            func(name=f"{self._prefix}begin_state_{i}", **kwargs | (info or {})) for i, info in enumerate(infos, first)
        ]

    def _gate_keys(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each parameter, with the names of its gates' parts."""
        if self._gate_names:
            for side, role in itertools.product(("i2h", "h2h"), ("weight", "bias")):
                stem = self._prefix + side
                yield f"{stem}_{role}", [f"{stem}{gate}_{role}" for gate in self._gate_names]

    def unpack_weights(self, args: Arrays) -> Arrays:
        """A copy of `args` with a separate array for each gate, which fused and unfused cells can both read."""
        args = dict(args)
        for whole, parts in self._gate_keys():
            array = args.pop(whole)
            rows = len(array) // len(parts)
            args.update({part: array[i * rows : (i + 1) * rows].copy() for i, part in enumerate(parts)})
        return args

    def pack_weights(self, args: Arrays) -> Arrays:
        """The inverse of `unpack_weights`."""
        args = dict(args)
        for whole, parts in self._gate_keys():
            args[whole] = ndarray.concat(*map(args.pop, parts), dim=0)
        return args

    def unroll(
        self,
        length: int,
        inputs: Steps,
        begin_state: States | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Steps, States]:
        """Run the cell over a sequence, and return its outputs and last states.

        `inputs` is one symbol in `layout`, or a list of steps. `merge_outputs` picks the same two forms for the
        outputs, and None takes the cheaper.
        """
        self.reset()
        if inputs is None:
            raise AssertionError("unroll needs inputs: create the variables first")
        states = self.begin_state() if begin_state is None else begin_state
        outputs, states = self._unroll(length, inputs, states, layout)
        return sequences.in_form(outputs, length, sequences.time_axis(layout), merge_outputs), states

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        """The work of `unroll`, with outputs in either form."""
        steps = sequences.split_steps(inputs, length, sequences.time_axis(layout))
        outputs, history = sequences.run_steps(self, steps, states)
        return outputs, history[-1]

    def _get_activation(self, inputs: Tensor, activation: Activation, **kwargs: Any) -> Tensor:
        return activate(symbol, inputs, activation, **kwargs)
