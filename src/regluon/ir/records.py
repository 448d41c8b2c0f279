"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class, which for the primitives took a fifth of a small model's start-up.
These share their methods' code.
"""

from __future__ import annotations

import dataclasses
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:

    def dataclass_transform(**options):
        return lambda function: function


Class = TypeVar("Class", bound=type)


@dataclass_transform(frozen_default=True)
def record(kind: Class) -> Class:
    """As `dataclass(frozen=True)`, for fields with plain defaults."""
    values = attrgetter("__class__", *_field_names(unique_record(kind)))

    def __eq__(self: object, other: object) -> bool:
        return type(other) is type(self) and values(self) == values(other)

    def __hash__(self: object) -> int:
        return hash(values(self))

    return _given(kind, __eq__=__eq__, __hash__=__hash__)


@dataclass_transform(frozen_default=True, eq_default=False)
def unique_record(kind: Class) -> Class:
    """A record that equals only itself."""
    kind.__doc__ = kind.__doc__ or kind.__name__  # Or `dataclass` would spend long on making one up.
    names = _field_names(dataclasses.dataclass(kind, init=False, repr=False, eq=False))  # type: ignore[call-overload]
    fields, every_name = dataclasses.fields(kind), set(names)
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}

    def __init__(self: object, /, *args: object, **named: object) -> None:
        if named or len(args) != len(names):
            given = dict(defaults, **dict(zip(names, args)), **named)
            if len(args) > len(names) or given.keys() != every_name:
                raise TypeError(f"{kind.__name__} takes {', '.join(names) or 'nothing'}")
            args = tuple(map(given.__getitem__, names))
        self.__dict__.update(zip(names, args))

    def __repr__(self: object) -> str:
        return f"{type(self).__qualname__}({', '.join([f'{name}={getattr(self, name)!r}' for name in names])})"

    return _given(kind, __init__=__init__, __repr__=__repr__, __setattr__=_refuse, __delattr__=_refuse)


def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))


def _given(kind: Class, **methods: object) -> Class:
    """The class, with those of the methods that it does not define itself."""
    for name in methods.keys() - vars(kind).keys():
        setattr(kind, name, methods[name])
    return kind


def _refuse(self: object, name: str, *value: object) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change {name!r} of a {type(self).__name__}")
