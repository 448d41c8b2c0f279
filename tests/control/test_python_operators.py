"""CustomOp and autograd.Function: each call's backward sees that call's state, in every mode."""

import numpy as np
import pytest

import mxnet as mx
from control.test_control_flow import Lambda, close
from mxnet import autograd, nd, sym

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly", "ignore:.*foreach cannot hold autograd.Function")


class Exponential(mx.operator.CustomOp):
    """Keeps its result on `self`, and counts its training calls in an auxiliary state, if it has one."""

    def __init__(self, rate):
        self.rate = rate

    def forward(self, is_train, req, in_data, out_data, aux):
        self.result = np.exp(self.rate * in_data[0].asnumpy())
        self.assign(out_data[0], req[0], self.result)
        for counter in aux:
            counter += is_train

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * nd.array(self.rate * self.result))


@mx.operator.register("exponential")
class ExponentialProp(mx.operator.CustomOpProp):
    def __init__(self, rate="1", counted="False"):
        super().__init__()
        self.rate, self.counted = float(rate), counted == "True"

    def list_auxiliary_states(self):
        return ["calls"] * self.counted

    def infer_shape(self, in_shape):
        return in_shape, in_shape, [[1]] * self.counted

    def create_operator(self, ctx, shapes, dtypes):
        return Exponential(self.rate)


class ExponentialFunction(autograd.Function):
    def forward(self, x, rate):
        self.save_for_backward(rate * nd.exp(rate * x))
        return nd.exp(rate * x), x.argmax(axis=0)

    def backward(self, grad, _):
        return grad * self.saved_tensors[0]


WAYS = {
    "custom": lambda F, x: F.Custom(x, op_type="exponential", rate=2),
    "function": lambda F, x: ExponentialFunction()(x, 2)[0],
}


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("way", WAYS)
def test_calls_and_steps_keep_their_own_state(way, hybrid):
    block = Lambda(lambda F, xs: F.contrib.foreach(lambda x, t: (WAYS[way](F, x) * 3, t), xs, [])[0], hybrid)
    inputs = variable([[0.1, 0.2], [0.3, 0.4]]), variable([[-1, 0], [0.5, -2]])
    with autograd.record():
        outputs = [block(x) for x in inputs]
    block(nd.zeros((2, 2)))
    for x, y in zip(inputs, outputs):
        y.backward()
        close(y, 3 * np.exp(2 * x.asnumpy()))
        close(x.grad, 6 * np.exp(2 * x.asnumpy()))


def test_an_auxiliary_state_is_inferred_saved_and_updated_at_each_step():
    def body(x, states):
        return sym.Custom(data=x, op_type="exponential", counted=True, name="e"), states

    graph = sym.load_json(sym.contrib.foreach(body, sym.var("x"), [])[0].tojson())
    executor = graph.simple_bind(mx.cpu(), x=(3, 2))
    for is_train in (True, False, True):
        executor.forward(is_train=is_train)
    close(executor.aux_dict["e_calls"], [6])


def test_a_name_can_be_registered_again():
    for rate in (1, 2):
        mx.operator.register("changing")(lambda rate=rate: ExponentialProp(rate))
        close(nd.Custom(nd.ones(1), op_type="changing"), [np.exp(rate)])


def test_errors_name_the_operator_and_keep_their_cause():
    with pytest.raises(mx.MXNetError, match="'absent' is unknown"):
        nd.Custom(nd.ones(1), op_type="absent")
    with pytest.raises(mx.MXNetError, match="exponential: __init__ raised ValueError") as caught:
        sym.Custom(op_type="exponential", rate="fast")
    assert isinstance(caught.value.__cause__, ValueError)
    with pytest.raises(mx.MXNetError, match=r"calls to have shape \(1,\)"):
        nd.Custom(nd.ones(1), nd.ones(2), op_type="exponential", counted=True)


@pytest.mark.parametrize("way", WAYS)
def test_a_python_gradient_in_a_graph_is_not_silently_constant(way):
    x = variable([1.0])
    with pytest.raises(mx.MXNetError, match="no second derivative"):
        with autograd.record():
            (slope,) = autograd.grad(Lambda(WAYS[way])(x), [x], create_graph=True)
        slope.backward()


def test_a_function_may_return_its_input():
    class Reverse(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, grad):
            return -grad

    x, function = variable([1.0]), Reverse()
    with autograd.record():
        y = function(x) * 3 + x
    y.backward()
    close(x.grad, [-2])
    with pytest.raises(AssertionError, match="called already"):
        function(x)


def test_a_traced_function_runs_once_for_each_call_and_on_nothing_else():
    seen = []

    class Positive(autograd.Function):
        """The shape of its result depends on the values."""

        def forward(self, x):
            seen.append(x.asnumpy().tolist())
            self.mask = x.asnumpy() > 0
            return nd.array(x.asnumpy()[self.mask])

        def backward(self, grad):
            spread = np.zeros(self.mask.shape)
            spread[self.mask] = grad.asnumpy()
            return nd.array(spread)

    block = Lambda(lambda F, x: F.square(Positive()(F.relu(x) * 2 - 2)) + 1, True)
    inputs = variable([2, 0, 3]), variable([0, 4])
    with autograd.record():
        outputs = [block(x) for x in inputs]
    autograd.backward(outputs)
    assert seen == [[2, -2, 4], [-2, 6]]
    assert [y.asnumpy().tolist() for y in outputs] == [[5, 17], [37]]
    assert [x.grad.asnumpy().tolist() for x in inputs] == [[8, 0, 16], [0, 24]]


def test_a_traced_function_cannot_be_exported():
    with pytest.raises(mx.MXNetError, match="autograd.Function"):
        WAYS["function"](sym, sym.var("x")).tojson()


def test_the_oldest_interface_works_on_numpy_arrays():
    class Square(mx.operator.NumpyOp):
        def forward(self, in_data, out_data):
            np.square(in_data[0], out=out_data[0])

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = 2 * in_data[0] * out_grad[0]

    with pytest.warns(UserWarning, match="deprecated"):
        executor = Square()(sym.var("x")).simple_bind(mx.cpu(), x=(1,))
    close(executor.forward(is_train=True, x=nd.array([3]))[0], [9])
    executor.backward(nd.ones(1))
    close(executor.grad_dict["x"], [6])


def test_the_catalogue_describes_an_operator():
    assert "RNN" in mx.operator.get_all_registered_operators()
    described = dict(zip(*mx.operator.get_operator_arguments("RNN")[1:]))
    assert (described["data"], described["state_size"]) == ("NDArray-or-Symbol", "int, required")
    assert described["projection_size"] == "int or None, optional, default=None"
