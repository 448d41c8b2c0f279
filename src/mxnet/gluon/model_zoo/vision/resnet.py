"""ResNet (He and others, 2015), and its second version, which normalizes before each convolution (2016)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, chain, padded_conv, relu, stem, variant, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, ModuleType, Naming, Tensor, Unpack

_UNITS_OF_DEPTH = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_FIRST_DEPTH_WITH_BOTTLENECKS = 50


class _Unit(nn.HybridBlock):
    """Adds some convolutions' result to its input, which with `downsample` is first projected to the same shape."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Unpack[Naming]
    ) -> None:
        super().__init__(**kwargs)
        self._add_body(self._convolutions(channels, stride, in_channels))
        self.downsample = self._shortcut(padded_conv(channels, 1, stride, in_channels)) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [padded_conv(channels, 3, stride, in_channels), padded_conv(channels, 3, 1, channels)]

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        raise NotImplementedError

    def _shortcut(self, projection: nn.Conv2D) -> nn.HybridBlock:
        return projection


class BasicBlockV1(_Unit):
    """Two 3x3 convolutions, each normalized afterwards."""

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        layers: list[nn.HybridBlock] = []
        for conv in convolutions:
            layers += [relu(), conv, nn.BatchNorm()] if layers else [conv, nn.BatchNorm()]
        self.body = chain(layers)

    def _shortcut(self, projection: nn.Conv2D) -> nn.HybridBlock:
        return chain([projection, nn.BatchNorm()])

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        change = self.body(x)
        return F.Activation(change + (x if self.downsample is None else self.downsample(x)), act_type="relu")


class BottleneckV1(BasicBlockV1):
    """A 3x3 convolution at a quarter of the width, between two 1x1 ones, of which the first strides."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [nn.Conv2D(narrow, 1, stride), padded_conv(narrow, 3, 1, narrow), nn.Conv2D(channels, 1)]


class BasicBlockV2(_Unit):
    """Two 3x3 convolutions, each normalized beforehand."""

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        self._depth = len(convolutions)
        for number, conv in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", conv)

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        change = x
        for number in range(1, self._depth + 1):
            activated = F.Activation(getattr(self, f"bn{number}")(change), act_type="relu")
            if number == 1 and self.downsample is not None:
                x = self.downsample(activated)
            change = getattr(self, f"conv{number}")(activated)
        return change + x


class BottleneckV2(BasicBlockV2):
    """A strided 3x3 convolution at a quarter of the width, between two 1x1 ones."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [padded_conv(narrow, 1), padded_conv(narrow, 3, stride, narrow), padded_conv(channels, 1)]


class ResNetV1(Classifier):
    """Stages of `layers[i]` units of class `block`, with `channels[i + 1]` channels, after a stem of `channels[0]`.

    `thumbnail` makes the stem a single convolution that keeps the size, for small images.
    """

    def __init__(
        self,
        block: Callable[..., nn.HybridBlock],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        def stages() -> Iterator[nn.HybridBlock]:
            yield from [padded_conv(channels[0], 3)] if thumbnail else stem(channels[0])
            for stage, (count, incoming, width) in enumerate(zip(layers, channels[:-1], channels[1:], strict=True), 1):
                units = [(min(stage, 2), incoming)] + [(1, width)] * (count - 1)
                made = (block(width, stride, size != width, in_channels=size, prefix="") for stride, size in units)
                yield chain(made, f"stage{stage}_")

        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(self._around(stages()))
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _around(self, stages: Iterator[nn.HybridBlock]) -> list[nn.HybridBlock]:
        return [*stages, nn.GlobalAvgPool2D()]


class ResNetV2(ResNetV1):
    """A ResNet that also normalizes its input, and the result of its last stage."""

    def _around(self, stages: Iterator[nn.HybridBlock]) -> list[nn.HybridBlock]:
        whitening = nn.BatchNorm(center=False, scale=False)
        return [whitening, *stages, nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten()]


_VERSIONS = {1: (ResNetV1, BasicBlockV1, BottleneckV1), 2: (ResNetV2, BasicBlockV2, BottleneckV2)}


@takes_device
def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder | None = None,
    **kwargs: Any,
) -> ResNetV1:
    """Build version 1 or 2 of the ResNet with 18, 34, 50, 101 or 152 layers."""
    if version not in _VERSIONS or num_layers not in _UNITS_OF_DEPTH:
        raise AssertionError(
            f"ResNets have version 1 or 2 and a depth in {list(_UNITS_OF_DEPTH)}; got {version}, {num_layers}"
        )
    network, basic, bottleneck = _VERSIONS[version]
    unit, width = (bottleneck, 256) if num_layers >= _FIRST_DEPTH_WITH_BOTTLENECKS else (basic, 64)
    built = network(unit, _UNITS_OF_DEPTH[num_layers], (64, width, 2 * width, 4 * width, 8 * width), **kwargs)
    return with_weights(built, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1, resnet34_v1, resnet50_v1, resnet101_v1, resnet152_v1 = (
    variant(f"resnet{depth}_v1", get_resnet, 1, depth) for depth in _UNITS_OF_DEPTH
)
resnet18_v2, resnet34_v2, resnet50_v2, resnet101_v2, resnet152_v2 = (
    variant(f"resnet{depth}_v2", get_resnet, 2, depth) for depth in _UNITS_OF_DEPTH
)
