"""The switches between MXNet's own shape and array conventions and NumPy's, and access to the environment."""

from __future__ import annotations

import functools
import inspect
import os
import threading
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

import mxnet
from mxnet import _release as release
from mxnet._support.types import DTypeLike
from mxnet.context import Context, gpu_memory_info, num_gpus

Decorated = TypeVar("Decorated", bound=Callable[..., object])
Result = TypeVar("Result")

_EVERY_THREAD = 2

get_gpu_count = num_gpus


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """A GPU's free and total bytes."""
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context) -> NoReturn:
    raise ValueError(f"{ctx} has no CUDA compute capability: regluon does not use CUDA")


def set_flush_denorms(value: bool) -> bool:
    """Choose whether cached graphs and RNN layers take subnormal numbers as zero. Returns the setting before.

    They do at first, since many processors are far slower with such numbers. Other eager operators never do, nor does
    a graph that takes a logarithm or holds a subnormal constant.
    """
    from regluon.cpu import CPU

    return CPU.set_flushing(bool(value))


class _Switches(threading.local):
    shape = array = release.NUMPY_AT_IMPORT
    dtype = False


_switches = _Switches()


def _set(switch: str, active: bool | int) -> bool:
    previous = getattr(_switches, switch)
    setattr(_switches, switch, bool(active))
    return previous


class _Scope:
    def __init__(self, switch: str, active: bool) -> None:
        self._switch, self._active = switch, active
        self._previous: list[bool] = []

    def __enter__(self) -> None:
        self._previous.append(_set(self._switch, self._active))

    def __exit__(self, *exception: object) -> None:
        _set(self._switch, self._previous.pop())


def is_np_shape() -> bool:
    """Whether, in this thread, 0 is a real dimension and () a real shape. Otherwise both mean unknown."""
    return _switches.shape


def is_np_array() -> bool:
    """Whether, in this thread, Gluon makes `mx.np` arrays."""
    return _switches.array


def is_np_default_dtype() -> bool:
    """Whether, in this thread, `mx.np` makes float64 as NumPy does, instead of float32."""
    return _switches.dtype


def set_np_default_dtype(is_np_default_dtype: bool = True) -> bool:
    """Switch NumPy's default dtypes on or off, and return the previous setting."""
    return _set("dtype", is_np_default_dtype)


def or_default(dtype: DTypeLike | None) -> DTypeLike:
    """A dtype as it is, and for None the default one of `mx.np`."""
    return dtype if dtype is not None else np.float64 if _switches.dtype else np.float32


def dtype_from_number(number: float | np.generic) -> DTypeLike:
    """The dtype of an `mx.np` array that is to hold this number."""
    return or_default(None) if type(number) is float else np.asarray(number).dtype.type


def default_array(source_array: object, device: Context | None = None, dtype: DTypeLike | None = None) -> Any:
    """An array of `mx.np` if those are switched on, and otherwise a classic one."""
    return (mxnet.np if _switches.array else mxnet.nd).array(source_array, ctx=device, dtype=dtype)


def set_np_shape(active: bool | int) -> bool:
    """Switch NumPy's shape conventions on or off, and return the previous setting.

    The value 2 switches them on for every thread that has made no choice of its own.
    """
    if not active and is_np_array():
        raise ValueError("NumPy arrays need NumPy shapes; switch both off with reset_np()")
    previous = _set("shape", active)
    _Switches.shape = active == _EVERY_THREAD or release.NUMPY_AT_IMPORT
    return previous


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Set all three switches."""
    if array and not shape:
        raise ValueError("NumPy arrays need NumPy shapes: array=True requires shape=True")
    _set("shape", shape)
    _set("array", array)
    _set("dtype", dtype)


def reset_np() -> None:
    """Turn all switches off."""
    set_np(shape=False, array=False)


def np_shape(active: bool = True) -> _Scope:
    """A `with` scope for NumPy's shape conventions."""
    return _Scope("shape", active)


def np_array(active: bool = True) -> _Scope:
    """A `with` scope for `mx.np` arrays."""
    return _Scope("array", active)


def np_default_dtype(active: bool = True) -> _Scope:
    """A `with` scope for NumPy's default dtypes."""
    return _Scope("dtype", active)


def as_switched(tensor: Any) -> Any:
    """An array or symbol as one of `mx.np` if those are switched on, and it is dense, and otherwise as it is."""
    return tensor.as_np_ndarray() if _switches.array and getattr(tensor, "_is_dense", True) else tensor


def call_with_np(function: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
    """Call a function with both switches on."""
    previous = _switches.shape, _switches.array
    if previous == (True, True):
        return function(*args, **kwargs)
    _switches.shape = _switches.array = True
    try:
        return function(*args, **kwargs)
    finally:
        _switches.shape, _switches.array = previous


def _within(switch: str, target: Any) -> Any:
    if inspect.isclass(target):
        for name in dir(target):
            member = inspect.getattr_static(target, name)
            if name.startswith("__") and name != "__init__":
                continue
            if inspect.isfunction(member):
                setattr(target, name, _within(switch, member))
            elif isinstance(member, staticmethod | classmethod):
                setattr(target, name, type(member)(_within(switch, member.__func__)))
            elif isinstance(member, property) and member.fget:
                setattr(target, name, member.getter(_within(switch, member.fget)))
        return target
    if not callable(target):
        raise TypeError(f"only a function or a class can be decorated, not {type(target).__name__}")

    @functools.wraps(target)
    def switched(*args: object, **kwargs: object) -> object:
        with _Scope(switch, True):
            return target(*args, **kwargs)

    return switched


def use_np_shape(func: Decorated) -> Decorated:
    """Run a function, or every method of a class, under `np_shape()`."""
    return _within("shape", func)


def use_np_array(func: Decorated) -> Decorated:
    """Run a function, or every method of a class, under `np_array()`."""
    return _within("array", func)


def use_np_default_dtype(func: Decorated) -> Decorated:
    """Run a function, or every method of a class, under `np_default_dtype()`."""
    return _within("dtype", func)


def use_np(func: Decorated) -> Decorated:
    """Run a function, or every method of a class, with both switches on."""
    return use_np_shape(use_np_array(func))


def numpy_fallback(func: Callable[..., object]) -> Callable[..., object]:
    """Let a function of NumPy's arrays take and return those of `mx.np`. It has no gradient."""
    return functools.wraps(func)(mxnet.np.fallback.by_numpy(func.__name__, func))


def set_module(module: str | None) -> Callable[[Decorated], Decorated]:
    """A decorator that sets the module which a function or class claims to come from."""

    def decorate(func: Decorated) -> Decorated:
        func.__module__ = module or func.__module__
        return func

    return decorate


def makedirs(d: str) -> None:
    """Create a directory and its parents, unless they exist."""
    os.makedirs(os.path.expanduser(d), exist_ok=True)


def getenv(name: str) -> str | None:
    """An environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or remove it if the value is None."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
