"""What the eager and the symbolic control-flow functions require of their arguments and of their callbacks' results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Nested = Any
"""A tensor, or lists and tuples of them to any depth."""


def leaves(nested: Nested, kind: type | tuple[type, ...], what: str) -> list[Any]:
    """The tensors in order. None counts as an empty list."""
    if isinstance(nested, kind):
        return [nested]
    if nested is not None and not isinstance(nested, list | tuple):
        wanted = getattr(kind, "__name__", "tensor")
        raise AssertionError(f"{what} must be a {wanted} or nested lists of them, got {type(nested).__name__}")
    return [leaf for part in nested or () for leaf in leaves(part, kind, what)]


def nest_like(template: Nested, tensors: Iterable[Any]) -> Nested:
    """The reverse of `leaves`, with lists in place of tuples."""

    def fill(part: Nested, supply: Iterator[Any]) -> Nested:
        if part is None or isinstance(part, list | tuple):
            return [fill(entry, supply) for entry in part or ()]
        return next(supply)

    return fill(template, iter(tensors))


def call_with(function: Callable[..., Any], template: Nested, tensors: Iterable[Any]) -> Any:
    """Call a `while_loop` callback, which takes the outermost list of loop variables as separate arguments."""
    arguments = nest_like(template, tensors)
    return function(*arguments) if isinstance(arguments, list) else function(arguments)


def as_pair(result: Any, caller: str) -> tuple[Nested, Nested]:
    if not isinstance(result, list | tuple) or len(result) != 2:
        raise ValueError(f"the body of {caller} must return a pair: its outputs and its next states")
    return result[0], result[1]


def check_count(found: Sequence[Any], expected: Sequence[Any], what: str) -> None:
    if len(found) != len(expected):
        raise ValueError(f"expected {len(expected)} {what}, got {len(found)}")


def iteration_limit(max_iterations: Any, variables: Sequence[Any]) -> int:
    """Check the arguments of `while_loop`."""
    if max_iterations is None:
        raise ValueError("while_loop needs max_iterations, which is the length of its outputs")
    if not variables:
        raise ValueError("while_loop needs at least one loop variable")
    limit = max_iterations.asscalar() if hasattr(max_iterations, "asscalar") else max_iterations
    if limit != int(limit) or limit < 0:
        raise ValueError(f"max_iterations must be a count, got {max_iterations!r}")
    return int(limit)
