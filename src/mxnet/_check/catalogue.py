"""What regluon offers, found by looking, beside what MXNet 1.9.1 did, which mxnet_names.txt records."""

from __future__ import annotations

import functools
import importlib
import importlib.resources
import importlib.util
import re
from types import ModuleType
from typing import NamedTuple

import mxnet
from mxnet._check.members import own_members
from mxnet._check.references import INSTANCE, Route
from mxnet._ops.schema import OPERATORS, Operator
from mxnet.ndarray.dispatch import functions as array_functions
from mxnet.symbol.symbol import functions as symbol_functions


class Instance(NamedTuple):
    kind: type


class _Record(NamedTuple):
    ancestors: list[str]
    names: set[str]


@functools.cache
def find(route: Route) -> object:
    """The object or Instance at the end of a route, or None if that is not known to be ours."""
    found: object = mxnet
    for step in route[1:]:
        if step == INSTANCE:
            found = Instance(found) if isinstance(found, type) else None
        try:
            found = found if step == INSTANCE else member(found, step)
        except (AttributeError, ImportError):
            return None
    return found if route[0] == "mxnet" else None


def member(owner: object, name: str) -> object:
    """An attribute or a submodule. Only mxnet's own modules are looked into, so nothing else is ever imported."""
    if not isinstance(owner, ModuleType) or not is_ours(owner):
        raise AttributeError(name)
    try:
        return getattr(owner, name)
    except AttributeError:
        submodule = f"{owner.__name__}.{name}"
        if name.isidentifier() and "__path__" in vars(owner) and importlib.util.find_spec(submodule):
            return importlib.import_module(submodule)
        raise


def is_ours(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] == "mxnet"


def operator_behind(function: object) -> type[Operator] | None:
    """The operator, if the function is derived from one and not written by hand."""
    tables = (symbol_functions, array_functions)
    return next((OPERATORS[name] for table in tables for name, made in table.items() if made is function), None)


def was_in_a_module(name: str) -> bool:
    return name in _records()["mxnet"].names


@functools.cache
def members(kind: type) -> frozenset[str]:
    return frozenset(dir(type(kind))).difference(dir(type)).union(*map(own_members, kind.__mro__))


@functools.cache
def classes() -> dict[type, frozenset[str]]:
    """Our classes that MXNet had too, each with the attributes that it had there."""
    records, found = _records(), {}
    for path, record in records.items():
        if isinstance(kind := find(tuple(path.split("."))), type):
            found[kind] = frozenset(record.names).union(*(records[base].names for base in record.ancestors))
    return found


@functools.cache
def classes_without(name: str) -> list[type]:
    """The classes that had this attribute in MXNet and lack it here, apart from their subclasses."""
    losers = [kind for kind, names in classes().items() if name in names and name not in members(kind)]
    return [kind for kind in losers if not set(kind.__mro__[1:]).intersection(losers)]


@functools.cache
def _records() -> dict[str, _Record]:
    text = importlib.resources.files(__package__).joinpath("mxnet_names.txt").read_text("utf-8")
    entries = re.findall(r"^([\w.]+)\((.*)\)$((?:\n .*)*)", text, re.MULTILINE)
    return {path: _Record(ancestors.split(), set(names.split())) for path, ancestors, names in entries}
