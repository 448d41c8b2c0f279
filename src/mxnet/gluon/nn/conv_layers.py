"""Convolution layers.

Sizes are one number, or one for each spatial axis. `layout` has channels first unless it says otherwise ("NHWC").
`in_channels=0` leaves the input's channels to the first call.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mxnet._deferred_compute.watched import WatchedDict
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn import pooling
from mxnet.gluon.nn._windows import Sizes, checked_layout, per_axis
from mxnet.gluon.nn.activations import optional_activation

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, ParameterDict, Tensor


def __getattr__(name: str) -> Any:
    """MXNet keeps the pooling layers in this module, and programs import them from it."""
    if "Pool" not in name:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(pooling, name)


def window_attributes(rank: int, kernel_size: Sizes, strides: Sizes, padding: Sizes, dilation: Sizes) -> dict[str, Any]:
    return WatchedDict(
        kernel=per_axis(kernel_size, rank, "kernel_size"),
        stride=per_axis(strides, rank, "strides"),
        dilate=per_axis(dilation, rank, "dilation"),
        pad=per_axis(padding, rank, "padding"),
    )


class _Conv(HybridBlock):
    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        layout: str,
        in_channels: int = 0,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        op_name: str = "Convolution",
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        if channels % groups or in_channels % groups:
            raise ValueError(f"{groups} groups do not divide both {in_channels} input and {channels} output channels")
        self._channels, self._in_channels, self._op_name = channels, in_channels, op_name
        rank = len(layout) - 2
        self._kwargs = window_attributes(rank, kernel_size, strides, padding, dilation)
        self._kwargs |= {"num_filter": channels, "num_group": groups, "no_bias": not use_bias, "layout": layout}
        if adj is not None:
            self._kwargs["adj"] = per_axis(adj, rank, "output_padding")
        whole, grouped = (in_channels, channels) if op_name == "Deconvolution" else (channels, in_channels)
        shape = [whole, *self._kwargs["kernel"]]
        shape.insert(layout.index("C"), grouped // groups)
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, allow_deferred_init=True)
        self.bias = self.params.get("bias", shape=channels, init=bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: ModuleType, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        out = getattr(F, self._op_name)(*inputs, **self._kwargs, name="fwd")
        return out if self.act is None else self.act(out)

    def __repr__(self) -> str:
        settings, shape = self._kwargs, self.weight.shape
        grouped = shape[settings["layout"].index("C")] * settings["num_group"]
        incoming = shape[0] if self._op_name == "Deconvolution" else grouped
        parts = [f"{incoming or None} -> {self._channels}", "kernel_size={kernel}, stride={stride}".format(**settings)]
        unusual = (
            ("padding", "pad", 0),
            ("dilation", "dilate", 1),
            ("output_padding", "adj", 0),
            ("groups", "num_group", 1),
        )
        parts += [
            f"{label}={settings[key]}"
            for label, key, usual in unusual
            if np.any(np.not_equal(settings.get(key, usual), usual))
        ]
        parts += ["bias=False"] if self.bias is None else []
        parts += [] if self.act is None else [repr(self.act)]
        return f"{type(self).__name__}({', '.join(parts)})"


class _Forward(_Conv):
    _rank: ClassVar[int]

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = kernel_size, strides, padding, dilation, groups, checked_layout(layout, self._rank)
        initializers = weight_initializer, bias_initializer
        super().__init__(channels, *window, in_channels, activation, use_bias, *initializers, **kwargs)


class _Transposed(_Conv):
    _rank: ClassVar[int]

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = kernel_size, strides, padding, dilation, groups, checked_layout(layout, self._rank)
        initializers = weight_initializer, bias_initializer
        kwargs |= {"op_name": "Deconvolution", "adj": output_padding}
        super().__init__(channels, *window, in_channels, activation, use_bias, *initializers, **kwargs)
        self.outpad = self._kwargs["adj"]


class Conv1D(_Forward):
    """Slides `channels` learned filters over sequences. Each sees the input channels of one of `groups`."""

    _rank = 1


class Conv2D(_Forward):
    """Slides `channels` learned filters over images. Each sees the input channels of one of `groups`."""

    _rank = 2


class Conv3D(_Forward):
    """Slides `channels` learned filters over volumes. Each sees the input channels of one of `groups`."""

    _rank = 3


class Conv1DTranspose(_Transposed):
    """The adjoint of `Conv1D`: `strides` enlarge the output, and `output_padding` extends its far side."""

    _rank = 1


class Conv2DTranspose(_Transposed):
    """The adjoint of `Conv2D`: `strides` enlarge the output, and `output_padding` extends its far side."""

    _rank = 2


class Conv3DTranspose(_Transposed):
    """The adjoint of `Conv3D`: `strides` enlarge the output, and `output_padding` extends its far side."""

    _rank = 3


class ReflectionPad2D(HybridBlock):
    """Extends images by mirroring them at their edges: by `padding` all round, or by the eight widths of `nd.pad`."""

    def __init__(self, padding: Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._padding = (
            per_axis(padding, 8, "padding") if np.ndim(padding) else (0,) * 4 + per_axis(padding, 4, "padding")
        )

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.pad(x, pad_width=self._padding, mode="reflect")
