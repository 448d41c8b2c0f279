"""Sequences of layers, and the layers that need no file of their own."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet._deferred_compute.watched import WatchedDict
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn.activations import Activation, optional_activation
from mxnet.gluon.nn.normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from mxnet.gluon.parameter import ParameterDict

if TYPE_CHECKING:
    from mxnet.gluon._types import DTypeLike, Init, ModuleType, Naming, Tensor, Unpack

__all__ = ["Dense", "Dropout", "Embedding", "Flatten", "HybridLambda", "HybridSequential", "Lambda", "Sequential"]
__all__ += ["Activation", "BatchNorm", "BatchNormReLU", "GroupNorm", "InstanceNorm", "LayerNorm"]  # MXNet's paths.
_BatchNorm = BatchNorm


class _Layers(Block):
    """Children that can be counted, indexed and sliced as a list's items can."""

    def add(self, *blocks: Block) -> None:
        """Append layers."""
        for block in blocks:
            if isinstance(block, type):
                raise ValueError(f"add takes layers, not their classes; write {block.__name__}(...)")
            if isinstance(block, list | tuple):
                raise ValueError(f"add takes layers one by one, not in a {type(block).__name__}; write add(*layers)")
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Any]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        layers = list(self._children.values())
        if not isinstance(key, slice):
            return layers[key]
        part = type(self)(prefix=self.prefix)
        part.add(*layers[key])
        return part

    def _chain(self, x: Any, *more: Any) -> Any:
        """Feed each layer's results to the next. Several results become several arguments."""
        for layer in self._children.values():
            x, more = layer(x, *more), ()
            if isinstance(x, (list, tuple)) and x:
                x, more = x[0], tuple(x[1:])
        return (x, *more) if more else x


class Sequential(_Layers):
    """Runs its layers one after another."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._chain(*args, **kwargs)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        if active and self._children and all(isinstance(layer, HybridBlock) for layer in self):
            warnings.warn(f"as a HybridSequential, {self.name} would run as one graph, and faster", stacklevel=2)
        super().hybridize(active, **kwargs)


class HybridSequential(_Layers, HybridBlock):
    """Runs its hybrid layers one after another."""

    def hybrid_forward(self, F: ModuleType, x: Tensor, *args: Any) -> Any:
        return self._chain(x, *args)


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, over all axes but the first, or with `flatten=False` over the last.

    `in_units=0` leaves the input's size to the first call.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: DTypeLike = "float32",
        weight_initializer: Init = None,
        bias_initializer: Init = "zeros",
        in_units: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        common = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get("weight", shape=(units, in_units), init=weight_initializer, **common)
        self.bias = self.params.get("bias", shape=(units,), init=bias_initializer, **common) if use_bias else None
        with self.name_scope():
            self.act = optional_activation(activation)

    def hybrid_forward(self, F: ModuleType, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        inputs = (x, weight) if bias is None else (x, weight, bias)
        out = F.FullyConnected(*inputs, num_hidden=self._units, flatten=self._flatten, no_bias=bias is None, name="fwd")
        return out if self.act is None else self.act(out)

    def __repr__(self) -> str:
        units, features = self.weight.shape
        return f"{type(self).__name__}({features or None} -> {units}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of the elements and scales up the rest. `axes` share one mask."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.Dropout(x, axes=self._axes, p=self._rate, name="fwd") if self._rate > 0 else F.identity(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Looks up a learned vector of `output_dim` for each index below `input_dim`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DTypeLike = "float32",
        weight_initializer: Init = None,
        sparse_grad: bool = False,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = WatchedDict(input_dim=input_dim, output_dim=output_dim, dtype=dtype, sparse_grad=sparse_grad)
        self.weight = self.params.get(
            "weight",
            grad_stype="row_sparse" if sparse_grad else "default",
            dtype=dtype,
            shape=(input_dim, output_dim),
            allow_deferred_init=True,
            init=weight_initializer,
        )

    def cast(self, dtype: DTypeLike) -> None:
        self._kwargs["dtype"] = dtype
        super().cast(dtype)

    def hybrid_forward(self, F: ModuleType, x: Tensor, weight: Tensor) -> Tensor:
        return F.Embedding(x, weight, **self._kwargs, name="fwd")

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


class _Function(Block):
    """A function, or the name of an operator, as a layer."""

    def __init__(
        self, function: str | Callable[..., Any], prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        if isinstance(function, str) and not hasattr(nd, function):
            raise AssertionError(f"there is no operator named {function!r}")
        if not isinstance(function, str) and not callable(function):
            raise ValueError(f"{type(self).__name__} needs a function or an operator's name, got {function!r}")
        self._function = function

    def __repr__(self) -> str:
        return f"{type(self).__name__}({getattr(self._function, '__name__', self._function)})"

    def _callable(self, F: ModuleType) -> Callable[..., object]:
        if not isinstance(self._function, str):
            return self._function
        homes = () if release.LAMBDA_TAKES_NAMESPACE else (F.np, F.npx)
        return getattr(next((home for home in homes if hasattr(home, self._function)), F), self._function)


class Lambda(_Function):
    """A layer that calls `function(*inputs)`, or the operator of that name."""

    def forward(self, *args: Any) -> Any:
        return self._callable(nd)(*args)


class HybridLambda(_Function, HybridBlock):
    """A hybrid layer that calls `function(F, *inputs)`, in MXNet 2.0 without `F`, or the operator of that name."""

    def hybrid_forward(self, F: ModuleType, *args: Any) -> Any:
        takes_namespace = release.LAMBDA_TAKES_NAMESPACE and not isinstance(self._function, str)
        return self._callable(F)(*((F, *args) if takes_namespace else args))
