"""Cached graphs and RNN layers flush subnormal numbers to zero, on every thread. Nothing else does."""

import numpy as np
import pytest

import mxnet as mx

TINY = np.float32(1e-40)
LARGE = 1 << 19
"""Enough elements for an eager operator to be compiled, and for every thread to get some."""


def tiny(*shape):
    return mx.nd.array(np.full(shape, TINY))


def doubled_in_a_graph():
    return mx.nd.CachedOp(mx.sym.var("x") * 2)(tiny(LARGE)).asnumpy()


@pytest.fixture
def switched_off():
    assert mx.util.set_flush_denorms(False) is True
    yield
    assert mx.util.set_flush_denorms(True) is False


def test_a_graph_flushes_and_then_restores_the_mode():
    assert not doubled_in_a_graph().any()
    assert TINY * 2 > TINY
    for size in 3, LARGE:
        assert ((tiny(size) * 2).asnumpy() == 2 * TINY).all()


def test_the_switch_keeps_them(switched_off):
    assert (doubled_in_a_graph() == 2 * TINY).all()


@pytest.mark.parametrize(
    ("formula", "given", "wanted"),
    [
        (lambda x: x / (x + 1e-40), 0, 0),
        (lambda x: mx.sym.log(mx.sym.maximum(x, 1e-38)), 0, np.log(1e-38)),
        (lambda x: mx.sym.log(mx.sym.exp(x)), -90, -90),
    ],
)
def test_a_graph_keeps_them_where_a_zero_would_show(formula, given, wanted):
    result = mx.nd.CachedOp(formula(mx.sym.var("x")))(mx.nd.full(64, given))
    np.testing.assert_allclose(result.asnumpy(), wanted, rtol=1e-5)


def test_an_eager_recurrent_layer_flushes():
    weights, state = mx.nd.ones(32 * 66), mx.nd.zeros((1, 16, 32))
    weights[32 * 32 :] = 0
    result = mx.nd.RNN(tiny(40, 16, 32), weights, state, mode="rnn_relu", state_size=32, num_layers=1)
    assert not result.asnumpy().any()
