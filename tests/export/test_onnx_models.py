"""Whole models in ONNX Runtime, against the executor: dynamic sizes, control flow, detection, and refusals."""

from collections import Counter

import numpy as np
import pytest

import mxnet as mx
from export.sessions import onnx, session_for

S = mx.sym
DATA = S.var("data")


class Exported:
    def __init__(self, folder, symbol, shape, pattern=None, dtype=np.float32):
        self.symbol, self.dtype, self.random = symbol, dtype, np.random.default_rng(0)
        arguments, _, states = symbol.infer_shape(data=shape)
        shapes = zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states)
        self.weights = {
            name: mx.nd.array(self.random.uniform(0.5 if "var" in name else -0.5, 0.6, size), dtype=dtype)
            for name, size in shapes
            if name != "data" and "label" not in name
        }
        options = {"dynamic": True, "dynamic_input_shapes": [pattern]} if pattern else {}
        self.path = mx.onnx.export_model(symbol, self.weights, [shape], [dtype], str(folder / "m.onnx"), **options)
        self.session = session_for(self.path)
        self.kinds = Counter(node.op_type for node in onnx.load(self.path).graph.node)

    def check(self, data, tolerance=1e-4):
        data = (self.random.standard_normal(data) if isinstance(data, tuple) else data).astype(self.dtype)
        executor = self.symbol.simple_bind(mx.cpu(), "null", {"data": self.dtype}, data=data.shape)
        executor.copy_params_from(self.weights, self.weights, allow_extra_params=True)
        wanted = executor.forward(data=mx.nd.array(data, dtype=self.dtype))
        for result, expected in zip(self.session.run(None, {"data": data}), wanted, strict=True):
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(result, expected.asnumpy(), rtol=tolerance, atol=tolerance)


def conv(x, **options):
    return S.Convolution(x, **{"kernel": (3, 3), "num_filter": 4, "pad": (1, 1)} | options)


def classifier():
    x = S.relu(S.BatchNorm(conv(DATA, stride=(2, 2), pad=(0, 0)), fix_gamma=False))
    x = S.Pooling(x + S.BatchNorm(conv(x, num_group=2, no_bias=True)), kernel=(3, 3), stride=(2, 2), pad=(1, 1))
    x = S.Pooling(S.concat(x, conv(x, dilate=(2, 2), pad=(2, 2))), global_pool=True, pool_type="avg")
    return S.SoftmaxOutput(S.FullyConnected(S.Dropout(x), num_hidden=5), S.var("label").reshape(-1), name="softmax")


def test_a_convolutional_network_needs_no_transposes_and_no_normalisation(tmp_path):
    x = S.relu(S.BatchNorm(conv(DATA), fix_gamma=False))
    model = Exported(tmp_path, S.Pooling(x + conv(x), kernel=(2, 2), pool_type="avg"), (2, 3, 9, 8))
    model.check((2, 3, 9, 8))
    assert model.kinds == {"Conv": 2, "Relu": 1, "Add": 1, "AveragePool": 1, "Identity": 1}


def test_batch_and_image_sizes_vary_and_labels_are_left_out(tmp_path):
    symbol = classifier()
    body = symbol.get_children()[0]
    model = Exported(tmp_path, body, (1, 3, 16, 16), (None, 3, None, None))
    for shape in (1, 3, 16, 16), (3, 3, 21, 10), (2, 3, 3, 40):
        model.check(shape)
    path = mx.contrib.onnx.export_model(
        symbol, model.weights, onnx_file_path=tmp_path / "n.onnx", dynamic=True, dynamic_input_shapes=[("n", 3, 8, 8)]
    )
    session = session_for(path)
    assert [(x.name, x.shape) for x in (*session.get_inputs(), *session.get_outputs())] == [
        ("data", ["n", 3, 8, 8]),
        ("softmax", ["n", 5]),
    ]
    assert mx.onnx.get_model_metadata(path)["output_tensor_data"] == [("softmax", (0, 5))]


