"""The private names of blocks, parameters and cells that libraries use, and arguments that MXNet let pass."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn, rnn
from mxnet.gluon.rnn import rnn_cell


def summing():
    layer = nn.Dense(1, use_bias=False, weight_initializer="ones", prefix="sum_")
    layer.initialize()
    return layer


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_parameter_can_take_over_the_arrays_of_another(hybridized):
    class Halved(gluon.Parameter):
        def data(self, ctx=None):
            return self._check_and_get(self._data, ctx) / 2

    layer, x = summing(), nd.array([[2, 4]])
    layer.hybridize(hybridized)
    layer(x)
    old, new = layer.weight, Halved("sum_weight", shape=(1, 2))
    for name in "_var", "_data", "_grad", "_ctx_list", "_ctx_map", "_trainer":
        setattr(new, name, getattr(old, name))
    layer._reg_params["weight"] = layer.params._params["sum_weight"] = new
    with autograd.record():
        y = layer(x)
    y.backward()
    assert (y.asscalar(), old.grad().asnumpy().tolist()) == (3, [[1, 2]])


def test_a_parameters_contexts_and_pending_value():
    parameter = gluon.Parameter("w", shape=(None,), allow_deferred_init=True)
    assert (parameter._ctx_map, parameter._deferred_init) == (None, ())
    parameter.initialize(ctx=[mx.cpu(2), mx.cpu(0)])
    parameter._deferred_init = (*parameter._deferred_init[:3], nd.array([7]))
    parameter.shape = (1,)
    parameter._finish_deferred_init()
    assert parameter._ctx_map == [[], [1, None, 0]]
    assert [array.asscalar() for array in parameter._check_and_get(parameter._data, list)] == [7, 7]


def test_a_blocks_graph_can_be_built_read_and_dropped():
    layer, x = summing(), nd.ones((1, 2))
    layer.hybridize(static_alloc=True)
    assert (layer._cached_graph, layer._cached_op, dict(layer._flags)["static_alloc"]) == ((), None, True)
    assert layer._get_graph(x)[1].list_inputs() == ["data", "sum_weight"]
    layer._build_cache(x)
    assert layer.weight.shape == (1, 2)
    assert layer._call_cached_op(x).asscalar() == layer._cached_op(x, layer.weight.data()).asscalar() == 2
    with pytest.raises(mx.MXNetError, match="SymbolBlock"):
        layer._cached_graph = layer._cached_graph
    layer._cached_graph = ()
    assert layer._cached_op is None


def test_a_layer_whose_shapes_were_inferred_can_be_exported_without_hybridizing(tmp_path):
    layer, x = summing(), nd.ones((1, 2))
    layer(x)
    layer.export(tmp_path / "m", epoch=2.0)
    assert gluon.SymbolBlock.imports(tmp_path / "m-symbol.json", "data", tmp_path / "m-0002.params")(x).asscalar() == 2


def test_the_helpers_of_cells_that_unroll_themselves():
    values = np.arange(6.0).reshape(2, 3, 1)
    steps, axis, F, batch_size = rnn_cell._format_sequence(3, nd.array(values), "NTC", False)
    assert (len(steps), axis, F, batch_size) == (3, 1, nd, 2)
    swapped = rnn_cell._format_sequence(3, nd.array(values), "TNC", True, in_layout="NTC")[0]
    assert_allclose(swapped.asnumpy(), values.swapaxes(0, 1))
    masked = rnn_cell._mask_sequence_variable_length(nd, steps, 3, nd.array([2, 1]), 1, True)
    assert masked.asnumpy()[..., 0].tolist() == [[0, 1, 0], [3, 0, 0]]
    assert rnn_cell._reverse_sequences(steps, 3, nd.array([2, 1]))[0].asnumpy().tolist() == [[1], [3]]
    assert [state.shape for state in rnn_cell._get_begin_state(rnn.LSTMCell(4), nd, None, steps, 2)] == [(2, 4)] * 2


@pytest.mark.parametrize(
    ("layer", "total"),
    [
        (lambda: nn.Conv2D(1, 3, strides=(), padding=(), dilation=()), 4 * 9),
        (lambda: nn.MaxPool2D(2, padding=()), 4),
        (lambda: nn.Dropout(-1), 16),
    ],
)
def test_odd_arguments_that_have_a_plain_meaning(layer, total):
    net = layer()
    net.initialize(mx.init.One())
    assert net(nd.ones((1, 1, 4, 4))).sum().asscalar() == total
