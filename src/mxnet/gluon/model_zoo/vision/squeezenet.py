"""SqueezeNet (Iandola and others, 2016)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, branches, chain, relu, variant, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, Naming, Unpack

_VERSIONS = {  # The first convolution's channels and size, and the squeezed widths between one pooling and the next.
    "1.0": (96, 7, ((16, 16, 32), (32, 48, 48, 64), (64,))),
    "1.1": (64, 3, ((16, 16), (32, 32), (48, 48, 64, 64))),
}


class SqueezeNet(Classifier):
    """Version "1.0", or the cheaper "1.1"."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        if version not in _VERSIONS:
            raise AssertionError(f"SqueezeNet's version is '1.0' or '1.1', not {version!r}")
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features(version))
            self.output = chain([nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten()])


def _features(version: str) -> Iterator[nn.HybridBlock]:
    channels, size, stages = _VERSIONS[version]
    yield from (nn.Conv2D(channels, size, 2), relu())
    for widths in stages:
        yield nn.MaxPool2D(3, 2, ceil_mode=True)
        for width in widths:
            yield chain([_conv(width, 1), branches([_conv(4 * width, 1), _conv(4 * width, 3)])])
    yield nn.Dropout(0.5)


def _conv(channels: int, size: int) -> nn.HybridBlock:
    return chain([nn.Conv2D(channels, size, padding=size // 2), relu()])


@takes_device
def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> SqueezeNet:
    """Build SqueezeNet "1.0" or "1.1"."""
    return with_weights(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


squeezenet1_0 = variant("squeezenet1_0", get_squeezenet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", get_squeezenet, "1.1")
