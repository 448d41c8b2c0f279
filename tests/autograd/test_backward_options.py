"""Head gradients, the mode of a backward pass, and loss layers that no gradient reaches."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd

POINT = np.array([[1, 2], [3, 7], [0, 1]], np.float32)
HEAD = np.array([[1, 0], [0, 2], [0, 0]], np.float32)
both_ways = pytest.mark.parametrize("hybrid", [False, True])


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 2), (2, 2), (1,)])
def test_a_head_gradient_of_another_size_is_refused(shape):
    x = variable(POINT)
    with autograd.record():
        y = x * 2
    with pytest.raises(mx.MXNetError, match=r"head gradient has shape .* \(3, 2\)"):
        y.backward(nd.ones(shape))


@both_ways
@pytest.mark.parametrize("trains", [False, True])
def test_outside_train_mode_batch_norm_is_differentiated_through_its_moving_statistics(hybrid, trains):
    x, net = variable(POINT), gluon.nn.HybridSequential()
    net.add(gluon.nn.BatchNorm(epsilon=0, running_variance_initializer=mx.init.Constant(4)), gluon.nn.Dropout(0.5))
    net.initialize()
    net.hybridize(hybrid)
    with autograd.record(train_mode=trains):
        y = net(x)
    moved = net[0].running_mean.data().asnumpy()
    y.backward(nd.array(HEAD + 1), train_mode=False)
    kept = 2 * (y.asnumpy() != 0) if trains else 1
    close(x.grad, kept * (HEAD + 1) / 2)
    close(net[0].gamma.grad(), (kept * (HEAD + 1) * POINT / 2).sum(0))
    close(net[0].running_mean.data(), moved)


def test_a_call_in_inference_gets_its_true_gradient_in_train_mode_too():
    x, net = variable(POINT), gluon.nn.BatchNorm(epsilon=0)
    net.initialize()
    with autograd.record(train_mode=False):
        y = net(x)
    y.backward(nd.array(HEAD))
    close(x.grad, HEAD)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("behind", [nd.BlockGrad, lambda y: (y * 2).argmax(axis=1), lambda y: y > 0])
def test_a_loss_layer_prescribes_its_gradient_behind_an_operator_without_one(behind, create_graph):
    x = variable(POINT)
    with autograd.record():
        y = behind(nd.LinearRegressionOutput(x * 3, nd.array(HEAD)))
        (gradient,) = autograd.grad(y, [x], create_graph=create_graph)
    close(gradient, 3 * (3 * POINT - HEAD) / 2)


def test_a_function_is_asked_for_its_gradient_behind_an_operator_without_one():
    class Penalty(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, grad):
            return grad + 5

    x = variable(POINT)
    with autograd.record():
        y = nd.BlockGrad(Penalty()(x))
    y.backward()
    close(x.grad, np.full_like(POINT, 5))


def test_running_out_of_memory_in_a_call_is_an_mxnet_error():
    with pytest.raises(mx.MXNetError, match="broadcast_to"):
        nd.broadcast_to(nd.ones(1), shape=(2**48,))
