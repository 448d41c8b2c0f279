"""If, Loop and Scan. ONNX's subgraphs read outer values freely, and the engine's take them as operands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mxnet._ops.onnx.registry import lowers
from mxnet._ops.onnx.sizes import dims, is_static, static
from regluon import primitives as P
from regluon.ir import GraphError, Input, Value, placeholder
from regluon.ir.graph import postorder
from regluon.primitives.control import Cond, Loop, Scan, While, row_of
from regluon.primitives.residuals import closed

Body = Callable[..., list[Value]]

MOST_STEPS = (1 << 31) - 1
"""For a loop whose count of steps is data, or is not given."""


def _captured(results: Iterable[Value], own: Iterable[Value]) -> dict[Value, Value]:
    """The outermost values that `results` are computed from, and that owe nothing to the body's `own` inputs."""
    results, inside, varying = list(results), set(own), set[Value]()
    for node in postorder(results):
        if isinstance(node.op, Input) or not varying.isdisjoint(node.inputs):
            varying.add(node)
        if not inside.isdisjoint(node.inputs):
            inside.add(node)
    read = [*results, *(x for node in postorder(results) if node in inside for x in node.inputs)]
    return {x: x for x in read if x in varying and x not in inside}


@lowers("If")
def branch(condition: Value, *, then_branch: Body, else_branch: Body, visible: Iterable[Value]) -> Sequence[Value]:
    if is_static(condition):
        return (then_branch if static(condition).item() else else_branch)()
    results = then_branch(), else_branch()
    outer = {x for x in postorder(visible) if not x.is_tuple}
    read = (x for node in postorder([*results[0], *results[1]], outer) for x in node.inputs)
    operands = list(dict.fromkeys(x for x in (*read, *results[0], *results[1]) if x in outer))
    return Cond(*[closed(operands, outputs) for outputs in results])(P.reshape(condition, ()), *operands)


@lowers("Loop")
def loop(count: Value | None, condition: Value | None, *firsts: Value, body: Body) -> list[Value]:
    step, goes_on = placeholder((), np.int64), placeholder((), bool)
    carries = {placeholder(*first.type): first for first in firsts}
    still, *results = body(step, P.full((), True, bool), *carries)
    following, emitted = results[: len(firsts)], results[len(firsts) :]
    length = min(*dims(count), MOST_STEPS) if count and is_static(count) else MOST_STEPS
    may_stop = condition and not all(is_static(x) and static(x).item() for x in (condition, still))
    if length < MOST_STEPS and not may_stop:
        captured = _captured(results, [step, *carries])
        lasts, stacks = Loop(carries, following, {step: P.iota(length)}, captured, emitted).run(Scan, length)
        return lasts + stacks
    if emitted:
        raise GraphError("a loop that gives a row at each step must take a fixed number of steps")

    def allowed(flag: Value | None, taken: Value) -> Value:
        within = taken < (P.reshape(count, ()) if count else MOST_STEPS)
        return within & P.reshape(flag, ()) if condition and flag else within

    start = P.zeros_like(step)
    carries = {goes_on: allowed(condition, start), step: start} | carries
    following = [allowed(still, step + 1), step + 1, *following]
    return Loop(carries, following, {}, _captured(following, carries), []).run(While, length)[0][2:]


@lowers("Scan")
def sweep(
    *operands: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Value]:
    count, sequences = len(operands) - num_scan_inputs, {}
    for at, given in enumerate(operands[count:]):
        rows = P.moveaxis(given, scan_input_axes[at] if scan_input_axes else 0, 0)
        sequences[row_of(rows)] = rows[::-1] if scan_input_directions and scan_input_directions[at] else rows
    carries = {placeholder(*first.type): first for first in operands[:count]}
    results = body(*carries, *sequences)
    parts = Loop(carries, results[:count], sequences, _captured(results, [*carries, *sequences]), results[count:])
    outputs, stacks = parts.run(Scan, rows.shape[0])
    for at, stack in enumerate(stacks):
        stack = stack[::-1] if scan_output_directions and scan_output_directions[at] else stack
        outputs.append(P.moveaxis(stack, 0, scan_output_axes[at] if scan_output_axes else 0))
    return outputs
