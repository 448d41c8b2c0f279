"""Loops: each thread takes a part of the batch, and a gradient keeps only the steps that ran."""

from dataclasses import replace

import numpy as np
import pytest

from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.backend import tracing
from regluon.cpu import CPU, lowering
from regluon.cpu.chaining import chain_steps
from regluon.ir import Graph, placeholder
from regluon.plan.checker import PlanError, check_plan
from regluon.plan.memory import lay_out, lifetimes
from regluon.plan.schedule import schedule
from regluon.plan.steps import Chain
from regluon.primitives.control import Loop, While, scan
from regluon.runtime import Tensor

WIDTH = 40


def recurrent(mix, reverse=False):
    def cell(states, rows, captured):
        (hidden, memory), (w, start) = states, captured
        gates = P.matmul(mix(hidden), w) * 0.1
        memory = memory * P.sigmoid(gates[:, :WIDTH]) + P.tanh(gates[:, WIDTH:] + rows[0] + start)
        return [P.tanh(memory), memory], [memory]

    def network(xs, start, w):
        last, stacks = scan(cell, [start, start * 2], [xs], [w, start], reverse)
        return *last, *stacks

    return network


def operands(length, batch):
    return draw(length, batch, WIDTH), draw(batch, WIDTH), draw(WIDTH, 2 * WIDTH)


def planned(function, arrays, threads):
    inputs = [placeholder(x.shape, x.dtype) for x in arrays]
    _, graph = CPU.lower(CPU.optimize(Graph(inputs, function(*inputs)), False), inputs[2:])
    plan = chain_steps(schedule(lowering.finish(graph), {}), threads)
    return plan, [step for step in plan.steps if isinstance(step.op, Chain) and step.inner[0].steps[0].inner]


@pytest.mark.parametrize(("threads", "batch", "reverse"), [(2, 16, False), (2, 11, True), (3, 20, False)])
def test_each_thread_takes_some_samples(guarded_kernels, monkeypatch, threads, batch, reverse):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    function, arrays = recurrent(lambda hidden: hidden, reverse), operands(60, batch)
    (chain,) = planned(function, arrays, threads)[1]
    assert sum(series.count for series in chain.op.series) == threads
    check(function, *arrays, parameters=1)


def test_other_lengths_and_no_bit_changed(monkeypatch):
    found = []
    for threads in "1", "2":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        graph = cached(recurrent(lambda hidden: P.softmax(hidden, 1)))
        found.append([x for length in (60, 70, 33) for x in graph.run(list(map(Tensor, operands(length, 12))))])
    for one, two in zip(*found):
        np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize(
    "mix", [lambda x: x[::-1], lambda x: x - P.reduce_sum(x, 0, True) / 40, lambda x: x + x[:1], P.transpose]
)
def test_samples_that_meet_stay_together(monkeypatch, mix):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert not planned(recurrent(mix), operands(60, WIDTH), 2)[1]


def test_the_checker_refuses_parts_that_overlap_in_a_stack():
    plan, (chain,) = planned(recurrent(lambda hidden: hidden), operands(60, 16), 2)
    walks = chain.op.series[0].walks
    stack = next(x.buffer for x in chain.writes if len(x.shape) == 3)
    crowded = tuple(walk._replace(stride=walk.stride - 1) if walk.buffer is stack else walk for walk in walks)
    plan.steps[plan.steps.index(chain)] = replace(chain, op=Chain((replace(chain.op.series[0], walks=crowded),)))
    temporaries = lifetimes(plan)
    layout = lay_out(list(temporaries.values()), [])
    with pytest.raises(PlanError, match="meet"):
        check_plan(plan, dict(zip(temporaries, layout.offsets)), layout.size, [])


def test_a_while_loops_gradient_touches_only_the_steps_that_ran(monkeypatch):
    def squaring(x):
        goes_on, count, state = placeholder((), bool), placeholder((), "f4"), placeholder(*x.type)
        carries = {goes_on: P.full((), True, bool), count: P.full((), 0, "f4"), state: x}
        return Loop(carries, [count < 2, count + 1, state * state], {}, {}, []).run(While, 100_000)[0][2]

    monkeypatch.setattr(tracing, "listeners", [(events := []).extend])
    x = draw(100)
    (y,), frame = cached(squaring).record([Tensor(x)], (), True, (True,))
    (gradient,) = frame.backward([np.ones_like(x)], [None], [False])
    np.testing.assert_allclose(y.array, x**8, 1e-5, 1e-30)
    np.testing.assert_allclose(gradient, 8 * x**7, 1e-5, 1e-30)
    assert events and not any("100000" in event.name for event in events)
