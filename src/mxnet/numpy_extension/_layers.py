"""Operators that MXNet 2.0 lets programs call with fewer arguments than 1.9.1 did."""

from __future__ import annotations

from mxnet.numpy._invoke import functions, is_symbolic
from mxnet.numpy._types import ArrayLike, ndarray


def activation(data: ArrayLike, act_type: str = "relu", **kwargs: object) -> ndarray:
    """Apply "relu", "sigmoid", "tanh", "softrelu" or "softsign"."""
    return functions["_npx_activation"](data, act_type=act_type, **kwargs)


def fully_connected(
    data: ArrayLike | None = None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    num_hidden: int | None = None,
    no_bias: bool | None = None,
    flatten: bool = True,
    **kwargs: object,
) -> ndarray:
    """`data @ weight.T + bias`. Arrays may leave the bias out; a symbol gets a variable for it, unless `no_bias`."""
    x = kwargs.pop("x", data)
    if no_bias is None:
        no_bias = bias is None and not is_symbolic(x)
    inputs = (x, weight) if no_bias else (x, weight, bias)
    return functions["_npx_fully_connected"](*inputs, num_hidden=num_hidden, no_bias=no_bias, flatten=flatten, **kwargs)
