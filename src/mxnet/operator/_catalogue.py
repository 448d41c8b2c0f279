"""Describing the operator table."""

from __future__ import annotations

import types
import typing
from typing import Any, Literal, NamedTuple

from mxnet._ops.attributes import REQUIRED, Attribute, spell
from mxnet._ops.schema import OPERATORS, lookup

_TYPE_NAMES = {bool: "boolean", int: "int", float: "float", str: "string"}


class OperatorArguments(NamedTuple):
    """The number of an operator's inputs and attributes, with the name of each and a description of its type."""

    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """The name of every operator, aliases included."""
    return sorted(OPERATORS)


def get_all_registered_operators_grouped() -> dict[str, list[str]]:
    """For each operator, its own name and then its aliases."""
    groups = {kind.name: [kind.name] for kind in OPERATORS.values()}
    for name, kind in OPERATORS.items():
        groups[kind.name] += [name] * (name != kind.name)
    return dict(sorted(groups.items()))


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """What the named operator takes: its inputs, and then its attributes."""
    kind = lookup(op_name)
    inputs = {"data": "NDArray-or-Symbol[]"} if kind.variadic else dict.fromkeys(kind.inputs, "NDArray-or-Symbol")
    described = inputs | {name: _describe(attribute) for name, attribute in kind.schema().items()}
    return OperatorArguments(len(described), list(described), list(described.values()))


def _describe(attribute: Attribute) -> str:
    presence = "required" if attribute.default is REQUIRED else f"optional, default={spell(attribute.default)}"
    return f"{_type_name(attribute.annotation)}, {presence}"


def _type_name(annotation: Any) -> str:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return "{" + ", ".join(sorted(map(repr, parts))) + "}"
    if origin is tuple:
        return "Shape(tuple)" if parts[0] is int else f"tuple of <{_type_name(parts[0])}>"
    if origin in (typing.Union, types.UnionType):
        return " or ".join("None" if part is type(None) else _type_name(part) for part in parts)
    return _TYPE_NAMES.get(annotation) or getattr(annotation, "__name__", str(annotation))
