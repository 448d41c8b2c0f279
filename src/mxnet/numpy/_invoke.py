"""How a function of `mx.np` or `mx.npx` applies an operator, so that it is written once for arrays and symbols."""

from __future__ import annotations

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet._ops.attributes import parse_number
from mxnet._ops.functions import Function, Functions
from mxnet._ops.schema import Operator, lookup
from mxnet.base import numeric_types
from mxnet.ndarray import dispatch
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy.multiarray import array, ndarray, own_dtype
from mxnet.symbol.symbol import Symbol, create
from mxnet.util import is_np_shape, np_shape
from regluon.dtypes import is_float

TENSORS = (NDArray, Symbol)
"""What an operator takes as an input."""


class _Building(threading.local):
    symbols = False


_building = _Building()


def on_symbols(function: Function) -> Function:
    """A function as `mx.sym.np` offers it: operators without inputs, such as `zeros`, make symbols too."""

    @functools.wraps(function)
    def symbolic(*args: object, **kwargs: object) -> object:
        previous, _building.symbols = _building.symbols, True
        try:
            return function(*args, **kwargs)
        finally:
            _building.symbols = previous

    return symbolic


def is_symbolic(*values: object) -> bool:
    """Whether a function of these arguments builds a symbol, so that shapes and values cannot be read."""
    return _building.symbols or any(isinstance(value, Symbol) for value in values)


def invoke(operator: str, /, *inputs: object, **attributes: object) -> Any:
    """Apply an operator to arrays or to symbols. Returns `out` if given, else the one result or a list of several.

    `out` and `ctx` come among the attributes. Inputs that are None are left out, and other values become arrays.
    """
    kind = lookup(operator)
    if kind.variadic and kind.variadic in kind.schema():
        attributes.setdefault(kind.variadic, len(inputs))
    return _apply(operator, kind, inputs, attributes)


def _apply(name: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if not is_np_shape():
        with np_shape():
            return _apply(name, kind, inputs, keywords)
    if "device" in keywords:
        keywords["ctx"] = keywords.pop("device")
    if not inputs or _building.symbols or any(type(value) is not ndarray for value in inputs):
        if is_symbolic(*inputs, *keywords.values()):
            return _compose(name, kind, inputs, keywords)
        ctx = next((value.context for value in inputs if isinstance(value, NDArray)), keywords.get("ctx"))
        inputs = [x if x is None or isinstance(x, NDArray) else array(x, own_dtype(x), ctx) for x in inputs]
    out = keywords.get("out")
    result = dispatch.apply(name, kind, inputs, keywords)
    if out is not None or type(result) is ndarray:
        return result
    return [part.as_np_ndarray() for part in result] if isinstance(result, list) else result.as_np_ndarray()


def _compose(called: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name, attr, out = keywords.pop("name", None), keywords.pop("attr", None), keywords.pop("out", None)
    keywords.pop("ctx", None)
    hint = called[1:].partition("_")[2] if called.startswith("_np") else called.lower()
    result = create(kind, inputs, keywords, name, hint, attr, out).as_np_ndarray()
    return result if result.num_outputs == 1 else list(result)


functions = Functions(_apply, "mxnet.numpy", ("out", "name"))
"""Every operator as a function with its own signature, which takes arrays or symbols."""


def binary(operator: str, x1: object, x2: object, out: object, reflected: str) -> Any:
    """Apply an operator of two operands, at most one of which is a number.

    A number on the right selects the operator `operator + "_scalar"`, and one on the left `reflected`.
    """
    if isinstance(x1, numeric_types):
        operator, x1, x2 = reflected, x2, x1
    elif isinstance(x2, numeric_types):
        operator = f"{operator}_scalar"
    else:
        return invoke(operator, x1, x2, out=out)
    is_int = isinstance(x2, int | np.integer | np.bool_)
    return invoke(operator, x1, out=out, scalar=parse_number(x2), is_int=is_int)


def widened_integers(x: Any) -> Any:
    """An array of integers or booleans as float64, which is how NumPy divides them. Anything else stays as it is."""
    return x.astype(np.float64) if isinstance(x, NDArray) and not is_float(x.element_type) else x
