"""Kinds of program for which MXNet's users reported crashes or wrong gradients once they hybridized."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import nn


class Around(mx.gluon.HybridBlock):
    """`body(F, x, first, second)`, where the last two are dense layers that keep the shape of x."""

    def __init__(self, body):
        super().__init__()
        self.body = body
        self.first, self.second = (nn.Dense(3, "tanh", in_units=3, dtype="float64") for _ in range(2))
        mx.random.seed(0)
        self.initialize(mx.init.Normal(0.7))

    def hybrid_forward(self, F, x):
        return self.body(F, x, self.first, self.second)


def draw(*shape):
    return nd.array(np.random.default_rng(shape).standard_normal(shape), dtype="float64")


def branches_in_a_row(F, x, first, second):
    for sign in 1, -1, 1:
        x = F.contrib.cond(x.square().sum() * sign > 0, lambda x=x: first(x), lambda x=x: second(x))
    return x


def one_input_read_by_many_layers(F, x, first, second):
    return sum((layer(x) for layer in [first, second] * 6), x)


def repeated_indices(F, x, first, second):
    return F.take(first(x), F.floor(F.arange(5) / 3), axis=1)


def outputs_that_the_loss_ignores(F, x, first, second):
    return first(x), F.argmax(x, 1), F.log(second(x) * 0), x


def a_loop_variable_as_the_output(F, x, first, second):
    start = [F.zeros(1), x]
    rows, _ = F.contrib.while_loop(lambda i, h: i < 3, lambda i, h: ([h], [i + 1, first(h)]), start, max_iterations=3)
    return rows[0]


def states_that_swap_in_nested_loops(F, x, first, second):
    def inner(number, states):
        return [], [states[1], first(F.broadcast_mul(states[0], number))]

    def outer(row, states):
        return F.contrib.foreach(inner, row.reshape((3, 1)), states)

    return F.contrib.foreach(outer, x, [x, second(x)])[1][0]


def assert_slopes_match(loss, arrays):
    with autograd.record():
        total = loss()
    total.backward()
    for array, gradient in [(array, array.grad.copy()) for array in arrays]:
        direction, start, ends = draw(*array.shape), array.copy(), []
        for step in 1e-6, -1e-6, 0:
            array[:] = start + step * direction
            with autograd.record():
                ends.append(loss().asscalar())
        assert_allclose((gradient * direction).sum().asscalar(), (ends[0] - ends[1]) / 2e-6, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "body",
    [
        branches_in_a_row,
        one_input_read_by_many_layers,
        repeated_indices,
        outputs_that_the_loss_ignores,
        a_loop_variable_as_the_output,
        states_that_swap_in_nested_loops,
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")  # Falling back to eager calls would prove nothing.
def test_hybridized_gradients(body):
    net, x = Around(body), draw(2, 3)
    x.attach_grad()
    net.hybridize(static_alloc=True, static_shape=True)

    def loss():
        result = net(x)
        return (result[0] if isinstance(result, list | tuple) else result).square().sum()

    assert_slopes_match(loss, [x, net.first.weight.data(), net.second.bias.data()])


def test_a_gradient_penalty_reaches_every_weight():
    net, x = Around(lambda F, x, first, second: second(first(x))), draw(4, 3)
    x.attach_grad()
    net.hybridize()

    def penalty():
        (slope,) = autograd.grad(net(x), [x], create_graph=True)
        return (slope.norm(axis=1) - 1).square().sum()

    assert_slopes_match(penalty, [parameter.data() for parameter in net.collect_params().values()])


def test_every_way_of_writing_a_weight_is_seen_and_a_deep_copy_keeps_the_old_one():
    net, x = nn.Dense(32, in_units=32, use_bias=False), draw(16, 32).astype("float32")
    net.initialize(mx.init.One())
    net.hybridize(static_alloc=True, static_shape=True)
    before, weight = net(x).asnumpy(), net.weight.data()
    target = copy.deepcopy(net)
    for write in [
        lambda: weight.__setitem__(0, 3),
        lambda: weight.reshape(-1).__iadd__(1),
        lambda: nd.clip(weight, 0, 2.5, out=weight),
        lambda: nd.eye(32).copyto(weight),
        lambda: nd.sgd_update(weight, nd.ones((32, 32)), lr=0.5, out=weight),
    ]:
        write()
        assert_allclose(net(x).asnumpy(), x.asnumpy() @ weight.asnumpy().T, atol=1e-4)
    assert_allclose(target(x).asnumpy(), before, atol=1e-4)


def test_buckets_that_list_their_parameters_in_different_orders():
    def train(keys):
        def network(key):
            data = mx.sym.var("data")
            a, b = (mx.sym.FullyConnected(x, num_hidden=2, name=name) for x, name in [(data, "a"), (data.sin(), "b")])
            return mx.sym.MakeLoss((b + a if key else a + b).square()), ["data"], []

        module, shapes = mx.mod.BucketingModule(network, 0), [("data", (4, 3))]
        module.bind(shapes)
        module.init_params(mx.init.One())
        module.init_optimizer(optimizer_params={"learning_rate": 0.05, "momentum": 0.9})
        for key in keys:
            module.forward_backward(mx.io.DataBatch([draw(4, 3)], bucket_key=key, provide_data=shapes))
            module.update()
        return [module.get_params()[0][name].asnumpy() for name in ("a_weight", "b_weight")]

    assert_allclose(train([0, 1, 1, 0]), train([0, 0, 0, 0]), rtol=1e-5)
