"""From a source graph and its weights to an ONNX model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mxnet._graph.layers import RANDOM_KEY, Layers, for_prediction, host_steps
from mxnet._graph.node import SourceGraph
from mxnet.base import MXNetError, require
from mxnet.onnx.detection import with_stand_ins
from regluon.ir import Graph, GraphError, Symbols, Value, placeholder
from regluon.ir.graph import postorder
from regluon.primitives.host import Host

if TYPE_CHECKING:
    import onnx


class InputSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    axis_names: Mapping[int, str] = {}
    """The axes whose sizes may differ from `shape`. Those of one name have one size."""


class FixedSizeError(MXNetError):
    """The model does not let an axis be dynamic."""


def convert(
    graph: SourceGraph,
    weights: Mapping[str, np.ndarray],
    inputs: Mapping[str, InputSpec],
    other_sizes: Mapping[str, int] | None = None,
) -> onnx.ModelProto:
    """The model for prediction. Every variable but an output layer's label is among the weights or the inputs.

    Raises FixedSizeError if a dynamic axis can have only one size, or if the axes cannot have their `other_sizes`.
    """
    require("onnx", extra="onnx")
    from mxnet.onnx.qdq import in_qdq_form
    from regluon.onnx import export

    graph = in_qdq_form(for_prediction(graph))
    _refuse(obstacles(graph, None))
    symbols, names, values = _placeholders(inputs)
    constants = {name: (placeholder(x.shape, x.dtype), x) for name, x in weights.items() if name not in inputs}
    given = values | {name: value for name, (value, _) in constants.items()}
    if names:  # A fault at the sizes given is the model's own, so let that one be reported.
        _lowered(graph, given | {name: placeholder(spec.shape, spec.dtype) for name, spec in inputs.items()})
    try:
        layers = _lowered(graph, given)
    except MXNetError as error:
        if names:
            raise FixedSizeError(f"the model does not let {', '.join(names)} vary: {error}") from error
        raise
    _refuse(obstacles(graph, layers))
    try:
        outputs = with_stand_ins(Graph(given.values(), layers.outputs)).outputs
        labelled = [
            (node.output_name(index).removesuffix("_output"), x) for (node, index), x in zip(graph.heads, outputs)
        ]
        model = export(values, constants, labelled, names)
    except GraphError as error:
        raise MXNetError(f"cannot export to ONNX: {error}") from error
    if pinned := [f"{names[at]} at {symbols.hints[at]}" for at in sorted(symbols.pinned())]:
        raise FixedSizeError(f"the model fixes {', '.join(pinned)}, so that cannot be dynamic")
    own_sizes = {name: spec.shape[axis] for spec in inputs.values() for axis, name in spec.axis_names.items()}
    for sizes in filter(None, (own_sizes, other_sizes)):
        if symbols.bind(sizes[name] for name in names) is None:
            raise FixedSizeError(f"the model is built differently at sizes {sizes} than at others")
    return model


def obstacles(graph: SourceGraph, layers: Layers | None) -> list[str]:
    """Each node that has no form in ONNX, and why. Without `layers`, only those that prevent lowering are found."""
    if layers is None:
        shapeless = (node for node in graph.nodes if node.op and node.op.data_dependent)
        return [f"{x.name} ({x.op.name}): its shape depends on the data" for x in shapeless if x.op]
    inputs = [value for value in postorder(layers.outputs) if not value.inputs]
    needed = {id(step) for step in host_steps(with_stand_ins(Graph(inputs, layers.outputs)).outputs)}
    found = [f"{node.name}: the model overwrites it" for node in layers.overwritten]
    for node, outputs, primitives in layers:
        operands = {x for value in primitives for x in value.inputs}.difference(primitives)
        steps = [step for step in host_steps(outputs, operands) if id(step) in needed] if needed and primitives else []
        if steps and node.op:
            why = "it runs in Python" if any(isinstance(x, Host) for x in steps) else "ONNX has no such operator"
            why = "it draws random numbers" if any(x.name == RANDOM_KEY for x in steps) else why
            found.append(f"{node.name} ({node.op.name}): {why}")
    return found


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


def _lowered(graph: SourceGraph, values: Mapping[str, Value]) -> Layers:
    return Layers(graph, [values[variable.name] for variable in graph.variables])
