"""What a custom operator keeps or changes lasts, and its keywords arrive as they were written."""

import numpy as np
import pytest

import mxnet as mx
from control.test_control_flow import Lambda, close
from mxnet import autograd, nd, sym


class Drift(mx.operator.CustomOp):
    """Gives `data` times the number of its calls. Backward adds the head to its state, and doubles `gain`."""

    calls = 0

    def forward(self, is_train, req, in_data, out_data, aux):
        self.calls += 1
        self.assign(out_data[0], req[0], in_data[0] * self.calls)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        aux[0] += out_grad[0]
        in_data[1] *= 2


@mx.operator.register("drift")
class DriftProp(mx.operator.CustomOpProp):
    def __init__(self, **keywords):
        super().__init__()
        DriftProp.latest_keywords = keywords

    def list_arguments(self):
        return ["data", "gain"]

    def list_auxiliary_states(self):
        return ["total"]

    def infer_shape(self, in_shape):
        return in_shape[:1] * 2, in_shape[:1], in_shape[:1]

    def create_operator(self, ctx, shapes, dtypes):
        return Drift()


def drift(F, *inputs, **keywords):
    return F.Custom(*inputs, op_type="drift", **keywords)


@pytest.mark.parametrize("hybrid", [False, True])
def test_what_backward_writes_adds_up_over_calls_that_overlap(hybrid):
    block, x, gain, total = Lambda(drift, hybrid), nd.ones(2), nd.ones(2), nd.zeros(2)
    x.attach_grad()
    with autograd.record():
        first, second = block(x, gain, total), block(x, nd.ones(2), total)
    autograd.backward([first, second], [nd.array([1, 2]), nd.array([10, 20])])
    close(total, [11, 22])
    close(gain, [2, 2])
    close(second, [1, 1])


def test_each_node_of_each_executor_keeps_its_own_operator():
    graph = drift(sym, drift(sym, sym.var("x")))
    executors = [graph.simple_bind(mx.cpu(), x=(1,)) for _ in range(2)]
    for count in (1, 2, 3):
        for executor in executors:
            close(executor.forward(is_train=count == 2, x=nd.ones(1))[0], [count**2])


def test_a_static_block_keeps_its_operator_unless_a_gradient_still_needs_it():
    block, x = Lambda(drift, True), nd.ones(1)
    block.hybridize(static_alloc=True, static_shape=True)
    x.attach_grad()

    def call():
        return block(x, nd.ones(1), nd.zeros(1))

    assert [call().asscalar() for _ in range(2)] == [1, 2]
    with autograd.record():
        first, overlapping = call(), call()
    autograd.backward([first, overlapping])
    with autograd.record():
        later = call()
    assert [y.asscalar() for y in (first, overlapping, later)] == [3, 1, 4]


def test_a_state_that_backward_cannot_reach_is_not_lost_in_silence():
    graph = sym.contrib.foreach(lambda x, states: (drift(sym, x), states), sym.var("x"), [])[0]
    executor = graph.simple_bind(mx.cpu(), x=(3, 2))
    executor.forward(is_train=True)
    with pytest.raises(mx.MXNetError, match="cannot write to total inside a loop"):
        executor.backward(nd.ones((3, 2)))


@pytest.mark.parametrize("F", [nd, sym])
def test_keywords_arrive_as_python_prints_them(F):
    keywords = {"names": ["a", "b"], "sizes": (1.0, 2), "kind": np.float32, "weights": np.arange(2), "nothing": None}
    drift(F, *[nd.ones(1) if F is nd else sym.var(name) for name in "xyz"], **keywords)
    assert DriftProp.latest_keywords == {key: str(value) for key, value in keywords.items()}
