"""Elementwise nonlinearities."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mxnet import initializer
from mxnet.gluon.block import HybridBlock

if TYPE_CHECKING:
    from mxnet.gluon._types import Init, ModuleType, Naming, Tensor, Unpack

_QUARTER = initializer.Constant(0.25)


class Activation(HybridBlock):
    """Applies "relu", "sigmoid", "tanh", "softrelu" or "softsign"."""

    def __init__(self, activation: str, **kwargs: Unpack[Naming]) -> None:
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.Activation(x, act_type=self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"


class LeakyReLU(HybridBlock):
    """`x` where it is positive, and `alpha * x` elsewhere."""

    def __init__(self, alpha: float, **kwargs: Unpack[Naming]) -> None:
        if alpha < 0:
            raise AssertionError(f"LeakyReLU's alpha cannot be negative, got {alpha}")
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.LeakyReLU(x, slope=self._alpha, act_type="leaky", name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


class PReLU(HybridBlock):
    """A leaky rectifier that learns its slope: one for all, or one for each of `in_channels`."""

    def __init__(self, alpha_initializer: Init = _QUARTER, in_channels: int = 1, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", init=alpha_initializer, shape=(in_channels,), allow_deferred_init=True)

    def hybrid_forward(self, F: ModuleType, x: Tensor, alpha: Tensor) -> Tensor:
        return F.LeakyReLU(x, alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.LeakyReLU(x, slope=self._alpha, act_type="elu")


class SELU(HybridBlock):
    """An ELU scaled so that it preserves zero mean and unit variance."""

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """`x` times the probability that a standard Gaussian is below `x`."""

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Unpack[Naming]) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: ModuleType, x: Tensor) -> Tensor:
        gate = F.sigmoid(x * self._beta, name="fwd")
        return x * gate


class SiLU(Swish):
    """`x * sigmoid(x)`."""

    def __init__(self, **kwargs: Unpack[Naming]) -> None:
        super().__init__(1.0, **kwargs)


def optional_activation(activation: str | None) -> Activation | None:
    """The layer for another layer's `activation=` argument. Call it within that layer's name scope."""
    return None if activation is None else Activation(activation, prefix=f"{activation}_")
