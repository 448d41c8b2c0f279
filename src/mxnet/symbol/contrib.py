"""Experimental operators and control flow, on symbols."""

from collections.abc import Sequence

from mxnet.symbol.control_flow import cond, foreach, while_loop  # noqa: F401
from mxnet.symbol.convenience import full
from mxnet.symbol.random import rand_zipfian  # noqa: F401
from mxnet.symbol.symbol import Symbol, functions

__getattr__, __dir__ = functions.namespace(__name__, "_contrib_")


def _adamw(
    name: str, inputs: Sequence[Symbol], scale: Symbol | float, rest: Sequence[object], **kwargs: object
) -> Symbol:
    kwargs.update(zip(("beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name"), rest))
    return functions[name](*inputs, scale if isinstance(scale, Symbol) else full((1,), scale), **kwargs)


# fmt: off
def adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol,
    rescale_grad: Symbol | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Symbol:
    """`nd.contrib.adamw_update`, on symbols."""
    return _adamw("_adamw_update", (weight, grad, mean, var), rescale_grad, args, lr=lr, eta=eta, **kwargs)


def mp_adamw_update(
    weight: Symbol, grad: Symbol, mean: Symbol, var: Symbol, weight32: Symbol,
    rescale_grad: Symbol | float, lr: float, eta: float, *args: object, **kwargs: object,
) -> Symbol:
    """`nd.contrib.mp_adamw_update`, on symbols."""
    return _adamw("_mp_adamw_update", (weight, grad, mean, var, weight32), rescale_grad, args, lr=lr, eta=eta, **kwargs)
# fmt: on
