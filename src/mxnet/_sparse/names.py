"""The operators of `mx.nd.sparse` and `mx.sym.sparse`. All but two are also in the parent module."""

from __future__ import annotations

from collections.abc import Callable

from mxnet._ops.functions import Function, Functions

_SHARED = """
    ElementWiseSum Embedding FullyConnected LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput abs
    adam_update add_n arccos arccosh arcsin arcsinh arctan arctanh broadcast_add broadcast_div broadcast_minus
    broadcast_mul broadcast_plus broadcast_sub cast_storage cbrt ceil clip concat cos cosh degrees dot elemwise_add
    elemwise_div elemwise_mul elemwise_sub exp expm1 fix floor ftrl_update gamma gammaln log log10 log1p log2 make_loss
    mean negative norm radians relu rint round rsqrt sgd_mom_update sgd_update sigmoid sign sin sinh slice sqrt square
    stop_gradient sum tan tanh trunc where zeros_like digamma log_sigmoid mish
"""
OPERATORS = {name: name for name in _SHARED.split()} | {
    name: f"_sparse_{name}" for name in ("adagrad_update", "retain")
}


def finder(functions: Functions, module: str) -> Callable[[str], Function]:
    """A module's `__getattr__`, which makes each function on its first use."""

    def find(name: str) -> Function:
        if name not in OPERATORS:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return functions[OPERATORS[name]]

    return find
