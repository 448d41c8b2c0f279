"""Fused layers in the form in which MXNet saves them, against integer arithmetic in NumPy."""

import json

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd, sym
from mxnet._graph.callable import weights_of
from quantization.networks import Sample, nodes_of, predict, residual_network

VECTORS = ("gamma", "beta", "mean", "var")
random = np.random.default_rng(0)


def document(op, attrs, body, inputs):
    variables = [{"op": "null", "name": name, "inputs": []} for name in inputs]
    node = {"op": op, "name": "layer", "attrs": attrs, "inputs": [[i, 0, 0] for i in range(len(inputs))]}
    node["subgraphs"] = [json.loads(body.tojson())]
    return json.dumps({"nodes": [*variables, node], "heads": [[len(inputs), 0, 0]]})


def residual_layer(**attrs):
    x = sym.Convolution(sym.var("x"), kernel=(1, 1), num_filter=5)
    body = sym.Activation(sym.BatchNorm(x, fix_gamma=False, eps=0) + sym.var("other"), "relu")
    flags = dict.fromkeys(("quantized", "with_bn", "with_sum", "with_postsum_act"), "true")
    inputs = ["data", "weight", "bias", *VECTORS, "sum", "low", "high", "sum_low", "sum_high"]
    return document("_sg_mkldnn_conv", flags | attrs, body, inputs)


def evaluate(text, arrays):
    symbol, arrays = sym.load_json(text), {name: nd.array(x, dtype=x.dtype) for name, x in arrays.items()}
    return symbol.bind(mx.cpu(), arrays, aux_states=arrays, grad_req="null").forward()[0].asnumpy()


def bounds(**ends):
    return {name: np.float32([end]) for name, end in ends.items()}


def test_a_convolution_rounds_once_after_its_norm_sum_and_rectifier():
    data, other = random.integers(0, 256, (2, 7, 3, 3), np.uint8), random.integers(-127, 128, (2, 5, 3, 3), np.int8)
    integers, steps = random.integers(-126, 127, (5, 7)), np.array([1e-3, 2e-3, 1e-5, 4e-3, 0])
    integers[:, 0] = 127  # So each filter's own range makes these very integers.
    bias, gamma, beta, mean = random.standard_normal((4, 5, 1, 1))
    vectors = dict(zip(("bias", *VECTORS), np.float32([bias, gamma, beta, mean, np.full_like(bias, 4)]).reshape(5, 5)))
    weight = np.float32(integers * steps[:, None]).reshape(5, 7, 1, 1)
    ranges = bounds(low=0, high=2.55, sum_low=-1, sum_high=2.54)
    text = residual_layer(min_calib_range="-0.000000", max_calib_range="2.55")
    result = evaluate(text, {"data": data, "weight": weight, "sum": other, **vectors, **ranges})
    products = np.einsum("nchw,fc->nfhw", data * 0.01, integers * steps[:, None])
    real = (products + bias - mean) * gamma / 2 + beta + other * 0.02
    assert result.dtype == np.uint8
    assert result.max() == 255
    np.testing.assert_allclose(result, np.clip(real * 100, 0, 255), atol=0.501)


def dense_layer():
    body = sym.FullyConnected(sym.var("x"), num_hidden=2)
    inputs = ["data", "weight", "bias", "low", "high", "weight_low", "weight_high", "bias_low", "bias_high"]
    arrays = {"data": np.int8([[10, -20]]), "weight": np.int8([[1, 2], [3, -4]]), "bias": np.int8([-128, -128])}
    ranges = bounds(low=-127, high=127, weight_low=-12.7, weight_high=12.7, bias_low=0, bias_high=0)
    attrs = {"quantized": "True", "enable_float_output": "True"}
    return document("_sg_mkldnn_fully_connected", attrs, body, inputs), arrays | ranges


def test_a_bias_in_a_range_of_zeros_is_zero_whatever_integers_are_stored():
    np.testing.assert_allclose(evaluate(*dense_layer()), [[-3, 11]], rtol=1e-6)


@pytest.mark.parametrize("high", [np.nan, np.inf, -20])
def test_an_impossible_range_of_weights_names_the_node(high):
    text, arrays = dense_layer()
    with pytest.raises(mx.MXNetError, match=r"(?s)layer.*min_weight to max_weight is impossible"):
        evaluate(text, arrays | bounds(weight_high=high))


@pytest.mark.parametrize(
    "attrs, message",
    [
        ({"min_calib_range": "0"}, "max_calib_range is missing"),
        ({"min_calib_range": "3", "max_calib_range": "1"}, "impossible"),
        ({"min_calib_range": "nan", "max_calib_range": "1"}, "impossible"),
        ({"min_calib_range": "0", "max_calib_range": "inf"}, "impossible"),
        ({"quantized": "false"}, "takes 8 inputs"),
    ],
)
def test_a_damaged_file_names_the_node(attrs, message):
    with pytest.raises(mx.MXNetError, match=f"node 'layer'.*{message}"):
        sym.load_json(residual_layer(**attrs))


def test_a_subgraph_that_is_no_layer_is_refused():
    for body in sym.var("x").exp(), sym.FullyConnected(sym.var("x"), num_hidden=2).softmax():
        with pytest.raises(mx.MXNetError, match=r"node 'layer'.*(not a chain|cannot follow)"):
            sym.load_json(document("_sg_mkldnn_fully_connected", {}, body, ["data", "weight", "bias"]))


def test_shapes_dtypes_and_states_are_inferred_and_survive_saving():
    quantized, arguments, states = Sample(residual_network(), (2, 3, 8, 8)).quantized()
    loaded = sym.load_json(quantized.tojson())
    assert loaded.tojson() == quantized.tojson()
    bound = loaded.simple_bind(mx.cpu(), grad_req="null", data=(5, 3, 8, 8))
    assert bound.aux_dict.keys() == states.keys()
    for name, array in arguments.items():
        assert (bound.arg_dict[name].shape, bound.arg_dict[name].dtype) == (array.shape, array.dtype)
    assert {node.name for node in weights_of(loaded.handle)} == arguments.keys() | states.keys()


def test_fusing_changes_neither_prediction_nor_training():
    sample = Sample(residual_network(), (2, 3, 8, 8))
    fused = sample.symbol.get_backend_symbol("MKLDNN_QUANTIZE")
    assert nodes_of(fused)["sg_mkldnn_conv_bn_add_act_2"]["attrs"].keys() == {"with_bn", "with_sum", "with_postsum_act"}
    assert sample.error((fused, sample.arguments, sample.states)) < 1e-5
    results = []
    for symbol in sample.symbol, fused:
        bound = symbol.simple_bind(mx.cpu(), data=sample.data.shape)
        bound.copy_params_from(sample.arguments, sample.states)
        bound.backward(nd.ones_like(bound.forward(is_train=True, data=sample.data)[0]))
        results.append([bound.grad_dict["stem_weight"].asnumpy(), bound.aux_dict["mix_norm_moving_var"].asnumpy()])
    for got, wanted in zip(*results):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("function", ["quantize_model", "quantize_model_mkldnn"])
def test_data_of_zeros_gives_the_bias_when_ranges_are_measured_at_each_call(function):
    sample = Sample(sym.FullyConnected(sym.var("data"), num_hidden=6, name="out"), (2, 4))
    quantized = sample.quantized(getattr(mx.contrib.quantization, function), calib_mode="none")
    np.testing.assert_allclose(
        predict(quantized, nd.zeros((1, 4)))[0], sample.arguments["out_bias"].asnumpy(), atol=0.03
    )
