"""Operators that are host steps on the CPU give the same on a GPU, without leaving it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import sym

RANDOM = np.random.default_rng(0)
CORNERS = RANDOM.uniform(0, 1, (2, 60, 2))
BOXES = np.dstack([RANDOM.integers(-1, 2, (2, 60)), RANDOM.uniform(-0.1, 1, (2, 60)), CORNERS, CORNERS + 0.4])
REGIONS = [[0, 1, 1, 9, 7], [1, -8, 3, 30, 4.5], [-1, 0, 0, 5, 5], [1, 6, 6, 6, 6]]
CASES = {
    "ctc": (
        lambda *inputs: sym.CTCLoss(*inputs, use_data_lengths=True),
        [RANDOM.standard_normal((6, 4, 5)), [[1, 1, 2], [3, 0, 0], [0, 0, 0], [2, 2, 2]], [6, 3, 2, 4]],
    ),
    "box_nms": (lambda x: sym.contrib.box_nms(x, 0.2, id_index=0), [BOXES]),
    "box_nms of the best": (lambda x: sym.contrib.box_nms(x, topk=30, in_format="center"), [BOXES]),
    "roi_align": (
        lambda x, rois: sym.contrib.ROIAlign(x, rois, (2, 3), 0.5, sample_ratio=2, aligned=True),
        [RANDOM.standard_normal((2, 3, 5, 6)), REGIONS],
    ),
    "index_copy": (sym.contrib.index_copy, [np.zeros((5, 2)), [3, 0, 3, 1], RANDOM.standard_normal((4, 2))]),
    "histogram": (lambda x: sym.histogram(x, 4, (0, 4))[0], [[-1, 0, 1, 1.5, 4, 4, 5, np.nan]]),
    "lcm": (
        lambda *inputs: sym.np.lcm(*[x.astype("int32").as_np_ndarray() for x in inputs]).as_nd_ndarray(),
        [[[12], [0], [-233]], [18, 0, 144, 1]],
    ),
}


@pytest.mark.parametrize("build, inputs", CASES.values(), ids=CASES)
def test_results_and_gradients_match_the_host_steps(build, inputs, monkeypatch):
    def results(ctx):
        arrays = {f"x{at}": mx.nd.array(values, ctx) for at, values in enumerate(inputs)}
        gradients = {"x0": mx.nd.zeros_like(arrays["x0"])}
        run = build(*map(sym.var, arrays)).bind(ctx, arrays, gradients)
        (output,) = run.forward(is_train=True)
        run.backward(mx.nd.arange(output.size, ctx=ctx).reshape(output.shape))
        return output.asnumpy(), gradients["x0"].asnumpy()

    monkeypatch.setattr("regluon.xla.stages._on_host", lambda node, _: pytest.fail(f"{node} ran on the host"))
    for result, answer in zip(results(mx.gpu()), results(mx.cpu())):
        assert_allclose(result, answer, rtol=1e-4, atol=1e-4)
