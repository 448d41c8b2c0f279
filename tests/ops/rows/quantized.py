"""Quantized and fused operators. Ranges are chosen so that a step is a round number."""

import json

import numpy as np

from mxnet import sym
from ops.table import Bad, Draw, Row, Scenario

draw = Draw()
values = np.float32([-0.5, 0, 0.3, 1.1, 2])
low, high = np.float32([-1]), np.float32([1.55])
INT32 = 2**31 - 1


def quantized(integers, low, high):
    return lambda *inputs: (np.array(integers), np.array([low]), np.array([high]))


def span(low, high):
    return [np.float32([low]), np.float32([high])]


def signed(*shape):
    return draw.random.integers(-127, 128, shape).astype(np.int8)


def unsigned(*shape):
    return draw.random.integers(0, 256, shape).astype(np.uint8)


def keeping_range(formula):
    return lambda x, low, high: (formula(x), low, high)


def sums(formula, step):
    """int32 in which 1 stands for `step`."""
    return lambda *inputs: (formula(*(x.astype(float) for x in inputs)), *span(-step * INT32, step * INT32))


def in_hundredths(op, operands, formula, **attrs):
    """A row for bytes whose step is 0.01, and a result in floats."""
    ranges = [end for x in operands for end in span(0, np.iinfo(x.dtype).max / 100)]

    def expected(*inputs):
        return formula(*(x / 100 for x in inputs[: len(operands)]))

    return Row(op, [*operands, *ranges], expected, enable_float_output=True, **attrs)


def interleaved(packed, which):
    return packed.reshape(3, 2, 2, 3, 4)[:, :, :, which]


def third(packed, which):
    return packed.reshape(2, 3, 3, 2, 4)[:, :, which]


def scores(packed):
    return np.einsum("qbhd,kbhd->bhqk", interleaved(packed, 0), interleaved(packed, 1)).reshape(4, 3, 3) / 2


def fused(op, body):
    """A scenario for a fused layer in float32 that computes relu(w x + b)."""
    names = ["data", "w", "b"]
    variables = [{"op": "null", "name": name, "inputs": []} for name in names]
    inner = json.loads(sym.Activation(body(*map(sym.var, names)), "relu").tojson())
    node = {"op": op, "name": "layer", "inputs": [[i, 0, 0] for i in range(3)], "subgraphs": [inner]}
    graph = sym.load_json(json.dumps({"nodes": [*variables, node], "heads": [[3, 0, 0]]}))
    ends = (1,) * ("conv" in op)

    def use(x, w, b):
        return graph.eval(data=x.reshape(1, 2, *ends), w=w.reshape(2, 2, *ends), b=b)[0].reshape(-1)

    return Scenario(op, [[1, 2], [[1, 2], [3, -4]], [1, 1]], use, [6, 0])


def one_cell(data, parameters, state, cell, scale, shift):
    admit, _, candidate, emit = (data - shift) / scale * parameters[:4].reshape(4, 1, 1, 1)
    return np.tanh(np.tanh(candidate) / (1 + np.exp(-admit))) / (1 + np.exp(-emit))


def clips_the_outlier(outputs, counts, edges):
    assert 30 <= outputs[0][0] <= 60
    assert outputs[1][0] >= 0


image, filters, tenths = signed(1, 2, 2, 2), signed(3, 2, 1, 1), span(-12.7, 12.7)
bell = np.round(1e4 * np.exp(-((np.arange(-200, 201) / 12) ** 2) / 2)) + np.eye(401)[-1]
zeros = np.zeros((1, 2, 1), np.float32)
dense = [unsigned(2, 4), signed(3, 4), *span(0, 25.5)]

