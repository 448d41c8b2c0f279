"""Automatic mixed precision: which operators it narrows, training under it, and the converters."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, nd, sym
from mxnet._ops import OPERATORS
from mxnet.base import as_dtype
from mxnet.contrib import amp
from mxnet.gluon import nn
from ops.table import Row, load

JUST_OVER_ONE = 1 + 2**-13
"""Either narrow type rounds this to 1."""


@pytest.fixture(autouse=True)
def switched_off_afterwards():
    mx.random.seed(0)
    yield
    amp.amp._set_policy(None)


@pytest.fixture(params=["float16", "bfloat16"])
def target(request):
    return as_dtype(request.param)


@pytest.fixture
def narrow(target):
    amp.init(target)
    return target


def wide(array):
    return array.asnumpy().astype(np.float32)


def identity_layer():
    layer = nn.Dense(1, use_bias=False, in_units=1, weight_initializer="ones")
    layer.initialize()
    return layer


def small_network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(8), nn.PReLU())
    net.add(nn.LayerNorm(), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    return net


def operators_of(symbol, **options):
    return [node["op"] for node in json.loads(symbol.tojson(**options))["nodes"] if node["op"] != "null"]


def test_each_kind_of_operator_gets_its_precision(narrow):
    x = nd.full((2, 2), JUST_OVER_ONE)
    y = nd.FullyConnected(x, nd.eye(2), no_bias=True, num_hidden=2)
    assert wide(y).tolist() == [[1, 1], [1, 1]]
    stays_narrow = [y, nd.relu(y), y.T, y * 2, y + y, nd.dot(x, y), nd.pick(y, nd.zeros(2)), y.as_np_ndarray() @ x]
    assert {z.element_type for z in stays_narrow} == {narrow}
    widened = [y + x, nd.concat(x, y), y.softmax(), y.sum(), y.exp(), y**2, y.argmax(1), nd.Activation(y, "softrelu")]
    assert {z.element_type.type for z in [*widened, nd.contrib.arange_like(y), mx.np.mean(y.as_np_ndarray())]} == {
        np.float32
    }
    assert nd.dot(x, nd.eye(2)).asnumpy().tolist() == x.asnumpy().tolist()
    assert nd.FullyConnected(*[x.astype("float64")] * 2, no_bias=True, num_hidden=2).dtype == np.float64


def test_numbers_beyond_float16_are_applied_in_float32():
    amp.init("float16")
    assert (nd.array([0, 1], dtype="float16") * -1e9).asnumpy().tolist() == [0, -1e9]


def test_writes_keep_the_dtype_of_their_target(narrow):
    y, result = nd.ones(2, dtype=narrow), nd.zeros((1, 1))
    y += nd.array([1, 2])
    nd.square(y, out=y)
    nd.FullyConnected(nd.full((1, 1), JUST_OVER_ONE), nd.ones((1, 1)), no_bias=True, num_hidden=1, out=result)
    assert y.dtype == narrow and wide(y).tolist() == [4, 9] and result.asscalar() == 1


def test_sparse_arrays_stay_sparse_and_wide(narrow):
    matrix = nd.array([[0, JUST_OVER_ONE]]).tostype("csr")
    assert nd.sparse.dot(matrix, nd.ones((2, 1), dtype=narrow)).asscalar() == np.float32(JUST_OVER_ONE)
    table = nn.Embedding(5, 2, sparse_grad=True)
    table.initialize()
    table.hybridize()
    with autograd.record():
        table(nd.array([3])).backward()
    assert table.weight.grad().indices.asnumpy().tolist() == [3]


def test_every_operator_takes_a_narrow_input_beside_wide_ones():
    amp.init("bfloat16")
    rows = {row.op: row for row in load().values() if isinstance(row, Row) and len(row.wrt) > 1}
    for row in rows.values():
        symbol = sym.Symbol._functions[row.op](*(sym.var(f"x{i}") for i in range(len(row.inputs))), **row.attrs)
        arrays = {f"x{i}": nd.array(x, dtype=x.dtype) for i, x in enumerate(row.inputs_as(np.float32))}
        arrays[f"x{row.wrt[0]}"] = arrays[f"x{row.wrt[0]}"].astype("bfloat16")
        eager = nd.NDArray._functions[row.op](*arrays.values(), **row.attrs)
        first = eager[0] if isinstance(eager, list) else eager
        assert symbol.infer_type(**{name: x.dtype for name, x in arrays.items()})[1][0] == first.dtype, row.op


def test_a_block_that_was_traced_before_follows(target):
    layer, x = identity_layer(), nd.full((1, 1), JUST_OVER_ONE)
    layer.hybridize()
    imported = gluon.SymbolBlock(layer(sym.var("data")), sym.var("data"), layer.collect_params())
    assert layer(x).asscalar() == imported(x).asscalar() == np.float32(JUST_OVER_ONE)
    amp.init(target)
    assert layer(x).dtype == imported(x).dtype == target and layer(x).asscalar() == imported(x).asscalar() == 1


@pytest.mark.parametrize("hybrid", [False, True])
def test_gradients_are_float32_and_close_to_those_without(target, hybrid):
    net, x = small_network(), nd.random.normal(shape=(6, 3, 8, 8))
    net.hybridize(hybrid)

    def gradients():
        with autograd.record():
            net(x).square().sum().backward()
        return np.concatenate(
            [p.grad().asnumpy().ravel() for p in net.collect_params().values() if p.grad_req != "null"]
        )

    exact = gradients()
    amp.init(target)
    mixed = gradients()
    assert {p.data().dtype for p in net.collect_params().values()} == {np.float32} and mixed.dtype == np.float32
    assert 0 < np.linalg.norm(mixed - exact) < 0.15 * np.linalg.norm(exact)


def test_a_loop_keeps_its_states_in_float32(narrow):
    class Recurrence(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.RNNCell(4, input_size=2)

        def hybrid_forward(self, F, x):
            return F.contrib.foreach(self.cell, x, [F.zeros((3, 4))])[0]

    net, x = Recurrence(), nd.random.normal(shape=(5, 3, 2))
    net.initialize(mx.init.Xavier())
    eager = wide(net(x))
    net.hybridize()
    assert_allclose(wide(net(x)), eager, atol=0.02)
    graph = net(sym.var("x"))
    assert "amp_" in graph.tojson(remove_amp_cast=False) and "amp_" not in graph.tojson()


def test_a_module_keeps_float32_weights(narrow):
    hidden = sym.LayerNorm(sym.FullyConnected(sym.var("data"), num_hidden=4)) + sym.var("shift_bias", shape=(2, 4))
    module = mx.mod.Module(sym.SoftmaxOutput(hidden, name="softmax"))
    module.fit(mx.io.NDArrayIter(np.eye(2, 3), np.arange(2), batch_size=2), num_epoch=1)
    assert {x.dtype for x in module.get_params()[0].values()} == {np.float32}


def test_the_lists_can_be_replaced_or_edited(monkeypatch):
    monkeypatch.setattr(amp.lists.symbol_fp16, "FP32_FUNCS", [*amp.list_fp32_ops("float16"), "relu"])
    mx.amp.init(target_precision_ops=["dot"], conditional_fp32_ops=[("Activation", "act_type", ["tanh"])])
    x = nd.ones((1, 1))
    y = nd.dot(x, x)
    assert y.dtype == nd.Activation(y, "softrelu").dtype == np.float16
    others = nd.FullyConnected(y, x, no_bias=True, num_hidden=1), nd.relu(y), nd.Activation(y, "tanh")
    assert {z.dtype for z in others} == {np.float32}
    with pytest.warns(UserWarning, match="called before"):
        amp.init("bfloat16")


def test_each_operator_is_in_one_list(target):
    lists = amp.list_lp16_ops, amp.list_lp16_fp32_ops, amp.list_widest_type_cast, amp.list_fp32_ops
    listed = [name for names in lists for name in names(target)]
    assert len(set(listed)) == len(listed) and {"softmax", "Convolution", "_npi_add"} <= set(listed) <= set(OPERATORS)
    assert "SoftmaxOutput" in amp.list_loss_output_functions(target)


@pytest.mark.parametrize(
    ("use", "cause"),
    [
        (lambda: amp.init("float32"), "float16 or bfloat16"),
        (lambda: amp.init(fp32_ops=["Convolutoin"]), "Convolutoin"),
        (lambda: amp.init(fp32_ops="dot"), "in a list"),
        (lambda: amp.init(target_precision_ops=["dot"], fp32_ops=["dot"]), "dot cannot run in both"),
        (lambda: amp.init(conditional_fp32_ops=[("Activation", "kind", ["tanh"])]), "one of its attributes"),
        (lambda: amp.init_trainer(None), "call amp.init before"),
        (lambda: amp.unscale(gluon.Trainer([], "sgd")), "amp.init_trainer first"),
        (lambda: amp.convert_hybrid_block(identity_layer()), "hybridize"),
    ],
)
def test_mistakes_are_named(use, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        use()
    assert not amp.amp._amp_initialized


class Training:
    """Descent at a rate of 1, on a weight of 1."""

    def __init__(self):
        self.layer = identity_layer()
        self.trainer = gluon.Trainer(self.layer.collect_params(), "sgd", {"learning_rate": 1})
        amp.init_trainer(self.trainer)
        self.scaler = self.trainer._amp_loss_scaler

    def backward(self, loss):
        with autograd.record(), amp.scale_loss([loss(self.layer(nd.ones((1, 1))))], self.trainer) as scaled:
            autograd.backward(scaled)

    def step(self, loss):
        self.backward(loss)
        self.trainer.step(1)
        return self.layer.weight.data().asscalar()


def test_scaling_saves_gradients_that_float16_would_lose():
    amp.init("float16")
    training = Training()
    training.backward(lambda y: y.sum() * 2**-30)
    amp.unscale(training.trainer)
    assert training.layer.weight.grad().asscalar() == 2**-30


def test_a_step_that_overflows_is_skipped_and_the_scale_follows():
    amp.init("float16")
    training = Training()
    training.scaler._scale_seq_len = 2
    assert training.step(lambda y: y) == 1 and training.scaler.loss_scale == 2**15  # 2**16 is beyond float16.
    assert training.step(lambda y: y / 4) == 0.75 and training.scaler.loss_scale == 2**15
    assert training.step(lambda y: y / 4) == 0.5 and training.scaler.loss_scale == 2**16
    assert training.step(lambda y: y * np.nan) == 0.5 and training.trainer.optimizer.num_update == 2


def test_unscale_leaves_the_step_as_it_was(narrow):
    training = Training()
    training.backward(lambda y: y.sum() / 4)
    amp.unscale(training.trainer)
    training.trainer.step(2)
    assert training.layer.weight.data().asscalar() == 0.875


def test_a_loss_layer_gives_its_own_gradient(narrow):
    assert Training().step(lambda y: nd.LinearRegressionOutput(y, nd.full((1, 1), 0.75))) == 0.75


def classifier():
    features = sym.BatchNorm(sym.Convolution(sym.var("data"), kernel=(1, 1), num_filter=4, name="conv"), name="norm")
    return sym.FullyConnected(sym.relu(features), num_hidden=3, name="dense")


def test_a_converted_symbol_has_only_the_casts_that_it_needs(target):
    converted = amp.convert_symbol(classifier(), target, data_names=["data"])
    assert operators_of(converted, remove_amp_cast=False).count("amp_cast") == 6
    assert operators_of(converted) == operators_of(classifier())
    assert converted.list_arguments() == classifier().list_arguments()
    assert {*sum(converted.infer_type(data="float32"), [])} == {np.float32}
    partly = amp.convert_symbol(classifier(), target, excluded_sym_names=["conv"]).get_internals()
    dtypes = dict(zip(partly.list_outputs(), partly.infer_type()[1]))
    assert (dtypes["conv_output"], dtypes["dense_output"]) == (np.float32, target)


@pytest.mark.parametrize("cast_optional_params", [False, True])
def test_a_converted_model_is_saved_and_run(target, cast_optional_params, tmp_path):
    def predict(symbol, *params):
        module = mx.mod.Module(symbol, label_names=None)
        module.bind([("data", x.shape)], for_training=False)
        module.set_params(*params) if params else module.init_params(mx.init.Xavier())
        return module.predict(x).asnumpy(), module.get_params()

    x = nd.random.normal(shape=(2, 3, 4, 4))
    exact, params = predict(classifier())
    converted = amp.convert_model(classifier(), *params, target, cast_optional_params=cast_optional_params)
    assert converted[1]["conv_weight"].dtype == (target if cast_optional_params else np.float32)
    assert converted[1]["norm_gamma"].dtype == params[0]["conv_weight"].dtype == np.float32
    mx.model.save_checkpoint(tmp_path / "m", 0, *converted, remove_amp_cast=False)
    result, _ = predict(*mx.model.load_checkpoint(tmp_path / "m", 0))
    assert result.dtype == np.float32 and 0 < np.abs(result - exact).max() < 0.05


def test_onnx_export_refuses_bfloat16(tmp_path):
    pytest.importorskip("onnx")
    layer = sym.FullyConnected(sym.var("data"), sym.var("w"), num_hidden=1, no_bias=True)
    with pytest.raises(mx.MXNetError, match="bfloat16"):
        converted = amp.convert_symbol(layer, "bfloat16")
        mx.onnx.export_model(converted, {"w": nd.ones((1, 1))}, [(1, 1)], [np.float32], str(tmp_path / "m.onnx"))


def test_a_converted_block_is_a_copy_with_float32_results(target):
    net, x = small_network(), nd.random.normal(shape=(2, 3, 8, 8))
    net.hybridize()
    exact = net(x).asnumpy()
    converted = amp.convert_hybrid_block(net, target, cast_optional_params=True)
    result = converted(x).asnumpy()
    assert result.dtype == np.float32 and 0 < np.abs(result - exact).max() < 0.1
    converted.collect_params().initialize(mx.init.Zero(), force_reinit=True)
    assert_array_equal(net(x).asnumpy(), exact)


def test_a_converted_bucketing_module_converts_new_buckets_too(target):
    def generate(length):
        rows = sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, flatten=False, name="dense")
        return rows, ["data"], []

    module = mx.mod.BucketingModule(generate, 4)
    module.bind([("data", (1, 4, 1))], for_training=False)
    module.init_params(mx.init.One())
    converted = amp.convert_bucketing_module(module, target)
    converted.bind([("data", (1, 4, 1))], for_training=False)
    converted.forward(
        mx.io.DataBatch([nd.full((1, 2, 1), JUST_OVER_ONE)], bucket_key=2, provide_data=[("data", (1, 2, 1))])
    )
    assert converted.get_outputs()[0].asnumpy().tolist() == [[[1], [1]]]
