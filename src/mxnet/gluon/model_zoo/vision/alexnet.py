"""AlexNet (Krizhevsky, 2014)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from mxnet.device import takes_device
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.vision._parts import Classifier, chain, with_weights

if TYPE_CHECKING:
    from mxnet.gluon._types import Contexts, Folder, Naming, Unpack

_CONVOLUTIONS = (  # Channels, size, stride, padding, and whether pooling follows.
    (64, 11, 4, 2, True),
    (192, 5, 1, 2, True),
    (384, 3, 1, 1, False),
    (256, 3, 1, 1, False),
    (256, 3, 1, 1, True),
)


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features())
            self.output = nn.Dense(classes)


def _features() -> Iterator[nn.HybridBlock]:
    for channels, size, stride, padding, pooled in _CONVOLUTIONS:
        yield nn.Conv2D(channels, size, stride, padding, activation="relu")
        if pooled:
            yield nn.MaxPool2D(3, 2)
    yield nn.Flatten()
    for _ in range(2):
        yield from (nn.Dense(4096, "relu"), nn.Dropout(0.5))


@takes_device
def alexnet(pretrained: bool = False, ctx: Contexts = None, root: Folder | None = None, **kwargs: Any) -> AlexNet:
    """Build AlexNet."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
