"""Taking nested arguments and results apart into their tensors and a layout, and putting them together again."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_array

PLAIN_TYPES = (type(None), bool, int, float, str, bytes, np.generic, np.dtype, type, Context)
"""Values that cannot change behind a graph's back, so that a graph may depend on them."""

TENSOR = 0
_NONE = -1


class Untraceable(ValueError):
    """A call involves something that a graph cannot hold."""


@dataclass(frozen=True)
class Literal:
    """A plain value, compared by type and spelling: 1, 1.0 and True differ, and NaN equals itself."""

    kind: type
    text: str
    value: Any = field(compare=False)


class Container(NamedTuple):
    kind: type
    keys: tuple[Any, ...] | None
    parts: tuple[Any, ...]


Layout = int | Literal | Container
"""All of a value but its tensors. A number is TENSOR, or the output count of a symbol that has several."""


def take_apart(value: Any, tensors: list[Any]) -> Layout:
    """Append the value's arrays and symbols to `tensors`, and return its layout, which is hashable."""
    if isinstance(value, NDArray):
        tensors.append(value)
        return TENSOR
    if isinstance(value, (list, tuple)):
        return Container(type(value), None, tuple([take_apart(part, tensors) for part in value]))
    if isinstance(value, Symbol):
        tensors.append(value)
        return len(value) if len(value) > 1 else TENSOR
    if isinstance(value, dict):
        return Container(type(value), tuple(value), tuple([take_apart(part, tensors) for part in value.values()]))
    if isinstance(value, PLAIN_TYPES):
        return Literal(type(value), repr(value), value)
    raise Untraceable(f"a graph can neither take nor return a {type(value).__name__}")


@functools.lru_cache(64)
def positional(count: int) -> Layout:
    """The layout of `(args, kwargs)` for a call with so many arrays and nothing else."""
    return Container(tuple, None, (Container(tuple, None, (TENSOR,) * count), Container(dict, (), ())))


def assemble(layout: Layout, tensors: Iterator[Any], sequence: type | None = None) -> Any:
    """The value of this layout, with the next `tensors` in it. Plain lists and tuples become a `sequence`, if given."""
    if isinstance(layout, int):
        return next(tensors) if layout == TENSOR else [next(tensors) for _ in range(layout)]
    if isinstance(layout, Literal):
        return layout.value
    parts = [assemble(part, tensors, sequence) for part in layout.parts]
    if layout.keys is not None:
        return dict(zip(layout.keys, parts))
    if hasattr(layout.kind, "_fields"):
        return layout.kind(*parts)
    return (sequence or (tuple if issubclass(layout.kind, tuple) else list))(parts)


def tensors_in(value: Any) -> Iterator[Any]:
    """The arrays and symbols in a value, passing over whatever else it holds."""
    if isinstance(value, (NDArray, Symbol)):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for part in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(part)


def as_kind(tensor: Any, numpy: bool) -> Any:
    """An array or symbol as one of `mx.np`, or as a classic one."""
    return tensor if tensor._is_numpy is numpy else tensor.as_np_ndarray() if numpy else tensor.as_nd_ndarray()


def require_one_kind(result: Any) -> Any:
    """Pass on a block's result, unless NumPy semantics are on and only some of it follows them."""
    if isinstance(result, list | tuple) and is_np_array() and len({x._is_numpy for x in tensors_in(result)}) > 1:
        raise TypeError("a block's results mix mx.np and classic arrays; convert them with as_np_ndarray()")
    return result


def as_format(layout: Layout) -> Any:
    """A layout as the nested lists of numbers that libraries save beside an exported graph."""
    if isinstance(layout, Container):
        return [as_format(part) for part in layout.parts]
    return _NONE if isinstance(layout, Literal) else layout


def _flatten(args: Any, inout_str: str) -> tuple[list[Any], Any]:
    """The tensors and Nones of nested lists, and the format from which `_regroup` nests them again."""
    if isinstance(args, (list, tuple)):
        pairs = [_flatten(part, inout_str) for part in args]
        return [leaf for leaves, _ in pairs for leaf in leaves], [form for _, form in pairs]
    if args is not None and not isinstance(args, (NDArray, Symbol)):
        raise ValueError(f"the {inout_str} must be arrays, symbols or None, in nested lists; got {type(args).__name__}")
    return [args], as_format(take_apart(args, []))


def _regroup(args: Sequence[Any], fmt: Any) -> Any:
    """Nest `args` as `fmt` says. Its Nones may be present or left out."""
    return assemble(_as_layout(fmt), (leaf for leaf in args if leaf is not None))


def _as_layout(form: Any) -> Layout:
    if isinstance(form, int):
        return take_apart(None, []) if form == _NONE else form
    return Container(list, None, tuple(map(_as_layout, form)))
