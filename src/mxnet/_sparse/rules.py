"""Storage-type rules: the kernel that an operator uses on given storage types, and the type of its result.

An operator with no kernel falls back: it runs on dense copies, and its results are dense.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from mxnet._ops.schema import Operator
from mxnet._sparse import kernels
from mxnet._sparse.forms import Content
from mxnet.base import MXNetError

DENSE, ROWS, CSR = "default", "row_sparse", "csr"


class Kernel(NamedTuple):
    """How an operator runs on one combination of storage types."""

    stype: str
    run: Callable[..., Content] | None
    """None means the dense operator, whose result is then converted."""
    gradients: Mapping[int, Callable[..., Content | None]] = MappingProxyType({})
    """Rules by the position of the input. Where one that is needed is missing, the dense operator is differentiated."""
    row_gradient: int | None = None
    """The input whose gradient is row_sparse."""
    elementwise: bool = False
    """Whether a sparse head gradient needs the inputs only at its own keys."""


Rule = Callable[..., Kernel | None]
_RULES: dict[str, Rule] = {}

_ROW_UPDATES = {
    "sgd_update",
    "sgd_mom_update",
    "adam_update",
    "_sparse_adagrad_update",
    "_contrib_group_adagrad_update",
}


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


def kernel_for(op: Operator, stypes: Sequence[str]) -> Kernel | None:
    rule = _RULES.get(op.name)
    if rule is None or len(stypes) != len(op.input_names()):
        return None
    return rule(op, *stypes) if makes_sparse(op) or any(stype != DENSE for stype in stypes) else None


def makes_sparse(op: Any) -> bool:
    """Whether a result or a gradient is sparse even if all inputs are dense."""
    match op.name:
        case "Embedding" | "_contrib_SparseEmbedding":
            return op.sparse_grad or op.name != "Embedding"
        case "cast_storage":
            return op.stype != DENSE
        case "dot":
            return op.forward_stype not in (None, DENSE)
        case "_CachedOp":
            return any(node.op and makes_sparse(node.op) for node in op.body.nodes)
    return False


def is_row_update(op: Operator, stypes: Sequence[str]) -> bool:
    """Whether this is an optimizer's step that can be confined to the rows of a row_sparse gradient."""
    if op.name == "ftrl_update":
        return tuple(stypes[:2]) == (ROWS, ROWS)
    return op.name in _ROW_UPDATES and tuple(stypes[1:2]) == (ROWS,)


def _no_gradient(*arguments: Any) -> None:
    """Indices have none."""


@functools.lru_cache(256)
def _keeps_zero(op: Operator) -> bool:
    return not kernels.evaluate(op, np.zeros(1)).any()


@_rule("abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p negative radians relu rint round")
@_rule("sign sin sinh sqrt square tan tanh trunc _copy BlockGrad make_loss _scatter_plus_scalar _scatter_minus_scalar")
def _stored_values(op: Operator, data: str) -> Kernel:
    return Kernel(data, kernels.on_first_pattern, elementwise=op.name != "make_loss")


@_rule("clip _contrib_quadratic _plus_scalar _minus_scalar _mul_scalar _div_scalar _equal_scalar _not_equal_scalar")
@_rule("_greater_scalar _greater_equal_scalar _lesser_scalar _lesser_equal_scalar")
def _sparse_if_zero_stays(op: Operator, data: str) -> Kernel | None:
    return _stored_values(op, data) if _keeps_zero(op) else None


@_rule("zeros_like")
def _zeros_like(op: Operator, data: str) -> Kernel:
    return Kernel(data, kernels.no_values, {0: _no_gradient})


@_rule("cast_storage")
def _cast_storage(op: Any, data: str) -> Kernel:
    return Kernel(op.stype, kernels.unchanged, {0: lambda op, head, data: head})


