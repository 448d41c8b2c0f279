"""Matching what a caller gives, by position or by name, to a graph's variables, and inferring the rest from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.node import Node, SourceGraph
from mxnet._graph.shapes import read_shape, refine
from mxnet._graph.typing_rules import declared_dtype
from mxnet._ops.python_steps import Custom
from mxnet._ops.schema import Dtypes, PartialShape
from mxnet.base import MXNetError, as_dtype
from mxnet.util import is_np_shape
from regluon.runtime.bounded import BoundedCache

T = TypeVar("T")
Inferred = tuple[Any, Any, Any]
"""Lists for the arguments, the outputs and the auxiliary states."""

_NESTING = "subgraph", "subgraphs", "body"
"""An operator with one of these may hide a custom one, whose rule is the user's code, and is asked every time."""
_answers = BoundedCache[tuple, tuple[Sequence[PartialShape], Sequence[PartialShape]]](32)
"""Detectors' loaders ask for the shapes of a whole network at every batch."""


def match(graph: SourceGraph, args: Sequence[T | None], kwargs: Mapping[str, T | None]) -> dict[Node, T]:
    """The value meant for each variable that was given one. Positions count arguments, not auxiliary states."""
    if args and kwargs:
        raise ValueError("give the arguments by position or by name, not both")
    if len(args) > len(graph.arguments):
        raise MXNetError(f"the symbol has {len(graph.arguments)} arguments, but {len(args)} were given")
    names = [node.name for node in graph.variables]
    if unknown := sorted(kwargs.keys() - names):
        raise MXNetError(f"the symbol has no argument {unknown[0]!r}; it has: {', '.join(names):.500}")
    return {
        node: value
        for node, value in [*zip(graph.arguments, args), *by_name(graph, kwargs).items()]
        if value is not None
    }


def by_name(graph: SourceGraph, values: Mapping[str, T | None]) -> dict[Node, T]:
    """The value under each variable's name. Other names are ignored."""
    return {node: value for node in graph.variables if (value := values.get(node.name)) is not None}


def shapes_given(graph: SourceGraph, given: Mapping[Node, object]) -> tuple[list[Any], list[Any]]:
    """The shapes of the variables and of the heads, as far as given and declared shapes determine them."""
    shapes = {}
    for node, shape in given.items():
        if not isinstance(shape, tuple | list):
            raise TypeError(f"the shape of {node.name!r} must be a tuple, not {type(shape).__name__}")
        shapes[node] = read_shape(shape)
    inputs = list(map(shapes.get, graph.variables))
    question = graph.heads, is_np_shape(), *inputs, *(node.attrs.get("__shape__") for node in graph.variables)
    if answer := _answers.get(question):
        return list(answer[0]), list(answer[1])
    outputs: list[PartialShape] = [None] * len(graph.heads)
    refine(graph, inputs, outputs)
    if not any(isinstance(node.op, Custom) or any(hasattr(node.op, x) for x in _NESTING) for node in graph.nodes):
        _answers.put(question, (tuple(inputs), tuple(outputs)))
    return inputs, outputs


def dtypes_given(graph: SourceGraph, given: Mapping[Node, DTypeLike], complete: bool = False) -> tuple[Dtypes, Dtypes]:
    known = [as_dtype(given[node]) if node in given else declared_dtype(node) for node in graph.variables]
    return infer_dtypes(graph, known, complete)


def by_role(graph: SourceGraph, inputs: Sequence[T], outputs: Sequence[T]) -> Inferred:
    found = dict(zip(graph.variables, inputs))
    return [found[node] for node in graph.arguments], outputs, [found[node] for node in graph.states]
