"""Operators that take one optimizer step. Each returns the new weight, and changes its states in place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from mxnet._ops import update_rules as rules
from mxnet._ops.common import derive
from mxnet._ops.schema import Dtypes, Operator, attr, lookup, operator
from regluon import primitives as P
from regluon.ir import Scope, Shape, Value
from regluon.runtime import Tensor

_SETTING_NAMES = {"rescale_grad": "rescale", "clip_gradient": "clip", "clip_grad": "clip", "upper_bound": "upper"}
_SETTING_NAMES |= {"lower_bound": "lower", "lrs": "lr", "learning_rates": "lr", "wds": "wd", "etas": "eta"}
_LIMITS = ("clip", "clip_weights", "upper")


class Update(Operator):
    """An operator that applies `rule`, with its attributes as the settings.

    Its inputs are the weight, the gradient, the states and, if `weight32` is among them, a master copy of the weight.
    """

    rule: ClassVar[Any] = None
    scalar_inputs: ClassVar[dict[str, str]] = {}
    """Inputs of one element, with the setting that each gives."""

    def __init_subclass__(cls, rule: rules.Rule | None = None, inputs: str = "") -> None:
        cls.rule, cls.inputs = rule or cls.rule, tuple(inputs.split()) or cls.inputs
        cls.auxiliary = tuple(name for name in cls.inputs[2:] if name not in cls.scalar_inputs)

    def settings(self) -> rules.Settings:
        found: rules.Settings = {}
        for key, value in self.attributes().items():
            name = _SETTING_NAMES.get(key, key)
            if name in _LIMITS:
                found[name] = rules.limit(value)
            elif isinstance(value, float):
                found[name] = value
            elif isinstance(value, tuple) and key != "step_count":
                found[name] = list(value)
        return found

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {name: (1,) if name in self.scalar_inputs else data for name in self.inputs[1:]}

    def lower(self, *inputs: Value, scope: Scope) -> Sequence[Value]:
        settings = self.settings()
        return self.step(inputs, P.constant(np.array(rules.pack(settings))), rules.layout_of(settings), scope)

    def eager_form(self, dtype: np.dtype) -> tuple[Operator, Sequence[Tensor]]:
        """Settings change from step to step, so an eager call passes them as data, to a graph that stays the same."""
        settings = self.settings()
        stable = _taking_settings(self.name, self.input_names(), rules.layout_of(settings))
        return stable, [Tensor(np.array(rules.pack(settings)))]

    @classmethod
    def step(cls, inputs: Sequence[Value], numbers: Value, layout: rules.Layout, scope: Scope) -> Sequence[Value]:
        named = dict(zip(cls.inputs, inputs))
        (settings,) = rules.unpack(numbers, layout, 1)
        for name, setting in cls.scalar_inputs.items():
            settings[setting] = P.reshape(named.pop(name), ())
        return [cls.step_one(named, settings, scope)]

    @classmethod
    def step_one(cls, named: dict[str, Value], settings: dict[str, Value], scope: Scope) -> Value:
        weight, grad, *states = (value for name, value in named.items() if name != "weight32")
        moved, *new_states = rules.advance(cls.rule, named.get("weight32", weight), grad, states, settings)
        for state, new in zip(states, new_states):
            scope.update(state, new)
        if "weight32" in named:
            scope.update(named["weight32"], moved)
        return P.cast(moved, weight.dtype)


@functools.lru_cache(maxsize=256)
def _taking_settings(op: str, names: tuple[str, ...], layout: rules.Layout) -> Operator:
    kind: Any = lookup(op)

    class TakingSettings(Operator):
        name, inputs = op, (*names, "settings")

        def lower(self, *inputs: Value, scope: Scope) -> Sequence[Value]:
            return kind.step(inputs[:-1], inputs[-1], layout, scope)

    return TakingSettings()


@operator("signsgd_update")
class SignSGD(Update, rule=rules.signum, inputs="weight grad"):
    lr: float
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1


@operator("sgd_update")
class SGD(SignSGD, rule=rules.sgd):
    lazy_update: bool = True


@operator("nag_mom_update")
class Nesterov(Update, rule=rules.nesterov, inputs="weight grad mom"):
    lr: float
    momentum: float = 0
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1


@operator("sgd_mom_update")
class Momentum(Nesterov, rule=rules.sgd):
    lazy_update: bool = True


@operator("signum_update")
class Signum(Nesterov, rule=rules.signum):
    wd_lh: float = 0


class _Moments(Update):
    lr: float
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


@operator("adam_update")
class Adam(_Moments, rule=rules.adam, inputs="weight grad mean var"):
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    lazy_update: bool = True


@operator("_adamw_update")
class AdamW(_Moments, rule=rules.adamw, inputs="weight grad mean var rescale_grad"):
    scalar_inputs: ClassVar[dict[str, str]] = {"rescale_grad": "rescale"}
    wd: float = 0
    eta: float
    clip_gradient: float = -1


@operator("_mp_adamw_update")
class MasterAdamW(AdamW, inputs="weight grad mean var weight32 rescale_grad"):
    pass


@operator("ftml_update")
class FTML(_Moments, rule=rules.ftml, inputs="weight grad d v z"):
    beta1: float = 0.6
    t: int = attr(minimum=1)
    wd: float = 0
    rescale_grad: float = 1
    clip_grad: float = -1

    def settings(self) -> rules.Settings:
        return super().settings() | rules.bias_corrections(self.beta1, self.beta2, [self.t])


@operator("ftrl_update")
class Ftrl(Update, rule=rules.ftrl, inputs="weight grad z n"):
    lr: float
    lamda1: float = 0.01
    beta: float = 1
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1


@operator("rmsprop_update")
class RMSProp(Update, rule=rules.rmsprop, inputs="weight grad n"):
    lr: float
    gamma1: float = 0.95
    epsilon: float = 1e-8
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    clip_weights: float = -1


@operator("rmspropalex_update")
class CenteredRMSProp(Update, rule=rules.centered_rmsprop, inputs="weight grad n g delta"):
    lr: float
    gamma1: float = 0.95
    gamma2: float = 0.9
    epsilon: float = 1e-8
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1
    clip_weights: float = -1


@operator("_sparse_adagrad_update")
class AdaGrad(Update, rule=rules.adagrad, inputs="weight grad history"):
    lr: float
    epsilon: float = 1e-7
    wd: float = 0
    rescale_grad: float = 1
    clip_gradient: float = -1


@operator("_contrib_group_adagrad_update")
class GroupAdaGrad(Update, rule=rules.group_adagrad, inputs="weight grad history"):
    lr: float
    rescale_grad: float = 1
    clip_gradient: float = -1
    epsilon: float = 1e-5

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {"grad": data}


@operator("lamb_update_phase1")
class LambDirection(Update, rule=rules.lamb_direction, inputs="weight grad mean var"):
    """Returns the direction to move against, not a new weight."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    t: int = attr(minimum=1)
    bias_correction: bool = True
    wd: float
    rescale_grad: float = 1
    clip_gradient: float = -1

    def settings(self) -> rules.Settings:
        return super().settings() | rules.bias_corrections(self.beta1, self.beta2, [self.t], self.bias_correction)


@operator("mp_lamb_update_phase1")
class MasterLambDirection(LambDirection, inputs="weight grad mean var weight32"):
    @classmethod
    def step_one(cls, named: dict[str, Value], settings: dict[str, Value], scope: Scope) -> Value:
        named["weight"] = named.pop("weight32")
        return super().step_one(named, settings, scope)

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return inputs[-1:]


@operator("lamb_update_phase2")
class LambMove(Update, rule=rules.lamb_move, inputs="weight g r1 r2"):
    scalar_inputs: ClassVar[dict[str, str]] = {"r1": "weight_norm", "r2": "direction_norm"}
    lr: float
    lower_bound: float = -1
    upper_bound: float = -1


derive(AdamW, ["_adabelief_update"], "", rule=rules.adabelief)
derive(MasterAdamW, ["_mp_adabelief_update"], "", rule=rules.adabelief)
for _kind in SGD, Nesterov, Momentum, LambMove:
    derive(_kind, [f"mp_{_kind.name}"], "", inputs=(*_kind.inputs, "weight32"))
