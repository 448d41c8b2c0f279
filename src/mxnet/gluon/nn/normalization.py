"""Layers that standardize their input, then scale it by `gamma` and shift it by `beta`.

`scale=False` and `center=False` freeze those two. `in_channels=0` leaves their size to the first call.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet._deferred_compute.watched import WatchedDict
from mxnet.base import as_dtype
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.parameter import Parameter
from regluon.dtypes import is_half

if TYPE_CHECKING:
    from mxnet.gluon._types import DTypeLike, Init, ModuleType, Naming, ParameterDict, Tensor, Unpack


class _Normalization(HybridBlock):
    _kwargs: dict[str, Any]

    def _vector(self, name: str, size: int, init: Init, learned: bool, **options: Any) -> Parameter:
        grad_req = "write" if learned else "null"
        return self.params.get(name, shape=(size,), init=init, grad_req=grad_req, allow_deferred_init=True, **options)

    def __repr__(self) -> str:
        settings = self._kwargs | {"in_channels": self._reg_params["gamma"].shape[0] or None}
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


class BatchNorm(_Normalization):
    """Standardizes each channel: by the batch's statistics in training, and otherwise by running averages of them.

    `momentum` is the weight of the old average. `use_global_stats` uses the averages in training too.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        running_mean_initializer: Init = "zeros",
        running_variance_initializer: Init = "ones",
        in_channels: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = WatchedDict(axis=axis, eps=epsilon, momentum=momentum)
        self._kwargs |= {"fix_gamma": not scale, "use_global_stats": use_global_stats}
        if in_channels:
            self.in_channels = in_channels
        for name, init, learned in (
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ):
            setattr(self, name, self._vector(name, in_channels, init, learned, differentiable=learned))

    def cast(self, dtype: DTypeLike) -> None:
        """Statistics need more than half precision, so a 16-bit dtype leaves the parameters in float32."""
        super().cast("float32" if is_half(as_dtype(dtype)) else dtype)

    def _operator(self, F: ModuleType) -> Callable[..., Tensor]:
        return F.BatchNorm

    def hybrid_forward(
        self, F: ModuleType, x: Tensor, gamma: Tensor, beta: Tensor, running_mean: Tensor, running_var: Tensor
    ) -> Tensor:
        return self._operator(F)(x, gamma, beta, running_mean, running_var, **self._kwargs, name="fwd")


class BatchNormReLU(BatchNorm):
    """`BatchNorm` followed by a rectifier."""

    def _operator(self, F: ModuleType) -> Callable[..., Tensor]:
        return F.contrib.BatchNormWithReLU


class InstanceNorm(_Normalization):
    """Standardizes each channel of each sample. Channels lie along `axis`."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        **kwargs: Unpack[Naming],
    ) -> None:
        super().__init__(**kwargs)
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}

    def hybrid_forward(self, F: ModuleType, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        def swapped(tensor: Tensor) -> Tensor:
            return tensor if self._axis == 1 else F.swapaxes(tensor, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Normalization):
    """Standardizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}

    def hybrid_forward(self, F: ModuleType, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.LayerNorm(data, gamma, beta, eps=self._epsilon, axis=self._axis)


class GroupNorm(_Normalization):
    """Standardizes each of `num_groups` groups of channels in each sample. A group shares one gamma and beta."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Init = "zeros",
        gamma_initializer: Init = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)
        self._num_groups, self._epsilon = num_groups, epsilon
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}

    def hybrid_forward(self, F: ModuleType, data: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.GroupNorm(data, gamma, beta, eps=self._epsilon, num_groups=self._num_groups)
