"""`mx.sym`: graphs of operators. Every operator has a function here, derived from the operator table."""

# ruff: noqa: F401 - `__all__` is derived, with the operators in it

from mxnet.symbol.convenience import (
    arange,
    eye,
    full,
    histogram,
    hypot,
    linspace,
    maximum,
    minimum,
    ones,
    power,
    split_v2,
    zeros,
)
from mxnet.symbol.symbol import Group, Symbol, Variable, fromjson, functions, load, load_json, var

pow = power

__getattr__, __dir__ = functions.namespace(__name__)
