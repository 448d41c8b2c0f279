"""contrib.quantization, against the float32 models."""

import ctypes

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from mxnet._ops.quantized.entropy import best_threshold
from mxnet.contrib import quantization
from quantization.networks import (
    Sample,
    attention_network,
    nodes_of,
    operators_of,
    predict,
    relative_error,
    residual_network,
)


@pytest.fixture(scope="module")
def sample():
    return Sample(residual_network(), (8, 3, 8, 8))


def calibrated_range(node):
    return [float(node["attrs"][f"{end}_calib_range"]) for end in ("min", "max")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"calib_mode": "entropy", "quantize_mode": "full", "quantize_granularity": "channel-wise"},
        {"calib_mode": "none", "quantized_dtype": "int8"},
        {"function": quantization.quantize_model, "quantized_dtype": "uint8"},
    ],
)
def test_a_quantized_model_is_close_at_any_batch_size(sample, options):
    quantized = sample.quantized(**options)
    assert 1e-4 < sample.error(quantized) < 0.05
    assert sample.error(quantized, sample.data[:3]) < 0.05


def test_values_stay_bytes_from_the_first_layer_to_the_last(sample):
    symbol, arguments, _ = sample.quantized()
    conv, dense = "_sg_mkldnn_conv", "_sg_mkldnn_fully_connected"
    carriers = ["quantized_concat", "quantized_pooling", "quantized_flatten"]
    assert operators_of(symbol) == ["quantize_v2", conv, "quantized_pooling", *[conv] * 4, *carriers, dense, dense]
    nodes = nodes_of(symbol)
    assert calibrated_range(nodes["data_quantize"]) == pytest.approx([sample.data.min(), sample.data.max()])
    left, right = (calibrated_range(nodes[f"quantized_sg_mkldnn_conv_act_{i}"]) for i in (3, 4))
    assert left == right
    assert arguments["out_weight_quantize"].dtype == np.int8
    assert "out_weight" not in arguments


def test_attention_is_quantized():
    sample = Sample(attention_network(), (6, 2, 16))
    quantized = sample.quantized(quantized_dtype="int8")
    assert {"_sg_mkldnn_selfatt_qk", "_sg_mkldnn_selfatt_valatt"} < set(operators_of(quantized[0]))
    assert sample.error(quantized) < 0.05


def test_excluded_layers_stay_in_float32(sample):
    options = {"excluded_sym_names": ["stem", "sg_mkldnn_conv_act_1"], "excluded_op_names": ["FullyConnected"]}
    quantized = sample.quantized(**options)
    fused = [name for name in nodes_of(quantized[0]) if name.startswith("sg_") and not name.endswith("quantize")]
    assert [name.rpartition("_")[2] for name in fused] == ["0", "1", "0", "1"]
    assert sample.error(quantized) < 0.05
    with pytest.warns(UserWarning, match="cannot exclude stme"):
        sample.quantized(excluded_sym_names=["stme"], calib_mode="none")


def test_scales_by_channel_keep_a_small_unit():
    sample = Sample(sym.FullyConnected(sym.var("data"), num_hidden=2, no_bias=True, name="out"), (16, 32))
    sample.arguments["out_weight"][1] *= 1e-4
    wanted = predict(sample.checkpoint, sample.data)[:, 1]
    whole, apart = (
        relative_error(predict(sample.quantized(quantize_granularity=kind), sample.data)[:, 1], wanted)
        for kind in ("tensor-wise", "channel-wise")
    )
    assert apart < 0.02 < 0.9 < whole


def test_indices_and_other_dtypes_are_left_alone():
    words = sym.Embedding(sym.flatten(sym.var("data")), input_dim=1000, output_dim=4, name="words")
    sample = Sample(sym.FullyConnected(words, num_hidden=3, name="out"), (4, 2, 3))
    sample.data = nd.arange(24).reshape(4, 2, 3) * 37
    quantized = sample.quantized(quantize_mode="full")
    assert operators_of(quantized[0]) == ["Flatten", "quantized_embedding", "_sg_mkldnn_fully_connected"]
    assert sample.error(quantized) < 0.05


