"""Winograd's kernels, in each way that they cut up a layer. test_fast_methods.py has what their guard promises."""

import numpy as np
import pytest

from engine.differential import cached, check, draw, reference
from regluon import primitives as P
from regluon.backend import tracing
from regluon.cpu import winograd
from regluon.runtime import Tensor


def layer(padding):
    """Weights are [filter, channel, 3, 3], as MXNet stores them."""
    return lambda x, w: P.tanh(P.conv(x, P.transpose(w, (2, 3, 1, 0)), (), padding) * 0.02)


def operands(batch, height, width, channels, filters):
    return draw(batch, height, width, channels), draw(filters, channels, 3, 3)


@pytest.fixture
def steps(monkeypatch):
    """Gives the names of the steps that have run."""
    monkeypatch.setattr(tracing, "listeners", [(events := []).extend])
    return lambda: {name for event in events for name in event.name.split()[0].split("+")}


@pytest.mark.parametrize(
    ("tile", "sizes", "padding", "threads"),
    [
        (4, (3, 9, 10, 70, 85), (1, 1), 2),  # Training transforms filters in the cache, in several blocks of channels.
        (4, (5, 33, 29, 17, 19), (0, 2), 3),  # Many blocks of tiles, and a gradient in parts.
        (3, (1, 7, 5, 530, 16), (1, 1), 1),
        (2, (2, 6, 7, 32, 128), (2, 0), 2),
    ],
)
def test_a_layer_and_its_gradients(guarded_kernels, monkeypatch, steps, tile, sizes, padding, threads):
    monkeypatch.setattr(winograd, "best_way", lambda *_: winograd.Way(tile))
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    check(layer(padding), *operands(*sizes), parameters=1)
    assert {"tileconv", "tilegradient"} <= steps() and "product" not in steps()


@pytest.mark.parametrize(
    ("sizes", "padding", "threads"),
    [
        ((1, 7, 7, 128, 192), (1, 1), 2),
        ((1, 3, 18, 70, 85), (0, 2), 1),  # Five tiles leave a row spare. Channels and filters are ragged.
        ((3, 4, 3, 17, 16), (1, 1), 3),
        ((2, 30, 27, 33, 40), (1, 1), 1),  # Several blocks of tiles.
    ],
)
def test_filters_that_are_transformed_in_registers(guarded_kernels, monkeypatch, steps, sizes, padding, threads):
    monkeypatch.setattr(winograd, "best_way", lambda *_: winograd.Way(4, in_registers=True))
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    x, w = operands(*sizes)
    check(layer(padding), x, w, parameters=1)
    x[0, 1, 2, 3] = 1e9
    np.testing.assert_allclose(
        cached(layer(padding)).run([Tensor(x)], (Tensor(w),))[0], reference(layer(padding), [x, w])[0], atol=1e-4
    )
    assert "tileconv" in steps() and "product" not in steps()


def test_a_deep_layer_on_a_small_image_serves_other_sizes(steps):
    graph = cached(function := layer((1, 1)))
    for sizes in (1, 7, 7), (2, 8, 4), (3, 5, 9), (7, 17, 30), (2, 2, 2):
        check(function, *operands(*sizes, 256, 256), parameters=1, graph=graph, gradients=False, tolerance=2e-4)
    assert "tileconv" in steps()


def test_the_narrowest_vectors(monkeypatch, steps):
    monkeypatch.setenv("REGLUON_ISA", "baseline")
    check(layer((1, 1)), *operands(2, 12, 11, 70, 67), parameters=1)
    assert {"tileconv", "tilegradient"} <= steps()


def test_wide_groups_are_transformed_one_by_one(steps):
    def grouped(x, w):
        return P.relu(P.conv(x, P.transpose(w, (2, 3, 1, 0)), (), (1, 1), (), 3))

    graph = cached(grouped)
    for batch, side in (1, 13), (2, 10):
        check(grouped, draw(batch, side, side, 3 * 64), draw(3 * 72, 64, 3, 3), parameters=1, graph=graph)
    assert "tileconv" in steps()


def test_weights_in_another_order():
    check(lambda x, w: P.conv(x, w, (), (1, 1)), draw(2, 12, 12, 64), draw(3, 3, 64, 80), parameters=1)


def test_one_program_serves_other_sizes(steps):
    graph = cached(function := layer((1, 1)))
    for sizes in (4, 30, 30, 64), (5, 33, 27, 64), (1, 13, 10, 64), (9, 41, 29, 64), (2, 30, 30, 48), (2, 30, 30, 56):
        check(function, *operands(*sizes, 64), parameters=1, graph=graph)
    assert "tilegradient" in steps()


def test_an_outlier_in_a_deep_layer_is_summed_directly(guarded_kernels):
    x, w = operands(4, 8, 8, 96, 150)
    x[1, 2, 3, 4] = 1e9
    function, head = lambda x, w: P.conv(x, P.transpose(w, (2, 3, 1, 0)), (), (1, 1)), draw(4, 8, 8, 150)
    head[1, 1:4, 2:5] = 0
    (y,), frame = cached(function).record([Tensor(x)], (Tensor(w),), True, (True, True))
    np.testing.assert_allclose(y.array, reference(function, [x, w])[0], 1e-4, 2e-3)
    for got, expected in zip(frame.backward([head], [None] * 2, [False] * 2), reference(function, [x, w], [head])):
        np.testing.assert_allclose(got, expected, 1e-4, 2e-3)


@pytest.mark.parametrize("sizes", [(3, 9, 10, 128, 192), (6, 33, 29, 64, 64)])
def test_no_bit_depends_on_the_number_of_threads(monkeypatch, sizes):
    def results(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        x, w = map(Tensor, operands(*sizes))
        (y,), frame = cached(layer((1, 1))).record([x], (w,), True, (True, True))
        return y.array, *frame.backward([draw(*y.shape)], [None] * 2, [False] * 2)

    for one, three in zip(results(1), results(3)):
        np.testing.assert_array_equal(one, three)
