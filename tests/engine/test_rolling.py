"""Unrolled recurrences become loops where that is safe, and give what the source graph does either way."""

import random

import numpy as np
import pytest

from engine.differential import cached, check, draw, listed, reference
from regluon import primitives as P
from regluon.ir import Graph, placeholder
from regluon.primitives.control import Scan
from regluon.runtime import Tensor
from regluon.runtime.inspection import view_plan
from regluon.transforms.rolling import roll
from regluon.transforms.simplify import simplify

STEPS = 12


def rows_of(series):
    return [row[0] for row in P.split(series, [1] * STEPS, 0)]


def run_cell(rows, state, w, u):
    memory, states = state * 2, []
    for row in rows:
        gate, candidate = P.split(P.matmul(row, u) + P.matmul(state, w), [4, 4], 1)
        memory = memory * P.sigmoid(gate) + P.tanh(candidate)
        states.append(state := P.tanh(memory))
    return states


def plain(series, state, w, u):
    states = run_cell(rows_of(series), state, w, u)
    return P.stack(states, 1), states[-1]


def two_layers(series, state, w, u):
    return P.stack(run_cell(run_cell(rows_of(series), state, w, u), -state, w * 2, u * 2), 0)


def both_ways(series, state, w, u):
    forward, backward = run_cell(rows_of(series), state, w, u), run_cell(rows_of(series)[::-1], state, -w, u)
    return P.stack([a * b for a, b in zip(forward, backward[::-1])], 0)


def running_cost(series, state, w, u):
    states = run_cell([series[t] * (t + 1.0) for t in range(STEPS)], state, w, u)
    return sum(P.reduce_sum(x * x * 0.9**t, 1) for t, x in enumerate(states))


def skipping(series, state, w, u):
    states = [state, state]
    for row in rows_of(series):
        states.append(P.tanh(P.matmul(states[-1], w)[:, :4] + row) + states[-2])
    return states[-1]


def an_output_at_each_step(series, state, w, u):
    return run_cell(rows_of(series), state, w, u)


def ignore_head(grad, out, x):
    return [x]


def prescribed(series, state, w, u):
    return P.stack([P.custom_vjp(x, [x], ignore_head) for x in run_cell(rows_of(series), state, w, u)], 0)


def a_weight_for_each_step(series, state, w, u):
    for t in range(STEPS):
        state = P.tanh(P.matmul(P.matmul(state, w), P.transpose(u) / (t + 1)))
    return state


def arrays(batch):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape) / 2 for shape in [(STEPS, batch, 4), (batch, 4), (4, 8), (4, 8)]]


def loop_count(function):
    inputs = [placeholder(x.shape, x.dtype) for x in arrays(3)]
    outputs = listed(function(*inputs))
    return sum(isinstance(node.op, Scan) for node in roll(Graph(inputs, outputs), len(outputs)).nodes)


@pytest.mark.parametrize(
    ("function", "loops"),
    [
        (plain, 1),
        (two_layers, 1),
        (both_ways, 2),
        (running_cost, 1),
        (skipping, 0),
        (an_output_at_each_step, 0),
        (prescribed, 0),
        (a_weight_for_each_step, 0),
    ],
)
def test_recurrences(function, loops):
    assert loop_count(function) == loops
    graph = cached(function)
    for batch in (3, 5, 2) if function is plain else (3,):
        check(function, *arrays(batch), graph=graph, parameters=2, tolerance=1e-9)


def test_steps_after_the_only_head_do_not_touch_the_gradient():
    inputs = arrays(3)
    inputs[0][8] = np.nan
    outputs, frame = cached(an_output_at_each_step).record(list(map(Tensor, inputs)), (), True, (True,) * 4)
    heads = [np.ones((3, 4)) if at == 5 else None for at in range(len(outputs))]
    assert np.isfinite(frame.backward(heads, [None] * 4, [False] * 4)[2]).all()


def random_recurrence(seed):
    """The same random step throughout, but for one step that may be odd."""

    def function(series, state, w, u):
        states, kept, odd = [state, P.sin(state)], [], random.Random(seed).randrange(3 * STEPS)
        for t, row in enumerate(rows_of(series)):
            rng = random.Random(seed + (t == odd))
            pool = [row, state, *states, P.matmul(states[0], w)[:, 2:6], P.full_like(row, t / 9)]
            fresh = pool[-2]
            for _ in range(rng.randint(2, 6)):
                a, b = rng.choice(pool), rng.choice(pool)
                pool.append(
                    rng.choice([P.tanh(a + b), P.tanh(a) * P.cos(b), P.softmax(a - b, 1), P.matmul(a, u)[:, ::2]])
                )
            states = [P.tanh(fresh + pool[-1]), rng.choice(pool)]
            kept.append(rng.choice(pool))
        return P.concat(kept, 1), *states

    return function


def test_random_recurrences_keep_their_values_and_gradients():
    inputs, functions = arrays(3), list(map(random_recurrence, range(40)))
    assert sum(map(loop_count, functions)) >= 25
    for function in functions:

        def rolled(*xs, function=function):
            return roll(Graph(xs, function(*xs)), 3).outputs

        for heads in None, [draw(*x.shape, dtype=np.float64) for x in reference(function, inputs)]:
            for got, want in zip(reference(rolled, inputs, heads), reference(function, inputs, heads), strict=True):
                assert got is want is None or np.allclose(got, want, 1e-9, 1e-12)


@pytest.mark.parametrize("source_axis", [0, 1, 2])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("order", "pieces"), [(range(9), 0), (range(12, 0, -2), 0), ([3, *range(7), 9, 9], 4)])
def test_rows_that_are_concatenated_become_one_slice(source_axis, axis, order, pieces):
    def function(x):
        return P.concat([P.reshape(P.slice_axis(x, source_axis, at, at + 1), (13, 13)) for at in order], axis)

    x = placeholder((13, 13, 13), "f4")
    nodes = simplify(Graph([x], [function(x)])).nodes
    assert sum(len(node.inputs) for node in nodes if node.op.name == "concat") == pieces
    check(function, draw(13, 13, 13), gradients=False)


@pytest.mark.parametrize(("disabled", "has_loop"), [("", True), ("roll", False)])
def test_rolling_can_be_turned_off(monkeypatch, disabled, has_loop):
    monkeypatch.setenv("REGLUON_DISABLE", disabled)
    graph = cached(plain)
    check(plain, *arrays(3), graph=graph, gradients=False, tolerance=1e-9)
    assert any(step.depth for step in view_plan(graph, list(map(Tensor, arrays(3))), ()).steps) == has_loop
