"""Lowering ONNX graphs that are held as plain data."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

from mxnet._ops.onnx import arithmetic, control_flow, indexing, layers, recurrent, resizing, shapes  # noqa: F401
from mxnet._ops.onnx.registry import LOWERINGS
from regluon import primitives as P
from regluon.ir import GraphError, Scope, Value


class Node(TypedDict):
    op: str
    inputs: list[str]
    """An input or output that is left out has an empty name."""
    outputs: list[str]
    attributes: dict[str, object]
    """A tensor is a dict of its dtype, shape and values, and a subgraph is a Graph."""


class Graph(TypedDict):
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]


@dataclass
class Body:
    """A graph as a function of its inputs. It also sees the values of the graphs around it."""

    graph: Graph
    outer: Mapping[str, Value]
    scope: Scope

    def __call__(self, *inputs: Value) -> list[Value]:
        values = {**self.outer, **dict(zip(self.graph["inputs"], inputs, strict=True))}
        for node in self.graph["nodes"]:
            try:
                operands = [values[name] if name else None for name in node["inputs"]]
                attributes = {key: self._decoded(value, values) for key, value in node["attributes"].items()}
                lowering = LOWERINGS[node["op"]]
                offered = {"outputs": len(node["outputs"]), "scope": self.scope, "visible": values.values()}
                attributes |= {key: offered[key] for key in offered.keys() & inspect.signature(lowering).parameters}
                result = lowering(*operands, **attributes)
            except (GraphError, KeyError, TypeError) as error:
                raise GraphError(f"{node['op']}: {error}") from error
            results = [result] if isinstance(result, Value) else result
            if any(node["outputs"][len(results) :]):
                raise GraphError(f"{node['op']}: only the first {len(results)} of its outputs are supported")
            values.update(zip(node["outputs"], results))
        return [values[name] for name in self.graph["outputs"]]

    def _decoded(self, attribute: object, values: Mapping[str, Value]) -> object:
        match attribute:
            case {"nodes": nodes, "inputs": inputs, "outputs": outputs}:
                return Body(Graph(inputs=inputs, outputs=outputs, nodes=nodes), values, self.scope)
            case {"dtype": dtype, "shape": shape, "values": numbers}:
                return P.reshape(P.constant(numbers, dtype), shape)
        return attribute
