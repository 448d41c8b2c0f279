"""From a source graph and its weights to an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mxnet._graph.dtypes import infer_dtypes
from mxnet._graph.layers import RANDOM_KEY, Layers, host_steps
from mxnet._graph.node import SourceGraph
from mxnet._graph.program import inline_subgraphs
from mxnet._graph.shapes import ShapeInference, is_whole
from mxnet.base import MXNetError, require
from mxnet.onnx.detection import without_searches
from regluon import primitives as P
from regluon.ir import Graph, GraphError, Symbols, Value, placeholder
from regluon.ir.graph import postorder

if TYPE_CHECKING:
    import onnx


class InputSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    axis_names: Mapping[int, str] = {}
    """The axes whose sizes may differ from `shape`. Those of one name have one size."""


class FixedSizeError(MXNetError):
    """The model does not let an axis be dynamic."""


def convert(graph: SourceGraph, weights: Mapping[str, np.ndarray], inputs: Mapping[str, InputSpec]) -> onnx.ModelProto:
    """The model for prediction. Variables that are neither weights nor inputs must be labels that it does not read."""
    require("onnx", extra="onnx")
    from regluon.onnx import export

    graph = inline_subgraphs(graph)
    _refuse(obstacles(graph, None))
    symbols, names, values = _placeholders(inputs)
    constants = {name: (placeholder(x.shape, x.dtype), x) for name, x in weights.items() if name not in inputs}
    given = values | {name: value for name, (value, _) in constants.items()}
    try:
        layers = Layers(graph, _with_labels(graph, given))
    except MXNetError as error:
        if names and _lowers(graph, given, inputs):
            raise FixedSizeError(f"the model does not let {', '.join(names)} vary: {error}") from error
        raise
    _refuse(obstacles(graph, layers))
    try:
        outputs = without_searches(Graph(given.values(), layers.outputs)).outputs
        labelled = [
            (node.output_name(index).removesuffix("_output"), x) for (node, index), x in zip(graph.heads, outputs)
        ]
        model = export(values, constants, labelled, names)
    except GraphError as error:
        raise MXNetError(f"cannot export to ONNX: {error}") from error
    if pinned := [f"{names[at]} at {symbols.hints[at]}" for at in sorted(symbols.pinned())]:
        raise FixedSizeError(f"the model fixes {', '.join(pinned)}, so that cannot be dynamic")
    return model


def obstacles(graph: SourceGraph, layers: Layers | None) -> list[str]:
    """Each node that has no form in ONNX, and why. Without `layers`, only those that prevent lowering are found."""
    if layers is None:
        shapeless = (node for node in graph.nodes if node.op and node.op.data_dependent)
        return [f"{x.name} ({x.op.name}): its shape depends on the data" for x in shapeless if x.op]
    inputs = [value for value in postorder(layers.outputs) if not value.inputs]
    needed = {id(step) for step in host_steps(without_searches(Graph(inputs, layers.outputs)).outputs)}
    found = [f"{node.name}: the model overwrites it" for node in layers.overwritten]
    for node, outputs, primitives in layers:
        operands = {x for value in primitives for x in value.inputs}.difference(primitives)
        steps = [step for step in host_steps(outputs, operands) if id(step) in needed] if needed and primitives else []
        if steps and node.op:
            why = "it draws random numbers" if any(x.label == RANDOM_KEY for x in steps) else "it runs in Python"
            found.append(f"{node.name} ({node.op.name}): {why}")
            needed -= set(map(id, steps))
    missing = (step.label for step in host_steps(layers.outputs) if id(step) in needed)
    return found + [f"{name}: the model reads it, but it is neither an input nor a parameter" for name in missing]


def _refuse(found: Sequence[str]) -> None:
    if found:
        raise MXNetError(f"cannot export to ONNX: {'; '.join(found)}")


def _placeholders(inputs: Mapping[str, InputSpec]) -> tuple[Symbols, list[str], dict[str, Value]]:
    """The symbols, their names, and a value for each input."""
    hints: dict[str, int] = {}
    for spec in inputs.values():
        for axis, name in spec.axis_names.items():
            if hints.setdefault(name, spec.shape[axis]) != spec.shape[axis]:
                raise MXNetError(f"the axes named {name!r} have both size {hints[name]} and size {spec.shape[axis]}")
    # At size 1, an axis could not be told from one that is broadcast.
    symbols, names = Symbols(max(size, 2) for size in hints.values()), list(hints)
    values = {}
    for key, (shape, dtype, axes) in inputs.items():
        values[key] = placeholder(
            [symbols[names.index(axes[i])] if i in axes else n for i, n in enumerate(shape)], dtype
        )
    return symbols, names, values


def _with_labels(graph: SourceGraph, given: Mapping[str, Value]) -> list[Value]:
    """A value for each variable. A host step stands for a missing one, and so is noticed if the outputs need it."""
    known: list[Any] = [given.get(variable.name) for variable in graph.variables]
    if all(known):
        return known
    dtypes = infer_dtypes(graph, [value and value.dtype for value in known], complete=True)[0]
    shapes = ShapeInference(graph, [value and value.shape for value in known], (), dtypes).shapes
    for at, variable in enumerate(graph.variables):
        if known[at] is None:
            if not is_whole(shapes[variable, 0]):
                raise MXNetError(f"{variable.name!r} is neither an input nor a parameter, and its shape is unknown")
            known[at] = P.host(variable.name, NotImplementedError, [], (shapes[variable, 0], dtypes[at]), stateful=True)
    return known


def _lowers(graph: SourceGraph, given: Mapping[str, Value], inputs: Mapping[str, InputSpec]) -> bool:
    """Whether the graph takes the inputs at exactly the sizes given."""
    fixed = {name: placeholder(spec.shape, spec.dtype) for name, spec in inputs.items()}
    try:
        Layers(graph, _with_labels(graph, {**given, **fixed}))
    except MXNetError:
        return False
    return True
