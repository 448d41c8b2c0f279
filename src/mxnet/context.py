"""Devices. Every context computes on the CPU; its type and number are labels that arrays carry."""

from __future__ import annotations

import os
from typing import ClassVar

from mxnet._support.scopes import HasCurrent, Scopes
from mxnet.base import MXNetError

GPU_AS_CPU = "REGLUON_GPU_AS_CPU"


class _ContextType(HasCurrent):
    default_ctx = vars(HasCurrent)["current"]


class Context(metaclass=_ContextType):
    """A device, such as `cpu(0)`. Inside `with context:`, new arrays of this thread default to it."""

    device_id: int
    _default_ctx: ClassVar[Scopes[Context]]
    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {name: flag for flag, name in devtype2str.items()}

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id = device_type.device_id
            device_type = device_type.device_type
        if device_type not in self.devstr2type:
            raise KeyError(f"unknown device type {device_type!r}; use one of {', '.join(self.devstr2type)}")
        self.device_typeid = self.devstr2type[device_type]
        self.device_id = device_id

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    def empty_cache(self) -> None:
        """Has no effect: arrays return their memory as soon as they are dropped."""

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_typeid == other.device_typeid
            and self.device_id == other.device_id
        )

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Context:
        _defaults.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()


_CPU = Context("cpu")
_defaults = Context._current = Context._default_ctx = Scopes(lambda: _CPU)


def cpu(device_id: int = 0) -> Context:
    """A CPU context. All of them share the same cores and memory."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """A context for page-locked memory, which here is ordinary memory."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU context. Putting an array on it raises, unless REGLUON_GPU_AS_CPU=1."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """Always 0, as there is no GPU back end."""
    return 0


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """Raises, as there is no GPU back end."""
    raise MXNetError(f"gpu({device_id}) has no memory to report: regluon has no GPU back end")


def current_context() -> Context:
    """The context that this thread's new arrays default to."""
    return _defaults.stack[-1]


def set_default(ctx: Context) -> None:
    """Replace this thread's default context."""
    _defaults.stack[-1] = ctx


def resolve(ctx: Context | str | None) -> Context:
    """The context that an argument such as None, `cpu(1)` or "cpu(1)" denotes, checked to be usable."""
    if ctx is None:
        ctx = _defaults.stack[-1]
    elif not isinstance(ctx, Context):
        ctx = _parse(ctx)
    if ctx.device_typeid == 2 and os.environ.get(GPU_AS_CPU, "0") in ("", "0"):
        raise MXNetError(f"{ctx} cannot be used: regluon has no GPU back end. Set {GPU_AS_CPU}=1 to run on the CPU")
    return _CPU if ctx == _CPU else ctx  # One object for the usual case lets operators compare by identity.


def _parse(text: object) -> Context:
    if not isinstance(text, str):
        raise TypeError(f"expected a Context, such as mx.cpu(), got {text!r}")
    if not text:
        return current_context()
    kind, _, number = text.rstrip(")").partition("(")
    if kind not in Context.devstr2type or not (number or "0").isdecimal():
        raise MXNetError(f"{text!r} is not a context")
    return Context(kind, int(number or 0))
