import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import init, nd


def filled(initializer, shape, name="w_weight", **attrs):
    mx.random.seed(0)
    array = nd.full(shape, np.nan)
    initializer(init.InitDesc(name, attrs), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "variance"),
    [
        (init.Uniform(3), 3),
        (init.Normal(2), 4),
        (init.Xavier(), 1 / 200),
        (init.Xavier("gaussian", "in", 2), 2 / 80),
        (init.MSRAPrelu("out", slope=1), 1 / 320),
    ],
)
def test_draws_have_the_promised_variance_and_survive_json(initializer, variance):
    values = filled(initializer, (80, 20, 2, 2))
    assert np.mean(values**2) == pytest.approx(variance, rel=0.06)
    assert_allclose(filled(init.create(initializer.dumps()), values.shape), values)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_has_equal_singular_values(shape):
    assert_allclose(np.linalg.svd(filled(init.Orthogonal(2), shape))[1], 2, rtol=1e-5)


def test_the_name_or_an_attribute_picks_the_rule():
    five = init.Constant(5)
    assert [filled(five, 1, name)[0] for name in ("a_weight", "a_bias", "a_gamma", "a_moving_var")] == [5, 0, 1, 1]
    assert filled(five, 1, "a_bias", __init__=init.Constant(7).dumps()) == 7
    with pytest.raises(ValueError, match="mystery"):
        filled(five, 1, "mystery")


def test_bilinear_and_lstm_bias():
    assert_allclose(filled(init.Bilinear(), (2, 1, 4, 4))[1, 0], np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16)
    assert_allclose(filled(init.LSTMBias(2), 8), [0, 0, 2, 2, 0, 0, 0, 0])


def test_fused_rnn_opens_only_the_forget_gates():
    weights = 2 * 8 * (3 + 2) + 2 * 8 * (4 + 2)  # Two directions of four gates of two units, in two layers.
    values = filled(init.FusedRNN(init.Constant(5), 2, 2, "lstm", bidirectional=True), weights + 64)
    assert_allclose(values, [5] * weights + [0, 0, 1, 1, 0, 0, 0, 0] * 8)


def test_mixed_and_load_initialize_a_block():
    layer = mx.gluon.nn.Dense(1, in_units=1, bias_initializer=None, prefix="a_")
    layer.initialize(
        init.Load({"arg:a_bias": nd.array([3])}, init.Mixed(["b_", ".*"], [init.Zero(), init.Constant(2)]))
    )
    assert layer(nd.array([[10]])).asscalar() == 23