@_rule("elemwise_add elemwise_sub _maximum _minimum _hypot add_n")
def _union(op: Operator, *stypes: str) -> Kernel | None:
    if len(set(stypes)) > 1 or (op.name == "add_n" and CSR in stypes):
        return None
    return Kernel(
        stypes[0], kernels.add_up if op.name in ("elemwise_add", "add_n") else kernels.on_union, elementwise=True
    )


@_rule("elemwise_mul")
def _multiply(op: Operator, lhs: str, rhs: str) -> Kernel | None:
    sparse = {lhs, rhs} - {DENSE}
    return Kernel(sparse.pop(), kernels.on_first_pattern, elementwise=True) if len(sparse) == 1 else None


@_rule("_scatter_elemwise_div")
def _divide_stored(op: Operator, lhs: str, rhs: str) -> Kernel | None:
    return Kernel(ROWS, kernels.on_first_pattern, elementwise=True) if lhs == ROWS else None


@_rule("broadcast_mul broadcast_div")
def _scale(op: Operator, lhs: str, rhs: str) -> Kernel | None:
    return Kernel(CSR, kernels.broadcast_over_matrix) if (lhs, rhs) == (CSR, DENSE) else None


@_rule("Embedding _contrib_SparseEmbedding")
def _embedding(op: Operator, data: str, weight: str) -> Kernel:
    gradients: dict[int, Any] = {0: _no_gradient, 1: kernels.look_up_gradient}
    return Kernel(DENSE, kernels.look_up, gradients, row_gradient=1 if makes_sparse(op) else None)


@_rule("_sparse_retain")
def _retain(op: Operator, data: str, indices: str) -> Kernel:
    return Kernel(ROWS, kernels.retain, {0: kernels.retain_gradient, 1: _no_gradient}, row_gradient=0)


@_rule("take")
def _take(op: Any, data: str, indices: str) -> Kernel | None:
    return Kernel(CSR, kernels.take) if data == CSR and op.axis == 0 and op.mode != "raise" else None


@_rule("slice")
def _slice(op: Any, data: str) -> Kernel | None:
    return Kernel(CSR, kernels.slice_matrix) if data == CSR and set(op.step or ()) <= {None, 1} else None


@_rule("Concat")
def _concat(op: Any, *stypes: str) -> Kernel | None:
    return Kernel(CSR, kernels.stack_matrices) if set(stypes) == {CSR} and op.dim == 0 else None


@_rule("sum mean norm")
def _reduce(op: Operator, data: str) -> Kernel:
    return Kernel(DENSE, {"sum": kernels.total, "mean": kernels.mean, "norm": kernels.norm}[op.name])


@_rule("_square_sum")
def _square_sum(op: Any, data: str) -> Kernel:
    if data == CSR:
        return Kernel(DENSE, kernels.square_sum)
    stype = ROWS if op.axis == (1,) and op.keepdims and not op.exclude else DENSE
    return Kernel(stype, kernels.square_sum, {0: kernels.square_sum_gradient}, row_gradient=0)


@_rule("_contrib_getnnz")
def _count(op: Operator, data: str) -> Kernel | None:
    return Kernel(DENSE, kernels.count_stored, {0: _no_gradient}) if data == CSR else None


@_rule("dot")
def _dot(op: Any, lhs: str, rhs: str) -> Kernel:
    if lhs == CSR:
        stype = ROWS if op.transpose_a and not op.transpose_b and rhs != CSR else DENSE
        sparse = None if op.transpose_a or op.transpose_b else 1
        return Kernel(op.forward_stype or stype, kernels.matrix_dot, {1: kernels.matrix_dot_gradient}, sparse)
    if (lhs, rhs) == (DENSE, CSR):
        stype = DENSE if op.transpose_a else CSR
        return Kernel(op.forward_stype or stype, kernels.dot_matrix, {0: kernels.dot_matrix_gradient})
    return Kernel(op.forward_stype or DENSE, None)


@_rule("BatchNorm")
def _batch_norm(op: Any, *stypes: str) -> None:
    if op.fix_gamma:
        raise MXNetError("BatchNorm takes sparse inputs only with fix_gamma=False")
