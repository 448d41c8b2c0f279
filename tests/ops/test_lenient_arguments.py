"""Unusual arguments for which MXNet has a sensible result."""

import numpy as np
import pytest

from mxnet import autograd, nd, sym


def test_a_choice_among_dtypes_takes_a_type():
    assert nd.softmax(nd.ones(2, dtype="float16"), dtype=np.float64).dtype == np.float64


def test_smooth_l1_without_curvature_is_flat():
    assert nd.smooth_l1(nd.array([-3, 5]), scalar=0).asnumpy().tolist() == [0, 0]


def test_suppression_of_no_boxes_is_off():
    rows = nd.array([[0, 0.25, 0, 0, 1, 1], [0, 0.5, 0, 0, 1, 1]])
    np.testing.assert_array_equal(nd.contrib.box_nms(rows, topk=0).asnumpy(), rows.asnumpy())


def test_batch_norm_takes_vectors_with_more_axes():
    gamma, beta, mean, variance = (nd.full((1, 1, 1), value) for value in (2, 1, 0, 1))
    with autograd.train_mode():
        out = nd.BatchNorm(nd.array([[1], [3]]), gamma, beta, mean, variance, fix_gamma=False, eps=0, momentum=0.5)
    assert (out.asnumpy().tolist(), mean.asnumpy().tolist()) == ([[-1], [3]], [[[1]]])


def test_an_lstm_may_clip_its_state_on_one_side():
    state, options = nd.full((1, 1, 1), 8), {"state_size": 1, "num_layers": 1, "mode": "lstm", "state_outputs": True}
    cell = nd.RNN(state, nd.zeros(16), state, state, lstm_state_clip_max=3, **options)[2]
    assert cell.asscalar() == 3  # The forget gate alone would leave 4.


@pytest.mark.parametrize("chunks, verdict", [([1, 2], 1), ([np.inf, 2], 0), ([1, np.nan], 0)])
def test_checks_of_finiteness_accumulate_in_out(chunks, verdict):
    out = nd.ones(1)
    for value in chunks:
        assert nd.multi_all_finite(nd.ones(2), nd.array([value]), num_arrays=2, init_output=False, out=out) is out
    assert out.asscalar() == verdict


def test_internal_names_of_the_numpy_interface():
    taken = sym.np._internal.take(sym.var("a"), sym.var("i"))
    assert taken.eval(a=nd.array([4, 5]), i=nd.array([1]))[0].asnumpy().tolist() == [5]
