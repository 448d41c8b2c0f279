"""The ctypes names of `mxnet.base` import, and only the C library's own functions raise."""

import array
import ctypes
import io

import pytest

from mxnet import MXNetError, base
from mxnet.base import _LIB, NDArrayHandle, c_array, c_array_buf, c_str, c_str_array, check_call, mx_uint


def test_the_helpers_make_c_values():
    assert NDArrayHandle().value is None
    assert c_str("né").value == b"n\xc3\xa9"
    assert list(c_str_array(["a", "bc"])) == [b"a", b"bc"]
    assert bytes(c_array(ctypes.c_uint8, [1, 2])) == b"\x01\x02"
    numbers = array.array("I", [1, 2])
    c_array_buf(mx_uint, numbers)[1] = 7
    assert numbers.tolist() == [1, 7]


def test_a_c_function_can_be_declared_but_not_called():
    function = _LIB.MXNDArrayWaitAll
    function.restype = ctypes.c_int
    with pytest.raises(MXNetError, match="MXNDArrayWaitAll is not available: regluon has no C API"):
        check_call(function())


def test_the_position_in_a_file_is_told():
    file, position = io.BytesIO(b"12345"), ctypes.c_size_t()
    file.read(3)
    check_call(_LIB.MXRecordIOReaderTell(file, ctypes.byref(position)))
    assert position.value == 3


def test_a_failed_status_raises():
    check_call(0)
    with pytest.raises(MXNetError, match="status -1"):
        check_call(-1)


def test_other_names_are_missing():
    assert not hasattr(base, "no_such_helper")
    assert not hasattr(_LIB, "__path__")
