"""MXNet 2.0's path to `mx.contrib.amp`."""

from mxnet.contrib import amp as _amp


def __getattr__(name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_amp, name)


def __dir__() -> list[str]:
    return dir(_amp)
