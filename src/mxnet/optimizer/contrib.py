"""Optimizers that MXNet marks as experimental."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mxnet import _release as release
from mxnet._ops import update_rules as rules
from mxnet.ndarray import NDArray, zeros
from mxnet.optimizer._base import Index, State, register
from mxnet.optimizer._compiled import RuleOptimizer

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(RuleOptimizer):
    """AdaGrad with one step size for each row of a matrix, which suits embeddings. It has no weight decay."""

    lazy_update = True

    @release.arguments
    def __init__(self, eps: float = 1e-5, epsilon: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps if epsilon is None else epsilon

    def create_state(self, index: Index, weight: NDArray) -> State:
        assert weight.ndim == 2, f"GroupAdaGrad updates matrices, but this weight has shape {weight.shape}"
        return zeros((weight.shape[0], 1), weight.context, dtype=weight.dtype)

    def _plan(self, indices: Sequence[Index], settings: rules.Settings) -> rules.Rule:
        assert not any(settings["wd"]), "GroupAdaGrad has no weight decay"
        del settings["wd"]
        settings["epsilon"] = self.float_stable_eps
        return rules.group_adagrad
