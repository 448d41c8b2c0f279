"""What a program for MXNet 2.0 expects. `test_version_two.py` runs these in a process that has chosen that version."""

import numpy
import pytest

import mxnet as mx
from mxnet import gluon, nd, np, npx


def close(array, wanted):
    numpy.testing.assert_allclose(array.asnumpy(), wanted, rtol=1e-4, atol=1e-6)


def test_numpy_is_on_with_its_dtypes_and_argument_order():
    assert mx.__version__ == "2.0.0" and npx.is_np_array()
    assert np.array(numpy.ones(2)).dtype == "float32" and np.full(2, 3).dtype == np.indices((2,)).dtype == "int64"
    x = np.arange(6).reshape(2, 3)
    assert np.max(x, 1, None, True).shape == numpy.sum(x, 1, keepdims=True).shape == (2, 1)
    close(np.sort(x, -1, True), [[2, 1, 0], [5, 4, 3]])
    close(np.delete(x, [0, 2], 1), [[1], [4]])
    close(nd.random.multinomial(nd.array([5]), nd.array([[0, 1]])), [[0, 5]])


def test_a_recorded_result_keeps_its_history_and_its_gradient():
    x = np.array([1, 2])
    x.attach_grad()
    with mx.autograd.record():
        middle = 3 * x
        middle.attach_grad()
        total = middle * middle
    close(mx.autograd.grad(total, [middle], retain_graph=True)[0], [6, 12])
    total.backward()
    close(middle.grad, [6, 12])
    close(x.grad, [18, 36])
    with mx.autograd.record():  # Once the history is freed, it is an ordinary variable.
        total = 2 * middle
    total.backward()
    close(middle.grad, [2, 2])


def test_networks_go_by_attribute_path(tmp_path):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(2), gluon.nn.HybridLambda(lambda x: 2 * x), gluon.nn.HybridLambda("tanh"))
    net.initialize(mx.init.One())
    net.hybridize()
    close(net(np.ones((1, 1))), numpy.tanh([[2, 2]]))
    parameters = net.collect_params()
    assert isinstance(parameters, dict) and list(parameters) == ["0.weight", "0.bias"]
    assert net._children["0"]() is net[0]
    assert net.export(tmp_path / "net") == (f"{tmp_path}/net-symbol.json", f"{tmp_path}/net-0000.params")
    assert list(net.export(None)[1]) == ["arg:0.weight", "arg:0.bias"]


def test_a_recurrent_layer_has_one_parameter_and_loads_separate_ones():
    layer, cell, x = gluon.rnn.GRU(2, layout="NTC"), gluon.rnn.GRUCell(2), np.random.normal(size=(1, 3, 4))
    cell.initialize(mx.init.Normal(1))
    wanted = cell.unroll(3, x, merge_outputs=True)[0].asnumpy()
    layer.load_dict({f"_unfused.0.{name}": each.data() for name, each in cell.collect_params().items()})
    close(layer(x), wanted)
    assert list(layer.collect_params()) == ["rnn_param"]

    fresh = gluon.rnn.GRU(2, h2h_bias_initializer="ones")
    fresh.initialize(mx.init.Constant(3))
    fresh(x)
    parts = gluon.utils.split_rnn_params(fresh.rnn_param.data(), "gru", 1, 4, 2)
    assert [part.mean().item() for part in parts.values()] == [3, 3, 0, 1]


def test_losses_give_one_mean_for_each_sample():
    ones = np.ones((2, 4))
    close(gluon.loss.KLDivLoss()(0 * ones, ones / 4), [numpy.log(0.25) / 4] * 2)
    close(gluon.loss.PoissonNLLLoss()(0 * ones, ones), [1, 1])
    close(gluon.loss.CosineEmbeddingLoss()(ones, ones, np.array([1, -1])), [0, 1])


@pytest.mark.parametrize(
    ("make", "step"),
    [
        (lambda **options: mx.optimizer.SGD(**options), 0.1 * 1.5),
        (lambda **options: mx.optimizer.SGD(0.2, 0.9, **options), 0.2 * 1.5),
        (lambda **options: mx.optimizer.AdaGrad(0.2, 0.5, **options), 0.2 * 1.5 / (1.5 + 0.5)),
        (lambda **options: mx.optimizer.RMSProp(0.2, rho=0.75, epsilon=1, **options), 0.2 * 1.5 / (0.75 + 1)),
        (lambda **options: mx.optimizer.AdaDelta(0.2, 0, 4, **options), 0.2 * 1.5 * 2 / 2.5),
    ],
)
def test_optimizers_clip_and_then_decay(make, step):
    weight = np.ones(1)
    mx.optimizer.get_updater(make(clip_gradient=1, wd=0.5))(0, np.array([3]), weight)
    close(weight, [1 - step])


def test_an_overridden_update_gets_lists():
    class Halving(mx.optimizer.Optimizer):
        def update(self, indices, weights, grads, states):
            weights[0] *= 0.5

    weight = np.ones(2)
    mx.optimizer.get_updater(Halving())(0, np.ones(2), weight)
    close(weight, [0.5, 0.5])
