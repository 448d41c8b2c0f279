"""MobileNet (Howard and others, 2017) and MobileNetV2 (Sandler and others, 2018)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, chain, padded_conv, relu, variant, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, ModuleType, Naming, Tensor, Unpack

_V1_STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))  # Channels, units, first stride.
_V2_STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
_PUBLISHED_WIDTHS = {"1_0": 1.0, "0_75": 0.75, "0_5": 0.5, "0_25": 0.25}


class RELU6(nn.HybridBlock):
    """A rectifier that is capped at six."""

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.clip(x, a_min=0, a_max=6, name="relu6")


def _conv(
    channels: int, size: int, activation: Callable[[], nn.HybridBlock], stride: int = 1, groups: int = 1
) -> list[nn.HybridBlock]:
    return [padded_conv(channels, size, stride, groups=groups), nn.BatchNorm(), activation()]


def _units(stages: tuple[tuple[int, int, int], ...], multiplier: float) -> Iterator[tuple[int, int, int]]:
    """Each unit's input channels, output channels and stride."""
    incoming = int(32 * multiplier)
    for width, count, stride in stages:
        for unit in range(count):
            yield incoming, int(width * multiplier), 1 if unit else stride
            incoming = int(width * multiplier)


class MobileNet(Classifier):
    """Pairs of a depthwise and a pointwise convolution, with all widths scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers = _conv(int(32 * multiplier), 3, relu, stride=2)
            for incoming, outgoing, stride in _units(_V1_STAGES, multiplier):
                layers += _conv(incoming, 3, relu, stride, groups=incoming) + _conv(outgoing, 1, relu)
            self.features = chain([*layers, nn.GlobalAvgPool2D(), nn.Flatten()])
            self.output = nn.Dense(classes)


class LinearBottleneck(nn.HybridBlock):
    """Widens `t`-fold, convolves depthwise, and narrows again; the input is added if the shapes agree."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (stride, in_channels) == (1, channels)
        wide = in_channels * t
        with self.name_scope():
            layers = _conv(wide, 1, RELU6) + _conv(wide, 3, RELU6, stride, groups=wide)
            self.out = chain([*layers, padded_conv(channels, 1), nn.BatchNorm()], prefix=None)

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNetV2(Classifier):
    """Linear bottlenecks, with their widths scaled by `multiplier`."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        def features() -> Iterator[nn.HybridBlock]:
            yield from _conv(int(32 * multiplier), 3, RELU6, stride=2)
            for index, (incoming, outgoing, stride) in enumerate(_units(_V2_STAGES, multiplier)):
                yield LinearBottleneck(incoming, outgoing, 6 if index else 1, stride)
            yield from _conv(int(1280 * max(multiplier, 1)), 1, RELU6)
            yield nn.GlobalAvgPool2D()

        def output() -> Iterator[nn.HybridBlock]:
            yield from (nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())

        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(features(), "features_")
            self.output = chain(output(), "output_")


@takes_device
def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> MobileNet:
    """Build a MobileNet. Weights are published for the multipliers 1.0, 0.75, 0.5 and 0.25."""
    return with_weights(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


@takes_device
def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> MobileNetV2:
    """Build a MobileNetV2. Weights are published for the multipliers 1.0, 0.75, 0.5 and 0.25."""
    return with_weights(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


mobilenet1_0, mobilenet0_75, mobilenet0_5, mobilenet0_25 = (
    variant(f"mobilenet{label}", get_mobilenet, width) for label, width in _PUBLISHED_WIDTHS.items()
)
mobilenet_v2_1_0, mobilenet_v2_0_75, mobilenet_v2_0_5, mobilenet_v2_0_25 = (
    variant(f"mobilenet_v2_{label}", get_mobilenet_v2, width) for label, width in _PUBLISHED_WIDTHS.items()
)
