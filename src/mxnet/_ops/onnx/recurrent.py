"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._ops.onnx.registry import lowers
from regluon import primitives as P
from regluon.ir import GraphError, Value
from regluon.primitives.control import scan

Activation = Callable[[Value], Value]
Cell = Callable[[Value, list[Value], list[Value], Sequence[Activation]], list[Value]]
"""(the projected input, states, [recurrent weights, recurrent bias, others], activations) -> the next states."""

_ACTIVATIONS: dict[str, Activation] = {"Relu": P.relu, "Sigmoid": P.sigmoid, "Tanh": P.tanh}


def _run(
    cell: Cell,
    usual: list[str],
    tensors: Sequence[Value | None],
    state_count: int,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
) -> list[Value]:
    """`tensors` are the data, the two weights, the biases, the lengths, the first states, and the cell's own."""
    x, weights, recurrent, biases, lengths, *rest = list(tensors) + [None] * (5 + state_count - len(tensors))
    assert x and weights and recurrent
    if unknown := set(activations) - _ACTIVATIONS.keys():
        raise GraphError(f"the activation {unknown.pop()} is not supported")
    sides, gates, width = recurrent.shape
    x = P.moveaxis(x, layout, 0)
    biases = P.reshape(biases or P.full((sides, 2 * gates), 0, x.dtype), (sides, 2, gates))
    zeros = P.full((sides, x.shape[1], width), 0, x.dtype)
    firsts = [P.moveaxis(state, layout, 0) if state else zeros for state in rest[:state_count]]
    live = [(P.iota(x.shape[0])[:, None] < P.cast(lengths, np.int64))[..., None]] if lengths else []
    results = []
    for side in range(sides):
        functions = [_ACTIVATIONS[name] for name in activations[side * len(usual) :][: len(usual)] or usual]

        def step(
            states: list[Value], rows: list[Value], own: list[Value], functions: list[Activation] = functions
        ) -> tuple[list[Value], list[Value]]:
            following = cell(rows[0], states, own, functions)
            if not live:
                return following, following[:1]
            return [P.where(rows[1], *pair) for pair in zip(following, states)], [P.where(rows[1], following[0], 0)]

        projected = P.matmul(x, P.transpose(weights[side])) + biases[side, 0]
        own = [P.transpose(recurrent[side]), biases[side, 1], *(other[side] for other in rest[state_count:] if other)]
        backward = direction == "reverse" or side == 1
        lasts, rows = scan(step, [first[side] for first in firsts], [projected, *live], own, backward)
        results.append([*rows, *lasts])
    outputs, *states = zip(*results)
    return [P.moveaxis(P.stack(outputs, 1), 2, 2 - 2 * layout), *(P.stack(state, layout) for state in states)]


@lowers("RNN")
def plain(*tensors: Value | None, **options: Any) -> list[Value]:
    def cell(given: Value, states: list[Value], own: list[Value], functions: Sequence[Activation]) -> list[Value]:
        return [functions[0](given + P.matmul(states[0], own[0]) + own[1])]

    return _run(cell, ["Tanh"], tensors, 1, **options)


@lowers("GRU")
def gated(*tensors: Value | None, linear_before_reset: int = 0, **options: Any) -> list[Value]:
    def cell(given: Value, states: list[Value], own: list[Value], functions: Sequence[Activation]) -> list[Value]:
        (state,), (weights, bias), (gate, squash), cut = states, own, functions, 2 * states[0].shape[1]
        gates = gate(given[:, :cut] + P.matmul(state, weights[:, :cut]) + bias[:cut])
        update, reset = P.split(gates, [cut // 2] * 2, 1)
        recalled = P.matmul(state if linear_before_reset else state * reset, weights[:, cut:]) + bias[cut:]
        candidate = squash(given[:, cut:] + (recalled * reset if linear_before_reset else recalled))
        return [candidate + update * (state - candidate)]

    return _run(cell, ["Sigmoid", "Tanh"], tensors, 1, **options)


@lowers("LSTM")
def long_short_term(*tensors: Value | None, input_forget: int = 0, **options: Any) -> list[Value]:
    def cell(given: Value, states: list[Value], own: list[Value], functions: Sequence[Activation]) -> list[Value]:
        (state, memory), (weights, bias, *peepholes), (gate, squash, emit) = states, own, functions
        width = state.shape[1]
        entry, exit_, forget, candidate = P.split(given + P.matmul(state, weights) + bias, [width] * 4, 1)

        def opened(signal: Value, at: int, seen: Value) -> Value:
            return gate(signal + peepholes[0][at * width : (at + 1) * width] * seen if peepholes else signal)

        admitted = opened(entry, 0, memory)
        memory = memory * (1 - admitted if input_forget else opened(forget, 2, memory)) + admitted * squash(candidate)
        return [opened(exit_, 1, memory) * emit(memory), memory]

    return _run(cell, ["Sigmoid", "Tanh", "Tanh"], tensors, 2, **options)
