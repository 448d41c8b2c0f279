"""Convolutions that learn where to look."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Sizes
from mxnet.gluon.nn.activations import optional_activation
from mxnet.gluon.nn.conv_layers import window_attributes

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, ParameterDict, Tensor


class DeformableConvolution(HybridBlock):
    """A `Conv2D` whose taps are displaced by offsets, which an ordinary convolution of the same input predicts.

    Each of `num_deformable_group` groups of channels has offsets of its own. `op_name` and `adj` have no effect.
    """

    _predictions_per_tap: ClassVar[int] = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        offset_weight_initializer: Init = "zeros",
        offset_bias_initializer: Init = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: Any = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        if layout != "NCHW":
            raise AssertionError(f"deformable convolutions need the layout NCHW, got {layout!r}")
        super().__init__(prefix, params)
        self._window = window_attributes(2, kernel_size, strides, padding, dilation)
        self._window["num_group"] = groups
        self._channels, self._deformable_groups = channels, num_deformable_group
        self._taps = math.prod(self._window["kernel"]) * num_deformable_group
        for name, filters, weight_init, has_bias, bias_init in (
            (
                "offset",
                self._taps * self._predictions_per_tap,
                offset_weight_initializer,
                offset_use_bias,
                offset_bias_initializer,
            ),
            ("deformable_conv", channels, weight_initializer, use_bias, bias_initializer),
        ):
            shape = (filters, in_channels // groups, *self._window["kernel"])
            weight = self.params.get(f"{name}_weight", shape=shape, init=weight_init, allow_deferred_init=True)
            bias = self.params.get(f"{name}_bias", shape=filters, init=bias_init) if has_bias else None
            setattr(self, f"{name}_weight", weight)
            setattr(self, f"{name}_bias", bias)
        with self.name_scope():
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "deformable_conv"

    def _sample(self, F: ModuleType, x: Tensor, predicted: Tensor, **arguments: Any) -> Tensor:
        return F.contrib.DeformableConvolution(x, predicted, **arguments)

    def hybrid_forward(self, F: ModuleType, x: Tensor, **parameters: Tensor) -> Tensor:
        def arguments(name: str, filters: int) -> dict[str, Any]:
            own = {key.rpartition("_")[2]: value for key, value in parameters.items() if key.startswith(name)}
            return self._window | own | {"num_filter": filters, "no_bias": "bias" not in own}

        predicted = F.Convolution(x, **arguments("offset", self._taps * self._predictions_per_tap))
        main = arguments("deformable_conv", self._channels)
        out = self._sample(F, x, predicted, **main, num_deformable_group=self._deformable_groups, name="fwd")
        return out if self.act is None else self.act(out)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A deformable convolution that also predicts, for each tap, a gain between zero and two."""

    _predictions_per_tap = 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _sample(self, F: ModuleType, x: Tensor, predicted: Tensor, **arguments: Any) -> Tensor:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        gains = 2 * F.sigmoid(F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None))
        return F.contrib.ModulatedDeformableConvolution(x, offsets, gains, **arguments)
