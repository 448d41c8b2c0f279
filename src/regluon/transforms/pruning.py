"""Dropping the results, carries and operands of loops and branches that nothing needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from regluon.ir import Graph, Output, Primitive, Value, transform
from regluon.primitives import full
from regluon.primitives.control import Cond, Scan, While


class _Narrowed(NamedTuple):
    """A primitive with fewer operands and results, and the positions that these had."""

    op: Primitive
    operands: list[int]
    results: list[int]


def prune(graph: Graph) -> Graph:
    """Works from the outputs up, so that what one loop stops reading, the loop before it stops writing."""
    if not any(isinstance(node.op, Scan | Cond) for node in graph.nodes):
        return graph
    live, read = set(graph.outputs), defaultdict[Value, set[int]](set)
    narrowed: dict[Value, _Narrowed] = {}
    for node in reversed(graph.nodes):
        if node not in live:
            continue
        if isinstance(node.op, Scan | Cond):
            op, results = node.op, read[node]
            narrowed[node] = _narrow_loop(op, results) if isinstance(op, Scan) else _narrow_branches(op, results)
            live.update(node.inputs[i] for i in narrowed[node].operands)
        else:
            live.update(node.inputs)
            if isinstance(node.op, Output):
                read[node.inputs[0]].add(node.op.index)

    def rebuild(node: Value, operands: tuple[Value, ...]) -> list[Value] | None:
        if node not in narrowed:
            return None
        op, kept_operands, kept_results = narrowed[node]
        results = dict(zip(kept_results, op(*(operands[i] for i in kept_operands))))
        # Only dead nodes read the stand-ins.
        return [results.get(i) or full(shape, 0, dtype) for i, (shape, dtype) in enumerate(node.type)]

    return transform(graph, rebuild)


def _computing(graph: Graph, results: Sequence[int]) -> tuple[Graph, set[int]]:
    """The part of a graph that gives some of its outputs, and the positions of the inputs that this part reads."""
    part = prune(Graph(graph.inputs, [graph.outputs[i] for i in results]))
    outputs = set(part.outputs)
    return part, {i for i, value in enumerate(part.inputs) if part.users[value] or value in outputs}


def _taking(graph: Graph, inputs: Sequence[int]) -> Graph:
    return Graph([graph.inputs[i] for i in inputs], graph.outputs)


def _narrow_loop(op: Scan, read: set[int]) -> _Narrowed:
    results = read | {0} if isinstance(op, While) else set(read)
    while True:  # A carry that the kept results read is needed too, and so is whatever computes it.
        body, used = _computing(op.body, sorted(results))
        fed_back = {i for i in used if i < op.carries}
        if fed_back <= results:
            break
        results |= fed_back
    carries = {i for i in results if i < op.carries}
    operands = sorted(used | carries)
    sequences = sum(op.carries <= i < op.carries + op.sequences for i in operands)
    smaller = replace(op, body=_taking(body, operands), carries=len(carries), sequences=sequences)
    return _Narrowed(smaller, operands, sorted(results))


def _narrow_branches(op: Cond, read: set[int]) -> _Narrowed:
    results = sorted(read)
    (then, first), (otherwise, second) = (_computing(branch, results) for branch in (op.then, op.otherwise))
    used = sorted(first | second)
    return _Narrowed(Cond(_taking(then, used), _taking(otherwise, used)), [0, *(i + 1 for i in used)], results)
