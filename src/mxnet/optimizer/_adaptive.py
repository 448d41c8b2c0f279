"""Optimizers that give each element its own step size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mxnet import _release as release
from mxnet._ops import update_rules as rules
from mxnet.ndarray import NDArray
from mxnet.optimizer._base import Index, State, register
from mxnet.optimizer._compiled import RuleOptimizer, zeros_like


class MomentOptimizer(RuleOptimizer):
    """Keeps running averages of the gradient and of its square, which decay by `beta1` and `beta2`."""

    _state_count = 2

    def __init__(self, beta1: float, beta2: float, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _moment_settings(self) -> rules.Settings:
        return {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}

    def _corrected(self, rates: Sequence[float], indices: Sequence[Index]) -> list[float]:
        """Learning rates that make up for both averages' start at zero."""
        steps = self._update_counts_of(indices)
        return [lr * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t) for lr, t in zip(rates, steps)]


@register
class Adam(MomentOptimizer):
    """Adam (Kingma and Ba, 2014). With `lazy_update`, a row_sparse gradient steps only its own rows."""

    @release.arguments
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lazy_update = lazy_update

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(self._moment_settings(), lr=self._corrected(settings["lr"], indices))
        return rules.adam


@register
class AdamW(MomentOptimizer):
    """Adam whose weight decay bypasses the averages (Loshchilov and Hutter, 2019).

    `correct_bias` scales the learning rate, and with it the decay, to undo the averages' start at zero.
    """

    _rule = staticmethod(rules.adamw)

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        correct_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.correct_bias = correct_bias

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        rates = self._corrected(settings["lr"], indices) if self.correct_bias else settings["lr"]
        settings.update(self._moment_settings(), eta=rates, lr=1.0)
        return self._rule


@register
class AdaBelief(AdamW):
    """Adam that steps further where the gradient stays near its average (Zhuang and others, 2020).

    Unlike AdamW, it adds the weight decay to the gradient.
    """

    _rule = staticmethod(rules.adabelief)


@register
class Adamax(MomentOptimizer):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    epsilon = 0.0  # MXNet 1's state files have none.

    @release.arguments
    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 0, **kwargs: Any
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        corrected = [lr / (1 - self.beta1**t) for lr, t in zip(settings["lr"], self._update_counts_of(indices))]
        settings.update(self._moment_settings(), lr=corrected)
        return rules.adamax


@register
class Nadam(MomentOptimizer):
    """Adam with Nesterov's momentum (Dozat, 2016), which grows at a pace set by `schedule_decay`."""

    @release.arguments
    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        grad_share, mean_share, steps = [], [], self._update_counts_of(indices)
        for t in steps:
            now, upcoming = (self.beta1 * (1 - 0.96 ** (step * self.schedule_decay) / 2) for step in (t, t + 1))
            self.m_schedule *= now  # As in MXNet, all weights share this product, and each one advances it.
            grad_share.append((1 - now) / (1 - self.m_schedule))
            mean_share.append(upcoming / (1 - self.m_schedule * upcoming))
        var_scale = rules.bias_corrections(self.beta1, self.beta2, steps)["var_scale"]
        settings.update(self._moment_settings(), grad_share=grad_share, mean_share=mean_share, var_scale=var_scale)
        return rules.nadam


@register
class FTML(MomentOptimizer):
    """Follow the moving leader (Zheng and Kwok, 2017)."""

    _state_count = 3

    @release.arguments
    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(beta1, beta2, epsilon, **kwargs)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(
            self._moment_settings(), **rules.bias_corrections(self.beta1, self.beta2, self._update_counts_of(indices))
        )
        return rules.ftml


@register
class Ftrl(RuleOptimizer):
    """Follow the regularised leader (McMahan and others, 2013). The L1 penalty `lamda1` gives exact zeros."""

    @release.arguments
    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)  # As in MXNet, a schedule keeps its own base rate.
        self.lr, self.lamda1, self.beta = learning_rate, lamda1, beta

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, 2, lazy=True)

    def _is_lazy(self, weight: NDArray, grad: NDArray) -> bool:
        """As in MXNet, a dense weight gets a dense step, which zeroes the rows that have never had a gradient."""
        return weight.stype == grad.stype == "row_sparse"

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(lamda1=self.lamda1, beta=self.beta)
        return rules.ftrl


@register
class AdaGrad(RuleOptimizer):
    """Divides each step by the root of the sum of all squared gradients so far (Duchi and others, 2011)."""

    lazy_update = True

    @release.arguments
    def __init__(self, eps: float = 1e-7, epsilon: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps if epsilon is None else epsilon

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, 1, lazy=True)[0]

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings["epsilon"] = self.float_stable_eps
        return rules.adagrad


@register
class AdaDelta(RuleOptimizer):
    """Sizes each step by the recent steps (Zeiler, 2012). The learning rate counts only in MXNet 2.0."""

    _state_count = 2

    @release.arguments
    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(rho=self.rho, epsilon=self.epsilon, lr=settings["lr"] if release.ADADELTA_HAS_RATE else 1.0)
        return rules.adadelta


@register
class RMSProp(RuleOptimizer):
    """Divides each step by the gradient's recent root mean square, which decays by `gamma1`.

    If `centered`, it divides by the standard deviation instead, and has momentum `gamma2` (Graves, 2013).
    Weights are kept within `clip_weights` of zero. MXNet 2.0 calls the two factors `rho` and `momentum`.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        *,
        rho: float | None = None,
        momentum: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2 = gamma1 if rho is None else rho, gamma2 if momentum is None else momentum
        self.epsilon, self.centered, self.clip_weights = epsilon, centered, clip_weights

    def create_state(self, index: Index, weight: NDArray) -> State:
        return zeros_like(weight, 3 if self.centered else 1)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        settings.update(gamma1=self.gamma1, epsilon=self.epsilon, clip_weights=rules.limit(self.clip_weights or None))
        if not self.centered:
            return rules.rmsprop
        settings["gamma2"] = self.gamma2
        return rules.centered_rmsprop
