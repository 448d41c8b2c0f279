"""What a program's functions and objects can reach, found without running them."""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable, Hashable, Iterator
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType

from mxnet._deferred_compute.watched import ABSENT, is_same

_LIBRARIES = frozenset({"mxnet", "regluon", "numpy", "scipy", *sys.stdlib_module_names})
_HOMES_OF_RECORDS = ("types", "argparse", "optparse", "collections", "configparser")


def is_library(module: object) -> bool:
    """Whether the module of this name holds none of a program's settings."""
    return str(module).partition(".")[0] in _LIBRARIES


def is_record(value: object) -> bool:
    """Whether this is a class, or an object such as a configuration, that the program has defined."""
    if isinstance(value, type):
        return not is_library(value.__module__)
    home = type(value).__module__
    return home in _HOMES_OF_RECORDS or not is_library(home)


class Variable:
    """A global, a closure's variable or a slot, as a container of one item."""

    def __init__(self, key: Hashable, read: Callable[[], object]) -> None:
        self.key, self._read = key, read

    def read(self) -> object:
        try:
            return self._read()
        except (KeyError, ValueError, AttributeError):  # As each of the three says that it has no value.
            return ABSENT

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[object]:
        yield self.read()

    def __contains__(self, value: object) -> bool:
        return is_same(value, self.read())

    def __eq__(self, copy: object) -> bool:
        return isinstance(copy, list) and is_same(copy[0], self.read())


def variables_of(function: FunctionType) -> Iterator[Variable]:
    """Those outside a function that its code names: in its closure, its module, and the program's other modules."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if name != "__class__":
            yield Variable(id(cell), functools.partial(getattr, cell, "cell_contents"))
    loaded, mentioned = _names_in(function.__code__)
    pending, seen = [(function.__globals__, loaded)], set()
    while pending:
        namespace, names = pending.pop()
        for name in namespace.keys() & names:
            value = namespace[name]
            if not isinstance(value, ModuleType):
                yield Variable((id(namespace), name), functools.partial(namespace.__getitem__, name))
            elif value not in seen and not is_library(value.__name__):
                seen.add(value)
                pending.append((vars(value), mentioned))


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that this code and the functions within it load; and those together with their attributes' names."""
    inner = [_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    loaded = frozenset(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return loaded.union(*(names for names, _ in inner)), frozenset(code.co_names).union(*(names for _, names in inner))


def slots_of(record: object) -> Iterator[Variable]:
    for kind in type(record).__mro__:
        for slot in vars(kind).values() if "__slots__" in vars(kind) else ():
            if isinstance(slot, MemberDescriptorType):
                yield Variable((id(record), slot), functools.partial(slot.__get__, record))


def wrapped_by(value: object) -> tuple[object, ...]:
    """What a callable or a descriptor hands its work on to, and the arguments that it supplies."""
    if isinstance(value, FunctionType):
        return vars(value).get("__wrapped__"), value.__defaults__
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    return (value.fget,) if isinstance(value, property) else ()
