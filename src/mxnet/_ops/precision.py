"""Automatic mixed precision's policy: which casts go before each operator."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from mxnet._ops.attributes import spell
from mxnet._ops.schema import FLOAT32, Operator, lookup
from regluon.dtypes import finfo

T = TypeVar("T")
Condition = tuple[str, str, Sequence[str]]
"""An operator's name, an attribute, and the values of it with which the operator needs float32."""


class Rule(enum.Enum):
    NARROW = "inputs take the narrow type"
    NARROWEST = "inputs take the narrowest type among them"
    WIDEST = "inputs take the widest type among them"
    FIRST_AS_GIVEN = "the data stays as it is, and the other inputs take float32"
    AS_GIVEN = "nothing is cast"
    FLOAT32 = "inputs take float32"


class Conversion(NamedTuple):
    """An `amp_cast` or `amp_multicast`, and the positions of the inputs that it replaces."""

    op: Operator
    slots: tuple[int, ...]


class Policy(NamedTuple):
    dtype: np.dtype
    rules: Mapping[str, Rule]
    """By operator name. Any other operator gets float32."""
    conditions: Sequence[Condition]

    def rule_for(self, op: Operator) -> Rule:
        for name, attribute, values in self.conditions:
            if name == op.name and spell(getattr(op, attribute, None)) in values:
                return Rule.FLOAT32
        limits, number = finfo(self.dtype), abs(vars(op).get("scalar", 0))
        if 0 < number < float(limits.tiny) or float(limits.max) < number < np.inf:  # Such as a mask's -1e9.
            return Rule.FLOAT32
        return self.rules.get(op.name, Rule.FLOAT32)

    def conversions(self, op: Operator, rule: Rule | None = None) -> list[Conversion]:
        """Indices and lengths are never cast, since they could be rounded; nor are states, which are overwritten."""
        exempt = {*op.auxiliary, *getattr(op, "independent", ()), "sequence_length"}
        slots = tuple(at for at, name in enumerate(op.input_names()) if name not in exempt)
        rule = rule or self.rule_for(op)
        if rule is Rule.AS_GIVEN or (rule in (Rule.WIDEST, Rule.NARROWEST) and len(slots) < 2):
            return []
        # One node for inputs that are not neighbours would change the order of a symbol's arguments.
        if rule in (Rule.WIDEST, Rule.NARROWEST) and slots[-1] - slots[0] < len(slots):
            joint = lookup("amp_multicast")(num_outputs=len(slots), cast_narrow=rule is Rule.NARROWEST)
            return [Conversion(joint, slots)]
        each = cast_to(self.dtype if rule is Rule.NARROW else FLOAT32)
        return [Conversion(each, (at,)) for at in slots if at or rule is not Rule.FIRST_AS_GIVEN]


def cast_to(dtype: np.dtype) -> Operator:
    return lookup("amp_cast")(dtype=dtype)


def converted(
    inputs: Sequence[T], conversions: Sequence[Conversion], apply: Callable[[Operator, list[T]], Sequence[T]]
) -> list[T]:
    """Inputs of any kind, after the conversions."""
    results = list(inputs)
    for op, slots in conversions:
        for at, result in zip(slots, apply(op, [inputs[at] for at in slots])):
            results[at] = result
    return results


class Switch:
    """Holds the policy that `amp.init` chose. Traces watch it."""

    policy: Policy | None = None


automatic = Switch()
