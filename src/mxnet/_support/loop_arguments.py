"""What the eager and the symbolic control-flow functions require of their arguments and of their callbacks' results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mxnet._support.nesting import flatten, unflatten

Nested = Any
"""A tensor, or lists and tuples of them to any depth."""


def leaves(nested: Nested, kind: type | tuple[type, ...], what: str) -> list[Any]:
    """The tensors in order. None counts as an empty list."""
    found = [leaf for leaf in flatten(nested)[0] if leaf is not None]
    for leaf in found:
        if not isinstance(leaf, kind):
            wanted = getattr(kind, "__name__", "tensor")
            raise AssertionError(f"{what} must be a {wanted} or nested lists of them, got {type(leaf).__name__}")
    return found


def nest_like(template: Nested, tensors: Iterable[object]) -> Nested:
    """The reverse of `leaves`, with lists in place of tuples."""
    (places, layout), supply = flatten(template), iter(tensors)
    return unflatten(layout, [[] if place is None else next(supply) for place in places], list)


def call_with(function: Callable[..., object], template: Nested, tensors: Iterable[object]) -> Nested:
    """Call a `while_loop` callback, which takes the outermost list of loop variables as separate arguments."""
    arguments = nest_like(template, tensors)
    return function(*arguments) if isinstance(arguments, list) else function(arguments)


def as_pair(result: object, caller: str) -> tuple[Nested, Nested]:
    if not isinstance(result, list | tuple) or len(result) != 2:
        raise ValueError(f"the body of {caller} must return a pair: its outputs and its next states")
    return result[0], result[1]


def check_count(found: Sequence[object], expected: Sequence[object], what: str) -> None:
    if len(found) != len(expected):
        raise ValueError(f"expected {len(expected)} {what}, got {len(found)}")


def iteration_limit(max_iterations: Any, variables: Sequence[object]) -> int:
    """Check the arguments of `while_loop`."""
    if max_iterations is None:
        raise ValueError("while_loop needs max_iterations, which is the length of its outputs")
    if not variables:
        raise ValueError("while_loop needs at least one loop variable")
    limit = max_iterations.asscalar() if hasattr(max_iterations, "asscalar") else max_iterations
    if limit != int(limit) or limit < 0:
        raise ValueError(f"max_iterations must be a count, got {max_iterations!r}")
    return int(limit)