def test_calibration_in_two_steps_gives_the_same_model(sample):
    options = {"calib_mode": "naive", "quantized_dtype": "auto", "quantize_mode": "smart"}
    symbol, _, _, collector = quantization.quantize_graph(*sample.checkpoint, **options)
    with pytest.raises(ValueError, match="seen no values"):
        quantization.calib_graph(symbol, sample.arguments, sample.states, collector, "naive")
    module = mx.mod.Module(sample.symbol, label_names=None)
    module.bind([("data", (4, 3, 8, 8))], for_training=False)
    module.set_params(sample.arguments, sample.states)
    assert quantization._collect_layer_statistics(module, mx.io.NDArrayIter(sample.data, batch_size=4), collector) == 8
    nodes = nodes_of(quantization.calib_graph(symbol, sample.arguments, sample.states, collector, "naive")[0])
    wanted = nodes_of(sample.quantized(quantization.quantize_model)[0])
    assert nodes.keys() == wanted.keys()
    for name in filter(lambda name: "requantize_" in name, nodes):
        assert calibrated_range(nodes[name]) == pytest.approx(calibrated_range(wanted[name]), rel=1e-4)


@pytest.mark.parametrize("limit", [{"num_calib_examples": 3}, {"num_calib_batches": 2}])
def test_calibration_stops_at_its_limit(limit):
    sample = Sample(sym.FullyConnected(sym.var("data"), num_hidden=2), (2, 1))
    batches = mx.io.NDArrayIter(nd.arange(8).reshape(8, 1), batch_size=2)
    assert calibrated_range(nodes_of(sample.quantized(calib_data=batches, **limit)[0])["data_quantize"]) == [0, 3]


def test_the_threshold_has_the_least_divergence():
    counts, edges = np.histogram(np.random.default_rng(0).laplace(size=3000), 101, (-12, 12))

    def divergence(cut):
        kept = counts[cut : len(counts) - cut].astype(float)
        reference = kept + np.r_[counts[:cut].sum(), np.zeros(len(kept) - 2), counts[len(counts) - cut :].sum()]
        levels = np.searchsorted(len(kept) * np.arange(1, 16) // 15, np.arange(len(kept)), "right")
        used = reference > 0
        spread = np.maximum(np.bincount(levels, kept), 1e-4) / np.maximum(np.bincount(levels, used), 1)
        p, q = reference[used] / reference.sum(), spread[levels][used] / kept.sum()
        return np.sum(p * np.log(p / q))

    best = min(range(44), key=divergence)
    assert best_threshold(counts, edges, 15) == pytest.approx((edges[-1 - best], divergence(best)))


def test_entropy_clips_an_outlier_in_a_late_batch_but_no_output():
    sample = Sample(sym.Convolution(sym.var("data"), kernel=(1,), num_filter=1, name="out"), (4, 1, 20000))
    sample.data[3, 0, 0] = 100
    nodes = nodes_of(sample.quantized(calib_mode="entropy", calib_data=list(sample.data.expand_dims(1)))[0])
    assert 3 < calibrated_range(nodes["data_quantize"])[1] < 10
    outputs = predict(sample.checkpoint, sample.data)
    assert calibrated_range(nodes["quantized_sg_mkldnn_conv_0"]) == pytest.approx([outputs.min(), outputs.max()], 1e-5)


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"calib_data": None}, ValueError, "needs calib_data"),
        ({"calib_data": []}, ValueError, "no batches"),
        ({"calib_data": nd.ones((2, 3, 8, 8))}, ValueError, "DataIter, a DataLoader or a list"),
        ({"calib_data": [nd.full((2, 3, 8, 8), np.nan)]}, mx.MXNetError, "cannot calibrate data, which is not finite"),
        ({"data_names": ["image"]}, mx.MXNetError, "cannot calibrate without data"),
        ({"calib_mode": "kl"}, ValueError, "calib_mode should be one of"),
        ({"calib_mode": "customize"}, ValueError, "LayerOutputCollector"),
        ({"quantized_dtype": "int4"}, ValueError, "quantized_dtype should be one of"),
        ({"excluded_sym_names": "stem"}, ValueError, "a list of names"),
    ],
)
def test_mistakes_are_explained(sample, options, error, message):
    with pytest.raises(error, match=message):
        sample.quantized(**options)


