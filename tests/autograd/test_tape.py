import gc
import itertools
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd

POINT = np.array([0.5, 1.0, 2.0], np.float32)


def variable(request="write"):
    x = nd.array(POINT)
    x.attach_grad(request)
    x.grad[:] = 100
    return x


def close(array, expected):
    assert_allclose(array.asnumpy(), np.broadcast_to(expected, array.shape), rtol=1e-5)


@pytest.mark.parametrize("requests", list(itertools.product(["write", "add", "null"], repeat=2))[:-1])
def test_uses_sum_and_then_each_request_is_honoured(requests):
    once, often = map(variable, requests)
    buffers = once.grad, often.grad
    with autograd.record():
        shared = often * often
        y = once * 3 + shared + shared * 2 + shared[:] * often.reshape(-1)
    y.backward()
    for x, buffer, request, gradient in zip((once, often), buffers, requests, (3, 6 * POINT + 3 * POINT**2)):
        assert x.grad is (None if request == "null" else buffer) and x._fresh_grad == (request != "null")
        close(buffer, {"write": gradient, "add": gradient + 100, "null": 100}[request])


def test_blocked_variables_get_zeros_and_unreached_ones_keep_their_gradient():
    blocked, detached, used = variable(), variable(), variable()
    with autograd.record():
        y = nd.BlockGrad(blocked) * detached.detach() * used
    y.backward()
    close(blocked.grad, 0)
    close(detached.grad, 100)
    close(used.grad, POINT**2)


def test_a_gradient_buffer_can_be_read_by_the_pass_that_fills_it():
    x = variable()
    with autograd.record():
        y = x * x.grad + x * 2
    y.backward(x.grad)
    close(x.grad, 100 * 102)


def test_head_gradients_are_not_changed_or_aliased():
    x, z, head = variable(), variable(), nd.ones(3)
    with autograd.record():
        y = x + z
        y = y + y + y
    first, second = autograd.grad([y, y], [x, z], [head, None])
    first += 1
    close(head, 1)
    close(second, 6)
    close(x.grad, 100)


def test_a_second_pass_needs_retain_graph():
    x = variable("add")
    with autograd.record():
        y = x * 2
    y.backward(retain_graph=True)
    y.backward()
    close(x.grad, 104)
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        y.backward()
    with autograd.record():
        z = y * x  # What a pass has used up is a constant.
    z.backward()
    close(x.grad, 104 + 2 * POINT)


def test_attach_grad_cuts_history():
    x = variable()
    with autograd.record():
        y = x * 2
        y.attach_grad()
        z = y * 3
    z.backward()
    close(y.grad, 3)
    close(x.grad, 100)


def test_derivatives_of_any_order():
    x = variable()
    with autograd.record():
        y = nd.sin(2 * x)
    for order in range(1, 5):
        (y,) = autograd.grad(y, x, create_graph=True)
        close(y, 2**order * np.sin(2 * POINT.astype(float) + order * np.pi / 2))


def test_a_recorded_gradient_depends_on_its_head_gradient():
    x, head = variable(), variable()
    with autograd.record():
        y = nd.exp(x)
    autograd.grad(y, x, head, create_graph=True)[0].backward()
    close(head.grad, np.exp(POINT))


def test_a_recorded_gradient_repeats_the_dropout_mask():
    x = nd.ones(64)
    x.attach_grad()
    with autograd.record():
        y = nd.Dropout(x)
    close(autograd.grad(y, x, create_graph=True)[0], y.asnumpy())


def test_mistakes_are_named():
    x, other = variable(), variable()
    with autograd.record():
        y, constant = x * 2, nd.ones(3) * 2
        for target in (x, y):
            with pytest.raises(mx.MXNetError, match="variable or a recorded result"):
                target[:] = 0
        plain = nd.array(POINT)
        with pytest.raises(mx.MXNetError):
            plain += x
    for message, action in {
        "autograd.record": (x * 2).backward,
        "attach_grad": constant.backward,
        "unreachable": lambda: autograd.grad(y, other),
        "head gradient has shape": lambda: y.backward(nd.ones(2)),
    }.items():
        with pytest.raises(mx.MXNetError, match=message):
            action()


def test_constants_can_be_written_while_recording():
    x, frozen = variable(), variable("null")
    with autograd.record():
        mask, filled = nd.zeros(3), nd.zeros(3)
        mask[1] = 1
        mask += 1
        frozen *= 2
        nd.elemwise_mul(x, mask, out=filled)
    filled.backward()
    close(x.grad, [1, 2, 1])
    close(frozen, 2 * POINT)
    close(frozen.grad, 100)


@pytest.mark.parametrize("differentiated", [False, True])
def test_a_long_chain_is_freed_without_recursion_or_the_collector(differentiated):
    x = variable()
    gc.disable()
    try:
        with autograd.record():
            y = x * 1
            first = weakref.ref(y)
            for _ in range(30_000):
                y = -y
        if differentiated:
            y.backward()
            close(x.grad, 1)
        else:
            del y
        assert first() is None
    finally:
        gc.enable()


def test_get_symbol_repeats_the_computation():
    x = variable()
    with autograd.record():
        y = (2 / x + nd.exp(x))[1:].reshape(2, 1).sum(axis=1)
    symbol = autograd.get_symbol(y)
    assert symbol.list_arguments() == ["var0"]
    close(symbol.eval(var0=x + 1)[0], (2 / (POINT + 1) + np.exp(POINT + 1))[1:])
