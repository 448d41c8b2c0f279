"""NumPy's own functions, given `mx.np` arrays, answer as they would on its own."""

import numpy as np
import pytest

import mxnet as mx

VALUES = np.array([[3, 1, 2], [0, 5, 4]], np.float32)
MASK = np.array([True, False, True])
CALLS = {
    "dtype": lambda x: np.concatenate([x, x], axis=1, dtype="float64"),
    "where": lambda x: np.mean(x, axis=1, where=MASK),
    "out before keepdims": lambda x: np.max(x, 0, None, True),
    "dtype, out, keepdims": lambda x: np.sum(x, 1, None, None, True),
    "a method's order": lambda x: x.sum(1, None, None, True) + x.max(1, None, True),
    "order": lambda x: np.reshape(x, (3, 2), order="F"),
    "method": lambda x: np.percentile(x, 30, axis=1, method="higher"),
    "weights": lambda x: np.histogram(x, 2, weights=x)[0],
    "named": lambda x: np.ravel(a=x),
    "part of out": lambda x: np.add(x, 10, out=x, where=MASK),
    "out of a fallback": lambda x: np.nanmax(np.stack([x, -x, x * x]), axis=0, out=x),
    "at": lambda x: np.add.at(x, ([0, 0], [1, 1]), 1) or x,
}


@pytest.mark.parametrize("call", CALLS)
def test_options_that_mxnet_lacks(call):
    found, expected = CALLS[call](mx.np.array(VALUES)), CALLS[call](VALUES.copy())
    assert isinstance(found, mx.np.ndarray) and found.shape == expected.shape
    np.testing.assert_array_equal(found.asnumpy(), expected)


def test_a_gradient_is_kept_or_its_loss_is_refused():
    x = mx.np.array(VALUES)
    x.attach_grad()
    with mx.autograd.record():
        y = np.stack([x, x], 0, None)
        with pytest.raises(mx.MXNetError, match="lose the gradient"):
            np.sum(x, where=MASK)
    y.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), np.full_like(VALUES, 2))
