"""Gradients of the engine's loops and branches against finite differences, and what hoisting leaves in a body."""

import numpy as np
import pytest

from regluon import primitives as P
from regluon.ir import Graph, Symbols, interpret, placeholder, resolve, verify
from regluon.ir.rewrite import subgraphs
from regluon.primitives.autodiff import linearize
from regluon.primitives.control import Cond, Loop, Scan, While, row_of, scan
from regluon.primitives.matmul import MatMul
from regluon.transforms import loops
from regluon.transforms.loops import hoist

STEPS, BATCH, WIDTH = 5, 2, 3


def inputs():
    """A sequence, a first state, two weights and a bias."""
    shapes = (STEPS, BATCH, WIDTH), (BATCH, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH,)
    return [placeholder(shape, "float64") for shape in shapes]


def cell(states, rows, captured):
    w, u, b = captured
    hidden = P.tanh(P.matmul(rows[0], P.transpose(w)) + b + P.matmul(states[0], P.transpose(u)))
    return [hidden], [P.cos(P.matmul(hidden, u * 2))]


def recurrent(xs, h, *weights, reverse=False):
    last, stacks = scan(cell, [h], [xs], weights, reverse)
    return last + stacks


def backwards(*operands):
    return recurrent(*operands, reverse=True)


def last_state_only(*operands):
    return recurrent(*operands)[:1]


def delay_line(xs, h, w, u, b):
    """Gradients reach the sequence only after passing through three carries. A fourth never changes."""

    def step(states, rows, captured):
        return [P.sin(states[1]), states[2] * states[3], rows[0] * captured[0][1], states[3]], [rows[0], captured[0]]

    last, stacks = scan(step, [P.zeros_like(h), P.full_like(h, 1), P.zeros_like(h), h], [xs], [w])
    return [last[0], *stacks]


def nested(xs, h, *weights):
    def step(states, rows, captured):
        last, (stack,) = scan(cell, [states[0] * rows[0]], captured[:1], captured[1:])
        return last, [P.reduce_sum(stack, 0)]

    last, stacks = scan(step, [h], [xs], [xs, *weights])
    return last + stacks


def stopping(steps, reverse=False):
    def build(xs, h, *weights):
        goes_on, count, state, row = placeholder((), bool), placeholder((), int), placeholder(*h.type), row_of(xs)
        captured = {placeholder(*value.type): value for value in weights}
        following, emitted = cell([state], [row], list(captured))
        carries = {goes_on: P.full((), steps > 0, bool), count: P.full((), 1, int), state: h}
        loop = Loop(carries, [count < steps, count + 1, *following], {row: xs}, captured, emitted)
        last, stacks = loop.run(While, STEPS, reverse)
        return last[2:] + stacks

    build.__name__ = f"stopping_after_{steps}{'_reversed' * reverse}"
    return build


def branching(xs, h, w, u, b):
    def step(states, rows, captured):
        formals = [placeholder(*value.type) for value in (*states, *rows, *captured)]
        state, row, w, u = formals
        then, otherwise = Graph(formals, [P.tanh(P.matmul(state, w)) * row]), Graph(formals, [P.sin(P.matmul(row, u))])
        (hidden,) = Cond(then, otherwise)(rows[0][0, 0] > 0, *states, *rows, *captured)
        return [hidden], [hidden]

    last, stacks = scan(step, [h], [xs], [w, u])
    return last + stacks


def convolutional(xs, h, w, u, b):
    def step(states, rows, captured):
        fresh, past = (
            P.conv(x[None], weight[None], (1,), [(0, 0)], (1,))[0] for x, weight in zip(rows + states, captured)
        )
        return [P.tanh(fresh + past)], []

    return scan(step, [h], [xs], [w, u])[0]


def embedding(xs, h, w, u, b):
    def step(states, rows, captured):
        words = P.take(captured[0], P.argmax(rows[0], 1))
        return [P.tanh(P.matmul(words, captured[1]) + P.take(states[0], P.argmax(rows[0], 0), 1))], []

    return scan(step, [h], [xs], [w, u])[0]


PROGRAMS = [
    *(recurrent, backwards, last_state_only, delay_line, nested, branching, convolutional, embedding),
    *(stopping(0), stopping(3), stopping(9), stopping(2, reverse=True)),
]


def loss_of(graph):
    return Graph(graph.inputs, [sum(P.reduce_sum(P.sin(output + 1)) for output in graph.outputs)])


def gradient_of(loss):
    outputs, pull_back = linearize(loss, loss.inputs, [True] * len(loss.inputs))
    gradients = pull_back([P.full_like(outputs[0], 1)])
    return Graph(loss.inputs, [gradient or P.zeros_like(x) for gradient, x in zip(gradients, loss.inputs)])


def traced(program):
    formals = inputs()
    return Graph(formals, program(*formals))


def samples(graph, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=value.shape) * 0.7 for value in graph.inputs]


def loops_in(graph):
    return [node for node in graph.nodes if isinstance(node.op, Scan)]


def products_in(graph):
    return sum(isinstance(node.op, MatMul) + sum(map(products_in, subgraphs(node.op).values())) for node in graph.nodes)


