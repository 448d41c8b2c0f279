"""A gradient is that of what was computed, whatever is written between the forward and the backward pass."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from regluon.runtime import CPU

POINT, FACTOR = np.array([[0.5, 1.0, 2.0]], np.float32), np.array([[2.0, 3.0, 4.0]], np.float32)

WRITES = {
    "assignment": lambda x: x.__setitem__(slice(None), 9),
    "through a view": lambda x: x.reshape(-1)[1:].__iadd__(9),
    "out": lambda x: nd.exp(nd.ones(x.shape), out=x),
    "copyto": lambda x: nd.zeros(x.shape).copyto(x),
    "sparse sum": lambda x: x.__iadd__(nd.ones(x.shape).tostype("row_sparse")),
    "optimizer": lambda x: mx.optimizer.SGD(learning_rate=1).update(0, x, nd.ones(x.shape), None),
    "lazy optimizer": lambda x: nd.sgd_update(x, nd.ones(x.shape).tostype("row_sparse"), lr=1, out=x),
    "DLPack": lambda x: nd.from_dlpack(x.to_dlpack_for_write()).__imul__(9),
}


class Product(autograd.Function):
    def forward(self, x, factor):
        self.save_for_backward(x)
        self.kept = {"factor": factor}
        return x * factor

    def backward(self, grad):
        return grad * self.kept["factor"], grad * self.saved_tensors[0]


def hybridized_product(x, factor):
    block = gluon.nn.HybridLambda(lambda F, a, b: a * b)
    block.hybridize()
    return block(x, factor)


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("product", [nd.multiply, hybridized_product, lambda x, factor: Product()(x, factor)])
def test_an_input_is_overwritten(product, write):
    x, factor = variable(POINT), nd.array(FACTOR)
    with autograd.record():
        y = product(x, factor)
    WRITES[write](factor)
    y.backward()
    assert (factor.asnumpy() != FACTOR).any()
    close(x.grad, FACTOR)


def test_an_output_is_overwritten():
    x = variable(POINT)
    with autograd.record():
        y = x.exp()
    y[:] = 0
    y.backward()
    close(x.grad, np.exp(POINT))


def test_memory_that_was_lent_before_the_call():
    source = FACTOR.copy()
    x, factor = variable(POINT), nd.from_dlpack(source)
    with autograd.record():
        y = x * factor
    source[:] = 0
    y.backward()
    close(x.grad, FACTOR)


def test_a_second_derivative_starts_from_inputs_that_were_not_saved():
    x = variable(POINT)
    with autograd.record():
        y = x.exp()
    x[:] = 0
    with autograd.record():
        (slope,) = autograd.grad(y, [x], create_graph=True)
    slope.backward()
    close(slope, np.exp(POINT))
    close(x.grad, np.exp(POINT))


def test_a_gradient_buffer_is_an_input_of_the_next_pass():
    x = variable(POINT)
    x.grad[:] = FACTOR
    with autograd.record():
        y = x * x.grad + x
    y.backward()
    close(x.grad, FACTOR + 1)


@pytest.mark.parametrize("write", ["assignment", "optimizer", "lazy optimizer"])
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_the_weight_of_a_sparse_product_is_overwritten(stype, write):
    weight = nd.array(FACTOR.T).tostype(stype)
    for data in (variable(POINT), variable(POINT).tostype("csr")):
        weight[:] = nd.array(FACTOR.T)
        data.attach_grad(stype="default")
        with autograd.record():
            y = nd.dot(data, weight)
        WRITES[write](weight)
        y.backward()
        close(data.grad, FACTOR)


def test_a_function_keeps_a_sparse_input():
    x, factor = variable(POINT), nd.array(FACTOR).tostype("csr")
    with autograd.record():
        y = Product()(x, factor)
    factor[:] = 0
    y.backward()
    close(x.grad, FACTOR)


def test_functions_may_share_an_array_on_purpose():
    class Tally(autograd.Function):
        def __init__(self, total):
            self.total = total

        def forward(self, x):
            return x

        def backward(self, grad):
            self.total += 1
            return grad

    x, total = variable(POINT), nd.zeros(1)
    with autograd.record():
        y = Tally(total)(Tally(total)(x))
    y.backward()
    close(total, [2])


def test_an_executor_keeps_its_arguments():
    executor = mx.sym.square(mx.sym.var("x")).simple_bind(mx.cpu(), x=POINT.shape)
    executor.forward(is_train=True, x=POINT)
    for _ in range(2):
        executor.arg_dict["x"][:] = 7
        executor.backward(nd.ones(POINT.shape))
        close(executor.grad_dict["x"], 2 * POINT)


@pytest.mark.parametrize("hybrid", [False, True])
def test_an_ordinary_training_loop_copies_nothing(hybrid, monkeypatch):
    net, batch = gluon.nn.HybridSequential(), nd.ones((2, 3))
    net.add(gluon.nn.Dense(4, activation="tanh"), gluon.nn.Dense(1))
    net.initialize()
    net.hybridize(hybrid)
    net(batch)
    trainer, copies = gluon.Trainer(net.collect_params(), "adam"), []
    monkeypatch.setattr(CPU, "copy", lambda values: copies.append(values) or values.copy())
    for step in range(3):
        batch[:] = step
        with autograd.record():
            loss = net(batch).square()
        loss.backward()
        trainer.step(2)
    assert not copies


def test_a_weight_that_many_steps_saved_is_copied_once(monkeypatch):
    weight, copies = variable(FACTOR), []
    monkeypatch.setattr(CPU, "copy", lambda values: copies.append(values) or values.copy())
    with autograd.record():
        y = nd.ones(FACTOR.shape) * weight * weight * weight
    weight[:] = 0
    y.backward()
    close(weight.grad, 3 * FACTOR**2)
    assert len(copies) == 1
