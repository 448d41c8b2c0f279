"""The plan cache, frames, derived data and updates."""

import gc
import weakref

import numpy as np
import pytest

from engine.differential import assert_close, cached, check, draw
from regluon import primitives as P
from regluon.cpu.codegen import KernelBatch
from regluon.ir import Graph, placeholder
from regluon.primitives.control import Scan, While
from regluon.runtime import CachedGraph, KeyStream, Tensor, allocate, profile


def counting(function):
    builds = []
    return CachedGraph(lambda inputs, scope: builds.append(1) or [function(*inputs)]), builds


def small_network(x, w):
    return P.softmax(P.reduce_mean(P.max_pool(P.relu(P.conv(x, w, (2, 2), (1, 1))), (2, 2), (2, 2)), (1, 2)), 1)


def test_after_the_second_size_new_ones_build_and_compile_nothing(monkeypatch):
    (graph, builds), w = counting(small_network), draw(3, 3, 8, 20)
    for at, (batch, height, width) in enumerate([(2, 20, 24), (3, 31, 27), (4, 18, 40), (2, 33, 21), (1, 25, 25)]):
        if at == 2:
            monkeypatch.delattr(KernelBatch, "add")
        check(small_network, draw(batch, height, width, 8), w, graph=graph, parameters=1, gradients=False)
    assert len(builds) == 2


def test_training_at_odd_and_even_sizes_builds_twice():
    (graph, builds), w = counting(small_network), draw(3, 3, 8, 20)
    for height, width in [(20, 24), (31, 27), (18, 41), (33, 22), (25, 25)]:
        _, frame = graph.record([Tensor(draw(2, height, width, 8))], (Tensor(w),), True, (True, True))
        frame.backward([draw(2, 20)], [None, None], [False, False])
    assert len(builds) == 2
    check(small_network, draw(2, 23, 30, 8), w, graph=graph, parameters=1)


def test_a_loop_that_never_runs_raises_nothing_from_its_body():
    def function(x):
        goes_on, state, captured = placeholder((), bool), placeholder(*x.type), placeholder(*x.type)
        body = Graph([goes_on, state, captured], [goes_on, state + P.check(captured, captured > 0, "negative")])
        return While(body, 3, 2, 0)(P.reduce_min(x) > 0, x, x)[1]

    assert cached(function).run([Tensor(-np.ones(2))])[0].tolist() == [-1, -1]


def test_long_sums_keep_their_digits():
    (mean,) = cached(lambda x: P.reduce_mean(x, 1)).run([Tensor(np.full((2, 1 << 19, 8), 0.1, np.float32))])
    np.testing.assert_allclose(mean, 0.1, rtol=2e-4)


def test_code_that_branches_on_a_size_is_built_again_on_the_other_side():
    def function(x):
        return x * 2 if x.shape[0] > 6 else x + float(x.shape[0])

    graph = cached(function)
    for size in (8, 9, 10, 6, 5, 7, 6):
        check(function, draw(size), graph=graph)


def test_derived_data_follows_writes_views_and_other_parameters():
    graph, x = cached(lambda x, w: P.matmul(x, P.exp(P.transpose(w)))), Tensor(draw(3, 8))
    both = Tensor(draw(2, 5, 8))
    first, second = ((Tensor(half, both.storage),) for half in both.array)

    def agree(parameters):
        assert_close(graph.run([x], parameters)[0], x.array @ np.exp(parameters[0].array.T))

    for parameters in (first, second, first):
        agree(parameters)
    both.array[...] *= 0.5
    both.storage.touch()
    agree(first)
    both.storage.expose()
    for _ in range(2):
        both.array[...] += 1
        agree(first)


def test_an_eager_graph_keeps_no_parameter_alive():
    graph, weight = CachedGraph(lambda xs, scope: [P.matmul(xs[0], P.transpose(xs[1]))], eager=True), draw(300, 300)
    graph.run([Tensor(draw(9, 300))], (Tensor(weight),))
    reference = weakref.ref(weight)
    del weight
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("eager", [False, True])
def test_updates_see_the_old_values_even_when_arrays_repeat(eager):
    def swap(inputs, scope):
        a, b, c = inputs
        scope.update(a, b[::-1] + c)
        scope.update(b, a)
        return [a * 1, c[::-1]]

    a, b, c = (Tensor(np.arange(4.0) * k) for k in (1, 10, 100))
    graph = CachedGraph(swap, eager)
    assert [x.tolist() for x in graph.run([a, b, c])] == [[0, 1, 2, 3], [300, 200, 100, 0]]
    assert (a.array.tolist(), b.array.tolist()) == ([30, 120, 210, 300], [0, 1, 2, 3])
    assert graph.run([a, b, a])[1].tolist() == [300, 210, 120, 30]
    assert a.array.tolist() == [33, 122, 211, 300]


