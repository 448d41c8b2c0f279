"""Symbolic cells with parameters: dense and convolutional."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

from mxnet import initializer, symbol
from mxnet._recurrent import equations
from mxnet._recurrent.equations import Activation
from mxnet._recurrent.sequences import States, Step, Tensor
from mxnet.rnn._base import BaseRNNCell, RNNParams, StateInfo

__all__ = ["BaseConvRNNCell", "ConvGRUCell", "ConvLSTMCell", "ConvRNNCell", "GRUCell", "LSTMCell", "RNNCell"]

Init = initializer.Initializer | str | None
Pair = tuple[int, int]
LEAKY_RELU = functools.partial(symbol.LeakyReLU, act_type="leaky", slope=0.2)


class _ProjectingCell(BaseRNNCell):
    """Projects its input and its state, densely unless a subclass says otherwise, and then applies its equations."""

    _equations: ClassVar[equations.Equations]

    def __init__(self, num_hidden: int, activation: Activation, prefix: str, params: RNNParams | None, **inits: Init):
        super().__init__(prefix, params)
        self._num_hidden, self._activation = num_hidden, activation
        self._state_shape: tuple[int, ...] = (0, num_hidden)
        self._layout = "NC"
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(name, init=inits.get(name)) for name in ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")
        )

    @property
    def state_info(self) -> list[StateInfo]:
        return [{"shape": self._state_shape, "__layout__": self._layout} for _ in range(self._equations.state_count)]

    @property
    def _gate_names(self) -> Sequence[str]:
        return self._equations.gates

    def _project(self, side: str, *operands: Tensor, name: str) -> Tensor:
        return symbol.FullyConnected(*operands, num_hidden=self._num_hidden * len(self._gate_names), name=name)

    def _projections(self, inputs: Tensor, states: States, name: str) -> tuple[Tensor, Tensor]:
        i2h = self._project("i2h", inputs, self._iW, self._iB, name=f"{name}i2h")
        return i2h, self._project("h2h", states[0], self._hW, self._hB, name=f"{name}h2h")

    def _activate(self, inputs: Tensor, **naming: str) -> Tensor:
        return self._get_activation(inputs, self._activation, **naming)

    def __call__(self, inputs: Tensor, states: States) -> Step:
        self._counter += 1
        name = f"{self._prefix}t{self._counter}_"
        i2h, h2h = self._projections(inputs, states, name)
        options = equations.channel_options(self._equations, self._layout)
        return self._equations.step(symbol, i2h, h2h, states, name, self._activate, **options)


class _GatedCell(_ProjectingCell):
    """Its activation is fixed, whatever a subclass makes of `_get_activation`."""

    def _activate(self, inputs: Tensor, **naming: str) -> Tensor:
        return symbol.Activation(inputs, act_type="tanh", **naming)


class RNNCell(_ProjectingCell):
    """Elman's cell."""

    _equations = equations.ELMAN

    def __init__(
        self, num_hidden: int, activation: Activation = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(num_hidden, activation, prefix, params)


class LSTMCell(_GatedCell):
    """Long short-term memory. The forget gate's bias is initialised to `forget_bias`."""

    _equations = equations.LSTM

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(num_hidden, "tanh", prefix, params, i2h_bias=initializer.LSTMBias(forget_bias=forget_bias))


class GRUCell(_GatedCell):
    """Gated recurrent unit."""

    _equations = equations.GRU

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(num_hidden, "tanh", prefix, params)


class BaseConvRNNCell(_ProjectingCell):
    """A cell over images. `input_shape` includes the batch axis; the state has the size of the convolved input."""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Pair = (3, 3),
        h2h_dilate: Pair = (1, 1),
        i2h_kernel: Pair = (3, 3),
        i2h_stride: Pair = (1, 1),
        i2h_pad: Pair = (1, 1),
        i2h_dilate: Pair = (1, 1),
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        activation: Activation = LEAKY_RELU,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(
            num_hidden,
            activation,
            f"Conv{self._equations.alias.upper()}_" if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        i2h = {"kernel": i2h_kernel, "pad": i2h_pad, "dilate": i2h_dilate, "stride": i2h_stride}
        h2h = {"kernel": h2h_kernel, "dilate": h2h_dilate, "pad": equations.size_keeping_pad(h2h_kernel, h2h_dilate)}
        self._windows: dict[str, dict[str, Any]] = {"i2h": i2h, "h2h": h2h}
        self._input_shape, self._conv_layout = input_shape, conv_layout
        self._i2h_kernel, self._i2h_pad, self._i2h_dilate, self._i2h_stride = i2h.values()
        self._h2h_kernel, self._h2h_dilate, self._h2h_pad = h2h.values()
        image = [input_shape[conv_layout.index(axis)] for axis in "HW"]
        sizes = dict(zip("HW", map(equations.convolved_size, image, *i2h.values())), N=0, C=num_hidden)
        self._layout, self._state_shape = conv_layout, tuple(sizes[axis] for axis in conv_layout)

    def _project(self, side: str, *operands: Tensor, name: str) -> Tensor:
        width = self._num_hidden * len(self._gate_names)
        return symbol.Convolution(*operands, num_filter=width, layout=self._layout, name=name, **self._windows[side])

    def _projections(self, inputs: Tensor, states: States, name: str) -> tuple[Tensor, Tensor]:
        return self._conv_forward(inputs, states, name)

    def _conv_forward(self, inputs: Tensor, states: States, name: str) -> tuple[Tensor, Tensor]:
        return super()._projections(inputs, states, name)


class ConvRNNCell(BaseConvRNNCell):
    """Elman's cell over images."""

    _equations = equations.ELMAN


class ConvLSTMCell(BaseConvRNNCell):
    """An LSTM cell over images."""

    _equations = equations.LSTM


class ConvGRUCell(BaseConvRNNCell):
    """A gated recurrent unit over images."""

    _equations = equations.GRU
