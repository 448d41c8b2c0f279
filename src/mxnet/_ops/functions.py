"""Derives the functions of `mx.nd` and `mx.sym` from the operator table, each on its first use."""

from __future__ import annotations

import importlib.util
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

from mxnet import _release as release
from mxnet._ops.attributes import REQUIRED, Attribute
from mxnet._ops.schema import OPERATORS, Operator, lookup
from mxnet._support import lazy
from mxnet._support.absent import AbsentError, why_absent

Function = Callable[..., Any]
Backend = Callable[[str, type[Operator], Sequence[Any], dict[str, Any]], Any]
"""Applies an operator, given the name it was called by, its class, its inputs and every other argument by keyword.

Inputs come in the order of the class's `inputs`, with None for one omitted before the last that is present.
"""

_FAMILIES = ("_contrib_", "_linalg_", "_image_", "_sparse_", "_random_", "_np_", "_npi_", "_npx_")
_SHORT_NAMES = {"np": "numpy", "npx": "numpy_extension"}


class Functions(dict[str, Function]):
    """The function of each operator for one back end, by the operator's full name or alias.

    `options` are the back end's own arguments, which follow the attributes in every signature.
    """

    def __init__(self, backend: Backend, package: str, options: tuple[str, ...]) -> None:
        self.backend, self.package, self.options = backend, package, options

    def __missing__(self, name: str) -> Function:
        kind = lookup(name)
        function: Any = (_variadic if kind.variadic else _fixed)(self.backend, name, kind, self.options)
        family = next((prefix for prefix in _FAMILIES if name.startswith(prefix)), "")
        home = family.strip("_") or ("_internal" if name.startswith("_") else "op")
        function.__name__ = function.__qualname__ = name.removeprefix(family)
        function.__module__ = f"{self.package}.{home}"
        function.__signature__ = _signature(kind, self.options)
        function.__doc__ = _document(kind)
        self[name] = function
        return function

    def namespace(self, module_name: str, prefix: str = "") -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
        """A module's `__getattr__` and `__dir__`, which offer the operators whose names start with `prefix`.

        The prefix is dropped, except "_", which selects the internal operators. A package also offers its submodules.
        """
        module = sys.modules[module_name]
        dropped = "" if prefix == "_" else prefix

        def belongs(full_name: str) -> bool:
            return full_name.startswith(prefix) if prefix else not full_name.startswith("_")

        def names() -> list[str]:
            return sorted({*vars(module), *(name.removeprefix(dropped) for name in OPERATORS if belongs(name))})

        def find(name: str) -> object:
            if name == "__all__":
                return [entry for entry in names() if not entry.startswith("__" if prefix == "_" else "_")]
            submodule = f"{module_name}.{_SHORT_NAMES.get(name, name)}"
            # The table comes last, since it imports every family before it says no.
            if "__path__" in vars(module) and importlib.util.find_spec(submodule):
                found: object = lazy.load(submodule)
            elif not name.endswith("__") and belongs(dropped + name) and dropped + name in OPERATORS:
                found = self[dropped + name]
            elif reason := why_absent(dropped + name):
                raise AbsentError(f"{module_name}.{name} is not available: {reason}")
            else:
                raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
            setattr(module, name, found)
            return found

        return find, names


def _following(kind: type[Operator], options: tuple[str, ...]) -> tuple[str, ...]:
    """The arguments after the inputs, in order."""
    late = kind.added_later if release.NEW_ATTRIBUTES_COME_LAST else ()
    return *(key for key in kind.schema() if key not in late), *options, *late


def _fixed(backend: Backend, name: str, kind: type[Operator], options: tuple[str, ...]) -> Function:
    places = {key: place for place, key in enumerate(kind.inputs)}
    count, following, input_names = len(places), _following(kind, options), frozenset(places)

    def function(*inputs: object, **keywords: object) -> object:
        if len(inputs) > count:
            if len(inputs) > count + len(following):
                raise TypeError(f"{name}() takes at most {count + len(following)} arguments, got {len(inputs)}")
            for key, value in zip(following, inputs[count:]):
                if key in keywords:
                    raise TypeError(f"{name}() got multiple values for argument {key!r}")
                keywords[key] = value
            inputs = inputs[:count]
        if keywords and not input_names.isdisjoint(keywords):
            for key in kind.inputs[: len(inputs)]:
                if key in keywords:
                    raise TypeError(f"{name}() got multiple values for argument {key!r}")
            inputs += tuple(keywords.pop(key, None) for key in kind.inputs[len(inputs) :])
        while inputs and inputs[-1] is None:
            inputs = inputs[:-1]
        return backend(name, kind, inputs, keywords)

    return function


def _variadic(backend: Backend, name: str, kind: type[Operator], options: tuple[str, ...]) -> Function:
    counter = kind.variadic if kind.variadic in kind.schema() else None

    def function(*inputs: object, **keywords: object) -> object:
        if counter and counter not in keywords:
            named = sum(hasattr(value, "_functions") for key, value in keywords.items() if key not in options)
            keywords[counter] = len(inputs) + named
        return backend(name, kind, inputs, keywords)

    return function


class _Required:
    def __repr__(self) -> str:
        return "<required>"


def _signature(kind: type[Operator], options: tuple[str, ...]) -> inspect.Signature:
    Parameter = inspect.Parameter
    defaults = {key: _Required() if item.default is REQUIRED else item.default for key, item in kind.schema().items()}
    keys = dict.fromkeys(_following(kind, options))
    if kind.variadic:
        inputs = [Parameter("args" if "data" in defaults else "data", Parameter.VAR_POSITIONAL)]
        passing: inspect._ParameterKind = Parameter.KEYWORD_ONLY
    else:
        passing = Parameter.POSITIONAL_OR_KEYWORD
        inputs = [Parameter(key, passing, default=None) for key in kind.inputs]
    return inspect.Signature([*inputs, *(Parameter(key, passing, default=defaults.get(key)) for key in keys)])


def _document(kind: type[Operator]) -> str:
    lines = [inspect.cleandoc(kind.__doc__ or f"The {kind.name} operator."), "", "Parameters", "----------"]
    lines += ["*data : any number of inputs"] if kind.variadic else [f"{key} : input" for key in kind.inputs]
    lines += [f"{key} : {_describe(attribute)}" for key, attribute in kind.schema().items()]
    return "\n".join(lines)


def _describe(attribute: Attribute) -> str:
    parts = [inspect.formatannotation(attribute.annotation).replace("typing.", "")]
    if attribute.minimum is not None:
        parts.append(f"at least {attribute.minimum}")
    if attribute.maximum is not None:
        parts.append(f"at most {attribute.maximum}")
    parts.append("required" if attribute.default is REQUIRED else f"default {attribute.default!r}")
    return ", ".join(parts)
