"""Recurrent cells whose inputs and states are feature maps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar

from mxnet._recurrent import equations
from mxnet._recurrent.sequences import Tensor
from mxnet.gluon.nn._windows import Sizes, per_axis
from mxnet.gluon.rnn._base import StateInfo
from mxnet.gluon.rnn._dense import ProjectingCell

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, Parameter, ParameterDict

__all__ = [f"Conv{rank}D{kind}Cell" for rank in (1, 2, 3) for kind in ("RNN", "LSTM", "GRU")]


class _ConvCell(ProjectingCell):
    """`input_shape` is one sample's, in `conv_layout`, which has channels first by default.

    The state has the size of the convolved input, and its own convolution is padded to keep that size.
    """

    _spatial_axes: ClassVar[str]
    i2h_weight: Parameter

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: Init = None,
        h2h_weight_initializer: Init = None,
        i2h_bias_initializer: Init = "zeros",
        h2h_bias_initializer: Init = "zeros",
        conv_layout: str | None = None,
        activation: equations.Activation = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._conv_layout = layout = conv_layout or f"NC{self._spatial_axes}"
        self._activation = activation
        self._width = hidden_channels * len(self._equations.gates)
        i2h = self._per_axis(kernel=i2h_kernel, pad=i2h_pad, dilate=i2h_dilate)
        h2h = self._per_axis(kernel=h2h_kernel, dilate=h2h_dilate)
        self._windows = {"i2h": i2h, "h2h": h2h | {"pad": equations.size_keeping_pad(**h2h)}}

        sizes = list(input_shape)
        in_channels = sizes.pop(layout.index("C") - 1)
        self._state_shape = self._with_channels(hidden_channels, map(equations.convolved_size, sizes, *i2h.values()))
        self._declare(
            i2h_weight=((self._width, *self._with_channels(in_channels, i2h["kernel"])), i2h_weight_initializer),
            h2h_weight=((self._width, *self._with_channels(hidden_channels, h2h["kernel"])), h2h_weight_initializer),
            i2h_bias=((self._width,), i2h_bias_initializer),
            h2h_bias=((self._width,), h2h_bias_initializer),
        )

    def _per_axis(self, **given: Sizes) -> dict[str, tuple[int, ...]]:
        return {key: per_axis(sizes, len(self._spatial_axes), key) for key, sizes in given.items()}

    def _with_channels(self, channels: int, sizes: Iterable[int]) -> tuple[int, ...]:
        return (channels, *sizes) if self._conv_layout[1] == "C" else (*sizes, channels)

    def _alias(self) -> str:
        return f"conv_{self._equations.alias}"

    def _options(self, F: ModuleType) -> dict[str, object]:
        options = equations.channel_options(self._equations, self._conv_layout)
        return {"activation": self._activating(F, self._activation), **options}

    def _project(self, F: ModuleType, side: str, x: Tensor, weight: Tensor, bias: Tensor, name: str) -> Tensor:
        window = self._windows[side]
        return F.Convolution(x, weight, bias, num_filter=self._width, layout=self._conv_layout, name=name, **window)

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = (batch_size, *self._state_shape)
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._equations.state_count)]

    def __repr__(self) -> str:
        in_channels = self.i2h_weight.shape[self._conv_layout.index("C")] or None
        return f"{type(self).__name__}({in_channels} -> {self._width}, {self._activation}, {self._conv_layout})"


class Conv1DRNNCell(_ConvCell):
    """A convolutional Elman cell over signals."""

    _equations, _spatial_axes = equations.ELMAN, "W"


class Conv2DRNNCell(_ConvCell):
    """A convolutional Elman cell over images."""

    _equations, _spatial_axes = equations.ELMAN, "HW"


class Conv3DRNNCell(_ConvCell):
    """A convolutional Elman cell over volumes."""

    _equations, _spatial_axes = equations.ELMAN, "DHW"


class Conv1DLSTMCell(_ConvCell):
    """A convolutional LSTM cell over signals."""

    _equations, _spatial_axes = equations.LSTM, "W"


class Conv2DLSTMCell(_ConvCell):
    """A convolutional LSTM cell over images."""

    _equations, _spatial_axes = equations.LSTM, "HW"


class Conv3DLSTMCell(_ConvCell):
    """A convolutional LSTM cell over volumes."""

    _equations, _spatial_axes = equations.LSTM, "DHW"


class Conv1DGRUCell(_ConvCell):
    """A convolutional GRU cell over signals."""

    _equations, _spatial_axes = equations.GRU, "W"


class Conv2DGRUCell(_ConvCell):
    """A convolutional GRU cell over images."""

    _equations, _spatial_axes = equations.GRU, "HW"


class Conv3DGRUCell(_ConvCell):
    """A convolutional GRU cell over volumes."""

    _equations, _spatial_axes = equations.GRU, "DHW"
