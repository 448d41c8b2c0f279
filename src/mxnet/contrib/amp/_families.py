"""Sorting the operator table by what narrow floats would do to each result. What is not named here gets float32."""

from __future__ import annotations

import re
from collections.abc import Collection

from mxnet._ops import OPERATORS
from mxnet._ops.precision import Condition, Rule
from mxnet._ops.schema import Operator, lookup

WEIGHTED_LAYERS = ("Convolution", "Convolution_v1", "Deconvolution", "FullyConnected")
"""They hold most of the arithmetic, and sum it in float32."""

_PRODUCTS = re.compile(
    r"(batch_|_np_)?dot|_npi_(matmul|tensordot.*|einsum)|_linalg_gemm2?|_contrib_interleaved_matmul.*"
)
"""These follow a narrow operand, as in attention. Products of float32, such as coordinates, stay exact."""

_NORMALIZATIONS = re.compile(r"(Batch|Layer|Instance|Group)Norm.*|_contrib_(Sync)?BatchNorm.*")
"""They compute in float32, whatever their data is stored in."""

_AS_GIVEN = re.compile(
    r"Cast|amp_(multi)?cast|(multi_)?all_finite|.*Embedding|(?!_npx_).*update.*|.*quantiz.*|multi_sum_sq"
)
"""They choose their own types, or write to their inputs, or read few of their elements."""

_MOVING_FAMILIES = ("slicing", "reshaping", "repeating", "sequence", "sparse", "numpy.shapes")
_TOLERANT = re.compile(
    r"""take|pick|batch_take|gather_nd|_npx_(reshape|index)|_slice_assign.*|_contrib_boolean_mask|reset_arrays
    |_copy|BlockGrad|zeros_like|ones_like|(_npi_)?where|(_np_)?(max|min)|Pooling(_v1)?|UpSampling|Crop|Dropout
    |Activation|LeakyReLU|(_npx_)?(relu|sigmoid)|(_npi_)?(tanh|negative|sign)|abs|_npi_absolute|clip|hard_sigmoid
    |add_n|_contrib_div_sqrt_dim|(elemwise|broadcast)_(add|sub|mul|div)|_r?(plus|minus|mul|div)_scalar
    |_npi_r?(add|subtract|multiply|true_divide)(_scalar)?|(broadcast|_npi)?_(maximum|minimum)(_scalar)?""",
    re.VERBOSE,
)
"""They move or choose elements, or round once with no growth in range."""


def natural_rule(kind: type[Operator]) -> Rule:
    """What an operator gets if it is listed as taking either type."""
    if _PRODUCTS.fullmatch(kind.name):
        return Rule.NARROWEST
    if _NORMALIZATIONS.fullmatch(kind.name):
        return Rule.FIRST_AS_GIVEN
    return Rule.AS_GIVEN if _AS_GIVEN.fullmatch(kind.name) else Rule.WIDEST


def sort_operators(narrow: Collection[str]) -> tuple[list[str], list[str], list[str]]:
    """The other operators' names: those that take either type, those that take the widest, and those for float32."""
    either: list[str] = []
    widest: list[str] = []
    single: list[str] = []
    for kind in _table():
        moves = kind.__module__.removeprefix("mxnet._ops.") in _MOVING_FAMILIES and kind.name != "_np_trace"
        if kind.name in narrow:
            continue
        if natural_rule(kind) is not Rule.WIDEST or not (kind.inputs or kind.variadic):
            either.append(kind.name)
        elif moves or _TOLERANT.fullmatch(kind.name):
            (widest if kind.variadic or len(kind.inputs) > 1 else either).append(kind.name)
        else:
            single.append(kind.name)
    return either, widest, single


def conditions() -> list[Condition]:
    return [("Activation", "act_type", ["softrelu", "log_sigmoid"]), ("Pooling", "pool_type", ["sum", "lp"])]


def loss_layers() -> list[str]:
    return [kind.name for kind in _table() if kind.prescribes_gradient is True and "grad_scale" in kind.schema()]


def wide_parameters() -> dict[str, list[str]]:
    """For each normalization, its inputs that stay float32, with "" in the place of the data."""
    return {kind.name: ["", *kind.inputs[1:]] for kind in _table() if _NORMALIZATIONS.fullmatch(kind.name)}


def _table() -> list[type[Operator]]:
    return sorted(set(map(lookup, OPERATORS)), key=lambda kind: kind.name)