ROWS = [
    Row("_contrib_quantize", [values, low, high], quantized([50, 100, 130, 210, 255], -1, 1.55)),
    Row("_contrib_quantize", [values, low, high], quantized([-41, 0, 25, 90, 127], -1.55, 1.55), out_type="int8"),
    Row("_contrib_quantize_v2", [values], quantized([-32, 0, 19, 70, 127], -2, 2)),
    Row(
        "_contrib_quantize_v2",
        [values],
        quantized([0, 0, 30, 110, 200], 0, 2.55),
        out_type="auto",
        min_calib_range=0,
        max_calib_range=2.55,
    ),
    Row("_contrib_dequantize", [np.uint8([0, 130]), low, high], lambda *_: np.array([-1, 0.3])),
    Bad("_contrib_dequantize", [values, low, high], "uint8, int8 or int32"),
    Row("_contrib_requantize", [np.int32([0, 2**28, -(2**30)]), low, high], quantized([0, 32, -127], -0.775, 0.775)),
    Row("_contrib_quantize_v2", [np.uint8([3, 200])], quantized([3, 200], 0, 255), out_type="auto"),
    Row("_contrib_quantize_v2", [np.float32([0, 0])], quantized([0, 0], 0, 0)),
    Bad("_contrib_quantize_v2", [values], "max_calib_range is missing", min_calib_range=0),
    Bad("_contrib_quantize_v2", [values], "impossible", min_calib_range=1, max_calib_range=0),
    Bad("_contrib_quantize_v2", [values], "impossible", min_calib_range=0, max_calib_range=np.nan),
    Bad("_contrib_quantize_v2", [values], "impossible", min_calib_range=-np.inf, max_calib_range=1),
    Row("_contrib_quantize_asym", [np.float32([-1, 0, 1.55])], quantized([0, 100, 255], 100, 100)),
    Row(
        "_contrib_calibrate_entropy",
        [np.float32(bell), np.float32(np.arange(402) - 200.5)],
        holds=clips_the_outlier,
        num_quantized_bins=15,
    ),
    Row(
        "_contrib_quantized_conv",
        [image, filters, np.int8([1, 2, -3]), *tenths * 3],
        sums(lambda x, w, b, *_: np.einsum("nchw,fcij->nfhw", x, w) + 10 * b[:, None, None], 0.01),
        kernel=(1, 1),
        num_filter=3,
    ),
    Row(
        "_contrib_quantized_fully_connected",
        [*dense, *tenths],
        sums(lambda x, w, *_: x @ w.T, 0.01),
        num_hidden=3,
        no_bias=True,
    ),
    Bad("_contrib_quantized_fully_connected", [*dense, *span(1, np.nan)], "impossible", num_hidden=3, no_bias=True),
    Row("_contrib_quantized_act", [image, *tenths], keeping_range(lambda x: np.maximum(x, 0)), act_type="relu"),
    Bad("_contrib_quantized_act", [image, *tenths], "should be relu", act_type="tanh"),
    Bad("_contrib_quantized_act", [values, *tenths], "int8 or uint8", act_type="relu"),
    Row(
        "_contrib_quantized_pooling",
        [-abs(image), *tenths],
        keeping_range(lambda x: np.broadcast_to(x.max((2, 3), keepdims=True), x.shape)),
        kernel=(3, 3),
        pad=(1, 1),
    ),
    Row(
        "_contrib_quantized_pooling",
        [np.uint8([[[[250, 255], [255, 255]]]]), *span(0, 1)],
        quantized([[[[254]]]], 0, 1),
        kernel=(2, 2),
        pool_type="avg",
    ),
    Row("_contrib_quantized_flatten", [image, *tenths], keeping_range(lambda x: x.reshape(1, 8))),
    Row("_contrib_quantized_reshape", [image, *tenths], keeping_range(lambda x: x.reshape(2, 4)), shape=(2, -1)),
    Row("_npx_quantized_reshape", [image, *tenths], keeping_range(lambda x: x.reshape(2, 4)), newshape=(2, -1)),
    Row("_contrib_quantized_transpose", [image, *tenths], keeping_range(np.transpose)),
    Row("_npx_quantized_transpose", [image, *tenths], keeping_range(np.transpose)),
    Row(
        "_contrib_quantized_embedding",
        [np.float32([1, 0]), np.int8([[1, 2], [3, 4]]), *tenths],
        quantized([[3, 4], [1, 2]], -12.7, 12.7),
        input_dim=2,
        output_dim=2,
    ),
    Row(
        "_contrib_quantized_concat",
        [np.int8([[-100, 60]]), np.uint8([[0, 255]]), *span(-4, 2), *span(0, 8)],
        quantized([[-50, 30, 0, 127]], -4, 8),
        num_args=2,
    ),
    Row(
        "_contrib_quantized_batch_norm",
        [np.int8([[10, -20]]), *np.float32([[2, 2], [1, 0], [0, 1], [1, 4]]), *tenths],
        quantized([[30, -30]], -3, 12.7),
        fix_gamma=False,
        eps=0,
        min_calib_range=-3,
        max_calib_range=12.7,
    ),
    Bad("_contrib_quantized_batch_norm", [np.int8([[1]]), *np.ones((4, 1)), *tenths], "calib_range are missing"),
    Row(
        "_contrib_quantized_elemwise_add",
        [np.int8([-100, 100]), np.uint8([10, 250]), *tenths, *span(0, 51)],
        quantized([-80, 127], -12.7, 12.7),
        min_calib_range=-12.7,
        max_calib_range=12.7,
    ),
    Row(
        "_contrib_quantized_elemwise_add",
        [np.int8([-100, 127]), np.int8([10, 127]), *tenths * 2],
        quantized([-9 / 25.4 * INT32, INT32], -25.4, 25.4),
    ),
    Row("_contrib_quantized_elemwise_mul", [image, image, *tenths * 2], sums(lambda a, b, *_: a * b, 0.01)),
    in_hundredths("_contrib_quantized_elemwise_mul", [image, image], np.multiply),
    Row(
        "_contrib_quantized_rnn",
        [np.uint8([[[0], [200]]]), np.float32([1, 2, 3, 4, *[0] * 12]), zeros, zeros, *span(100, 50)],
        one_cell,
        mode="lstm",
        state_size=1,
        num_layers=1,
    ),
    Row("_sg_mkldnn_selfatt_qk", [draw(3, 2, 24)], scores, heads=2),
    in_hundredths("_sg_mkldnn_selfatt_qk", [signed(3, 2, 24)], scores, heads=2, quantized=True),
    in_hundredths(
        "_sg_mkldnn_selfatt_valatt",
        [signed(3, 2, 24), unsigned(4, 3, 3)],
        lambda x, a: np.einsum("bhqk,kbhd->qbhd", a.reshape(2, 2, 3, 3), interleaved(x, 2)).reshape(3, 2, 8),
        heads=2,
        quantized=True,
    ),
    in_hundredths(
        "_sg_onednn_selfatt_qk",
        [signed(2, 3, 24)],
        lambda x: np.einsum("bqhd,bkhd->bhqk", third(x, 0), third(x, 1)),
        heads=2,
        quantized=True,
    ),
    in_hundredths(
        "_sg_onednn_selfatt_valatt",
        [unsigned(2, 2, 3, 3), signed(2, 3, 24)],
        lambda a, x: np.einsum("bhqk,bkhd->bqhd", a, third(x, 2)).reshape(2, 3, 8),
        heads=2,
        quantized=True,
    ),
    in_hundredths(
        "_sg_onednn_batch_dot",
        [signed(2, 3, 4), unsigned(2, 5, 4)],
        lambda a, b: a @ b.swapaxes(1, 2),
        transpose_b=True,
        quantized=True,
    ),
    *(fused(f"_sg_{name}_conv", lambda *x: sym.Convolution(*x, (1,), num_filter=2)) for name in ("mkldnn", "onednn")),
    *(fused(f"_sg_{name}_fully_connected", lambda *x: sym.FullyConnected(*x, 2)) for name in ("mkldnn", "onednn")),
]
