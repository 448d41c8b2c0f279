"""Gradient checkpointing: save only what crosses a few cuts, and let the backward pass compute each stretch again."""

from __future__ import annotations

import itertools

from regluon.ir import Graph, Output, Value, hint
from regluon.ir.graph import postorder
from regluon.primitives.views import View, viewed
from regluon.transforms.saving import save_sparingly

STRETCHES = 12
"""About how many stretches the forward pass is cut into, by what each would otherwise save."""


def _bytes(value: Value) -> int:
    return (
        0
        if value.is_tuple or isinstance(value.op, View) or not value.inputs
        else hint(value.size) * value.dtype.itemsize
    )


def save_checkpoints(forward: Graph, read: list[Value]) -> list[Value]:
    """Statistics, and the results of loops and host steps, are saved anyway. Random draws repeat from their key."""
    usual, order = save_sparingly(forward, read), forward.thrifty_order
    time = {node: at for at, node in enumerate(order)}
    last_use = {viewed(operand): time[node] for node in order for operand in node.inputs}
    changes = [0] * (len(order) + 1)
    for value, last in last_use.items():
        if value in time:
            changes[time[value]] += _bytes(value)
            changes[last] -= _bytes(value)
    crossing = list(itertools.accumulate(changes))

    # Once a stretch is half as large again as its budget, cut it where the fewest bytes cross.
    budget, saved_anyway = sum(map(_bytes, usual)) / STRETCHES, set(usual)
    spent = list(itertools.accumulate(_bytes(node) * (node in saved_anyway) for node in order))
    is_cut, start = [False] * len(order), 0
    for at in range(len(order)):
        if spent[at] - spent[start] > 1.5 * budget:
            candidates = (place for place in range(start + 1, at + 1) if spent[place] - spent[start] >= budget / 2)
            start = min(candidates, key=crossing.__getitem__)
            is_cut[start] = True
    cuts_before = [0, *itertools.accumulate(is_cut)]

    kept = {x for x, last in last_use.items() if x in time and _bytes(x) and cuts_before[last] > cuts_before[time[x]]}
    kept.update(value for value in usual if _bytes(value) < budget / 256)
    kept.update(forward.inputs, forward.outputs, (node for node in order if isinstance(node.op, Output)))
    kept.update(value for value in usual if value not in time)
    again = postorder(usual, kept)
    return [value for value in (*usual, *(operand for node in again for operand in node.inputs)) if value in kept]
