"""Pixels that only a strided 1 by 1 convolution would read are not computed."""

import numpy as np
import pytest

from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.ir import Graph, placeholder
from regluon.primitives.convolution import Conv
from regluon.transforms.subsampling import subsample_early

WEIGHTS = [(1, 1, 12, 4), (3, 3, 4, 4), (1, 1, 4, 12), (1, 1, 12, 6)]


def bottleneck(x, narrow, spatial, wide):
    return P.relu(x + P.conv(P.relu(P.conv(P.conv(x, narrow), spatial, (), (1, 1))), wide) * x[:, :1])


def shrinking(x, narrow, spatial, wide, w):
    block = bottleneck(x, narrow, spatial, wide)
    return P.conv(block, w, (2, 3)) + P.conv(P.tanh(block), w, (2, 3))


def rows_convolved(function):
    inputs = [placeholder(shape, np.float32) for shape in [(2, 9, 10, 12), *WEIGHTS]]
    graph = subsample_early(Graph(inputs, [function(*inputs)]))
    return [node.shape[1] for node in graph.nodes if isinstance(node.op, Conv)]


def test_the_stride_moves_back_to_the_last_layer_with_a_window():
    assert rows_convolved(shrinking) == [9, 5, 5, 5, 5]


def test_results_and_gradients_hold_at_odd_even_and_symbolic_sizes():
    graph = cached(shrinking)
    for height, width in (9, 10), (8, 6), (5, 14), (1, 1):
        check(shrinking, draw(2, height, width, 12), *[draw(*x) for x in WEIGHTS], parameters=4, graph=graph)


@pytest.mark.parametrize(
    "other",
    [
        lambda block, w: block,
        lambda block, w: P.conv(block, w),
        lambda block, w: P.conv(block, w, (3, 3)),
        lambda block, w: P.conv(block, w, (2, 2), (1, 1)),
        lambda block, w: P.max_pool(block, (2, 2), (2, 2)),
    ],
)
def test_a_reader_of_other_pixels_keeps_them_all(other):
    def function(x, narrow, spatial, wide, w):
        block = bottleneck(x, narrow, spatial, wide)
        return P.conv(block, w, (2, 2)) + P.reduce_sum(other(block, w))

    assert rows_convolved(function)[:3] == [9, 9, 9]
    check(function, draw(2, 9, 10, 12), *[draw(*x) for x in WEIGHTS], parameters=4, gradients=False)
