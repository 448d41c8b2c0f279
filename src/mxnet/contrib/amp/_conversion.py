"""Converting models that exist already to mixed precision."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from mxnet._graph import mixed_precision
from mxnet._graph.callable import inline_subgraphs, weights_of
from mxnet._graph.typing_rules import declared_dtype
from mxnet._ops.precision import Policy
from mxnet._support.types import DTypeLike
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.contrib.amp._policy import Conditions, Names, make_policy
from mxnet.module.bucketing_module import BucketingModule, Generated
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol

if TYPE_CHECKING:
    from mxnet.gluon import HybridBlock, SymbolBlock

Params = dict[str, NDArray]


def _convert(
    sym: Symbol, policy: Policy, excluded: Names, known: Mapping[str, np.dtype], data: Collection[str], narrows: bool
) -> Symbol:
    if not isinstance(sym, Symbol):
        raise TypeError(f"expected a Symbol to convert, not {type(sym).__name__}")
    if isinstance(excluded, str):
        raise MXNetError(f"excluded_sym_names is a list of names, such as [{excluded!r}]")
    graph = inline_subgraphs(sym._graph)
    weights = {variable.name for variable in weights_of(graph)}.difference(data) if narrows else ()
    return type(sym)(mixed_precision.convert(graph, policy, set(excluded or ()), known, data, weights))


def _convert_with(sym: Symbol, policy: Policy, excluded: Names, params: Params, narrows: bool) -> Symbol:
    """Whatever is not among `params` is data."""
    data = set(sym.list_inputs()).difference(params) if isinstance(sym, Symbol) else ()
    return _convert(sym, policy, excluded, {name: x.element_type for name, x in params.items()}, data, narrows)


def _as_declared(sym: Symbol, params: Mapping[str, NDArray]) -> Params:
    """Copies of the arrays, in the dtypes of the symbol's variables."""
    dtypes = {variable.name: declared_dtype(variable) for variable in sym._graph.variables}
    return {name: x.astype(dtypes.get(name) or x.dtype) for name, x in params.items()}


def convert_symbol(
    sym: Symbol,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    data_names: Names = None,
    cast_optional_params: bool = False,
) -> Symbol:
    """The symbol in mixed precision. Its inputs and outputs keep their dtypes.

    The three lists of operators replace the defaults, and the nodes in `excluded_sym_names` stay in float32. With
    `cast_optional_params`, weights that are only read in `target_dtype` are declared in it, unless they are among
    `data_names`. Save the result with `remove_amp_cast=False`.
    """
    policy = make_policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    return _convert(sym, policy, excluded_sym_names, {}, data_names or (), cast_optional_params)


def convert_model(
    sym: Symbol,
    arg_params: Params,
    aux_params: Params,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> tuple[Symbol, Params, Params]:
    """As `convert_symbol`, with copies of the parameters in the dtypes that the new symbol wants."""
    policy = make_policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    result = _convert_with(sym, policy, excluded_sym_names, {**arg_params, **aux_params}, cast_optional_params)
    return result, _as_declared(result, arg_params), _as_declared(result, aux_params)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    ctx: Context | None = None,
    cast_optional_params: bool = False,
    *,
    device: Context | None = None,
) -> SymbolBlock:
    """As `convert_model`, for a block that has been hybridized and called.

    The new block has copies of the parameters: on `ctx`, or else where they were.
    """
    from mxnet.gluon import HybridBlock, SymbolBlock  # Gluon stands above this package.

    trace = block._exported_trace() if isinstance(block, HybridBlock) else None
    if trace is None:
        raise MXNetError("convert_hybrid_block needs a HybridBlock with a graph: call hybridize(), and then it, once")
    policy = make_policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    params = {name: parameter._reduce() for name, parameter in trace.parameters.items()}
    output = _convert_with(trace.output, policy, excluded_sym_names, params, cast_optional_params)
    result = SymbolBlock(output, trace.inputs)
    result._out_format, result._is_converted = trace.result.as_format(), True
    for name, array in _as_declared(output, params).items():
        old, new = trace.parameters[name], result.params[name]
        new.grad_req, new.lr_mult, new.wd_mult = old.grad_req, old.lr_mult, old.wd_mult
        new._load_init(array, device or ctx or old.list_ctx(), cast_dtype=True, dtype_source="saved")
    return result


def convert_bucketing_module(
    bucketing_mod: BucketingModule,
    target_dtype: DTypeLike = "float16",
    target_dtype_ops: Names = None,
    fp32_ops: Names = None,
    conditional_fp32_ops: Conditions = None,
    excluded_sym_names: Names = None,
    cast_optional_params: bool = False,
) -> BucketingModule:
    """As `convert_model`, for every bucket, even those yet to be met. The new module is still to be bound."""
    if not isinstance(bucketing_mod, BucketingModule) or not bucketing_mod.params_initialized:
        raise MXNetError("convert_bucketing_module needs a BucketingModule whose parameters are initialized")
    policy = make_policy(target_dtype, target_dtype_ops, fp32_ops, conditional_fp32_ops)
    arg_params, aux_params = bucketing_mod.get_params()

    def generate(key: Hashable) -> Generated:
        sym, data_names, label_names = bucketing_mod._call_sym_gen(key)
        sym = _convert_with(sym, policy, excluded_sym_names, {**arg_params, **aux_params}, cast_optional_params)
        return sym, data_names, label_names

    key = bucketing_mod._default_bucket_key
    default, _, _ = generate(key)
    kept = ("context", "work_load_list", "fixed_param_names", "state_names", "group2ctxs", "compression_params")
    options = {name: getattr(bucketing_mod, f"_{name}") for name in kept}
    params = _as_declared(default, arg_params), _as_declared(default, aux_params)
    return BucketingModule.load_dict(None, generate, key, *params, logger=bucketing_mod.logger, **options)
