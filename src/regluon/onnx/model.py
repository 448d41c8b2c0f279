"""A whole ONNX model: its inputs, the check of their sizes, and its outputs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper

from regluon.ir import Dim, Expr, Graph, Symbols, Value, evaluate
from regluon.onnx.builder import IR_VERSION, OPSET, Root
from regluon.onnx.prepare import prepare
from regluon.onnx.translate import Held, Known, Translation

_TESTS = {
    operator.eq: "Equal",
    operator.lt: "Less",
    operator.le: "LessOrEqual",
    operator.gt: "Greater",
    operator.ge: "GreaterOrEqual",
}
SIZE_CHECK = "the model was not exported for inputs of this size"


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
    graph = prepare(Graph([*inputs.values(), *fixed], [value for _, value in outputs]), fixed)
    dynamic = [(x, name, axis) for name in inputs for axis, x in enumerate(inputs[name].shape) if isinstance(x, Expr)]
    axes = {dim.symbol: (symbol_names[dim.symbol], name, axis) for dim, name, axis in reversed(dynamic)}
    root = Root(inputs, axes)
    output_names = [root.fresh(name) for name, _ in outputs]

    operands: dict[str, Held] = {name: name for name in inputs}
    if dynamic and (conditions := list(_conditions(root, dynamic[0][0].symbols))):
        holds = root.add("Squeeze", functools.reduce(functools.partial(root.add, "And"), conditions))
        operands |= {name: root.require(name, holds, SIZE_CHECK) for name in dict.fromkeys(x[1] for x in dynamic)}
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


def _conditions(root: Root, symbols: Symbols) -> Iterator[str]:
    """A boolean tensor for each guard that some size could fail."""
    smallest = [1] * symbols.count
    for (test, terms), answer in list(symbols.guards.items()):
        dim = symbols.polynomial(terms)
        if _never_shrinks(dim):
            least = evaluate(dim, smallest)
            if least >= 0 and test(least, 0) == test(1, 0) == answer:
                continue
        condition = root.add(_TESTS[test], root.sizes([dim]), root.sizes([0]))
        yield condition if answer else root.add("Not", condition)


def _never_shrinks(dim: Dim) -> bool:
    """Whether a dimension is known not to fall when a symbol rises."""
    for atoms, factor in dim.terms if isinstance(dim, Expr) else ():
        quotients = filter(None, map(dim.symbols.definition, atoms))  # type: ignore[union-attr]
        if atoms and (factor < 0 or not all(isinstance(by, int) and _never_shrinks(top) for top, by in quotients)):
            return False
    return True
