"""The attributes of a class's instances. This module imports no mxnet, so that it can describe Apache MXNet too."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Iterator


def own_members(kind: type) -> set[str]:
    """What the class itself defines or declares, and what its methods assign to `self`."""
    names = {*vars(kind), *inspect.get_annotations(kind)}
    for member in vars(kind).values():
        names.update(_assigned(member.fset if isinstance(member, property) else member))
    return names


def has_computed_members(kind: type) -> bool:
    """Whether instances may have attributes that `own_members` cannot see, such as a layer's parameters."""
    hooks = {"__getattr__", "__setattr__"}
    return any(hooks & vars(base).keys() for base in kind.__mro__[:-1])


def _assigned(method: object) -> Iterator[str]:
    if inspect.isfunction(method) and (code := inspect.unwrap(method).__code__).co_argcount:
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for before, step in zip(steps, steps[1:]):
            # Since Python 3.13 one instruction may load two locals.
            loaded = before.argval[-1:] if isinstance(before.argval, tuple) else (before.argval,)
            if step.opname == "STORE_ATTR" and loaded == code.co_varnames[:1]:
                yield step.argval
