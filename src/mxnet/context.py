"""Devices. All CPU contexts share one back end, so their types and numbers are labels. Each GPU has its own."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING, ClassVar

from mxnet._support.scopes import HasCurrent, Scopes
from mxnet.base import MXNetError

if TYPE_CHECKING:  # The engine is imported when it is first needed, to keep `import mxnet` quick.
    from regluon.backend import Backend, DeviceBackend

GPU_AS_CPU = "REGLUON_GPU_AS_CPU"
GPU = 2
"""The `device_typeid` of GPUs."""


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
        """Has no effect: a dropped array's memory is free for other arrays at once, and XLA keeps its pool."""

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
    """A GPU context. It needs `regluon[gpu]` and a card, or else REGLUON_GPU_AS_CPU=1."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many GPUs can be used."""
    return 0 if _gpus_are_cpus() else len(_open_gpus())


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The bytes that this process can still take on a GPU, and the most that it may hold there."""
    if _gpus_are_cpus():
        raise MXNetError(f"gpu({device_id}) has no memory to report, since {GPU_AS_CPU} is set")
    return gpu_backend(device_id).memory()


def _gpus_are_cpus() -> bool:
    return os.environ.get(GPU_AS_CPU, "0") not in ("", "0")


opened_gpus: list[DeviceBackend] = []
_opening = threading.Lock()


def _open_gpus() -> list[DeviceBackend]:
    if not opened_gpus:
        from regluon import xla

        with _opening:
            opened_gpus[:] = opened_gpus or xla.open_gpus(MXNetError)
    return opened_gpus


def gpu_backend(device_id: int) -> DeviceBackend:
    gpus = _open_gpus()
    if 0 <= device_id < len(gpus):
        return gpus[device_id]
    if gpus:
        raise MXNetError(f"gpu({device_id}) cannot be used: the last GPU is gpu({len(gpus) - 1})")
    raise MXNetError(
        f'gpu({device_id}) cannot be used: no GPU was found. One needs its driver, and `pip install "regluon[gpu]"`. '
        f"Or set {GPU_AS_CPU}=1 to run on the CPU"
    )


@functools.cache
def _cpu_backend() -> Backend:
    from regluon.cpu import CPU

    return CPU


def backend_for(ctx: Context) -> Backend:
    """What holds a context's arrays and computes on them."""
    return _cpu_backend() if ctx.device_typeid != GPU or _gpus_are_cpus() else gpu_backend(ctx.device_id)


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
    if ctx.device_typeid == GPU:
        backend_for(ctx)
        return _gpu_context(ctx.device_id)
    return _CPU if ctx == _CPU else ctx


_gpu_context = functools.lru_cache(256)(gpu)  # One object for each usual case lets operators compare by identity.


def _parse(text: object) -> Context:
    if not isinstance(text, str):
        advice = "; a shape is one tuple, as in zeros((3, 4))" * isinstance(text, int)
        advice += "; call it" * callable(text)
        raise TypeError(f"expected a Context, such as mx.cpu(), got {text!r}{advice}")
    if not text:
        return current_context()
    kind, _, number = text.rstrip(")").partition("(")
    if kind not in Context.devstr2type or not (number or "0").isdecimal():
        raise MXNetError(f"{text!r} is not a context")
    return Context(kind, int(number or 0))