IMAGE_LAYERS = {
    "overhang": lambda x: S.Pooling(x, kernel=(3, 2), stride=(2, 3), pad=(1, 1), pooling_convention="full"),
    "mean": lambda x: S.Pooling(
        x, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type="avg", count_include_pad=False, pooling_convention="full"
    ),
    "zero padding": lambda x: S.Pooling(S.pad(x, "constant", (0, 0, 0, 0, 1, 1, 1, 1)), kernel=(2, 2)),
    "transposed": lambda x: S.BatchNorm(
        S.Deconvolution(x, kernel=(3, 2), stride=(2, 3), adj=(1, 2), num_filter=6, num_group=3, no_bias=False)
    ),
    "shared output": lambda x: S.Group([y := conv(x), y * 2 + 1, y]),
    "reflected": lambda x: S.pad(x, "reflect", (0, 0, 0, 0, 2, 1, 1, 2)),
    "backwards": lambda x: S.slice(x, (None, None, None, -2), (None, None, None, 1), (None, -1, -2, -3)),
    "upsampled": lambda x: S.UpSampling(x, scale=2, sample_type="nearest"),
    "resized": lambda x: S.contrib.BilinearResize2D(x, height=5, width=7),
    "adaptive": lambda x: S.contrib.AdaptiveAvgPooling2D(x, output_size=3),
    "anchors": lambda x: S.contrib.MultiBoxPrior(x, sizes=(0.2, 0.5), ratios=(1, 2)),
    "normalised": lambda x: S.InstanceNorm(S.LRN(x, nsize=3)),
    "shape": lambda x: S.shape_array(x),
    "sorted": lambda x: S.topk(S.flatten(x), k=4, ret_typ="both"),
}


@pytest.mark.parametrize("layer", IMAGE_LAYERS.values(), ids=IMAGE_LAYERS)
def test_a_layer_follows_the_size_of_its_input(layer, tmp_path):
    model = Exported(tmp_path, layer(DATA), (1, 3, 12, 12), (None, 3, None, None))
    for shape in (1, 3, 12, 12), (2, 3, 17, 9), (3, 3, 10, 22):
        model.check(shape)


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.uint8, np.int64])
def test_other_dtypes(dtype, tmp_path):
    symbol = S.Group([S.max(S.relu(DATA * 3 - 7) % 5, axis=1), DATA / (DATA - 2), -DATA, S.argsort(DATA)])
    Exported(tmp_path, symbol, (3, 4), dtype=dtype).check(np.arange(12)[::-1].reshape(3, 4), 1e-2)


def test_a_size_that_the_graph_was_not_built_for_is_refused_when_it_runs(tmp_path):
    model = Exported(tmp_path, DATA.slice((0, 0), (None, 6)), (2, 8), (None, None))
    model.check((3, 6))
    with pytest.raises(Exception, match="not exported for inputs of this size"):
        model.session.run(None, {"data": np.zeros((2, 5), np.float32)})


def test_an_axis_that_the_weights_fix_cannot_be_dynamic(tmp_path):
    with pytest.raises(mx.MXNetError, match="fixes data_1 at 6"):
        Exported(tmp_path, S.FullyConnected(DATA, num_hidden=2), (2, 6), (None, None))
    with pytest.raises(mx.MXNetError, match="built differently"):
        Exported(tmp_path, S.squeeze(DATA), (1, 6), (None, 6))


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_recurrent_layers_take_any_length(mode, tmp_path):
    cell = mx.rnn.FusedRNNCell(4, 2, mode, bidirectional=True)
    model = Exported(tmp_path, cell.unroll(5, DATA, layout="TNC", merge_outputs=True)[0], (5, 2, 3), (None, None, 3))
    for shape in (5, 2, 3), (1, 1, 3), (9, 4, 3):
        model.check(shape)


