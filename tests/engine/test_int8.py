"""Products of bytes on each instruction set, against sums in int64, between guard pages."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.differential import cached, reference
from engine.guards import guard_everything
from regluon import primitives as P
from regluon.cpu import CPU
from regluon.cpu.dots import dot_for
from regluon.cpu.target import target
from regluon.ir import Graph, placeholder
from regluon.primitives.lowered import DirectConv, Round, WordProduct
from regluon.runtime import Tensor

U8, S8 = np.uint8, np.int8


@pytest.fixture(autouse=True, params=["host", "avxvnni", "avx2", "baseline"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("REGLUON_ISA", request.param)
    if os.name == "posix":
        guard_everything(monkeypatch, request.param != "avxvnni")


def extremes(*shape, dtype):
    """Half of them are at the ends of the type's range, where a sum of two products overflows 16 bits."""
    rng, limits = np.random.default_rng(shape), np.iinfo(dtype)
    ends, others = rng.choice([limits.min, limits.max], shape), rng.integers(limits.min, limits.max + 1, shape)
    return np.where(rng.random(shape) < 0.5, ends, others).astype(dtype)


def matmul(a, b):
    return P.matmul(a, b, wide=True)


def correlate(x, w, stride, padding, groups):
    """Of [batch, channel, row, column] and [filter, channel, down, across]."""
    padded = np.pad(x.astype(np.int64), [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    pairs = zip(np.split(windows, groups, 1), np.split(w.astype(np.int64), groups))
    return np.concatenate([np.einsum("ncyxij,fcij->nfyx", *pair) for pair in pairs], 1)


@pytest.mark.parametrize(("left", "right"), [(U8, S8), (S8, S8), (S8, U8), (U8, U8), (np.int16, np.int16)])
def test_matrices_of_either_sign(left, right):
    a, b = extremes(19, 70, dtype=left), extremes(70, 37, dtype=right)
    for got in (*reference(matmul, [a, b]), *cached(matmul).run([Tensor(a), Tensor(b)])):
        assert got.dtype == np.int32
        assert_array_equal(got, (a.astype(np.int64) @ b.astype(np.int64)).astype(np.int32))


def test_long_sums_of_the_largest_products_are_exact():
    a, b = np.full((7, 4100), 255, U8), np.repeat(np.array([[127], [-128]] * 35, S8), 4100, 1)
    (got,) = cached(lambda x, w: matmul(x, P.transpose(w))).run([Tensor(a)], (Tensor(b),))
    assert_array_equal(got, np.tile([255 * 127 * 4100, 255 * -128 * 4100], (7, 35)))


def test_transposed_batches_at_sizes_that_change():
    graph = cached(lambda a, b: matmul(P.transpose(a, (0, 2, 1)), b))
    for rows, depth, columns in (5, 8, 20), (9, 13, 33), (6, 22, 18):
        a, b = extremes(2, depth, rows, dtype=S8), extremes(2, depth, columns, dtype=S8)
        assert_array_equal(graph.run([Tensor(a), Tensor(b)])[0], a.astype(np.int64).swapaxes(1, 2) @ b)


@pytest.mark.parametrize(
    ("channels", "filters", "kernel", "stride", "groups", "dtype"),
    [(3, 20, 7, 2, 1, S8), (16, 70, 3, 1, 1, U8), (14, 34, 3, 1, 2, S8), (19, 19, 3, 2, 19, S8), (16, 16, 3, 1, 4, U8)],
)
def test_convolutions(channels, filters, kernel, stride, groups, dtype):
    def layer(x, w):
        x, w = P.transpose(x, (0, 2, 3, 1)), P.transpose(w, (2, 3, 1, 0))
        return P.transpose(P.conv(x, w, (stride,) * 2, (kernel // 2,) * 2, (), groups, wide=True), (0, 3, 1, 2))

    graph, w = cached(layer), extremes(filters, channels // groups, kernel, kernel, dtype=S8)
    for size in (9, 11), (10, 19):
        x = extremes(2, channels, *size, dtype=dtype)
        for got in (*reference(layer, [x, w]), *graph.run([Tensor(x)], (Tensor(w),))):
            assert_array_equal(got, correlate(x, w, stride, kernel // 2, groups))


@pytest.mark.parametrize(
    ("channels", "filters", "stride", "groups"),
    [(3, 21, 1, 1), (16, 13, 2, 1), (44, 1, 1, 1), (72, 72, 1, 18), (48, 48, 1, 6)],
)
def test_thin_layers_are_convolved_directly(channels, filters, stride, groups):
    def layer(x, w):
        return P.conv(x, w, (stride,) * 2, (1, 1), (), groups, wide=True)

    x, w = extremes(2, 29, 37, channels, dtype=S8), extremes(3, 3, channels // groups, filters, dtype=S8)
    expected = correlate(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), stride, 1, groups)
    assert_array_equal(cached(layer).run([Tensor(x)], (Tensor(w),))[0], expected.transpose(0, 2, 3, 1))
    inputs = [placeholder(array.shape, S8) for array in (x, w)]
    kinds = {type(node.op) for node in CPU.optimize(Graph(inputs, [layer(*inputs)]), False).nodes}
    assert DirectConv in kinds or dot_for(x.dtype, target()) is None


def test_saturation_rounds_ties_to_even():
    x = np.array(
        [0.5, 1.5, 2.5, -0.5, -1.5, 126.5, 127.5, 254.5, 255.5, -128.5, 3e9, -3e9, np.inf, -np.inf, np.nan], "f"
    )
    graph = cached(lambda x: [P.saturate(x, S8), P.saturate(x, U8), P.saturate(P.relu(x), S8)])
    signed, unsigned, rectified = graph.run([Tensor(x)])
    assert_array_equal(signed, [0, 2, 2, 0, -2, 126, 127, 127, 127, -128, 127, -128, 127, -128, 0])
    assert_array_equal(unsigned, [0, 2, 2, 0, 0, 126, 128, 254, 255, 0, 255, 0, 255, 0, 0])
    assert_array_equal(rectified, np.maximum(signed, 0))


def test_a_quantized_layer_takes_the_dot_product_instruction():
    if dot_for(np.dtype(S8), target()) is None:
        pytest.skip("this processor has none")
    x, w = placeholder((1, 8, 8, 3), S8), placeholder((3, 3, 3, 16), S8)
    layer = Graph([x, w], [P.saturate(P.cast(P.conv(x, w, wide=True), np.float32) * 0.1, U8)])
    kinds = {type(node.op) for node in CPU.lower(CPU.optimize(layer, False), [w])[1].nodes}
    assert {WordProduct, Round} <= kinds


@pytest.mark.parametrize("dtype", [U8, S8])
def test_pooling_of_bytes(dtype):
    x = extremes(1, 6, 7, 128, dtype=dtype)
    graph = cached(lambda x: [P.max_pool(x, (3, 3), (2, 2)), P.sum_pool(P.cast(x, np.float32), (3, 3), (), (1, 1))])
    maxima, sums = graph.run([Tensor(x)])
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    assert_array_equal(maxima, windows[:, 1:-1:2, 1:-1:2].max((4, 5)))
    assert_array_equal(sums, windows.sum((4, 5), np.int64))
