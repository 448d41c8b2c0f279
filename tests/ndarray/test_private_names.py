"""The private names and lenient corners of MXNet's arrays that programs rely on."""

import ctypes

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd


def test_a_monitor_turns_its_handle_into_an_array():
    seen = {}

    def collect(name, handle):
        array = nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)
        seen[mx.base.py_str(name)] = array.asnumpy().tolist(), array.writable

    executor = mx.sym.square(mx.sym.var("x"), name="square").bind(mx.cpu(), [nd.array([2, 3])])
    executor.set_monitor_callback(collect)
    executor.forward()
    assert seen["square_output"] == ([4, 9], False)


def test_any_other_pointer_is_refused():
    with pytest.raises(mx.MXNetError, match="pointer"):
        nd.NDArray(ctypes.c_void_p(8))


def test_private_views_and_writes_reach_the_array():
    x = nd.zeros((3, 2))
    x._at(0)._sync_copyfrom(np.array([1, 2]))
    x._slice(1, 2)._full(3)
    nd._internal._set_value(4, out=x[2])
    assert x.asnumpy().tolist() == [[1, 2], [3, 3], [4, 4]]


def test_the_parts_of_a_sparse_array_by_number():
    matrix = nd.array([[0, 5], [0, 0], [7, 0]]).tostype("csr")
    parts = matrix._data(), matrix._aux_data(0), matrix._aux_data(1)
    assert [part.asnumpy().tolist() for part in parts] == [[5, 7], [0, 1, 1, 2], [1, 0]]
    assert matrix._aux_types == [np.int64, np.int64]


def test_a_scope_that_records_and_leaves_the_training_mode_alone():
    with autograd._RecordingStateScope(True, None):
        assert autograd.is_recording() and not autograd.is_training()


def test_a_missing_value_is_nan_but_none_is_no_array():
    np.testing.assert_array_equal(nd.array([None, 1]).asnumpy(), [np.nan, 1])
    with pytest.raises(TypeError, match="None"):
        nd.array(None)