@pytest.mark.parametrize("eager", [False, True])
def test_an_output_without_a_head_adds_nothing_even_if_its_slope_is_infinite(eager):
    def function(inputs, scope):
        x, y = inputs
        return [x * 3, P.sqrt(x) + y, P.custom_vjp(x, [x], lambda grad, out, x: [P.full_like(x, 7)]), P.exp(x + 999)]

    _, frame = CachedGraph(function, eager).record([Tensor(np.zeros(2)), Tensor(np.ones(2))], (), True, (True, True))
    of_x, of_y = frame.backward([np.ones(2), None, None, None], [None, None], [False, False])
    assert of_x.tolist() == [3, 3] and of_y is None


@pytest.mark.parametrize("eager", [False, True])
def test_an_output_of_a_loop_without_a_head_adds_nothing(eager):
    def function(inputs, scope):
        state, row = placeholder((), float), placeholder((), float)
        loss = P.custom_vjp(row, [row], lambda grad, out, x: [P.full_like(x, 7)])
        return Scan(Graph([state, row], [state + 2 * row, P.sqrt(row * state), loss]), 3, 1, 1)(*inputs)

    _, frame = CachedGraph(function, eager).record([Tensor(np.zeros(())), Tensor(np.zeros(3))], (), True, (True, True))
    of_state, of_rows = frame.backward([np.ones(()), None, None], [None, None], [False, False])
    assert (of_state.tolist(), of_rows.tolist()) == (1, [2, 2, 2])


def test_a_gradient_may_be_added_into_its_own_head():
    _, frame = cached(lambda x: x[::-1] * 2).record([Tensor(np.zeros(40))], (), True, (True,))
    total = Tensor(np.arange(40.0))
    frame.backward([total.array], [total], [True])
    np.testing.assert_array_equal(total.array, np.arange(40) + 2 * np.arange(40)[::-1])


def test_a_frame_keeps_a_saved_value_that_is_overwritten():
    x = Tensor(np.ones(3))
    _, frame = cached(P.sin).record([x], (), True, (True,))
    x.overwrite(0)
    assert_close(frame.backward([np.ones(3)], [None], [False])[0], np.cos(np.ones(3)))


def test_checkpointing_saves_less_and_changes_nothing():
    def deep(inputs, scope):
        x, w, average = inputs
        for _ in range(48):
            unit, mean, _ = P.normalize(P.matmul(x, w), 0, 1e-3)
            scope.update(average, scope.current(average) * 0.9 + mean)
            x = x + P.tanh(unit) * P.cast(P.uniform(scope.draw_key(), x.shape) < 0.5, x.dtype)
        return [x]

    results = []
    for checkpoint in (False, True):
        tensors = [Tensor(x) for x in (draw(256, 16), draw(16, 16) / 4, draw(1, 16))]
        outputs, frame = CachedGraph(deep, checkpoint=checkpoint).record(
            tensors, (), True, (True, True, False), KeyStream(1)
        )
        gradients = frame.backward([draw(256, 16)], [None] * 3, [False] * 3)
        results.append(
            (
                sum(getattr(x, "array", x).nbytes for x in frame._saved),
                outputs[0].array,
                tensors[2].array,
                *gradients[:2],
            )
        )
    assert results[1][0] < results[0][0] / 3
    for plain, checkpointed in zip(results[0][1:], results[1][1:]):
        assert_close(checkpointed, plain, 1e-5)


def test_pooled_memory_is_not_reused_while_a_view_lives():
    first = allocate((1 << 16,), np.dtype(np.float32))
    address, view = first.ctypes.data, first[5:].reshape(-1, 1)[::2]
    del first
    assert address % 64 == 0 and allocate((1 << 16,), np.dtype(np.float32)).ctypes.data != address
    del view
    assert allocate((1 << 16,), np.dtype(np.float32)).ctypes.data == address


def test_a_profile_counts_each_kernels_work():
    graph, tensors = cached(lambda x, w: P.relu(P.matmul(x, w))), [Tensor(draw(20, 30)), Tensor(draw(30, 16))]
    result = profile(lambda: graph.run(tensors), repeats=2)
    assert [(row.name, row.runs, row.flops, row.bytes) for row in result.rows] == [
        ("product+relu 20x16 over 30", 1, 2 * 20 * 30 * 16, 4 * (20 * 30 + 30 * 16 + 20 * 16))
    ]
    assert "GFLOP/s" in str(result)
