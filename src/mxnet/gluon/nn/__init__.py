"""Layers."""

# ruff: noqa: F401

import importlib

from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.nn.activations import ELU, GELU, SELU, Activation, LeakyReLU, PReLU, SiLU, Swish
from mxnet.gluon.nn.basic_layers import *  # noqa: F403
from mxnet.gluon.nn.conv_layers import (
    Conv1D,
    Conv1DTranspose,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    ReflectionPad2D,
)
from mxnet.gluon.nn.pooling import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)

__all__ = [name for name, value in globals().items() if isinstance(value, type) and issubclass(value, Block)]

_FROM_CONTRIB = {
    "Concatenate": "nn.Concurrent",
    "DeformableConvolution": "cnn.DeformableConvolution",
    "HybridConcatenate": "nn.HybridConcurrent",
    "Identity": "nn.Identity",
    "ModulatedDeformableConvolution": "cnn.ModulatedDeformableConvolution",
    "PixelShuffle1D": "nn.PixelShuffle1D",
    "PixelShuffle2D": "nn.PixelShuffle2D",
    "PixelShuffle3D": "nn.PixelShuffle3D",
    "SyncBatchNorm": "nn.SyncBatchNorm",
}
"""The layers that MXNet 2.0 moved here. They build on this package, so they load on use."""


def __getattr__(name: str) -> type[Block]:
    if name not in _FROM_CONTRIB:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    package, _, original = _FROM_CONTRIB[name].partition(".")
    return getattr(importlib.import_module(f"mxnet.gluon.contrib.{package}"), original)
