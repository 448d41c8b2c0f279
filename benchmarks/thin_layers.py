"""Times convolutions that leave a matrix product's vectors part empty: few channels, first layers and groups."""

import argparse
import math
import re
from typing import NamedTuple

import mxnet as mx
from mxnet.gluon import nn
from regluon.runtime import profile


class Layer(NamedTuple):
    shape: tuple[int, ...]
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1

    @property
    def flops(self):
        batch, channels, height, width = self.shape
        pixels = batch * math.ceil(height / self.stride) * math.ceil(width / self.stride)
        return 2 * pixels * self.kernel**2 * channels * self.filters // self.groups


LAYERS = {
    "first 3 to 8": Layer((1, 3, 320, 320), 8, 3, 2),
    "first 3 to 10": Layer((1, 3, 160, 160), 10, 3),
    "first 3 to 32": Layer((1, 3, 224, 224), 32, 3, 2),
    "first 3 to 64": Layer((1, 3, 160, 160), 64, 3, 2),
    "first 3 to 64, 7x7": Layer((1, 3, 128, 128), 64, 7, 2),
    "first 1 to 1, 5x5": Layer((1, 1, 256, 256), 1, 5),
    "first, joined 6 to 32": Layer((1, 6, 128, 128), 32, 3, 2),
    "8 to 8": Layer((1, 8, 128, 128), 8, 3),
    "10 to 16": Layer((1, 10, 96, 96), 16, 3),
    "16 to 16": Layer((2, 16, 32, 32), 16, 3),
    "17 to 23": Layer((1, 17, 64, 64), 23, 3),
    "24 to 24, stride 2": Layer((1, 24, 96, 96), 24, 3, 2),
    "28 to 48, a batch": Layer((32, 28, 11, 11), 48, 3),
    "32 to 1": Layer((1, 32, 96, 96), 1, 3),
    "32 to 3, 9x9": Layer((1, 32, 48, 48), 3, 9),
    "128 to 2, 1x1": Layer((1, 128, 40, 40), 2, 1),
    "16 to 96, 1x1": Layer((1, 16, 56, 56), 96, 1),
    "144 to 24, 1x1": Layer((1, 144, 40, 40), 24, 1),
    "groups of 4": Layer((1, 128, 28, 28), 128, 3, 1, 32),
    "groups of 8": Layer((1, 256, 28, 28), 256, 3, 1, 32),
    "groups of 16": Layer((1, 512, 14, 14), 512, 3, 1, 32),
    "groups of 24": Layer((1, 168, 14, 14), 168, 3, 1, 7),
    "depthwise 3x3": Layer((1, 384, 14, 14), 384, 3, 1, 384),
    "depthwise 3x3, stride 2": Layer((1, 96, 56, 56), 96, 3, 2, 96),
    "depthwise 3x3 of 8": Layer((1, 8, 128, 128), 8, 3, 1, 8),
    "depthwise 5x5": Layer((1, 120, 28, 28), 120, 5, 1, 120),
    "depthwise 7x7": Layer((1, 96, 28, 28), 96, 7, 1, 96),
    "depthwise 9x9": Layer((1, 160, 14, 14), 160, 9, 1, 160),
    "depthwise 9x9, stride 2": Layer((1, 48, 56, 56), 48, 9, 2, 48),
    "depthwise, 2 filters each": Layer((1, 32, 56, 56), 64, 3, 1, 32),
}


def build(name):
    """A call of the layer, between cheap ones that give it the layouts that it would meet in a network."""
    shape, filters, kernel, stride, groups = LAYERS[name]
    net = nn.HybridSequential()
    if "joined" in name:
        net.add(nn.HybridLambda(lambda F, x: F.concat(x, F.square(x))))
        shape = (shape[0], shape[1] // 2, *shape[2:])
    elif not name.startswith("first"):
        net.add(nn.Conv2D(shape[1], 1))
        shape = (shape[0], 1, *shape[2:])
    net.add(nn.Conv2D(filters, kernel, stride, kernel // 2, groups=groups, activation="relu", prefix="measured_"))
    net.add(nn.MaxPool2D(1, 8))
    net.initialize()
    net.hybridize()
    x = mx.nd.random.uniform(shape=shape)
    return lambda: net(x).wait_to_read()


def seconds_in_layer(call):
    rows = profile(call).rows
    return sum(row.seconds for row in rows if any("measured" in layer for layer in row.layers))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="times the layers whose names match")
    for name in filter(re.compile(parser.parse_args().pattern).search, LAYERS):
        seconds = seconds_in_layer(build(name))
        print(f"{name:28}{seconds * 1e6:8.0f} us {LAYERS[name].flops / seconds / 1e9:6.0f} GFLOP/s", flush=True)


if __name__ == "__main__":
    main()
