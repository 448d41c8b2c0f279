"""DenseNet (Huang and others, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import Identity
from mxnet.gluon.model_zoo.vision._parts import (
    Classifier,
    branches,
    chain,
    padded_conv,
    relu,
    stem,
    variant,
    with_weights,
)

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, Naming, Unpack

_SIZES_OF_DEPTH = {
    121: (64, 32, (6, 12, 24, 16)),
    161: (96, 48, (6, 12, 36, 24)),
    169: (64, 32, (6, 12, 32, 32)),
    201: (64, 32, (6, 12, 48, 32)),
}


class DenseNet(Classifier):
    """Stages of `block_config[i]` units, each of which appends `growth_rate` channels to all that came before."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            channels, layers = num_init_features, stem(num_init_features)
            for stage, count in enumerate(block_config, 1):
                if stage > 1:
                    channels //= 2
                    layers.append(chain([*_preactivated(channels, 1), nn.AvgPool2D(2)]))
                layers.append(chain((_unit(growth_rate, bn_size, dropout) for _ in range(count)), f"stage{stage}_"))
                channels += count * growth_rate
            self.features = chain([*layers, nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten()])
            self.output = nn.Dense(classes)


def _preactivated(channels: int, size: int) -> list[nn.HybridBlock]:
    return [nn.BatchNorm(), relu(), padded_conv(channels, size)]


def _unit(growth: int, widening: int, dropout: float) -> nn.HybridBlock:
    layers = _preactivated(widening * growth, 1) + _preactivated(growth, 3) + ([nn.Dropout(dropout)] if dropout else [])
    return branches([Identity(), chain(layers)])


@takes_device
def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any
) -> DenseNet:
    """Build the DenseNet with 121, 161, 169 or 201 layers."""
    if num_layers not in _SIZES_OF_DEPTH:
        raise ValueError(f"a DenseNet's depth is one of {list(_SIZES_OF_DEPTH)}, not {num_layers}")
    return with_weights(
        DenseNet(*_SIZES_OF_DEPTH[num_layers], **kwargs), f"densenet{num_layers}", pretrained, ctx, root
    )


densenet121, densenet161, densenet169, densenet201 = (
    variant(f"densenet{depth}", get_densenet, depth) for depth in _SIZES_OF_DEPTH
)
