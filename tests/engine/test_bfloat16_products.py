"""Products of bfloat16 and their gradients on each instruction set, against the same products in float64."""

import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from engine.differential import cached, reference
from engine.guards import guard_everything
from regluon import primitives as P
from regluon.cpu import CPU
from regluon.cpu.target import target
from regluon.dtypes import bfloat16
from regluon.ir import Graph, placeholder
from regluon.primitives.autodiff import linearize
from regluon.primitives.lowered import PanelProduct, WordProduct
from regluon.primitives.tiled import TileConv
from regluon.runtime import Tensor


@pytest.fixture(autouse=True, params=["host", "avx2", "baseline"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("REGLUON_ISA", request.param)
    if os.name == "posix":
        guard_everything(monkeypatch, True)


def whole_numbers(*shape):
    """float32 sums their products exactly, and bfloat16 could not."""
    return np.random.default_rng(shape).integers(-30, 31, shape).astype(np.float64)


def check(function, *shape_lists):
    graph = cached(function)
    for shapes in shape_lists:
        arrays = [whole_numbers(*shape) for shape in shapes]
        (expected,) = reference(function, arrays)
        head = whole_numbers(*expected.shape)
        (sums,), frame = graph.record([Tensor(x.astype(bfloat16())) for x in arrays], (), False, (True, True))
        assert sums.array.dtype == np.float32
        assert_array_equal(sums.array, expected)
        gradients = frame.backward([head.astype(np.float32)], [None] * 2, [False] * 2)
        for got, want in zip(gradients, reference(function, arrays, [head]), strict=True):
            assert_array_equal(got.astype(np.float32), want.astype(bfloat16()).astype(np.float32))


def dense(x, w):
    return P.matmul(x, P.transpose(w), wide=True)


def convolution(stride, groups):
    def layer(x, w):
        x, w = P.transpose(x, (0, 2, 3, 1)), P.transpose(w, (2, 3, 1, 0))
        return P.conv(x, w, (stride,) * 2, (1, 1), (), groups, wide=True)

    return layer


def test_a_dense_layer_of_odd_sizes_that_change():
    check(dense, [(13, 37), (83, 37)], [(18, 37), (83, 37)], [(21, 37), (83, 37)])


def test_batches_of_matrices():
    check(lambda a, b: P.matmul(a, b, wide=True), [(3, 10, 18), (3, 18, 34)])


@pytest.mark.parametrize(("channels", "filters", "stride", "groups"), [(3, 7, 2, 1), (12, 36, 1, 2), (9, 9, 1, 9)])
def test_convolutions(channels, filters, stride, groups):
    check(convolution(stride, groups), [(3, channels, 7, 9), (filters, channels // groups, 3, 3)])


def test_a_thin_layer_large_enough_to_be_convolved_directly():
    check(convolution(2, 1), [(2, 10, 49, 51), (12, 10, 3, 3)])


@pytest.mark.parametrize(("function", "shapes"), [(dense, [(8, 6)] * 2), (convolution(1, 1), [(2, 2, 3, 3)] * 2)])
def test_all_three_products_take_the_instruction_where_there_is_one(function, shapes):
    inputs = [placeholder(shape, bfloat16()) for shape in shapes]
    (sums,), pull_back = linearize(Graph(inputs, [function(*inputs)]), inputs, [True, True])
    head = placeholder(*sums.type)
    graph = CPU.lower(CPU.optimize(Graph([*inputs, head], [sums, *pull_back([head])]), True), [])[1]
    products = [type(node.op) for node in graph.nodes if isinstance(node.op, PanelProduct)]
    assert products == [WordProduct if target().has("avx512bf16") else PanelProduct] * 3


@pytest.mark.parametrize(("channels", "side", "by_tiles"), [(128, 28, True), (512, 7, False)])
def test_winograds_method_is_kept_where_it_saves_more(channels, side, by_tiles):
    inputs = [placeholder(shape, bfloat16()) for shape in ((1, channels, side, side), (channels, channels, 3, 3))]
    graph = CPU.optimize(Graph(inputs, [convolution(1, 1)(*inputs)]), False)
    assert any(isinstance(node.op, TileConv) for node in graph.nodes) == (by_tiles or not target().has("avx512bf16"))