def assert_hoisting_is_harmless(graph):
    hoisted = hoist(graph)
    verify(hoisted)
    for found, expected in zip(interpret(hoisted, samples(graph)), interpret(graph, samples(graph)), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("program", PROGRAMS)
def test_first_and_second_gradients_match_differences(program):
    graph = traced(program)
    for _ in range(2):
        loss = loss_of(graph)
        graph = gradient_of(loss)
        verify(graph)
        point, direction = samples(loss), samples(loss, 1)
        ahead, behind = (interpret(loss, [x + h * d for x, d in zip(point, direction)])[0] for h in (1e-6, -1e-6))
        slope = sum((gradient * d).sum() for gradient, d in zip(interpret(graph, point), direction))
        assert slope == pytest.approx((ahead - behind) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("limit", [loops.MAX_STACK_BYTES, 0])
@pytest.mark.parametrize("program", PROGRAMS)
def test_hoisting_keeps_every_result(program, limit, monkeypatch):
    monkeypatch.setattr(loops, "MAX_STACK_BYTES", limit)
    forward = traced(program)
    first = gradient_of(loss_of(forward))
    for graph in (forward, first, gradient_of(loss_of(first))):
        assert_hoisting_is_harmless(graph)


def random_loop(rng):
    """A loop whose body combines square matrices at random, with carries that may be totals, constant or unused."""
    operations = [
        lambda a, b: P.tanh(P.matmul(a, b)),
        P.matmul,
        P.add,
        lambda a, b: P.sin(a) * b,
        lambda a, b: P.transpose(a),
        lambda a, b: P.broadcast_to(P.reduce_sum(a, 0, True), a.shape),
        lambda a, b: P.concat([a[:1], b[1:]], 0),
        lambda a, b: P.reshape(P.cumsum(P.reshape(a, (4,)), 0), a.shape),
    ]

    def step(states, rows, captured):
        pool = [*states[1:], *rows, *captured]

        def pick():
            return pool[rng.integers(len(pool))]

        for _ in range(8):
            pool.append(operations[rng.integers(len(operations))](pick(), pick()))
        return [states[0] + P.matmul(pick(), pick()), P.tanh(pool[-1]), pick()], [pick(), pick()]

    formals = [placeholder((3, 2, 2) if i in (3, 4) else (2, 2), "float64") for i in range(7)]
    last, stacks = scan(step, formals[:3], formals[3:5], formals[5:], reverse=rng.random() < 0.5)
    return Graph(formals, [last[0], *(x for x in last[1:] + stacks if rng.random() < 0.6)])


@pytest.mark.parametrize("seed", range(60))
def test_hoisting_keeps_the_results_of_random_loops(seed):
    forward = random_loop(np.random.default_rng(seed))
    assert_hoisting_is_harmless(Graph(forward.inputs, forward.outputs + gradient_of(loss_of(forward)).outputs))


def test_an_embedding_is_looked_up_and_differentiated_outside_the_loop():
    found = loops_in(hoist(gradient_of(loss_of(traced(embedding)))))
    assert [(products_in(node.op.body), node.op.carries) for node in found] == [(0, 1), (0, 1)]


def test_each_body_is_left_with_the_recurrent_product_and_one_carry():
    found = loops_in(hoist(gradient_of(loss_of(traced(recurrent)))))
    assert [(products_in(node.op.body), node.op.carries) for node in found] == [(1, 1), (1, 1)]


def test_weights_and_rows_are_not_stacked_as_residuals():
    forward = loops_in(gradient_of(loss_of(traced(recurrent))))[0]
    body = forward.op.body
    assert {value.shape for value in body.outputs} == {(BATCH, WIDTH)}
    assert body.inputs[1] not in body.outputs


@pytest.mark.parametrize("program", [recurrent, nested, embedding])
def test_one_hoisted_gradient_serves_every_length_and_batch(program):
    symbols = Symbols([STEPS, BATCH])
    formals = [
        placeholder((symbols[0], symbols[1], WIDTH), float),
        placeholder((symbols[1], WIDTH), float),
        *inputs()[2:],
    ]
    graph = gradient_of(loss_of(Graph(formals, program(*formals))))
    hoisted = hoist(graph)
    sizes = symbols.bind([7, 4])
    assert sizes is not None
    graph, hoisted = resolve((graph, hoisted), sizes)
    for found, expected in zip(interpret(hoisted, samples(graph)), interpret(graph, samples(graph)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_an_unused_result_leaves_no_trace():
    (loop,) = loops_in(hoist(traced(last_state_only)))
    assert len(loop.type) == 1


def test_an_output_without_a_head_cannot_spoil_the_gradient():
    x = placeholder((2, 1), "float64")
    _, (doubled, _) = scan(lambda _, rows, __: ([], [rows[0] * 2, P.log(rows[0])]), [], [x])
    (gradient,) = interpret(gradient_of(Graph([x], [P.reduce_sum(doubled)])), [np.zeros((2, 1))])
    assert gradient.tolist() == [[2], [2]]


def test_a_stateful_step_runs_once_in_each_iteration():
    calls = []

    def step(states, rows, captured):
        noise = P.host("count", lambda w: calls.append(0) or w + len(calls), captured, captured[0].type, stateful=True)
        return [states[0] * noise], []

    xs, h = inputs()[:2]
    graph = hoist(gradient_of(Graph([xs, h], [P.reduce_sum(scan(step, [h], [xs], [P.zeros_like(h)])[0][0])])))
    assert (interpret(graph, samples(graph))[1] == 120).all() and len(calls) == STEPS


def test_a_check_does_not_leave_a_loop_that_may_not_run():
    x, goes_on, state, captured = (
        placeholder((), float),
        placeholder((), bool),
        placeholder((), float),
        placeholder((), float),
    )
    loop = Loop(
        {goes_on: x > 0, state: x}, [goes_on, P.check(captured, captured > 0, "negative")], {}, {captured: x}, []
    )
    assert interpret(hoist(Graph([x], loop.run(While, 3)[0][1:])), [np.array(-1.0)]) == [-1]
