import numpy as np
import pytest
from numpy import s_
from numpy.testing import assert_array_equal

import mxnet as mx
from mxnet import autograd, nd

VALUES = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
VIEWS = [1, np.int64(-1), s_[1:], s_[1, 1:3], s_[None, 0], s_[1, 2, 3], s_[...]]
COPIES = [s_[:, 1], s_[..., ::-2], s_[[1, 1, 0]], s_[:, [0, 2], [1, 1]], s_[[0], :, None, [[1], [3]]], VALUES > 20]


@pytest.mark.parametrize(("key", "is_view"), [(key, True) for key in VIEWS] + [(key, False) for key in COPIES])
def test_selection_matches_numpy_and_shares_only_adjacent_elements(key, is_view):
    x = nd.array(VALUES)
    part = x[key]
    assert_array_equal(part.asnumpy(), np.atleast_1d(VALUES[key]))
    assert part.shape == np.atleast_1d(VALUES[key]).shape
    part[:] = -1
    assert (x.asnumpy() == -1).any() == is_view


@pytest.mark.parametrize("key", VIEWS + COPIES)
def test_selection_differentiates_twice(key):
    x = nd.array(VALUES)
    x.attach_grad()
    uses = np.bincount(np.ravel(VALUES[key]).astype(int), minlength=24).reshape(VALUES.shape)
    with autograd.record():
        y = x[key] * x[key]
    (first,) = autograd.grad(y, x, create_graph=True)
    assert_array_equal(first.asnumpy(), 2 * VALUES * uses)
    first.backward(retain_graph=True)
    assert_array_equal(x.grad.asnumpy(), 2 * uses)
    y.backward()
    assert_array_equal(x.grad.asnumpy(), 2 * VALUES * uses)


@pytest.mark.parametrize("key", VIEWS + COPIES)
@pytest.mark.parametrize("convert", [nd.array, np.ndarray.tolist, lambda values: 7], ids=["array", "list", "number"])
def test_assignment_matches_numpy(key, convert):
    value = convert(-np.atleast_1d(VALUES[key]))
    x, expected = nd.array(VALUES), VALUES.copy()
    x[key] = value
    expected[key] = 7 if isinstance(value, int) else -VALUES[key]
    assert_array_equal(x.asnumpy(), expected)


@pytest.mark.parametrize(
    ("key", "shape", "gradient"),
    [
        (s_[:], (2, 3, 4), VALUES),
        (s_[0:2], (1, 2, 3, 4), VALUES[None]),
        (s_[...], (3, 1), VALUES.sum((0, 2))[:, None]),
    ],
)
def test_filling_a_whole_array_differentiates(key, shape, gradient):
    target, value = nd.zeros(VALUES.shape), nd.ones(shape)
    value.attach_grad()
    with autograd.record():
        target[key] = value
    target.backward(nd.array(VALUES))
    assert_array_equal(value.grad.asnumpy(), gradient)


def test_a_partial_assignment_is_refused_only_if_it_would_need_a_gradient():
    target, value = nd.zeros((2, 3)), nd.ones(3)
    value.attach_grad()
    with autograd.record():
        target[0] = value.detach()
        with pytest.raises(mx.MXNetError, match="whole array"):
            target[1] = value
    assert target.asnumpy().tolist() == [[1, 1, 1], [0, 0, 0]]


def test_float_arrays_index_and_one_element_keeps_an_axis_unless_np_shape():
    x = nd.arange(4)
    assert x[nd.array([2.7, -1])].asnumpy().tolist() == [2, 3]
    assert [row.shape for row in x] == [(1,)] * 4
    with mx.np_shape():
        assert x[1].shape == ()


@pytest.mark.parametrize(
    ("key", "error"), [(4, IndexError), ([9], IndexError), ((0, 0), IndexError), (1.0, ValueError)]
)
def test_bad_keys_are_refused(key, error):
    with pytest.raises(error):
        nd.arange(4)[key]
