"""Whether a program has replaced a method. A fast path may skip only methods that are still this package's own."""

from __future__ import annotations


def overrides(instance: object, *names: str) -> bool:
    """Whether any of these methods or properties was replaced: by a subclass, on the instance, or by patching a class.

    One that a class of this package defines does not count, whichever class that is.
    """
    kind, own = type(instance), getattr(instance, "__dict__", ())
    return any(name in own or not _is_ours(getattr(kind, name)) for name in names)


def _is_ours(method: object) -> bool:
    function = method.fget if isinstance(method, property) else method
    # Not `__module__`, which `functools.wraps` copies to a wrapper.
    return getattr(function, "__globals__", {}).get("__name__", "").startswith("mxnet.")
