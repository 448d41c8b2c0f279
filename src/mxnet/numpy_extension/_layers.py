"""Operators that MXNet 2.0 lets programs call with fewer arguments than 1.9.1 did."""

from __future__ import annotations

from typing import Any

from mxnet.numpy._invoke import functions, is_symbolic


def activation(data: Any, act_type: str = "relu", **kwargs: Any) -> Any:
    """Apply "relu", "sigmoid", "tanh", "softrelu" or "softsign"."""
    return functions["_npx_activation"](data, act_type=act_type, **kwargs)


def fully_connected(
    data: Any = None,
    weight: Any = None,
    bias: Any = None,
    num_hidden: int | None = None,
    no_bias: bool | None = None,
    flatten: bool = True,
    **kwargs: Any,
) -> Any:
    """`data @ weight.T + bias`. Arrays may leave the bias out; a symbol gets a variable for it, unless `no_bias`."""
    data = kwargs.pop("x", data)
    if no_bias is None:
        no_bias = bias is None and not is_symbolic(data)
    inputs = (data, weight) if no_bias else (data, weight, bias)
    return functions["_npx_fully_connected"](*inputs, num_hidden=num_hidden, no_bias=no_bias, flatten=flatten, **kwargs)