def test_a_quantized_model_is_not_quantized_again(sample):
    with pytest.raises(mx.MXNetError, match="quantized already"):
        quantization.quantize_model(*sample.quantized(calib_mode="none"), calib_mode="none")


class TwoInputs(gluon.HybridBlock):
    def __init__(self):
        super().__init__(prefix="")
        self.image, self.norm = gluon.nn.Conv2D(4, 3, prefix="image_"), gluon.nn.BatchNorm(prefix="norm_")
        self.extra, self.out = gluon.nn.Dense(4, prefix="extra_"), gluon.nn.Dense(5, prefix="out_")

    def hybrid_forward(self, F, image, extra):
        features = F.relu(self.norm(self.image(image))).mean((2, 3))
        return self.out(features + self.extra(extra)), features


@pytest.fixture
def network():
    mx.random.seed(0)
    block = TwoInputs()
    block.initialize(mx.init.Xavier())
    return block, nd.random.normal(shape=(8, 3, 6, 6)), nd.random.normal(shape=(8, 7))


def test_a_network_is_quantized_from_a_loader_and_exported(network, tmp_path):
    block, *data = network
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(*data, nd.arange(8)), batch_size=3)
    quantized = quantization.quantize_net(block, calib_data=loader, calib_mode="naive", exclude_layers_match=["^ex"])
    assert [name for name in quantized.collect_params() if name.endswith("_quantize")] == [
        "out_weight_quantize",
        "out_bias_quantize",
    ]
    for got, wanted in zip(quantized(*data), block(*data), strict=True):
        assert 0 < relative_error(got.asnumpy(), wanted.asnumpy()) < 0.03
    quantized.export(tmp_path / "int8")
    loaded = gluon.SymbolBlock.imports(tmp_path / "int8-symbol.json", ["data0", "data1"], tmp_path / "int8-0000.params")
    np.testing.assert_array_equal(loaded(*data)[0].asnumpy(), quantized(*data)[0].asnumpy())


def test_a_network_is_quantized_from_shapes_alone(network):
    block, *data = network
    quantized = quantization.quantize_net_v2(
        block, data_shapes=[mx.io.DataDesc("a", (1, 3, 6, 6)), (1, 7)], device=mx.cpu()
    )
    assert 0 < relative_error(quantized(*data)[0].asnumpy(), block(*data)[0].asnumpy()) < 0.03
    with pytest.raises(ValueError, match="data_shapes"):
        quantization.quantize_net(block)


class Halving(quantization.CalibrationCollector):
    def collect(self, name, op_name, arr):
        assert name in self.include_layers
        self.min_max_dict[name] = (-0.5, 0.5)


class OlderHalving:
    def __init__(self):
        self.min_max_dict = {}

    def collect(self, name, arr):
        assert nd.NDArray(ctypes.cast(arr, mx.base.NDArrayHandle), writable=False).size
        self.min_max_dict[mx.base.py_str(name)] = (-0.5, 0.5)


@pytest.mark.parametrize("kind, mode", [(Halving, "custom"), (OlderHalving, "customize")])
def test_a_program_can_choose_the_ranges(network, kind, mode):
    block, *data = network
    quantized = quantization.quantize_net_v2(block, calib_data=[data], calib_mode=mode, LayerOutputCollector=kind())
    assert calibrated_range(nodes_of(quantized.export(None)[0])["data1_quantize"]) == [-0.5, 0.5]


def test_a_backend_alone_lowers_no_precision(network):
    block, *data = network
    wanted = block(*data)[0].asnumpy()
    block.optimize_for(*data, backend="MKLDNN_QUANTIZE")
    assert "_sg_mkldnn_conv" in operators_of(block.export(None)[0])
    np.testing.assert_allclose(block(*data)[0].asnumpy(), wanted, rtol=1e-4, atol=1e-6)
