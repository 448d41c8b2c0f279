"""How a function of `mx.np` or `mx.npx` applies an operator, so that it is written once for arrays and symbols."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._ops.functions import Functions
from mxnet._ops.schema import Operator, lookup
from mxnet._tape.calls import observers
from mxnet._tape.nodes import modes
from mxnet.base import numeric_types
from mxnet.context import Context
from mxnet.ndarray import dispatch
from mxnet.ndarray.ndarray import NDArray
from mxnet.numpy.multiarray import array, ndarray
from mxnet.symbol.symbol import Symbol, create
from mxnet.util import is_np_shape, np_shape

TENSORS = (NDArray, Symbol)
"""What an operator takes as an input."""


class _Building(threading.local):
    symbols = False


_building = _Building()


def on_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function as `mx.sym.np` offers it: operators without inputs, such as `zeros`, make symbols too."""

    @functools.wraps(function)
    def symbolic(*args: Any, **kwargs: Any) -> Any:
        previous, _building.symbols = _building.symbols, True
        try:
            return function(*args, **kwargs)
        finally:
            _building.symbols = previous

    return symbolic


def is_symbolic(*values: Any) -> bool:
    """Whether a function of these arguments builds a symbol, so that shapes and values cannot be read."""
    return _building.symbols or any(isinstance(value, Symbol) for value in values)


def invoke(operator: str, /, *inputs: Any, out: Any = None, ctx: Context | None = None, **attributes: Any) -> Any:
    """Apply an operator to arrays or to symbols. Returns `out` if given, else the one result or a list of several.

    Inputs that are None are left out; lists, numbers and NumPy arrays become arrays.
    """
    kind = lookup(operator)
    if kind.variadic and kind.variadic in kind.schema():
        attributes.setdefault(kind.variadic, len(inputs))
    if out is not None:
        attributes["out"] = out
    if ctx is not None:
        attributes["ctx"] = ctx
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
        inputs = [value if value is None or isinstance(value, NDArray) else array(value, ctx=ctx) for value in inputs]
    out = keywords.get("out")
    result = dispatch.apply(name, kind, inputs, keywords)
    if out is not None or type(result) is ndarray:
        return result
    return [part.as_np_ndarray() for part in result] if isinstance(result, list) else result.as_np_ndarray()


def _compose(called: str, kind: type[Operator], inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name, attr = keywords.pop("name", None), keywords.pop("attr", None)
    keywords.pop("ctx", None)
    keywords.pop("out", None)
    hint = called[1:].partition("_")[2] if called.startswith("_np") else called.lower()
    result = create(kind, inputs, keywords, name, hint, attr).as_np_ndarray()
    return result if len(result) == 1 else list(result)


functions = Functions(_apply, "mxnet.numpy", ("out", "name"))
"""Every operator as a function with its own signature, which takes arrays or symbols."""


def binary(
    operator: str, x1: Any, x2: Any, out: Any = None, *, with_scalar: str | None = None, reflected: str | None = None
) -> Any:
    """Apply an operator of two operands, at most one of which is a number.

    A number on the right selects the operator `with_scalar`, by default `operator + "_scalar"`. One on the left
    selects `reflected`, by default the same. They are given the attributes `scalar` and, if they have it, `is_int`.
    """
    on_left = isinstance(x1, numeric_types)
    if not on_left and not isinstance(x2, numeric_types):
        return invoke(operator, x1, x2, out=out)
    tensor, number = (x2, x1) if on_left else (x1, x2)
    if type(tensor) is ndarray and tensor.array.dtype.kind == "f" and _may_vary(operator, number, on_left):
        # As an input, the number leaves no mark on the graph, so that one graph serves all its values.
        scalar = ndarray.wrap(dispatch.as_scalar(number, tensor.array.dtype), tensor._ctx)
        return invoke(operator, *((scalar, tensor) if on_left else (tensor, scalar)), out=out)
    name = (on_left and reflected) or with_scalar or f"{operator}_scalar"
    attributes: dict[str, Any] = {"scalar": float(number)}
    if "is_int" in lookup(name).schema():
        attributes["is_int"] = isinstance(number, int | np.integer | np.bool_)
    return invoke(name, tensor, out=out, **attributes)


def _may_vary(operator: str, number: Any, on_left: bool) -> bool:
    is_cheap_power = operator == "_npi_power" and not on_left and number in dispatch.FIXED_EXPONENTS
    return not (is_cheap_power or modes.tracer or observers)
