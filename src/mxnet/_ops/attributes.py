"""Reading operator attributes from Python values and from the strings in symbol files. Nothing is evaluated."""

from __future__ import annotations

import numbers
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from mxnet.base import BFLOAT16_BITS
from regluon.dtypes import bfloat16

REQUIRED = object()
_INTEGER = re.compile(r"\s*[-+]?\d{1,20}\s*")
Parser = Callable[[Any], object]


@dataclass(frozen=True)
class Attribute:
    default: object = REQUIRED
    minimum: float | None = None
    maximum: float | None = None
    parser: Parser | None = None
    annotation: object = None

    @staticmethod
    def declared(annotation: object, value: object) -> Attribute:
        """The attribute that `name: annotation = value` declares."""
        attribute = value if isinstance(value, Attribute) else Attribute(value)
        parser, default = attribute.parser or _parser_for(annotation), attribute.default
        default = default if default is REQUIRED or default is None else parser(default)
        return replace(attribute, default=default, parser=parser, annotation=annotation)

    def parse(self, given: object) -> object:
        assert self.parser is not None
        if given is None and self.default is not REQUIRED and type(None) not in typing.get_args(self.annotation):
            return self.default
        value = self.parser(given)
        if self.minimum is not None or self.maximum is not None:
            for number in value if isinstance(value, tuple) else (value,):
                if number is not None and self.minimum is not None and not number >= self.minimum:
                    raise ValueError(f"expected at least {self.minimum}")
                if number is not None and self.maximum is not None and not number <= self.maximum:
                    raise ValueError(f"expected at most {self.maximum}")
        return value


def attr(
    default: object = REQUIRED,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    parser: Parser | None = None,
) -> Any:
    """Declare an attribute with bounds (on each entry, for a tuple) or with a parser of its own.

    Without a parser the annotation decides: bool, int, float, str, np.dtype, Literal[...], tuple[X, ...], or X | None.
    """
    return Attribute(default, minimum, maximum, parser)


def spell(value: object) -> str:
    """A value as symbol files hold it."""
    if isinstance(value, np.dtype) and value == BFLOAT16_BITS:
        return "bfloat16"
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic | int | float)):
        return np.dtype(value).name
    if isinstance(value, tuple | list | np.ndarray):
        entries = ", ".join(map(spell, value))
        return f"[{entries}]" if isinstance(value, list) else f"({entries}{',' * (len(value) == 1)})"
    return str(value)


def _parse_bool(given: object) -> bool:
    word = str(given).strip().lower()
    if word not in ("0", "1", "false", "true"):
        raise ValueError("expected a boolean")
    return word in ("1", "true")


def _parse_int(given: object) -> int:
    if isinstance(given, numbers.Integral) or (isinstance(given, str) and _INTEGER.fullmatch(given)):
        return int(given)
    raise ValueError("expected an integer")


def parse_number(given: object) -> int | float:
    """A float, except that an integer which a float would round stays exact."""
    if isinstance(given, numbers.Integral) or (isinstance(given, str) and _INTEGER.fullmatch(given)):
        whole = int(given)
        if abs(whole) > 2**53 and -(2**63) <= whole < 2**64:
            return whole
    return float(given)  # type: ignore[arg-type]


def _parse_dtype(given: DTypeLike) -> np.dtype:
    if spell(given) == "bfloat16":
        return bfloat16()
    if given is None or (isinstance(given, str) and not given.isalnum()) or np.dtype(given).kind not in "biuf":
        raise ValueError("expected a numeric dtype")
    return np.dtype(given)


def _parse_tuple(entry: Parser, given: object) -> tuple[object, ...]:
    if isinstance(given, str):
        text = given.strip()
        if text[:1] + text[-1:] not in ("()", "[]"):
            return (entry(text),)
        words = [word.strip() for word in text[1:-1].split(",")]
        return tuple(entry(word.removesuffix("L")) for word in (words if words[-1] else words[:-1]))
    return tuple(map(entry, given)) if np.iterable(given) else (entry(given),)


def _parse_choice(choices: tuple[object, ...], given: object) -> object:
    for choice in choices:
        if spell(given) == str(choice):
            return choice
    raise ValueError(f"expected one of {', '.join(map(repr, choices))}")


_PARSERS: dict[object, Parser] = {bool: _parse_bool, int: _parse_int, float: float, str: str, np.dtype: _parse_dtype}


def _parser_for(annotation: object) -> Parser:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Literal:
        return lambda given: _parse_choice(arguments, given)
    if origin is tuple:
        entry = _parser_for(arguments[0])
        return lambda given: _parse_tuple(entry, given)
    if origin in (typing.Union, types.UnionType):
        (present,) = (_parser_for(argument) for argument in arguments if argument is not type(None))
        return lambda given: None if given is None or (isinstance(given, str) and given == "None") else present(given)
    return _PARSERS[annotation]
