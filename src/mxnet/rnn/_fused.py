"""The symbolic front of the fused `RNN` operator."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from mxnet import initializer, ndarray, symbol
from mxnet._recurrent import equations, sequences
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.rnn._base import Arrays, BaseRNNCell, RNNParams
from mxnet.rnn._cells import GRUCell, LSTMCell, RNNCell
from mxnet.rnn._wrappers import BidirectionalCell, DropoutCell, SequentialRNNCell


class FusedRNNCell(BaseRNNCell):
    """Several layers as one operator, with all their parameters in one vector. It can only be unrolled."""

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        if mode not in equations.BY_MODE:
            raise ValueError(f"unknown mode {mode!r}; choose from {', '.join(equations.BY_MODE)}")
        self._num_hidden, self._num_layers, self._mode = num_hidden, num_layers, mode
        self._dropout, self._get_next_state, self._forget_bias = dropout, get_next_state, forget_bias
        self._directions = "lr" if bidirectional else "l"
        init = initializer.FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[dict[str, Any]]:
        shape = (self._num_layers * len(self._directions), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(equations.BY_MODE[self._mode].state_count)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return equations.BY_MODE[self._mode].gates

    def _parts(self, input_size: int) -> dict[str, tuple[int, ...]]:
        """The name and shape of each gate's arrays, in the order that the vector holds them."""
        hidden, parts = self._num_hidden, dict[str, tuple[int, ...]]()
        for role, layer, direction, side, gate in itertools.product(
            ("weight", "bias"), range(self._num_layers), self._directions, ("i2h", "h2h"), self._gate_names
        ):
            columns = hidden if side == "h2h" else hidden * len(self._directions) if layer else input_size
            shape = (hidden, columns) if role == "weight" else (hidden,)
            parts[f"{self._prefix}{direction}{layer}_{side}{gate}_{role}"] = shape
        return parts

    def unpack_weights(self, args: Arrays) -> Arrays:
        args = dict(args)
        flat = args.pop(self._parameter.name)
        fixed = sum(map(math.prod, self._parts(0).values()))
        input_size, left_over = divmod(
            flat.size - fixed, self._num_hidden * len(self._gate_names) * len(self._directions)
        )
        if left_over or input_size < 1:
            raise AssertionError(f"{self._parameter.name} has {flat.size} entries, which fits no input size")
        start = 0
        for name, shape in self._parts(input_size).items():
            args[name] = flat[start : start + math.prod(shape)].reshape(shape).copy()
            start += math.prod(shape)
        return args

    def pack_weights(self, args: Arrays) -> Arrays:
        args = dict(args)
        args[self._parameter.name] = ndarray.concat(*(args.pop(name).reshape((-1,)) for name in self._parts(0)), dim=0)
        return args

    def __call__(self, inputs: Tensor, states: States) -> Step:
        raise NotImplementedError("a fused cell needs the whole sequence: call unroll, or step the result of unfuse")

    def _unroll(self, length: int, inputs: Steps, states: States, layout: str) -> tuple[Steps, States]:
        axis = sequences.time_axis(layout)
        if sequences.is_merged(inputs) and axis:
            inputs = symbol.swapaxes(inputs, dim1=0, dim2=axis)
        outputs, *last = symbol.RNN(
            sequences.merge_steps(inputs, 0),
            self._parameter,
            *states,
            name=f"{self._prefix}rnn",
            mode=self._mode,
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=len(self._directions) == 2,
            p=self._dropout,
            state_outputs=self._get_next_state,
        )
        return (symbol.swapaxes(outputs, dim1=0, dim2=axis) if axis else outputs), last

    def unfuse(self) -> SequentialRNNCell:
        """The same network as a stack of cells. Move weights over with `unpack_weights` and `pack_weights`."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, prefix=f"{self._prefix}_dropout{layer - 1}_"))
            forward, *backward = (self._cell(f"{self._prefix}{side}{layer}_") for side in self._directions)
            joined = f"{self._prefix}bi_l{layer}_"
            stack.add(BidirectionalCell(forward, backward[0], output_prefix=joined) if backward else forward)
        return stack

    def _cell(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)
