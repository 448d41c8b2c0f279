"""A whole ONNX model: its inputs, the check of their sizes, and its outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from regluon.dtypes import is_bfloat16
from regluon.ir import Expr, Graph, GraphError, Value
from regluon.ir.rewrite import has_dtype
from regluon.onnx.builder import IR_VERSION, OPSET, Root
from regluon.onnx.guards import sizes_are_admitted
from regluon.onnx.prepare import prepare
from regluon.onnx.translate import Held, Known, Translation

_SIZE_CHECK = "the model was not exported for inputs of this size"


def export(
    inputs: Mapping[str, Value],
    weights: Mapping[str, tuple[Value, np.ndarray]],
    outputs: Sequence[tuple[str, Value]],
    symbol_names: Sequence[str] = (),
) -> onnx.ModelProto:
    """The model that computes `outputs` from `inputs`, with the values of `weights` built in.

    A dimension of an input may be a symbol, which becomes a dynamic axis under its entry of `symbol_names`. The model
    refuses sizes at which the graph would have been built differently.
    """
    fixed = [value for value, _ in weights.values()]
    graph = Graph([*inputs.values(), *fixed], [value for _, value in outputs])
    if has_dtype(graph, is_bfloat16):
        raise GraphError("ONNX runtimes compute little in bfloat16, so export the float32 or float16 model")
    graph = prepare(graph, fixed)
    dynamic = [(x, name, axis) for name in inputs for axis, x in enumerate(inputs[name].shape) if isinstance(x, Expr)]
    axes = {dim.symbol: (symbol_names[dim.symbol], name, axis) for dim, name, axis in reversed(dynamic)}
    root = Root(inputs, axes)
    output_names = [root.fresh(name) for name, _ in outputs]

    operands: dict[str, Held] = {name: name for name in inputs}
    if dynamic and (admitted := sizes_are_admitted(root, dynamic[0][0].symbols)):
        operands |= {name: root.require(name, admitted, _SIZE_CHECK) for name in dict.fromkeys(x[1] for x in dynamic)}
    known = [Known(array, name) for name, (_, array) in weights.items()]
    for name, result in zip(output_names, Translation(root, graph, [*operands.values(), *known]).results):
        root.nodes.append(helper.make_node("Identity", [result], [name], name))

    types = [(name, value.type) for name, value in zip(output_names, graph.outputs)]
    model = helper.make_model(
        root.graph("main", {name: value.type for name, value in inputs.items()}, types),
        producer_name="regluon",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    model.graph.initializer.extend(root.initializers)
    return model
