"""An error in a graph says where its operator was written, and which input is at odds with the weights."""

import pytest

import mxnet as mx
from mxnet import gluon, nd, np, sym
from mxnet.gluon import nn


def message(block, *arrays, hybrid=True):
    block.initialize()
    block.hybridize(hybrid)
    with pytest.raises(mx.MXNetError) as caught:
        block(*arrays)
    return str(caught.value)


class Square(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        positive = F.relu(x)
        return F.dot(positive, x)


class NumpySquare(gluon.HybridBlock):
    def forward(self, x):
        return np.tanh(np.matmul(x, x))


class Pair(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.left, self.right = nn.Dense(2, in_units=3), nn.Dense(2, in_units=4)

    def hybrid_forward(self, F, a, b):
        first = self.left(a)
        second = self.right(b * 2)
        return first + second


class Lookup(gluon.HybridBlock):
    def hybrid_forward(self, F, x, index):
        return F.take(x, index, mode="raise") + 1


@pytest.mark.parametrize(
    ("block", "array", "text"),
    [(Square, nd.ones, "(return F.dot(positive, x))"), (NumpySquare, np.ones, "(return np.tanh(np.matmul(x, x)))")],
)
def test_the_line_that_made_the_operator_is_shown(block, array, text):
    found = message(block(), array((2, 3)))
    assert f"made at {__file__}, line " in found and text in found


def test_the_line_is_shown_for_a_fault_in_the_values():
    assert "(return F.take(x, index" in message(Lookup(), nd.ones((2, 3)), nd.array([7]))


def test_the_line_is_shown_for_a_symbol():
    product = sym.dot(sym.var("a"), sym.var("b"))
    with pytest.raises(mx.MXNetError, match=r"\(product = sym.dot"):
        product.infer_shape(a=(2, 3), b=(2, 3))


def test_a_layer_that_no_code_of_the_users_calls_shows_where_it_was_made():
    net = nn.HybridSequential()
    net.add(nn.Dense(3))
    net.add(nn.Dense(2, in_units=4))
    assert message(net, nd.ones((1, 5))).endswith("(net.add(nn.Dense(2, in_units=4)))")


def test_of_two_inputs_the_one_that_does_not_fit_is_named():
    found = message(Pair(), nd.ones((1, 3)), nd.ones((1, 5)))
    assert "(second = self.right(b * 2))" in found and "its data comes from 'data1'\n" in found


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize(
    ("layer", "shape", "text"),
    [
        (
            lambda: nn.Dense(2, in_units=4),
            (1, 5),
            "5 features on its last axis, but this layer's weight was made for 4",
        ),
        (lambda: nn.Dense(2, in_units=4), (1, 2, 4), "8 features over all axes but the first"),
        (lambda: nn.Conv2D(4, 1, in_channels=3), (1, 8, 8, 3), "8 channels on axis 1, but .* made for 3"),
        (lambda: nn.Conv2D(4, 1, groups=2, in_channels=6), (1, 3, 2, 2), "3 channels on axis 1, but .* made for 6"),
        (lambda: nn.Conv2DTranspose(4, 1, in_channels=3), (1, 2, 2, 2), "2 channels on axis 1, but .* made for 3"),
        (lambda: nn.BatchNorm(in_channels=4), (1, 5), "5 channels on axis 1, but this layer's gamma was made for 4"),
        (lambda: nn.LayerNorm(in_channels=4), (4, 5), "5 channels on axis -1, but this layer's gamma was made for 4"),
        (lambda: gluon.rnn.GRU(4, 2, input_size=3), (2, 1, 5), "5 features on its last axis, but .* made for 3"),
    ],
)
def test_data_that_does_not_fit_the_weights_is_blamed(layer, shape, text, hybrid):
    block = layer()
    block.initialize()
    block.hybridize(hybrid)
    with pytest.raises(mx.MXNetError, match=f"data has {text}"):
        block(nd.ones(shape))


@pytest.mark.parametrize("layer", [lambda: nn.Dense(2), lambda: nn.Conv1D(2, 1)])
def test_data_of_another_dtype_is_blamed(layer):
    found = message(layer(), nd.ones((1, 2, 2), dtype="float64"))
    assert "data is float64, but this layer's weight is float32; convert it with astype" in found


def test_a_weight_that_contradicts_the_attributes_is_still_blamed():
    with pytest.raises(mx.MXNetError, match=r"weight should have shape \(2, 3\), not \(4, 3\)"):
        nd.FullyConnected(nd.ones((1, 3)), nd.ones((4, 3)), num_hidden=2, no_bias=True)
