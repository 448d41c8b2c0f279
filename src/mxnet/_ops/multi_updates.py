"""Operators that step, measure or clear several weights at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from mxnet._ops import update_rules as rules
from mxnet._ops.common import derive, numbered
from mxnet._ops.schema import FLOAT32, Dtypes, Operator, attr, operator
from mxnet._ops.updates import Update
from regluon import primitives as P
from regluon.ir import GraphError, Scope, Shape, Value

_MASTER_COPIES = ("", ()), ("mp_", ("weight32",))


class MultiUpdate(Update):
    """Takes a `group` of inputs for each weight, and then the `trailing` vectors of settings."""

    group: ClassVar[tuple[str, ...]] = ("weight", "grad")
    trailing: ClassVar[dict[str, str]] = {}
    """Inputs with one element, or one for each weight, with the setting that each gives."""
    counter: ClassVar[str] = "num_weights"
    variadic = "data"  # No attribute counts the inputs themselves.

    def input_names(self) -> tuple[str, ...]:
        count = getattr(self, self.counter)
        return (*(f"{name}_{i}" for i in range(count) for name in self.group), *self.trailing)

    def output_names(self) -> tuple[str, ...]:
        return numbered(getattr(self, self.counter))

    def parameter_shapes(self, data: Shape) -> dict[str, Shape]:
        return {}

    @classmethod
    def step(cls, inputs: Sequence[Value], numbers: Value, layout: rules.Layout, scope: Scope) -> Sequence[Value]:
        size = len(cls.group)
        count = (len(inputs) - len(cls.trailing)) // size
        weights = []
        for i, settings in enumerate(rules.unpack(numbers, layout, count)):
            for (name, setting), vector in zip(cls.trailing.items(), inputs[count * size :]):
                if vector.shape not in ((1,), (count,)):
                    raise GraphError(f"{name} is {vector.type}, but there are {count} weights")
                settings[setting] = P.reshape(vector if vector.shape == (1,) else vector[i : i + 1], ())
            weights.append(cls.step_one(dict(zip(cls.group, inputs[i * size :])), settings, scope))
        return weights

    def output_dtypes(self, inputs: Dtypes) -> Dtypes:
        return inputs[:: len(self.group)][: len(self.output_names())]


class _Rates(MultiUpdate):
    lrs: tuple[float, ...]
    wds: tuple[float, ...]


class _Preloaded(MultiUpdate):
    trailing: ClassVar[dict[str, str]] = {"lrs": "lr", "wds": "wd"}


class _Descent(MultiUpdate, rule=rules.sgd):
    rescale_grad: float = 1
    clip_gradient: float = -1
    num_weights: int = attr(1, minimum=1, maximum=1 << 16)


class _Momentum(_Descent):
    group = ("weight", "grad", "mom")
    momentum: float = 0


def _define_descents() -> None:
    """SGD comes with and without momentum, master copies, and rates given as arrays."""
    for prefix, rates in ("", _Rates), ("preloaded_", _Preloaded):
        for suffix, descent in ("", _Descent), ("_mom", _Momentum):
            for infix, master in _MASTER_COPIES:
                name = f"{prefix}multi_{infix}sgd{suffix}_update"
                operator(name)(type(name, (descent, rates), {"group": descent.group + master}))


_define_descents()


class MultiAdamW(_Rates):
    group: ClassVar[tuple[str, ...]] = ("weight", "grad", "mean", "var")
    trailing: ClassVar[dict[str, str]] = {"rescale_grad": "rescale"}
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    etas: tuple[float, ...]
    clip_gradient: float = -1
    num_weights: int = attr(1, minimum=1, maximum=1 << 16)


class MultiLamb(MultiUpdate):
    counter = "num_tensors"
    group: ClassVar[tuple[str, ...]] = ("weight", "grad", "mean", "var")
    learning_rates: tuple[float, ...]
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-6
    wds: tuple[float, ...]
    rescale_grad: float = 1
    lower_bound: float = -1
    upper_bound: float = -1
    clip_gradient: float = -1
    bias_correction: bool = True
    step_count: tuple[int, ...] = attr(minimum=1)
    num_tensors: int = attr(1, minimum=1, maximum=1 << 16)

    def settings(self) -> rules.Settings:
        corrections = rules.bias_corrections(self.beta1, self.beta2, self.step_count, self.bias_correction)
        return super().settings() | corrections


def _define_family(base: type[MultiUpdate], **by_name: rules.Rule) -> None:
    for name, rule in by_name.items():
        for infix, master in _MASTER_COPIES:
            derive(base, [f"_multi_{infix}{name}_update"], "", rule=rule, group=base.group + master)


_define_family(MultiAdamW, adamw=rules.adamw, adabelief=rules.adabelief)
_define_family(MultiLamb, lamb=rules.lamb, lans=rules.lans)


@operator("multi_lars")
class LarsRates(Operator):
    """Each layer's learning rate under LARS."""

    inputs = ("lrs", "weights_sum_sq", "grads_sum_sq", "wds")
    eta: float
    eps: float
    rescale_grad: float = 1

    def lower(self, lrs: Value, weights: Value, grads: Value, wds: Value) -> Value:
        return rules.lars_rate(lrs, P.sqrt(weights), P.sqrt(grads) * self.rescale_grad, wds, self.eta, self.eps)


class _OverArrays(Operator):
    variadic = "num_arrays"
    num_arrays: int = attr(1, minimum=1)


@operator("multi_sum_sq")
class SumsOfSquares(_OverArrays):
    fixed_dtype = FLOAT32

    def lower(self, *arrays: Value) -> Value:
        rows = (P.reshape(P.cast(array, np.dtype(np.float32)), (array.size,)) for array in arrays)
        return P.concat([P.reduce_sum(row * row, (0,), keepdims=True) for row in rows], 0)


@operator("reset_arrays")
class ResetArrays(_OverArrays):
    """Sets its inputs to zero."""

    outputs = ()

    def lower(self, *arrays: Value, scope: Scope) -> Sequence[Value]:
        for array in arrays:
            scope.update(array, P.full(array.shape, 0, array.dtype))
        return ()
