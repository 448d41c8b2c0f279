"""Chains: that they are chosen where they pay, give the same results, and are refused by the checker when unsafe."""

from dataclasses import replace

import numpy as np
import pytest

from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.backend import tracing
from regluon.cpu import CPU, assembler, banding, costs, lowering
from regluon.cpu.chaining import chain_steps
from regluon.ir import Graph, placeholder
from regluon.plan.checker import PlanError, check_plan
from regluon.plan.memory import lay_out, lifetimes
from regluon.plan.schedule import schedule
from regluon.plan.slicing import slicing
from regluon.plan.steps import Chain
from regluon.runtime import Tensor


@pytest.fixture
def chains(monkeypatch):
    """Shrinks the caches, so that small arrays are worth chaining. Lists the chains that are then assembled."""
    monkeypatch.setattr(costs, "CACHES", ((1 << 10, 1), (1 << 14, 1)))
    monkeypatch.setattr(costs, "LEAST_CHAINED", 0)
    found, plain = [], assembler._Assembler._chain
    monkeypatch.setattr(assembler._Assembler, "_chain", lambda *args: found.append(args[1]) or plain(*args))
    return found


def scheduled(function, *shapes, overwrites=None):
    """All inputs but the first are weights."""
    inputs = [placeholder(shape, np.float32) for shape in shapes]
    _, graph = CPU.lower(CPU.optimize(Graph(inputs, [function(*inputs)]), False), inputs[1:])
    return schedule(lowering.finish(graph), overwrites or {})


def parts(step):
    return sum(series.count for series in step.op.series)


def inverted_residual(x, expand, filters, project):
    wide = P.relu(P.conv(x, expand))
    return x + P.conv(P.relu(P.conv(wide, filters, (), (1, 1), (), wide.shape[-1])), project)


def branches(x, w, v):
    joined = P.concat([P.relu(P.conv(x, w, (), (1, 1))), P.conv(x, v)], 3)
    return P.max_pool(joined, (3, 3), (2, 2), (1, 1)), P.reduce_sum(joined * joined, (1, 2))


def attention(x, w):
    scores = P.matmul(P.matmul(x, w), P.transpose(x, (0, 2, 1)))
    return P.matmul(P.softmax(scores * 0.01, 2), x)


def across_samples(x, w):
    hidden = P.matmul(P.tanh(P.matmul(P.tanh(P.matmul(x, w)), w)), w)
    centred = hidden - P.reduce_sum(hidden, 0, True) + hidden[::-1]
    return P.matmul(P.tanh(P.matmul(centred, w)), w) + P.cast(P.iota(x.shape[0]), x.dtype)[:, None, None]


NETWORKS = [
    (inverted_residual, (9, 7, 5), [(1, 1, 5, 20), (3, 3, 1, 20), (1, 1, 20, 5)]),
    (branches, (13, 10, 16), [(3, 3, 16, 18), (1, 1, 16, 7)]),
    (attention, (83, 12), [(12, 12)]),
    (across_samples, (131, 9), [(9, 9)]),
]


