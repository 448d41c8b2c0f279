"""What the vision models share.

Published weights are keyed by the position and name of every layer, so each model fixes how its layers nest, and the
order in which they are made.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo.model_store import get_model_file

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, ModuleType, Tensor

Network = TypeVar("Network", bound=nn.HybridBlock)


class Classifier(nn.HybridBlock):
    """`features`, which other tasks can reuse, followed by `output`, which scores the classes."""

    features: nn.HybridBlock
    output: nn.HybridBlock

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return self.output(self.features(x))


def chain(layers: Iterable[nn.HybridBlock], prefix: str | None = "") -> nn.HybridSequential:
    """A sequence of layers. Those that a generator makes are named within `prefix`."""
    return _filled(nn.HybridSequential(prefix=prefix), layers)


def branches(layers: Iterable[nn.HybridBlock], prefix: str = "") -> HybridConcurrent:
    """Layers side by side, joined along the channels. Those that a generator makes are named within `prefix`."""
    return _filled(HybridConcurrent(axis=1, prefix=prefix), layers)


def _filled(container: Any, layers: Iterable[nn.HybridBlock]) -> Any:
    with container.name_scope():
        container.add(*layers)
    return container


def relu() -> nn.Activation:
    return nn.Activation("relu")


def padded_conv(channels: int, size: int, stride: int = 1, in_channels: int = 0, groups: int = 1) -> nn.Conv2D:
    """A convolution without a bias that, at stride one, keeps the image's size."""
    return nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False, in_channels=in_channels)


def stem(channels: int) -> list[nn.HybridBlock]:
    """The first layers of a ResNet or DenseNet, which shrink the image fourfold."""
    return [padded_conv(channels, 7, 2), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]


def with_weights(network: Network, name: str, pretrained: bool, ctx: Contexts, root: Folder | None) -> Network:
    if pretrained:
        network.load_parameters(get_model_file(name, root=root), ctx=ctx)
    return network


def variant(name: str, build: Callable[..., Network], *args: Any, **fixed: Any) -> Callable[..., Network]:
    """A function, known as `name`, that builds one member of a family."""

    def make(**kwargs: Any) -> Network:
        return build(*args, **kwargs | fixed)

    make.__name__ = make.__qualname__ = name
    make.__module__ = build.__module__
    make.__doc__ = f"Build {name}. Takes `pretrained`, `ctx`, `root` and `classes`, as `get_model` does."
    return make
