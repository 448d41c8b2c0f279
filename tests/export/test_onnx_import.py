"""Imported ONNX models agree with ONNX Runtime, take new sizes, train, and survive saving."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd


def save(folder, text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, folder / "model.onnx")
    return str(folder / "model.onnx")


def draw(*shape):
    return np.random.RandomState(sum(shape)).randn(*shape).astype("float32")


def check(path, block, *arrays):
    session = onnxruntime.InferenceSession(path)
    expected = session.run(None, {entry.name: x for entry, x in zip(session.get_inputs(), arrays)})
    found = block(*[nd.array(x, dtype=x.dtype) for x in arrays])
    for got, wanted in zip(found if len(expected) > 1 else [found], expected, strict=True):
        np.testing.assert_allclose(got.asnumpy(), wanted, rtol=1e-4, atol=1e-5)


@pytest.fixture
def classifier(tmp_path):
    """With the arithmetic on shapes that PyTorch writes for `x.view(x.size(0), -1)`."""
    text = """net (float[N, 2, H, W] image) => (float[N, 3] scores) {
        c = Conv <pads = [1, 1, 1, 1]> (image, filters)
        n = BatchNormalization (c, gamma, beta, mean, variance)
        r = Relu (n)
        p = GlobalAveragePool (r)
        shape = Shape (p)
        zero = Constant <value = int64[1] {0}> ()
        rest = Constant <value = int64[1] {-1}> ()
        batch = Gather (shape, zero)
        rows = Concat <axis = 0> (batch, rest)
        flat = Reshape (p, rows)
        half = Constant <value = float {0.5}> ()
        halved = Mul (flat, half)
        scores = Gemm <transB = 1> (halved, weight, bias)
    }"""
    vectors = {"gamma": draw(4), "beta": draw(4) + 1, "mean": draw(4) / 2, "variance": abs(draw(4))}
    return save(tmp_path, text, filters=draw(4, 2, 3, 3), weight=draw(3, 4), bias=draw(3), **vectors)


def test_a_model_takes_any_size(classifier):
    block = mx.onnx.import_to_gluon(classifier, mx.cpu())
    for shape in (1, 2, 5, 5), (3, 2, 6, 4), (4, 2, 7, 9), (5, 2, 8, 8):
        check(classifier, block, draw(*shape))


def test_weights_and_states_are_told_from_constants(classifier):
    graph, arguments, states = mx.contrib.onnx.import_model(classifier)
    assert sorted(arguments) == ["beta", "bias", "filters", "gamma", "weight"] and sorted(states) == [
        "mean",
        "variance",
    ]
    assert graph.get_internals()["flat_output"].infer_shape(image=(7, 2, 5, 5))[1] == [(7, 4)]


def test_fine_tuning_and_saving(classifier, tmp_path):
    block, x, y = mx.onnx.import_to_gluon(classifier, mx.cpu()), nd.array(draw(6, 2, 4, 4)), nd.arange(6) % 3
    trainer, losses = gluon.Trainer(block.collect_params(), "adam", {"learning_rate": 0.1}), []
    for _ in range(60):
        with autograd.record():
            losses.append(gluon.loss.SoftmaxCELoss()(block(x), y).mean())
        losses[-1].backward()
        trainer.step(1)
    assert losses[-1].asscalar() < losses[0].asscalar() / 10
    block.export(str(tmp_path / "tuned"))
    again = gluon.SymbolBlock.imports(str(tmp_path / "tuned-symbol.json"), "image", str(tmp_path / "tuned-0000.params"))
    np.testing.assert_array_equal(again(x).asnumpy(), block(x).asnumpy())


def test_branches_and_loops_read_outer_values(tmp_path):
    text = """net (float[3] x, float[3] limit) => (float[3] y) {
        twice = Add (x, x)
        yes = Constant <value = bool {1}> ()
        grown = Loop ("", yes, x) <body = step (int64 i, bool on, float[3] state) => (bool more, float[3] next) {
            next = Add (state, twice)
            gap = Sub (next, limit)
            top = ReduceMax <keepdims = 0> (gap)
            zero = Constant <value = float {0}> ()
            more = Less (top, zero)
        }>
        total = ReduceSum <keepdims = 0> (grown)
        bound = Constant <value = float {20}> ()
        small = Less (total, bound)
        y = If (small) <then_branch = a () => (float[3] u) { u = Mul (grown, twice) },
                        else_branch = b () => (float[3] v) { v = Neg (grown) }>
    }"""
    path = save(tmp_path, text)
    block = mx.onnx.import_to_gluon(path, mx.cpu())
    for limit in 4, 40:
        check(path, block, np.float32([1, 0.5, 0.25]), np.full(3, limit, "float32"))


def test_an_old_opset_keeps_its_meaning(tmp_path):
    path = save(tmp_path, "net (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }", opset=9)
    check(path, mx.onnx.import_to_gluon(path, mx.cpu()), draw(2, 3, 4))


def test_a_recurrent_network_comes_back_from_export(tmp_path):
    net, x = gluon.nn.HybridSequential(), nd.array(draw(4, 2, 3))
    net.add(gluon.rnn.LSTM(5, bidirectional=True))
    net.initialize()
    net.hybridize()
    expected = net(x).asnumpy()
    net.export(str(tmp_path / "net"))
    files = [str(tmp_path / name) for name in ("net-symbol.json", "net-0000.params", "net.onnx")]
    mx.onnx.export_model(*files[:2], [x.shape], onnx_file_path=files[2])
    np.testing.assert_allclose(mx.onnx.import_to_gluon(files[2], mx.cpu())(x).asnumpy(), expected, atol=1e-6)


def test_refusals_name_their_cause(tmp_path):
    path = save(tmp_path, "net (float[3] x) => (int64[1, N] y) { y = NonZero (x) }")
    with pytest.raises(mx.MXNetError, match=r"model\.onnx.*NonZero"):
        mx.onnx.import_model(path)
    path = save(tmp_path, "net (int64[1] at) => (float[1] y) { y = Gather (table, at) }", table=draw(3))
    with pytest.raises(mx.MXNetError, match="out of range"):
        mx.onnx.import_to_gluon(path, mx.cpu())(nd.array([3], dtype="int64"))
    Path(path).write_text("<html>")
    with pytest.raises(mx.MXNetError, match="not an ONNX model"):
        mx.onnx.import_model(path)


def test_onnxs_own_cases():
    script = Path(__file__).parents[2] / "tools/onnx_conformance.py"
    environment = os.environ | {"REGLUON_DISABLE": "compile"}
    done = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    assert int(re.search(r"(\d+) of \d+ cases agree", done.stdout)[1]) >= 900
