"""MXNet 2.0's names for contexts."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus

__all__ = ["Device", "cpu", "cpu_pinned", "current_device", "gpu", "gpu_memory_info", "num_gpus"]

Device = Context
current_device = current_context

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_device(function: Function) -> Function:
    """Let a function that takes `ctx` take `device` instead."""

    @functools.wraps(function)
    def either(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            if "ctx" in kwargs:
                raise TypeError(f"{function.__name__}() takes ctx or device, not both")
            kwargs["ctx"] = kwargs.pop("device")
        return function(*args, **kwargs)

    return cast(Function, either)
