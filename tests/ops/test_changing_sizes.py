"""Operators with kernels of their own give NumPy's answers at each size, as one cached graph meets several."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import sym

RANDOM = np.random.default_rng(0)
X, Y, Z = map(sym.var, "xyz")


def normal(*shape):
    return RANDOM.standard_normal(shape)


def boxes(*shape):
    corners = RANDOM.uniform(0, 8, (*shape, 2))
    return np.concatenate([corners, corners + RANDOM.uniform(2, 6, corners.shape)], -1)


def maps_and_regions(n):
    return [normal(2, 8, 5 + n, 9), np.column_stack([RANDOM.integers(-1, 2, n), boxes(n)])]


CASES = {
    "box_nms": (
        sym.contrib.box_nms(X, 0.3, topk=20, id_index=0),
        lambda n: [np.dstack([RANDOM.integers(2, size=(2, 7 * n + 1)), normal(2, 7 * n + 1), boxes(2, 7 * n + 1)])],
    ),
    "proposal": (
        sym.contrib.MultiProposal(X, Y, Z, 30, 8, scales=(2,), ratios=(1, 2)),
        lambda n: [normal(2, 4, 2 + n, 3), 0.2 * normal(2, 8, 2 + n, 3), [[70, 40, 1]] * 2],
    ),
    "roi_pooling": (sym.ROIPooling(X, Y, (2, 3), 0.5), maps_and_regions),
    "roi_align": (sym.contrib.ROIAlign(X, Y, (2, 3), 0.5), maps_and_regions),
    "ps_roi_pooling": (sym.contrib.PSROIPooling(X, Y, 0.5, 2, 2), maps_and_regions),
    "ctc": (sym.CTCLoss(X, Y), lambda n: [normal(2 + 2 * n, 3, 5), RANDOM.integers(1, 5, (3, 1 + n // 2))]),
    "inverse": (sym.linalg.inverse(X), lambda n: [normal(n, 1 + n, 1 + n) + 5 * np.eye(1 + n)]),
    "depthwise": (
        sym.Convolution(X, Y, kernel=(3, 3), pad=(1, 1), num_filter=8, num_group=8, no_bias=True),
        lambda n: [normal(2, 8, 1 + n, 10 + 3 * n), normal(8, 1, 3, 3)],
    ),
}


def output_and_gradient(graph, values):
    arrays = list(map(mx.nd.array, values))
    arrays[0].attach_grad()
    with mx.autograd.record():
        output = graph(*arrays)
    output.backward(mx.nd.array(np.random.default_rng(1).random(output.shape)))
    return output.asnumpy(), arrays[0].grad.asnumpy()


@pytest.mark.parametrize("name", CASES)
def test_one_graph_at_several_sizes(name, monkeypatch):
    symbol, inputs = CASES[name]
    compiled, evaluated = mx.nd.CachedOp(symbol), mx.nd.CachedOp(symbol)
    for n in 4, 6, 9, 2, 0:
        with mx.np_shape():
            found = output_and_gradient(compiled, values := inputs(n))
            with monkeypatch.context() as patch:
                patch.setenv("REGLUON_DISABLE", "compile")
                wanted = output_and_gradient(evaluated, values)
        for result, answer in zip(found, wanted):
            np.testing.assert_allclose(result, answer, rtol=1e-4, atol=1e-5)
