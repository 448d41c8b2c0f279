"""A call's nested arguments and results, taken apart into their tensors and everything else."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from mxnet._deferred_compute.tracer import Untraceable
from mxnet._deferred_compute.watched import PLAIN_TYPES
from mxnet._graph.typing_rules import Type
from mxnet._support.nesting import Layout, flatten, unflatten
from mxnet._tape.nodes import modes
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import is_np_array

T = TypeVar("T")
Format = int | list["Format"]
"""A structure as the nested lists of numbers that libraries save beside an exported graph."""

_TENSOR, _NONE = 0, -1


@dataclass(frozen=True)
class Literal:
    """A plain value, compared by type and spelling: 1, 1.0 and True differ, and NaN equals itself."""

    kind: type
    text: str
    value: object = field(compare=False)


class Structure(NamedTuple):
    """All of a value but its tensors, in a form that can be hashed."""

    layout: Layout
    leaves: tuple[int | Literal, ...]
    """A number marks a tensor: 0, or the output count of a symbol that has several."""

    def fill(self, tensors: Iterable[object], sequence: type | None = None) -> Any:
        """The value, with these tensors in it. Plain lists and tuples become a `sequence`, if one is given."""
        take = iter(tensors).__next__
        leaves = [
            leaf.value if isinstance(leaf, Literal) else take() if leaf == _TENSOR else [take() for _ in range(leaf)]
            for leaf in self.leaves
        ]
        return unflatten(self.layout, leaves, sequence)

    def as_format(self) -> Any:
        return unflatten(self.layout, [_NONE if isinstance(leaf, Literal) else leaf for leaf in self.leaves], list)

    @staticmethod
    def from_format(form: Format) -> Structure:
        numbers, layout = flatten(form)
        return Structure(layout, tuple(_leaf(None) if number == _NONE else number for number in numbers))


ONE_TENSOR = Structure(None, (_TENSOR,))


def take_apart(value: object) -> tuple[list[Any], Structure]:
    """A value's arrays and symbols, and the rest of it."""
    leaves, layout = flatten(value)
    tensors = [leaf for leaf in leaves if isinstance(leaf, (NDArray, Symbol))]
    return tensors, Structure(layout, tuple(map(_leaf, leaves)))


def _leaf(value: object) -> int | Literal:
    if isinstance(value, NDArray):
        return _TENSOR
    if isinstance(value, Symbol):
        return count if (count := len(value._graph.heads)) > 1 else _TENSOR
    if isinstance(value, PLAIN_TYPES):
        return Literal(type(value), repr(value), value)
    raise Untraceable(f"a graph can neither take nor return a {type(value).__name__}")


@functools.lru_cache(64)
def positional(count: int) -> Structure:
    """The structure of `(args, kwargs)` for a call with so many arrays and nothing else."""
    return Structure(flatten(((None,) * count, {}))[1], (_TENSOR,) * count)


class Signature(NamedTuple):
    """All that a block's code can see of a call while it is traced. Detectors, for one, branch on training."""

    arguments: Structure
    numpy: tuple[bool, ...]
    """For each array, whether it is one of `mx.np`."""
    training: bool
    recording: bool
    types: tuple[Type, ...] | None = None
    """The arrays' shapes and dtypes, where they matter."""

    @staticmethod
    def of_call(args: Sequence[Any], kwargs: dict[str, object]) -> tuple[Signature, Sequence[NDArray]]:
        """The signature, without types, and the arrays."""
        arrays, structure = (args, positional(len(args))) if only_arrays(args, kwargs) else take_apart((args, kwargs))
        return Signature(structure, tuple([x._is_numpy for x in arrays]), modes.training, modes.recording), arrays

    def typed(self, arrays: Sequence[NDArray]) -> Signature:
        return Signature(*self[:4], tuple([(array.shape, array.element_type) for array in arrays]))


def only_arrays(args: Sequence[object], kwargs: dict[str, object]) -> bool:
    for arg in args:
        if not isinstance(arg, NDArray):
            return False
    return bool(args) and not kwargs


def tensors_in(value: object) -> list[Any]:
    """The arrays and symbols in a value, passing over whatever else it holds."""
    return [leaf for leaf in flatten(value)[0] if isinstance(leaf, (NDArray, Symbol))]


def as_kind(tensor: NDArray | Symbol, numpy: bool) -> Any:
    """An array or symbol as one of `mx.np`, or as a classic one."""
    return tensor if tensor._is_numpy is numpy else tensor.as_np_ndarray() if numpy else tensor.as_nd_ndarray()


def require_one_kind(result: T) -> T:
    """Pass on a block's result, unless NumPy semantics are on and only some of it follows them."""
    if isinstance(result, list | tuple) and is_np_array() and len({x._is_numpy for x in tensors_in(result)}) > 1:
        raise TypeError("a block's results mix mx.np and classic arrays; convert them with as_np_ndarray()")
    return result


def _flatten(args: object, inout_str: str) -> tuple[list[NDArray | Symbol | None], Format]:
    """The tensors and Nones of nested lists, and the format from which `_regroup` nests them again."""
    leaves = flatten(args)[0]
    for leaf in leaves:
        if not isinstance(leaf, NDArray | Symbol | None):
            raise ValueError(f"the {inout_str} must be arrays, symbols or None, in lists; got {type(leaf).__name__}")
    return leaves, take_apart(args)[1].as_format()


def _regroup(args: Sequence[object], fmt: Format) -> Any:
    """Nest `args` as `fmt` says. Its Nones may be present or left out."""
    return Structure.from_format(fmt).fill(leaf for leaf in args if leaf is not None)
