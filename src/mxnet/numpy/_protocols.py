"""NumPy's dispatch protocols: its functions and ufuncs, given `mx.np` arrays, call those of `mx.np`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet._tape.nodes import Array, modes
from mxnet.base import FLAG_OF_DTYPE, MXNetError

_MODULES = {"numpy": "mxnet.numpy", "numpy.linalg": "mxnet.numpy.linalg"}


def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.pop("out", ())
    if len(outs) == 1 and isinstance(outs[0], Array) and method == "__call__":
        target: Any = outs[0]
        target[...] = array_ufunc(self, ufunc, method, *inputs, **kwargs)
        return target
    own = None if outs or kwargs or method != "__call__" else _counterpart("numpy", ufunc.__name__)
    if own:
        return own(*_from_numpy(inputs, self))
    if any(isinstance(out, Array) for out in outs):
        return NotImplemented
    if outs:  # `numpy_array += x` stays a NumPy array.
        return getattr(ufunc, method)(*_to_numpy(inputs), out=outs, **_to_numpy(kwargs))
    return through_numpy(getattr(ufunc, method), self, inputs, kwargs)


def array_function(self: Any, func: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    own = _counterpart(func.__module__, func.__name__)
    if own and all(issubclass(kind, Array) for kind in types):
        return own(*args, **kwargs)
    return through_numpy(func, self, args, kwargs)


def _counterpart(module: str, name: str) -> Callable[..., Any] | None:
    return getattr(importlib.import_module(_MODULES[module]), name, None) if module in _MODULES else None


def through_numpy(func: Any, like: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Have NumPy compute on copies of the values. Arrays in its result take the class and context of `like`."""
    return _from_numpy(func(*_to_numpy(args), **_to_numpy(kwargs)), like)


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(convert, part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_mapped(convert, part) for part in value)
    return convert(value)


def _values(value: Any) -> Any:
    if not isinstance(value, Array):
        return value
    if modes.recording and value._entry and value._entry[0].differentiable:
        raise MXNetError("NumPy itself would compute this, and lose the gradient; detach() the array if that is meant")
    values = value.array.view()
    values.flags.writeable = False  # A write by NumPy would go unnoticed.
    return values


_to_numpy = functools.partial(_mapped, _values)


def _from_numpy(result: Any, like: Any) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype in FLAG_OF_DTYPE:
            return like._result_type.wrap(np.array(value, order="C"), like._ctx)
        return value

    return _mapped(convert, result)
