"""Dtype inference, in both directions, with no shapes to go on.

An operator's output dtypes follow from its lowering, so it is lowered on small stand-in shapes that it accepts.
"""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import FLOAT32, REFUSALS, fill_dtypes, output_types
from mxnet.base import MXNetError

if TYPE_CHECKING:
    from mxnet._ops.schema import Operator

Dtypes = list[np.dtype | None]
FLOAT64 = np.dtype("float64")
STAND_IN_SHAPES = ((12, 12), (12, 12, 12, 12), (12, 12, 12), (12,), (12, 12, 12, 12, 12))


def infer_dtypes(graph: SourceGraph, known: Sequence[np.dtype | None], complete: bool = False) -> tuple[Dtypes, Dtypes]:
    """The dtypes of a graph's variables and heads. With `complete`, a variable that nothing decides is float32."""
    dtypes: dict[Entry, np.dtype | None] = defaultdict(lambda: None)
    touching: dict[Entry, list[Node]] = defaultdict(list)
    queue = deque(node for node in graph.nodes if node.op)
    queued = set(queue)
    for node in queue:
        for entry in (*node.inputs, *node.outputs):
            touching[entry].append(node)

    def learn(entry: Entry, dtype: np.dtype | None) -> None:
        if dtype is not None and dtypes[entry] is None:
            dtypes[entry] = dtype
            for node in touching[entry]:
                if node not in queued:
                    queued.add(node)
                    queue.append(node)

    def propagate() -> None:
        while queue:
            node = queue.popleft()
            entries = (*node.inputs, *node.outputs)
            try:
                found = _refine(node.op, tuple(_name(dtypes[entry]) for entry in entries))
            except MXNetError as error:
                raise MXNetError(f"Error in operator {node.name}: {error}") from error.__cause__
            for entry, dtype in zip(entries, found):
                learn(entry, dtype)
            queued.remove(node)

    for variable, dtype in zip(graph.variables, known):
        learn((variable, 0), dtype)
    propagate()
    for variable in graph.variables if complete else ():
        learn((variable, 0), FLOAT32)
        propagate()
    return [dtypes[variable, 0] for variable in graph.variables], [dtypes[head] for head in graph.heads]


def _name(dtype: np.dtype | None) -> str | None:
    # Cache keys hold names, since NumPy considers float64 equal to None.
    return None if dtype is None else dtype.char


@functools.lru_cache(maxsize=2048)
def _refine(op: Operator, names: tuple[str | None, ...]) -> Dtypes:
    """What the known dtypes of an operator's inputs, then outputs, imply for all of them."""
    known = [None if name is None else np.dtype(name) for name in names]
    count = len(op.input_names())
    inputs, outputs = list(op.input_dtypes(known[:count])), known[count:]
    if all(dtype is not None for dtype in inputs):
        return inputs + _output_dtypes(op, fill_dtypes(op, inputs))
    try:
        single, double = (_output_dtypes(op, fill_dtypes(op, inputs, default)) for default in (FLOAT32, FLOAT64))
    except MXNetError:
        return inputs + outputs
    for output, first, second in zip(outputs, single, double):
        if output is not None and first != second:  # This output has the dtype of the inputs that are unknown.
            return [*fill_dtypes(op, inputs, output), *outputs]
    return inputs + [first if first == second else None for first, second in zip(single, double)]


def _output_dtypes(op: Operator, inputs: tuple[np.dtype, ...]) -> Dtypes:
    if rule := getattr(op, "output_dtypes", None):
        return list(rule(inputs))
    shapes = _accepted_shapes(op)
    if shapes is not None:
        return [dtype for _, dtype in output_types(op, shapes, inputs)]
    stated = getattr(op, "dtype", None)
    return [stated if isinstance(stated, np.dtype) else inputs[0] if inputs else FLOAT32] * len(op.output_names())


@functools.lru_cache(maxsize=2048)
def _accepted_shapes(op: Operator) -> tuple[tuple[int, ...], ...] | None:
    names = op.input_names()
    dtypes = fill_dtypes(op, [None] * len(names))
    for data in () if op.data_dependent else STAND_IN_SHAPES:
        try:
            implied = op.parameter_shapes(data)
            shapes = tuple(tuple(implied.get(name, data)) for name in names)
            output_types(op, shapes, dtypes)
        except (MXNetError, *REFUSALS):
            continue
        return shapes
    return None
