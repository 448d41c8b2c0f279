"""The symbolic front of the fused `RNN` operator."""

from __future__ import annotations

import math
from collections.abc import Sequence

from mxnet import initializer, ndarray, symbol
from mxnet._recurrent import equations, sequences
from mxnet._recurrent.sequences import States, Step, Steps, Tensor
from mxnet.rnn._base import Arrays, BaseRNNCell, RNNParams, StateInfo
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
        self._layout, self._parameter = init._layout, self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[StateInfo]:
        shape = (self._num_layers * len(self._directions), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(equations.BY_MODE[self._mode].state_count)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return equations.BY_MODE[self._mode].gates

    def unpack_weights(self, args: Arrays) -> Arrays:
        args, start = dict(args), 0
        flat = args.pop(str(self._parameter.name))
        for name, shape in self._layout.parts(self._layout.input_size(flat.size)).items():
            args[self._prefix + name] = flat[start : start + math.prod(shape)].reshape(shape).copy()
            start += math.prod(shape)
        return args

    def pack_weights(self, args: Arrays) -> Arrays:
        args = dict(args)
        parts = [args.pop(self._prefix + name).reshape((-1,)) for name in self._layout.parts(0)]
        args[str(self._parameter.name)] = ndarray.concat(*parts, dim=0)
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
