"""VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import initializer
from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, chain, relu, variant, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, Naming, Unpack

_WIDTHS = (64, 128, 256, 512, 512)
_STAGES_OF_DEPTH = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(Classifier):
    """Stages of `layers[i]` 3x3 convolutions with `filters[i]` channels, then three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features(layers, filters, batch_norm))
            self.output = nn.Dense(classes, weight_initializer="normal")


def _features(layers: Sequence[int], filters: Sequence[int], batch_norm: bool) -> Iterator[nn.HybridBlock]:
    he_init = initializer.Xavier("gaussian", "out", 2)
    for count, channels in zip(layers, filters, strict=True):
        for _ in range(count):
            yield nn.Conv2D(channels, 3, padding=1, weight_initializer=he_init)
            yield from (nn.BatchNorm(), relu()) if batch_norm else (relu(),)
        yield nn.MaxPool2D(2)
    for _ in range(2):
        yield from (nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))


@takes_device
def get_vgg(
    num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> VGG:
    """Build the VGG with 11, 13, 16 or 19 layers."""
    if num_layers not in _STAGES_OF_DEPTH:
        raise ValueError(f"a VGG's depth is one of {list(_STAGES_OF_DEPTH)}, not {num_layers}")
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return with_weights(VGG(_STAGES_OF_DEPTH[num_layers], _WIDTHS, **kwargs), name, pretrained, ctx, root)


vgg11, vgg13, vgg16, vgg19 = (variant(f"vgg{depth}", get_vgg, depth) for depth in _STAGES_OF_DEPTH)
vgg11_bn, vgg13_bn, vgg16_bn, vgg19_bn = (
    variant(f"vgg{depth}_bn", get_vgg, depth, batch_norm=True) for depth in _STAGES_OF_DEPTH
)
