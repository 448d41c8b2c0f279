"""GPUs as Backends, through XLA. JAX is imported only when there may be a device for it."""

from __future__ import annotations

from importlib.util import find_spec

from regluon import settings
from regluon.backend import DeviceBackend


def open_gpus(error: type[Exception]) -> list[DeviceBackend]:
    """A back end for each GPU. Each raises `error` when its device fails, since any use of an array may find that."""
    if not (find_spec("jax") and (settings.emulated_gpus() or find_spec("jax_plugins"))):
        return []
    from regluon.xla.backend import XlaBackend
    from regluon.xla.device import find_devices

    return [XlaBackend(device) for device in find_devices(error)]
