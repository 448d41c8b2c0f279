"""Inception v3 (Szegedy and others, 2015), for images of 299 by 299."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, branches, chain, relu, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, Naming, Unpack

Layers = Iterator[nn.HybridBlock]
_ROW, _COLUMN = (1, 7), (7, 1)


class Inception3(Classifier):
    """Modules of parallel branches, on grids of 35, 17 and 8 cells a side."""

    def __init__(self, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features())
            self.output = nn.Dense(classes)


def _features() -> Layers:
    yield from (_unpadded(32, stride=2), _unpadded(32), _conv(64, 3), nn.MaxPool2D(3, 2))
    yield from (_conv(80), _unpadded(192), nn.MaxPool2D(3, 2))
    for number, pooled in enumerate((32, 64, 64), 1):
        yield branches(_grid_35(pooled), f"A{number}_")
    yield branches(_shrink_to_17(), "B_")
    for number, width in enumerate((128, 160, 160, 192), 1):
        yield branches(_grid_17(width), f"C{number}_")
    yield branches(_shrink_to_8(), "D_")
    for number in (1, 2):
        yield branches(_grid_8(), f"E{number}_")
    yield from (nn.AvgPool2D(8), nn.Dropout(0.5))


def _normalized(conv: nn.Conv2D) -> nn.HybridBlock:
    return chain([conv, nn.BatchNorm(epsilon=0.001), relu()])


def _conv(channels: int, size: int | tuple[int, int] = 1) -> nn.HybridBlock:
    height, width = (size, size) if isinstance(size, int) else size
    return _normalized(nn.Conv2D(channels, size, padding=(height // 2, width // 2), use_bias=False))


def _unpadded(channels: int, stride: int = 1) -> nn.HybridBlock:
    return _normalized(nn.Conv2D(channels, 3, stride, use_bias=False))


def _smoothed(channels: int) -> nn.HybridBlock:
    return chain([nn.AvgPool2D(3, 1, 1), _conv(channels)])


def _grid_35(pooled: int) -> Layers:
    yield chain([_conv(64)])
    yield chain([_conv(48), _conv(64, 5)])
    yield chain([_conv(64), _conv(96, 3), _conv(96, 3)])
    yield _smoothed(pooled)


def _shrink_to_17() -> Layers:
    yield chain([_unpadded(384, stride=2)])
    yield chain([_conv(64), _conv(96, 3), _unpadded(96, stride=2)])
    yield chain([nn.MaxPool2D(3, 2)])


def _grid_17(width: int) -> Layers:
    yield chain([_conv(192)])
    yield chain([_conv(width), _conv(width, _ROW), _conv(192, _COLUMN)])
    yield chain([_conv(width), _conv(width, _COLUMN), _conv(width, _ROW), _conv(width, _COLUMN), _conv(192, _ROW)])
    yield _smoothed(192)


def _shrink_to_8() -> Layers:
    yield chain([_conv(192), _unpadded(320, stride=2)])
    yield chain([_conv(192), _conv(192, _ROW), _conv(192, _COLUMN), _unpadded(192, stride=2)])
    yield chain([nn.MaxPool2D(3, 2)])


def _grid_8() -> Layers:
    def fork() -> nn.HybridBlock:
        return branches(chain([_conv(384, size)]) for size in ((1, 3), (3, 1)))

    yield chain([_conv(320)])
    yield chain([chain([_conv(384)]), fork()])
    yield chain([chain([_conv(448), _conv(384, 3)]), fork()])
    yield _smoothed(192)


@takes_device
def inception_v3(
    pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> Inception3:
    """Build Inception v3."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
