"""Dropping what only absent head gradients feed. Feeding it zeros instead would turn an infinity there into NaN."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from regluon.ir import Graph, Output, Value
from regluon.ir.rewrite import subgraphs
from regluon.primitives import zeros_like
from regluon.primitives.control import Cond, Scan
from regluon.primitives.elementwise import multiply_add


def without_absent(graph: Graph, present: Iterable[Value], absent: Iterable[Value]) -> list[Value | None]:
    """The outputs, made without the `absent` inputs. None for one that they feed and no `present` input does."""
    live = _fed_by(graph, present)
    dead = _fed_by(graph, absent) - live
    new: dict[Value, Value] = {}
    for node in graph.nodes:
        if node in dead:
            continue
        if node.op is multiply_add and node.inputs[2] in live and not dead.isdisjoint(node.inputs):
            new[node] = new.get(node.inputs[2], node.inputs[2])
            continue
        op = node.op
        if isinstance(op, Scan | Cond) and not dead.isdisjoint(node.inputs):
            inner = {field: _pruned(node, body, live, dead) for field, body in subgraphs(op).items()}
            op = replace(op, **inner)  # type: ignore[arg-type]
        operands = tuple(zeros_like(x) if x in dead else new.get(x, x) for x in node.inputs)
        new[node] = Value(op, operands, node.type, node.origin)
    return [None if output in dead else new.get(output, output) for output in graph.outputs]


def _pruned(node: Value, body: Graph, live: set[Value], dead: set[Value]) -> Graph:
    present, absent = (_fed_inputs(node, body, sources) for sources in (live, dead))
    outputs = without_absent(body, present, absent - present)
    return Graph(body.inputs, [kept or zeros_like(output) for kept, output in zip(outputs, body.outputs)])


def _fed_by(graph: Graph, sources: Iterable[Value]) -> set[Value]:
    """What depends on `sources`. Of a loop or a branch, only the results that really do."""
    fed = set(sources)
    results: dict[Value, Sequence[bool]] = {}
    for node in graph.nodes:
        if fed.isdisjoint(node.inputs):
            continue
        if isinstance(node.op, Scan | Cond):
            bodies = [(body, _fed_by(body, _fed_inputs(node, body, fed))) for body in subgraphs(node.op).values()]
            carries = node.inputs[: node.op.carries] if isinstance(node.op, Scan) else ()
            results[node] = [
                any(body.outputs[at] in inner for body, inner in bodies) or not fed.isdisjoint(carries[at : at + 1])
                for at in range(len(node.type))
            ]
        if not (isinstance(node.op, Output) and node.inputs[0] in results) or results[node.inputs[0]][node.op.index]:
            fed.add(node)
    return fed


def _fed_inputs(node: Value, body: Graph, sources: set[Value]) -> set[Value]:
    """The body's inputs that depend on `sources`, at the first step or through a carry at a later one."""
    operands = node.inputs[len(node.inputs) - len(body.inputs) :]
    fed = {inner for inner, outer in zip(body.inputs, operands) if outer in sources}
    while isinstance(node.op, Scan):
        reached = _fed_by(body, fed)
        carried = {state for state, update in zip(body.inputs[: node.op.carries], body.outputs) if update in reached}
        if carried <= fed:
            break
        fed |= carried
    return fed
