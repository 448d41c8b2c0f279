"""Python numbers beside arrays, in graphs."""

import numpy as np
import pytest

from mxnet import nd, sym


@pytest.mark.parametrize("number", [2**53 + 1, -(2**62) - 3, np.int64(2**63 - 1)])
def test_a_large_integer_stays_exact_in_a_saved_graph(number):
    for graph in sym.var("x") + number, sym.var("x") + sym.full((1,), number, dtype="int64"):
        (result,) = sym.load_json(graph.tojson()).eval(x=nd.zeros(1, dtype="int64"))
        assert result.asscalar() == number


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64"])
def test_the_least_integer_over_minus_one_wraps(dtype):
    least = np.iinfo(dtype).min
    assert (nd.array([least, 7, -7], dtype=dtype) / -1).asnumpy().tolist() == [least, -7, 7]


def test_a_number_marked_as_a_float_is_not_truncated():
    result = nd._internal._div_scalar(nd.array([7], dtype="int32"), scalar=2.5, is_int=False)
    assert (result.dtype, result.asscalar()) == (np.float64, 2.8)
