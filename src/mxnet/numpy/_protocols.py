"""NumPy's dispatch protocols: its functions and ufuncs, given `mx.np` arrays, call those of `mx.np`."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np

from mxnet._ops.functions import Function
from mxnet._support.nesting import map_leaves
from mxnet._tape.nodes import Array, modes
from mxnet.base import MXNetError, is_supported
from mxnet.ndarray.ndarray import NDArray

Arguments = tuple[object, ...]
Keywords = dict[str, object]
_MODULES = {"numpy": "mxnet.numpy", "numpy.linalg": "mxnet.numpy.linalg"}


def array_ufunc(self: NDArray, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: Any) -> object:
    outs = kwargs.pop("out", ())
    own = None if kwargs or method != "__call__" else _counterpart("numpy", ufunc.__name__)
    if own and not outs:
        return own(*_from_numpy(inputs, self))
    if len(outs) == 1 and isinstance(target := outs[0], NDArray):
        if not own:
            return through_numpy(getattr(ufunc, method), self, inputs, kwargs | {"out": target})
        target[...] = own(*_from_numpy(inputs, self))
        return target
    if any(isinstance(out, Array) for out in outs):
        return NotImplemented
    if outs:  # `numpy_array += x` stays a NumPy array.
        return getattr(ufunc, method)(*_to_numpy(inputs), out=outs, **_to_numpy(kwargs))
    if method == "at" and isinstance(inputs[0], Array):  # NumPy would write to it, read-only or not.
        with inputs[0].editing() as values:
            return getattr(ufunc, method)(values, *_to_numpy(inputs)[1:])
    return through_numpy(getattr(ufunc, method), self, inputs, kwargs)


def array_function(self: NDArray, func: Function, types: Iterable[type], args: Arguments, kwargs: Keywords) -> object:
    """NumPy itself computes what `mx.np` has no function for, or no such option of."""
    own = _counterpart(func.__module__, func.__name__)
    if own and all(issubclass(kind, Array) for kind in types) and (bound := _bind(own, func, args, kwargs)):
        with contextlib.suppress(NotImplementedError):
            return own(*bound.args, **bound.kwargs)
    return through_numpy(func, self, args, kwargs)


def _counterpart(module: str, name: str) -> Function | None:
    return getattr(importlib.import_module(_MODULES[module]), name, None) if module in _MODULES else None


_signature = functools.cache(inspect.signature)  # Bounded by the functions of NumPy.


def _bind(own: Function, original: Function, args: Arguments, kwargs: Keywords) -> inspect.BoundArguments | None:
    """The arguments of a call of NumPy's function as its counterpart takes them, or None if it cannot."""
    ours = _signature(own)
    try:
        theirs = _signature(original).parameters
    except ValueError:  # Before NumPy 2.4, functions that are written in C have no signature.
        theirs = ours.parameters
    # MXNet's `sum`, `max`, `min`, `all` and `any` take `out` in another place, so from there on go by name.
    first = list(theirs).index("out") if "out" in theirs and "keepdims" in theirs else len(args)
    named = dict(zip(list(theirs)[first:], args[first:])) | kwargs
    unknown = (named.keys() & theirs.keys()) - ours.parameters.keys()
    options = {key: value for key, value in named.items() if key not in unknown or value is not theirs[key].default}
    try:
        return ours.bind(*args[:first], **options)
    except TypeError:
        return None


def through_numpy(func: Function, like: Array, args: Arguments, kwargs: Keywords) -> Any:
    """Have NumPy compute on the values. Arrays in its result take the class and context of `like`."""
    if isinstance(out := kwargs.get("out"), NDArray):
        values = out.asnumpy()  # With `where`, some of them stay.
        func(*_to_numpy(args), **_to_numpy(kwargs | {"out": values}))
        out[...] = values
        return out
    return _from_numpy(func(*_to_numpy(args), **_to_numpy(kwargs)), like)


def _values(value: object) -> object:
    if not isinstance(value, Array):
        return value
    if modes.recording and value._entry and value._entry[0].differentiable:
        raise MXNetError("NumPy itself would compute this, and lose the gradient; detach() the array if that is meant")
    values = value.host_values().view()
    values.flags.writeable = False  # A write by NumPy would go unnoticed.
    return values


_to_numpy = functools.partial(map_leaves, _values)


def _from_numpy(result: object, like: Array) -> Any:
    def convert(value: object) -> object:
        if isinstance(value, np.ndarray) and is_supported(value.dtype):
            return like._result_type.wrap(np.array(value, order="C"), like._ctx)
        return value

    return map_leaves(convert, result)
