"""The lists of operators, and the policy that they and a caller's own lists make."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

import numpy as np

from mxnet._ops.attributes import spell
from mxnet._ops.precision import Condition, Policy, Rule
from mxnet._ops.schema import lookup
from mxnet._support.types import DTypeLike
from mxnet.base import MXNetError, as_dtype
from mxnet.contrib.amp._families import natural_rule
from mxnet.contrib.amp.lists import symbol_bf16, symbol_fp16
from regluon.dtypes import is_bfloat16, is_half

Names = Sequence[str] | None
Conditions = Sequence[Condition] | None


def _narrow_dtype(target_dtype: DTypeLike) -> np.dtype:
    dtype = as_dtype(target_dtype)
    if not is_half(dtype):
        raise MXNetError(f"target_dtype must be float16 or bfloat16, not {dtype}")
    return dtype


def _lists(target_dtype: DTypeLike) -> ModuleType:
    return symbol_bf16 if is_bfloat16(_narrow_dtype(target_dtype)) else symbol_fp16


def list_lp16_ops(target_dtype: DTypeLike) -> list[str]:
    """The operators whose inputs are cast to the narrow type."""
    return symbol_bf16.BF16_FUNCS if _lists(target_dtype) is symbol_bf16 else symbol_fp16.FP16_FUNCS


def list_lp16_fp32_ops(target_dtype: DTypeLike) -> list[str]:
    """The operators that run in whichever type they are given."""
    return symbol_bf16.BF16_FP32_FUNCS if _lists(target_dtype) is symbol_bf16 else symbol_fp16.FP16_FP32_FUNCS


def list_fp32_ops(target_dtype: DTypeLike) -> list[str]:
    """The operators whose inputs are cast to float32."""
    return _lists(target_dtype).FP32_FUNCS


def list_conditional_fp32_ops(target_dtype: DTypeLike) -> list[Condition]:
    """(operator, attribute, values): the operator gets float32 if the attribute has one of the values."""
    return _lists(target_dtype).CONDITIONAL_FP32_FUNCS


def list_widest_type_cast(target_dtype: DTypeLike) -> list[str]:
    """The operators whose inputs are cast to the widest type among them."""
    return _lists(target_dtype).WIDEST_TYPE_CASTS


def list_loss_output_functions(target_dtype: DTypeLike) -> list[str]:
    """The layers that prescribe their own gradient."""
    return _lists(target_dtype).LOSS_OUTPUT_FUNCTIONS


def list_lp16_use_fp32_params(target_dtype: DTypeLike) -> dict[str, list[str]] | None:
    """For bfloat16, the layers whose parameters stay float32 although their data is narrow."""
    return getattr(_lists(target_dtype), "BF16_USE_FP32_PARAMS", None)


def make_policy(target_dtype: DTypeLike, narrow: Names, single: Names, conditions: Conditions) -> Policy:
    """A list that is given replaces the default one, and has the last word on the operators in it."""
    dtype = _narrow_dtype(target_dtype)
    if both := sorted({*_canonical(narrow or ())} & {*_canonical(single or ())}):
        raise MXNetError(f"{', '.join(both)} cannot run in both {dtype} and float32")
    flexible = [*list_lp16_fp32_ops(dtype), *list_widest_type_cast(dtype), *list_fp32_ops(dtype)]
    rules = {name: natural_rule(lookup(name)) for name in _canonical(flexible)}
    for names, rule in (
        (list_lp16_ops(dtype) if narrow is None else (), Rule.NARROW),
        (list_fp32_ops(dtype) if single is None else single, Rule.FLOAT32),
        (narrow or (), Rule.NARROW),
    ):
        rules |= dict.fromkeys(_canonical(names), rule)
    conditions = list_conditional_fp32_ops(dtype) if conditions is None else conditions
    return Policy(dtype, rules, list(map(_checked, conditions)))


def _canonical(names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise MXNetError(f"operators are named in a list, such as [{names!r}]")
    return [lookup(name).name for name in names]


def _checked(condition: Condition) -> Condition:
    match condition:
        case str(name), str(attribute), [*values] if attribute in lookup(name).schema():
            return lookup(name).name, attribute, list(map(spell, values))
    raise MXNetError(f"a condition is (operator, one of its attributes, list of values), not {condition!r}")
