"""`regluon quantize`, and the export of quantized models to ONNX."""

import json

import numpy as np
import pytest

import mxnet as mx
from mxnet._cli import main
from mxnet.contrib.quantization import quantize_model
from quantization.networks import Sample, attention_network, predict, relative_error, residual_network


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = Sample(residual_network(), (6, 3, 8, 8))
    mx.model.save_checkpoint("model", 3, mx.sym.SoftmaxOutput(sample.symbol, name="softmax"), *sample.checkpoint[1:])
    np.save("data.npy", sample.data.asnumpy())
    return sample


def test_the_command_reports_the_error_of_what_it_wrote(sample, capsys):
    command = "quantize model --calibrate data.npy -o small --exclude out --batch 3 --json"
    assert main(command.split()) == 0
    facts = json.loads(capsys.readouterr().out)
    labels = {"softmax_label": mx.nd.zeros(6)}
    checkpoints = mx.model.load_checkpoint("small", 0), mx.model.load_checkpoint("model", 3)
    error = relative_error(*(predict((symbol, args | labels, aux), sample.data) for symbol, args, aux in checkpoints))
    assert facts["relative_errors"] == {"softmax_output": pytest.approx(error, rel=0.01)}
    assert 0 < error < 0.05
    assert (facts["samples"], facts["quantized_layers"], facts["layers"]) == (6, 6, 7)
    assert facts["speed_up"] == facts["float32_seconds"] / facts["int8_seconds"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("data.npy -o model", "would replace the float32 model"),
        ("data.npy -o small --exclude stme", "no layer stme"),
        ("wrong.npy -o small", "5 channels"),
        (". -o small", "holds no images"),
    ],
)
def test_the_command_explains_mistakes_and_writes_nothing(sample, capsys, tmp_path, arguments, message):
    np.save("wrong.npy", np.ones((2, 5, 8, 8), np.float32))
    assert main(f"quantize model --calibrate {arguments}".split()) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("small*"))


@pytest.mark.parametrize(
    "network, shape, options",
    [
        (residual_network, (4, 3, 8, 8), {}),
        (residual_network, (4, 3, 8, 8), {"function": quantize_model, "calib_mode": "none"}),
        (attention_network, (6, 2, 16), {}),
    ],
)
def test_onnx_gets_the_qdq_form(network, shape, options, tmp_path):
    from export.sessions import onnx, session_for

    sample = Sample(network(), shape)
    symbol, *weights = quantized = sample.quantized(**options)
    free = [(None, *shape[1:])]
    path = mx.onnx.export_model(symbol, weights, [shape], np.float32, tmp_path / "m.onnx", False, True, free)
    graph = onnx.load(path).graph
    makers, stored = {node.output[0]: node for node in graph.node}, {x.name: x for x in graph.initializer}
    for data, weight, *_ in (node.input for node in graph.node if node.op_type == "Conv"):
        assert makers[data].op_type == makers[weight].op_type == "DequantizeLinear"
        assert stored[makers[weight].input[0]].data_type == onnx.TensorProto.INT8
    assert "QuantizeLinear" in {node.op_type for node in graph.node}
    data = sample.data[:3]
    assert relative_error(session_for(path).run(None, {"data": data.asnumpy()})[0], predict(quantized, data)) < 0.03
