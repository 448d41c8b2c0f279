"""Stochastic gradient descent and its close relatives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet._ops import update_rules as rules
from mxnet.ndarray import NDArray
from mxnet.optimizer._base import Index, Optimizer, State, register
from mxnet.optimizer._compiled import AggregatingOptimizer, RuleOptimizer, zeros_like


class MomentumOptimizer(RuleOptimizer):
    """Keeps a velocity for each weight, unless its momentum is zero."""

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, 1, self.lazy_update)[0] if self.momentum else None

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings["momentum"] = self.momentum
        return rules.sgd


@register
class SGD(MomentumOptimizer, AggregatingOptimizer):
    """Gradient descent with momentum. The learning rate scales what enters the velocity.

    With `lazy_update`, a row_sparse gradient steps only its own rows.
    """

    _master_comes_last = True

    @release.arguments
    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, kwargs.get("aggregate_num", 4)


@register
class ccSGD(SGD):
    """An old name for `SGD`."""


@register
class NAG(MomentumOptimizer, AggregatingOptimizer):
    """Gradient descent with Nesterov's momentum."""

    _master_comes_last = True

    @release.arguments
    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        super()._plan(indices, settings)
        return rules.nesterov


@register
class Signum(MomentumOptimizer):
    """Moves by the sign of the velocity, or of the gradient. `wd_lh` is a decay that bypasses the velocity."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(momentum=self.momentum, wd_lh=self.wd_lh)
        return rules.signum


@register
class DCASGD(MomentumOptimizer):
    """Gradient descent that corrects a delayed gradient, with strength `lamda`, for how the weight has since moved."""

    @release.arguments
    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def create_state(self, index: Index, weight: NDArray) -> State:
        return super().create_state(index, weight), weight.copy()

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(momentum=self.momentum, lamda=self.lamda)
        return rules.delay_compensated


@register
class SGLD(RuleOptimizer):
    """Langevin dynamics: half a step of descent, plus Gaussian noise whose variance is the learning rate."""

    _steps_jointly = False

    @release.arguments
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings["lr"] = [lr / 2 for lr in settings["lr"]]
        return rules.sgd

    def _apply_rule(self, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        super()._apply_rule(index, weight, grad, state)
        deviation = math.sqrt(self._get_lr(index))
        weight += nd.random.normal(0, deviation, shape=weight.shape, dtype=weight.dtype, ctx=weight.context)


@register
class Test(Optimizer):
    """Adds the scaled gradient to the weight and remembers the sum. It serves to check a key-value store."""

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, 1)[0]

    def step(self, indices: list[Index], weights: list[NDArray], grads: list[NDArray], states: list[State]) -> None:
        for weight, grad, state in zip(weights, grads, states):
            weight += self.rescale_grad * grad
            weight.copyto(state)
