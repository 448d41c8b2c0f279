"""Parallel branches, sub-pixel upsampling, and variants of common layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from mxnet import ndarray as nd
from mxnet._deferred_compute.watched import WatchedDict
from mxnet.gluon import nn
from mxnet.gluon.nn._windows import Sizes, per_axis
from mxnet.gluon.nn.basic_layers import _Layers

if TYPE_CHECKING:
    from mxnet.gluon._types import DTypeLike, Init, ModuleType, Naming, ParameterDict, Tensor, Unpack

__all__ = ["Concurrent", "HybridConcurrent", "Identity", "PixelShuffle1D", "PixelShuffle2D", "PixelShuffle3D"]
__all__ += ["SparseEmbedding", "SyncBatchNorm"]


class _Branches(_Layers):
    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def __getitem__(self, key: int | slice) -> Any:
        part = super().__getitem__(key)
        if isinstance(key, slice):
            part.axis = self.axis
        return part


class Concurrent(_Branches, nn.Sequential):
    """Gives one input to every child, and joins their results along `axis`."""

    def forward(self, x: Tensor, *args: Any) -> Any:
        return nd.concat(*(branch(x, *args) for branch in self), dim=self.axis)


class HybridConcurrent(_Branches, nn.HybridSequential):
    """Gives one input to every hybrid child, and joins their results along `axis`."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, *args: Any) -> Any:
        return F.concat(*(branch(x, *args) for branch in self), dim=self.axis)


class Identity(nn.HybridBlock):
    """Returns its input, as the shortcut among concurrent branches does."""

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return x


class SparseEmbedding(nn.Block):
    """An embedding whose table and gradient are both row_sparse. It needs a Trainer, and cannot be hybridized.

    `nn.Embedding(sparse_grad=True)` trains as fast, without those limits.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: Init = None,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = WatchedDict(input_dim=input_dim, output_dim=output_dim, dtype=dtype, sparse_grad=True)
        storage = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        self.weight = self.params.get(
            "weight", shape=(input_dim, output_dim), init=weight_initializer, dtype=dtype, **storage
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.clip(0, self._kwargs["input_dim"] - 1)  # As the operator clips them.
        return nd.Embedding(x, self.weight.row_sparse_data(rows), **self._kwargs)

    __repr__ = nn.Embedding.__repr__


class SyncBatchNorm(nn.BatchNorm):
    """Batch normalization by the statistics of `num_devices` parts of a batch: by default, one on each of its contexts.

    In training, call it on every part before reading a result, and differentiate every part before reading a gradient.
    """

    _spans_all = False

    def __init__(self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any) -> None:
        kwargs["in_channels"] = in_channels
        super().__init__(1, *args, **kwargs)
        del self._kwargs["axis"]
        self._kwargs |= {"ndev": num_devices or 1, "key": self.prefix or f"layer{id(self)}"}
        self._spans_all = not num_devices

    def _operator(self, F: ModuleType) -> Callable[..., Tensor]:
        return F.contrib.SyncBatchNorm

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, gamma: Tensor, beta: Tensor, running_mean: Tensor, running_var: Tensor
    ) -> Tensor:
        attributes = dict(self._kwargs)
        if (parameter := self._reg_params["gamma"])._is_placed:
            contexts = len(parameter.list_ctx())
            attributes["ndev"] = contexts if self._spans_all else min(attributes["ndev"], contexts)
        return self._operator(F)(x, gamma, beta, running_mean, running_var, **attributes, name="fwd")


class _PixelShuffle(nn.HybridBlock):
    _rank: ClassVar[int]

    def __init__(self, factor: Sizes, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self._factors = per_axis(factor, self._rank, "factor")

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        # One axis at a time, last first, which keeps the rank within the six that MXNet's transpose can load.
        for axis, factor in reversed(list(enumerate(self._factors))):
            order = [0, 1, *range(3, 3 + self._rank)]
            order.insert(axis + 3, 2)
            x = F.transpose(F.reshape(x, shape=(0, -4, -1, factor, -2)), axes=order)
            x = F.reshape(x, shape=(0,) * (axis + 2) + (-3,) + (0,) * (self._rank - axis - 1))
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Trades channels for length: (N, C * f, W) becomes (N, C, W * f)."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Trades channels for area: (N, C * f * g, H, W) becomes (N, C, H * f, W * g)."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """Trades channels for volume: (N, C * f * g * h, D, H, W) becomes (N, C, D * f, H * g, W * h)."""

    _rank = 3
