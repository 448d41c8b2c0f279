"""Names, parameters and hooks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


def test_names_count_within_the_enclosing_scope():
    with mx.name.NameManager():
        net = nn.HybridSequential()
        with net.name_scope():
            transparent = nn.HybridSequential(prefix="")
            with transparent.name_scope():
                transparent.add(nn.Dense(1, use_bias=False))
            net.add(transparent, nn.Dense(1, "relu", use_bias=False))
        assert nn.Conv2D(1, 1).prefix == "conv0_"
    assert list(net.collect_params()) == ["hybridsequential0_dense0_weight", "hybridsequential0_dense1_weight"]
    assert list(net.collect_params(".*dense1")) == ["hybridsequential0_dense1_weight"]
    assert net(mx.sym.var("x")).name == "hybridsequential0_dense1_relu_fwd"


def test_shared_parameters_merge_what_is_known_of_their_shapes():
    first = nn.Dense(2)
    second = nn.Dense(2, in_units=3, params=first.params)
    assert second.weight is first.weight and first.weight.shape == (2, 3)
    with pytest.raises(AssertionError, match="incompatible"):
        nn.Dense(4, params=first.params)


def test_assigning_a_parameter_ties_weights():
    net = nn.HybridSequential()
    net.add(nn.Dense(1, use_bias=False), nn.Dense(1, use_bias=False))
    net[1].weight = net[0].weight
    assert list(net.collect_params().values()) == [net[0].weight]
    net.initialize(mx.init.Constant(3))
    assert net(nd.ones((1, 1))).asscalar() == 9


def test_a_deferred_parameter_says_what_it_waits_for():
    layer = nn.Dense(2)
    with pytest.raises(RuntimeError, match="not been initialized"):
        layer.weight.data()
    layer.initialize()
    with pytest.raises(gluon.DeferredInitializationError, match="first forward"):
        layer.weight.data()
    layer.weight.set_data(nd.ones((2, 3)))
    assert_allclose(layer(nd.ones((1, 3))).asnumpy(), [[3, 3]])


def test_a_layer_can_infer_its_own_shapes():
    class Gain(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.gain = self.params.get("gain", shape=(0,), init="ones", allow_deferred_init=True)

        def infer_shape(self, x):
            self.gain.shape = x.shape[-1:]

        def hybrid_forward(self, F, x, gain):
            return F.broadcast_mul(x, gain)

    net = nn.HybridSequential()
    net.add(Gain())
    net.initialize()
    net.hybridize()
    assert net(nd.ones((2, 3))).shape == (2, 3) and net[0].gain.shape == (3,)


def test_infer_type_follows_the_input():
    layer = nn.Dense(2)
    layer.infer_type(nd.ones((1, 3), dtype="float64"))
    assert np.dtype(layer.weight.dtype) == np.dtype(layer.bias.dtype) == np.float64


def test_gradients_add_up_until_they_are_cleared():
    weight = gluon.Parameter("weight", shape=2, grad_req="add")
    weight.initialize()
    for _ in range(2):
        with autograd.record():
            y = weight.data() * 3
        y.backward()
    assert_allclose(weight.grad().asnumpy(), [6, 6])
    weight.zero_grad()
    assert not weight.grad().asnumpy().any()
    weight.grad_req = "null"
    with pytest.raises(RuntimeError, match="no gradient"):
        weight.grad()


def test_moving_a_parameter_averages_its_copies():
    mean = gluon.Parameter("mean", shape=1, grad_req="null")
    mean.initialize("zeros", [mx.cpu(1), mx.cpu(2)])
    mean.data(mx.cpu(2))[:] = 4
    with pytest.raises(RuntimeError, match=r"not on cpu\(0\)"):
        mean.data()
    mean.reset_ctx(mx.cpu(3))
    assert (mean.list_ctx(), mean.data().asscalar()) == ([mx.cpu(3)], 2)


def test_misplaced_blocks_are_reported():
    net = gluon.HybridBlock()
    net.layer, net.layers = nn.Dense(1), [nn.Dense(1)]
    with pytest.raises(TypeError, match="layer"):
        net.layer = 3
    with pytest.raises(ValueError, match="Sequential"):
        net.other = nn.Sequential()
    with pytest.warns(UserWarning, match="layers"):
        net.collect_params()


def test_hooks_run_until_they_are_detached():
    layer, seen = nn.Lambda("negative"), []
    before = layer.register_forward_pre_hook(lambda block, inputs: seen.append(inputs[0].asscalar()))
    with layer.register_forward_hook(lambda block, inputs, output: seen.append(output.asscalar())):
        layer(nd.array([1]))
    layer(nd.array([2]))
    before.detach()
    layer(nd.array([3]))
    assert seen == [1, -1, 2]


def test_summary_counts_shared_and_frozen_parameters(capsys):
    net, first = nn.Sequential(), nn.Dense(3)
    net.add(first, nn.BatchNorm(), nn.Dense(3, params=first.params))
    net.initialize()
    net.summary(nd.ones((2, 3)))
    text = " ".join(capsys.readouterr().out.split())
    for line in "Dense-3 (2, 3) 12", "Total params: 36", "Trainable params: 30", "Unique parameters in model: 24":
        assert line in text


def test_batches_are_split_as_evenly_as_can_be():
    contexts = [mx.cpu(index) for index in range(3)]
    parts = gluon.utils.split_and_load(np.arange(5), contexts, even_split=False)
    assert [part.asnumpy().tolist() for part in parts] == [[0, 1], [2, 3], [4]]
    assert [part.context for part in parts] == contexts
    with pytest.raises(ValueError, match="even_split"):
        gluon.utils.split_data(nd.arange(5), 3)


@pytest.mark.parametrize(("limit", "factor"), [(1, 0.2), (10, 1)])
def test_clipping_scales_all_arrays_alike(limit, factor):
    arrays = [nd.array([3]), nd.array([4])]
    assert gluon.utils.clip_global_norm(arrays, limit) == 5
    assert_allclose([array.asscalar() for array in arrays], [3 * factor, 4 * factor], rtol=1e-6)
