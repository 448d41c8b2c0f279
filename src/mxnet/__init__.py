"""MXNet's API, on regluon's engine. Submodules load on first use, so importing this package costs little."""

# ruff: noqa: F401 - `__all__` is derived

from __future__ import annotations

from typing import Any

from mxnet._support import installation, lazy, standard_library
from mxnet.base import MXNetError, __version__
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu, num_gpus

_SHORT_NAMES = {
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "nd": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "rnd": "random",
    "sym": "symbol",
    "th": "torch",
    "viz": "visualization",
}
_HELPERS = ("Any", "annotations", "installation", "lazy", "standard_library")
_SWITCHES = (
    "is_np_array",
    "is_np_default_dtype",
    "is_np_shape",
    "np_array",
    "np_default_dtype",
    "np_shape",
    "set_np_shape",
    "use_np",
    "use_np_array",
    "use_np_default_dtype",
    "use_np_shape",
)
_HOME_OF = {"AttrScope": "attribute", "Device": "device", "current_device": "device"} | dict.fromkeys(_SWITCHES, "util")


def _submodules() -> list[str]:
    import pkgutil

    return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return [entry for entry in __dir__() if not entry.startswith("_") and entry not in _HELPERS]
    target = _HOME_OF.get(name) or _SHORT_NAMES.get(name, name)
    try:
        module = lazy.load(f"{__name__}.{target}")
    except ModuleNotFoundError as error:
        if error.name != f"{__name__}.{target}":
            raise
        raise AttributeError(f"module 'mxnet' has no attribute {name!r}") from None
    globals()[name] = found = getattr(module, name) if name in _HOME_OF else module
    return found


def __dir__() -> list[str]:
    present = _submodules()
    aliases = [name for name, target in (_SHORT_NAMES | _HOME_OF).items() if target in present]
    return sorted({*globals(), *present, *aliases})