def test_loops_and_branches(tmp_path):
    weight = S.var("weight", shape=(3,))
    rows, (total,) = S.contrib.foreach(lambda x, s: (x * s[0], [s[0] + x * weight]), DATA, [S.zeros((3,))])
    grown, (last,) = S.contrib.while_loop(
        lambda x: S.sum(S.abs(x)) < 20, lambda x: ([x], [x * 2 + weight]), [total], max_iterations=4
    )
    chosen = S.contrib.cond(S.sum(DATA) > 0, lambda: last * weight, lambda: last + 0)
    model = Exported(tmp_path, S.Group([rows, *grown, chosen]), (4, 3), (None, 3))
    for scale in 0.01, -3, 100:  # Every step, some steps, and none.
        model.check(np.full((5, 3), scale))


def crowded_boxes(random, *shape):
    corner = random.uniform(0, 0.5, (*shape, 2))
    return np.concatenate([corner, corner + random.uniform(0.1, 0.5, (*shape, 2))], -1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"id_index": 0, "topk": 20},
        {"id_index": 0, "background_id": 1, "force_suppress": True, "in_format": "center"},
    ],
)
def test_suppression_keeps_the_same_boxes(options, tmp_path):
    symbol = S.contrib.box_nms(DATA, overlap_thresh=0.3, valid_thresh=0.2, **options)
    model, random = Exported(tmp_path, symbol, (2, 50, 6), (None, None, 6)), np.random.default_rng(1)
    for shape, top in ((2, 50), 1), ((3, 90), 1), ((1, 30), 0.1):
        tied_scores = random.uniform(0, top, (*shape, 1)).round(1)
        model.check(
            np.concatenate([random.integers(3, size=(*shape, 1)), tied_scores, crowded_boxes(random, *shape)], -1)
        )


@pytest.mark.parametrize("options", [{}, {"nms_topk": 10, "force_suppress": True}, {"nms_threshold": 0}])
def test_detections_are_the_same(options, tmp_path):
    anchors = S.contrib.MultiBoxPrior(S.zeros((1, 1, 4, 5)), sizes=(0.5, 0.3))
    scores, offsets = S.softmax(S.slice_axis(DATA, 1, 0, 3), axis=1), S.flatten(S.slice_axis(DATA, 1, 3, 7))
    symbol = S.contrib.MultiBoxDetection(scores, offsets, anchors, threshold=0.4, **options)
    Exported(tmp_path, symbol, (1, 7, 40), (None, 7, 40)).check((3, 7, 40))


def test_every_node_that_cannot_be_exported_is_named(tmp_path):
    inner, _ = S.contrib.foreach(lambda x, s: (S.linalg.inverse(x), s), S.stack(DATA), [])
    symbol = S.Group([S.linalg.det(DATA, name="volume"), S.Dropout(DATA, mode="always", name="noise"), inner])
    with pytest.raises(mx.MXNetError, match=r"volume .*no such.*noise .*random.*_foreach.*no such"):
        mx.onnx.export_model(symbol, {}, [(3, 3)], onnx_file_path=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_files_of_a_gluon_block(tmp_path):
    block = mx.gluon.nn.Dense(3, "tanh")
    block.initialize()
    block.hybridize()
    x = mx.nd.arange(8).reshape(2, 4)
    wanted = block(x).asnumpy()
    block.export(tmp_path / "net")
    files = (str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params"))
    path = mx.onnx.export_model(*files, input_shape=[x.shape], onnx_file_path=tmp_path / "m", run_shape_inference=True)
    np.testing.assert_allclose(session_for(path).run(None, {"data": x.asnumpy()})[0], wanted, atol=1e-5)
    assert {tensor.name for tensor in onnx.load(path).graph.initializer} == set(block.collect_params())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "a shape for each input"),
        ({"in_shapes": [(2,)]}, "leaves 2 inputs: data, other"),
        ({"in_shapes": [(2,), (3,)]}, "Error in operator"),
        ({"in_shapes": [(None,), (2,)]}, "should hold sizes"),
        ({"in_shapes": [(2,), (2,)], "dynamic": True}, "needs dynamic_input_shapes"),
        ({"in_shapes": [(2,), (2,)], "dynamic": True, "dynamic_input_shapes": [(None,), (3,)]}, "does not fit"),
    ],
)
def test_bad_arguments(arguments, message, tmp_path):
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(DATA + S.var("other"), {}, onnx_file_path=tmp_path / "m.onnx", **arguments)
