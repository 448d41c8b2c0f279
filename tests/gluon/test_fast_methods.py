"""A faster method may change rounding only in proportion to the values that a result is made from."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd

# Sizes at which Winograd's method is chosen, with each of its tiles, and with channels that fill no vector.
LAYERS = [(2, 32, 32, 30, 27), (3, 35, 37, 9, 9), (8, 64, 64, 2, 10)]
layers = pytest.mark.parametrize("sizes", LAYERS)


def windows(x):
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))


def by_formula(x, w, head):
    x, w, head = (np.float64(np.float32(each)) for each in (x, w, head))
    with np.errstate(invalid="ignore"):
        return (
            np.einsum("bcyxij,fcij->bfyx", windows(x), w),
            np.einsum("bfyxij,fcij->bcyx", windows(head), w[:, :, ::-1, ::-1]),
            np.einsum("bcyxij,bfyx->fcij", windows(x), head),
        )


def by_operator(x, w, head):
    x, w = nd.array(x), nd.array(w)
    x.attach_grad()
    w.attach_grad()
    with autograd.record():
        y = nd.Convolution(x, w, kernel=(3, 3), pad=(1, 1), num_filter=len(w), no_bias=True)
    y.backward(nd.array(head))
    return y.asnumpy(), x.grad.asnumpy(), w.grad.asnumpy()


def random_layer(batch, channels, filters, height, width):
    rng = np.random.RandomState(0)
    shapes = (batch, channels, height, width), (filters, channels, 3, 3), (batch, filters, height, width)
    return [rng.randn(*shape) for shape in shapes]


def check_errors_are_local(x, w, head):
    largest_head = np.broadcast_to(abs(head).max(1, keepdims=True), head.shape)
    scales = by_formula(abs(x), np.ones_like(w), largest_head)
    for found, expected, scale in zip(by_operator(x, w, head), by_formula(x, w, head), scales):
        assert (np.isfinite(found) == np.isfinite(expected)).all()
        finite = np.isfinite(scale)
        assert (abs(found[finite] - expected[finite]) <= 5e-5 * scale[finite]).all()


@layers
def test_a_causal_filter_sees_nothing_of_later_rows(sizes):
    x, w, head = random_layer(*sizes)
    w[:, :, 2] = head[:, :, 1:] = 0
    before, gradient, _ = by_operator(x, w, head)
    x[:, :, 1:] *= 3
    assert (by_operator(x, w, head)[0][:, :, 0] == before[:, :, 0]).all()
    assert not gradient[:, :, 1:].any()


@layers
def test_windows_of_zeros_give_zero(sizes):
    x, w, head = random_layer(*sizes)
    x[..., 3:8] = head[..., 2:7] = 0
    check_errors_are_local(x, w, head)


@layers
@pytest.mark.parametrize("outlier", [-9999, 1e20, np.inf, np.nan])
def test_an_outlier_touches_only_its_windows(sizes, outlier):
    for position, index in (0, (0, 5, 1, 5)), (2, (1, -1, 0, 2)):
        operands = random_layer(*sizes)
        operands[position][index] = outlier
        check_errors_are_local(*operands)


@layers
def test_an_outlier_that_the_loss_ignores_is_not_in_the_filters_gradient(sizes):
    x, w, head = random_layer(*sizes)
    x[..., 5], head[..., 4:7] = -3e30, 0
    check_errors_are_local(x, w, head)


@layers
def test_a_filter_of_ones_counts_exactly(sizes):
    x, w, head = random_layer(*sizes)
    operands = x > 0, np.ones_like(w), head > 0
    for found, expected in zip(by_operator(*operands)[:2], by_formula(*operands)):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("outliers", [1, 2500, 10_000])
def test_batch_statistics_after_leading_outliers(outliers):
    x = np.random.RandomState(0).randn(20_000, 16).astype("float32")
    x[:outliers] -= 9999
    layer = mx.gluon.nn.BatchNorm(momentum=0)
    layer.initialize()
    layer.hybridize()
    with autograd.record():
        layer(nd.array(x)).backward()
    np.testing.assert_allclose(layer.running_var.data().asnumpy(), np.float64(x).var(0), rtol=2e-4)