@pytest.mark.parametrize(("threads", "batch"), [(2, 5), (3, 8)])
@pytest.mark.parametrize(("function", "sample", "weights"), NETWORKS)
def test_chains_over_images(chains, guarded_kernels, monkeypatch, function, sample, weights, threads, batch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    monkeypatch.setattr(costs.Model, "toll", lambda self, crossing: 0)
    check(function, draw(batch, *sample), *[draw(*x) for x in weights], parameters=len(weights), gradients=threads == 2)
    assert any(batch % parts(chain) == 0 for chain in chains)


def pooled(x, w, v):
    """Uneven padding, a stride that skips the last row, and a window whose rows are apart."""
    hidden = P.max_pool(P.relu(P.conv(x, w, (), ((2, 0), 1))), (3, 2), (2, 2), ((1, 0), 0))
    return P.conv(hidden, v, (), (2, 1), (2, 1))


def strided(x, expand, filters, project):
    wide = P.relu(P.conv(x, expand))
    return P.conv(P.conv(wide, filters, (2, 2), (2, 2), (), wide.shape[-1]), project)


@pytest.mark.parametrize(("threads", "batch", "height"), [(1, 1, 41), (3, 1, 64), (2, 3, 38)])
@pytest.mark.parametrize(
    ("function", "weights"),
    [
        (inverted_residual, [(1, 1, 5, 40), (3, 3, 1, 40), (1, 1, 40, 5)]),
        (strided, [(1, 1, 5, 35), (5, 5, 1, 35), (1, 1, 35, 3)]),
        (pooled, [(3, 3, 5, 33), (3, 3, 33, 2)]),
    ],
)
def test_chains_over_bands(chains, guarded_kernels, monkeypatch, function, weights, threads, batch, height):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    monkeypatch.setattr(costs, "CACHES", ((1 << 14, 1),))
    arrays = draw(batch, height, 11, 5), *[draw(*x) for x in weights]
    check(function, *arrays, parameters=len(weights), gradients=False)
    assert any(len(chain.inner) > 1 and not chain.op.series[-1].is_shared for chain in chains)


def test_a_step_that_is_cut_by_groups_reads_no_image_that_its_chain_goes_on_to_write(monkeypatch):
    """With as many groups as images, the filters' gradient has as many slices as the padding of its head."""

    def conv(x, w, bias, *geometry):
        return P.conv(x, P.moveaxis(w, 0, -1), *geometry) + bias

    def function(x, grouped, a, b, *biases):
        hidden = P.tanh(conv(x, grouped, biases[0], (), (1, 0), (), 2) + x)
        return conv(hidden, a, biases[1]) + conv(x, b, biases[2])

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    weights = draw(64, 3, 1, 32) / 10, draw(64, 1, 1, 64) / 8, draw(64, 1, 1, 64) / 8, *draw(3, 64).copy()
    check(function, draw(2, 12, 15, 64), *weights, parameters=6)


def test_a_step_may_read_other_images_of_the_concatenation_that_it_adds_to(chains, monkeypatch):
    def function(x, w):
        hidden = P.matmul(x, w)
        return P.matmul(P.concat([hidden, P.tanh(hidden[::-1])], 1), w)

    monkeypatch.setattr(costs.Model, "toll", lambda self, crossing: 0)
    check(function, draw(4, 40, 24), draw(24, 24) / 5, parameters=1)


def test_one_plan_serves_other_batches_and_heights(chains, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    (function, _, weights), built = NETWORKS[0], []
    graph = cached(function)
    for batch, height in (4, 8), (6, 9), (7, 12), (2, 5), (1, 9), (12, 10):
        check(
            function,
            draw(batch, height, 7, 5),
            *[draw(*x) for x in weights],
            gradients=False,
            parameters=3,
            graph=graph,
        )
        built.append(len(chains))
    assert built[0] < built[1] == built[3]


@pytest.mark.parametrize(("function", "sample", "weights"), NETWORKS)
def test_chains_change_no_bit(chains, monkeypatch, function, sample, weights):
    tensors = [Tensor(draw(6, *sample))], tuple(Tensor(draw(*shape)) for shape in weights)
    chained = cached(function).run(*tensors)
    monkeypatch.setenv("REGLUON_DISABLE", "chain")
    assert chains
    chains.clear()
    for got, expected in zip(chained, cached(function).run(*tensors)):
        np.testing.assert_array_equal(got, expected)
    assert not chains


def test_a_profile_shows_the_steps_of_each_part(chains, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(banding, "MOST_STEPS", 0)
    monkeypatch.setattr(tracing, "listeners", [(events := []).extend])
    function, sample, weights = NETWORKS[0]
    check(function, draw(4, *sample), *[draw(*x) for x in weights], gradients=False, parameters=3)
    assert sum(event.name.startswith("product+add") for event in events) == 4


def block(batch, side=56):
    return scheduled(inverted_residual, (batch, side, side, 32), (1, 1, 32, 192), (3, 3, 1, 192), (1, 1, 192, 32))


def arena_bytes(plan):
    return lay_out(list(lifetimes(plan).values()), []).size


def test_a_batch_of_large_images_is_chained_in_little_memory():
    plan = chain_steps(block(16), 2)
    (chain,) = [step for step in plan.steps if isinstance(step.op, Chain)]
    assert parts(chain) == 16
    assert arena_bytes(plan) + 2 * arena_bytes(chain.inner[0]) < arena_bytes(block(16)) / 6


def test_a_large_image_is_chained_in_bands_of_three_forms():
    (chain,) = chain_steps(block(1, 128), 2).steps
    assert [series.count > 1 for series in chain.op.series] == [False, True, False]
    assert max(map(arena_bytes, chain.inner)) < arena_bytes(block(1, 128)) / 8


def test_layers_that_stream_their_weights_see_the_whole_batch():
    plan = scheduled(lambda x, w: P.matmul(P.tanh(P.matmul(x, w)), w), (16, 1024), (1024, 1024))
    assert not any(isinstance(step.op, Chain) for step in chain_steps(plan, 2).steps)


def test_an_output_that_overwrites_an_input_is_written_outside_any_chain(chains):
    def function(total, w):
        return P.matmul(P.tanh(P.matmul(total[::-1], w)), w) + total

    plan = chain_steps(scheduled(function, (8, 64, 16), (16, 16), overwrites={0: 0}), 2)
    assert not isinstance(plan.steps[-1].op, Chain)


def check_with(plan, at, step):
    plan = replace(plan, steps=[*plan.steps[:at], step, *plan.steps[at + 1 :]])
    lives = lifetimes(plan)
    offsets, size = lay_out(list(lives.values()), [])
    check_plan(plan, dict(zip(lives, offsets)), size, [])


def test_the_checker_objects_to_a_band_that_lacks_a_row():
    plan = chain_steps(block(1, 128), 2)
    (step,) = plan.steps
    top, middle, bottom = step.inner
    expand, border, *others = middle.steps
    short = replace(middle, steps=[slicing(x, 1).cut(1, x.writes[0].shape[1]) for x in (expand, border)] + others)
    check_with(plan, 0, step)
    with pytest.raises(PlanError, match="has not written"):
        check_with(plan, 0, replace(step, inner=(top, short, bottom)))


def test_the_checker_objects_to_parts_that_meet_stray_or_fall_short():
    plan = chain_steps(block(4, 14), 2)
    ((at, step),) = [(at, step) for at, step in enumerate(plan.steps) if isinstance(step.op, Chain)]
    check_with(plan, at, step)
    (series,) = step.op.series

    def moving_by(change):
        walks = [x._replace(stride=x.stride + change) if x.buffer in plan.outputs else x for x in series.walks]
        return replace(step, op=Chain((replace(series, walks=walks),)))

    for wrong, message in [
        (moving_by(-1), "meet in a buffer"),
        (moving_by(1), "outside a buffer"),
        (replace(step, op=Chain((replace(series, count=series.count - 1),))), "do not write all"),
        (replace(step, reads=step.reads[:1]), "has not written"),
        (replace(step, writes=()), "does not declare"),
    ]:
        with pytest.raises(PlanError, match=message):
            check_with(plan, at, wrong)
