"""Optimizers for very large batches, which give each layer its own learning rate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from mxnet import _release as release
from mxnet._ops import update_rules as rules
from mxnet.ndarray import NDArray
from mxnet.optimizer._adaptive import MomentOptimizer
from mxnet.optimizer._base import Index, State, register
from mxnet.optimizer._compiled import AggregatingOptimizer
from mxnet.optimizer._descent import SGD


@register
class LAMB(MomentOptimizer, AggregatingOptimizer):
    """Adam, with each layer's step in proportion to its norm, held between the bounds (You and others, 2019)."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lower_bound, self.upper_bound, self.bias_correction = lower_bound, upper_bound, bias_correction
        self.aggregate_num = kwargs.get("aggregate_num", 45)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        corrections = rules.bias_corrections(
            self.beta1, self.beta2, self._update_counts_of(indices), self.bias_correction
        )
        settings.update(self._moment_settings(), **corrections)
        settings.update(lower=self.lower_bound or 0.0, upper=rules.limit(self.upper_bound or None))
        return rules.lamb


@register
class LANS(LAMB):
    """LAMB with Nesterov's momentum, on each layer's gradient scaled to unit length (Zheng and others, 2020)."""

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        super()._plan(indices, settings)
        return rules.lans


@register
class LARS(SGD):
    """SGD, with each layer's rate scaled by `eta` times its norm over its gradient's (You and others, 2017).

    Names in `param_idx2name` that end in bias, beta or gamma keep the plain rate. `momentum_correction` rescales the
    velocity when the learning rate changes (Goyal and others, 2017).
    """

    _decayed_suffixes = ("_weight",)

    @release.arguments
    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        epsilon: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum=momentum, lazy_update=lazy_update, **kwargs)
        self.eta, self.eps, self.momentum_correction = eta, eps if epsilon is None else epsilon, momentum_correction
        self.skip = 0  # MXNet needs it in a state file.
        self.last_lr: Any = None
        self.cur_lr: Any = None

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        adapt = [
            float(not self.idx2name.get(index, str(index)).endswith(("bias", "beta", "gamma"))) for index in indices
        ]
        settings.update(eta=self.eta, epsilon=self.eps, adapt=adapt, momentum=self.momentum * self._rate_change())
        return rules.lars

    def _rate_change(self) -> float:
        """The ratio of this update's learning rate to the last one's."""
        if getattr(self, "_rate_step", None) != self.num_update:
            self._rate_step, self.last_lr, self.cur_lr = self.num_update, self.cur_lr, self.learning_rate
        return self.cur_lr / self.last_lr if self.momentum_correction and self.last_lr else 1.0


@register
class LBSGD(SGD):
    """SGD that averages `batch_scale` gradients for each step, and warms up to that multiple of the learning rate.

    `warmup_strategy` is "linear", "power2" or "sqrt"; or "lars", which instead scales each layer's rate by its norm
    over its gradient's. `num_epochs` has no effect.
    """

    _steps_jointly = False

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum=momentum, multi_precision=multi_precision, **kwargs)
        self.warmup_strategy, self.warmup_epochs, self.num_epochs = warmup_strategy, warmup_epochs, num_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates, self.lbmult, self.aggregate_num = begin_epoch * updates_per_epoch, 1.0, 0
        self.cumgrads: dict[Index, dict[str, Any]] = {}

    def _apply_rule(self, index: Index, weight: NDArray, grad: NDArray, state: State) -> None:
        lr, wd = self._rate_and_decay(index)  # Unlike the other optimizers, it asks the schedule before it counts.
        self._update_count(index)
        pending = self.cumgrads.setdefault(index, {"cum_grad": 0, "num_cums": self.init_updates})
        pending.update(cum_grad=grad + pending["cum_grad"], num_cums=pending["num_cums"] + 1)
        if pending["num_cums"] % self.batch_scale:
            return
        grad, pending["cum_grad"] = pending["cum_grad"] / self.batch_scale, 0
        if self.warmup_strategy == "lars":
            self.lbmult = self._get_lars(weight, grad, wd)
        else:
            self.lbmult = self._get_lbmult(pending["num_cums"])
        self._apply_at(lr * self.lbmult, wd, index, weight, grad, state)

    def _get_lars(self, weight: NDArray, g: NDArray, wd: float) -> float:
        weight_square, grad_square = (float(array.norm().asscalar()) ** 2 for array in (weight, g))
        return min(max(math.sqrt(weight_square / (grad_square + wd * weight_square + 1e-18)), 0.01), 100.0)

    def _get_lbmult(self, count: int) -> float:
        length = self.warmup_epochs * self.updates_per_epoch
        if count >= length:
            return self.batch_scale
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}.get(self.warmup_strategy)
        return 1.0 if power is None else 1 + (self.batch_scale - 1) * (count / length) ** power
