"""The reference evaluator, over NumPy."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from regluon.ir.dims import Expr, Sizes, evaluate
from regluon.ir.graph import Graph, Primitive, TensorType, Value, placeholder

_STATE: ContextVar[list[Any]] = ContextVar("state")


def call_state() -> list[Any]:
    """Objects that host steps keep from a call for its backward pass. A step passes on its entry's index as data."""
    return _STATE.get()


@contextlib.contextmanager
def using_state(state: list[Any]) -> Iterator[None]:
    token = _STATE.set(state)
    try:
        yield
    finally:
        _STATE.reset(token)


def interpret(graph: Graph, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Evaluate a graph without symbolic dimensions. Results may be views of the inputs."""
    values: dict[Value, Any] = dict(zip(graph.inputs, arrays, strict=True))
    kept, users = set(graph.outputs), graph.users
    with np.errstate(all="ignore"), using_state(_STATE.get([])):
        for node in graph.nodes:
            result = node.op.evaluate(*[values[operand] for operand in node.inputs])
            values[node] = result if node.is_tuple else np.asarray(result)
            for operand in node.inputs:
                if users[operand][-1] is node and operand not in kept:
                    values.pop(operand, None)
    return [values[output] for output in graph.outputs]


def resolve(item: Any, sizes: Sizes) -> Any:
    """A dimension, type, primitive or graph, or a sequence of them, with its symbols replaced by their values."""
    if isinstance(item, Expr):
        return evaluate(item, sizes)
    if isinstance(item, TensorType):
        return TensorType(resolve(item.shape, sizes), item.dtype)
    if type(item) in (tuple, list):
        resolved = [resolve(entry, sizes) for entry in item]
        return item if all(a is b for a, b in zip(item, resolved)) else type(item)(resolved)
    if isinstance(item, Graph):
        new = {value: placeholder(*resolve(value.type, sizes)) for value in item.inputs}
        for node in item.nodes:
            new[node] = Value(
                resolve(node.op, sizes),
                tuple(map(new.__getitem__, node.inputs)),
                resolve(node.type, sizes),
                node.origin,
            )
        return Graph([new[value] for value in item.inputs], [new[value] for value in item.outputs])
    if isinstance(item, Primitive) and dataclasses.is_dataclass(item):
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        changed = {key: after for key, before in fields.items() if (after := resolve(before, sizes)) is not before}
        return dataclasses.replace(item, **changed) if changed else item
    return item
