"""Dtype inference, in both directions, from the operators' rules. It needs no shapes."""

from __future__ import annotations

import numpy as np

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import fill_dtypes
from mxnet._graph.worklist import Worklist
from mxnet._ops.schema import FLOAT32, Dtypes, Operator


def infer_dtypes(graph: SourceGraph, known: Dtypes, complete: bool = False) -> tuple[Dtypes, Dtypes]:
    """The dtypes of a graph's variables and heads. With `complete`, a variable that nothing decides is float32."""
    dtypes: dict[Entry, np.dtype] = {}
    worklist = Worklist(graph)

    def learn(entry: Entry, dtype: np.dtype | None) -> None:
        if dtype is not None and entry not in dtypes:
            dtypes[entry] = dtype
            worklist.changed(entry)

    def visit(node: Node, op: Operator) -> None:
        inputs = op.input_dtypes([dtypes.get(entry) for entry in node.inputs])
        outputs = op.output_dtypes(inputs)
        for entry, implied in zip(node.outputs, outputs):
            if implied is None and entry in dtypes:  # This output has the dtype of the inputs that are unknown.
                inputs = fill_dtypes(op, inputs, dtypes[entry])
        for entry, dtype in zip((*node.inputs, *node.outputs), (*inputs, *outputs)):
            learn(entry, dtype)

    for variable, dtype in zip(graph.variables, known):
        learn((variable, 0), dtype)
    worklist.drain(visit)
    for variable in graph.variables if complete else ():
        learn((variable, 0), FLOAT32)
        worklist.drain(visit)
    return [dtypes.get((variable, 0)) for variable in graph.variables], [dtypes.get(head) for head in graph.heads]
