"""SVRG on least squares, beside the method written in NumPy."""

import numpy as np
import pytest

import mxnet as mx
from mxnet.contrib.svrg_optimization.svrg_module import SVRGModule

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.standard_normal((12, 3), np.float32), RANDOM.standard_normal(12, np.float32)
LINE = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, no_bias=True, name="fc")
LOSS = mx.sym.LinearRegressionOutput(LINE, name="softmax")


def gradient(weight, rows):
    return X[rows].T @ (X[rows] @ weight - Y[rows]) / len(X[rows])


@pytest.mark.parametrize("contexts", [1, 2])
def test_fit_follows_the_method(contexts):
    weight = np.zeros(3)
    for epoch in range(3):
        if epoch % 2 == 0:
            snapshot = weight
        for rows in np.arange(12).reshape(3, 4):
            weight = weight - 0.1 * (gradient(weight, rows) - gradient(snapshot, rows) + gradient(snapshot, slice(12)))

    module = SVRGModule(LOSS, context=[mx.cpu(i) for i in range(contexts)], update_freq=2)
    settings = {"optimizer_params": {"learning_rate": 0.1}, "initializer": mx.init.Zero()}
    module.fit(mx.io.NDArrayIter(X, Y, 4), eval_metric="mse", num_epoch=3, **settings)
    np.testing.assert_allclose(module.get_params()[0]["fc_weight"].asnumpy()[0], weight, atol=1e-6)
    np.testing.assert_allclose(module.predict(mx.io.NDArrayIter(X, Y, 6)).asnumpy()[:, 0], X @ weight, atol=1e-5)


@pytest.mark.parametrize("frequency, error", [(None, TypeError), (0, ValueError)])
def test_the_frequency_is_checked(frequency, error):
    with pytest.raises(error, match="update_freq"):
        SVRGModule(LOSS, update_freq=frequency)
