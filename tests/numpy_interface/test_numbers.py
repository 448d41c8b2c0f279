"""Python numbers beside arrays: NumPy's values, and one answer whether or not a block is hybridized."""

import numpy
import pytest

import mxnet as mx
from mxnet import gluon, nd, np

EXPRESSIONS = {
    "product": lambda lib, x: x * 0.5,
    "whole float": lambda lib, x: x * 200.0,
    "reflected": lambda lib, x: 2.5 - x,
    "root": lambda lib, x: x**0.5,
    "power": lambda lib, x: 1.5**x,
    "remainder": lambda lib, x: x % 0.75,
    "quotient": lambda lib, x: x // 0.75,
    "maximum": lambda lib, x: lib.maximum(x, 0.5),
    "clip": lambda lib, x: lib.clip(x, 0.25, 2.5),
    "where": lambda lib, x: lib.where(x > 0, x, 0.5),
}


class Forward(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(np, x)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64"])
@pytest.mark.parametrize("name", EXPRESSIONS)
def test_a_float_beside_integers_gives_floats(name, dtype):
    values, block = numpy.array([0, 1, 3]).astype(dtype), Forward(EXPRESSIONS[name])
    for hybrid in (False, True):
        block.hybridize(hybrid)
        found = block(np.array(values))
        assert found.dtype == ("float64" if dtype == "int64" else "float32")
        numpy.testing.assert_allclose(found.asnumpy(), EXPRESSIONS[name](numpy, values.astype(float)), rtol=1e-6)


def test_an_integer_keeps_the_dtype_and_its_own_last_digit():
    x, large = np.zeros(1, "int64"), 2**53 + 1
    for found in (x + large, np.where(x > 0, x, large), np.full(1, large, "int64"), np.full_like(x, large)):
        assert found.dtype == "int64" and found.item() == large


def test_a_write_in_place_keeps_the_dtype_or_is_refused():
    counts, weights = np.array([1, 2], "int32"), np.ones(2)
    counts += 1.0
    weights *= counts * 0.5
    assert counts.tolist() == [2, 3] and weights.tolist() == [1, 1.5]
    with pytest.raises(mx.MXNetError):
        counts *= 0.5


@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32"])
@pytest.mark.parametrize("number", [2**53 + 1, 300, 1e30, float("nan"), 0.1, 0.0, -0.0])
def test_eager_and_hybridized_calls_convert_a_number_alike(number, dtype):
    block, x = gluon.nn.HybridLambda(lambda F, x: x * number), nd.ones(1, dtype=dtype)
    eager = block(x).asnumpy()
    block.hybridize()
    numpy.testing.assert_array_equal(eager, block(x).asnumpy())


def test_the_two_zeros_differ():
    assert [(nd.ones(1) / zero).asscalar() for zero in (0.0, -0.0)] == [numpy.inf, -numpy.inf]


def test_a_number_that_changes_builds_no_new_graph(monkeypatch):
    x = nd.ones(3)
    x * 0.5, x.as_np_ndarray() * 0.5
    monkeypatch.setattr("regluon.runtime.plan_cache.Source", None)
    for rate in (0.25, 0.125):
        assert (x * rate)[0].asscalar() == (x.as_np_ndarray() * rate)[0].item() == rate


@pytest.mark.parametrize("repeats", [[2, 0], np.array([1, 3]), [2], numpy.int64(2)])
def test_repeat_by_counts(repeats):
    values = numpy.arange(6.0).reshape(2, 3)
    expected = numpy.repeat(values, numpy.asarray(repeats).astype(int), 0)
    numpy.testing.assert_array_equal(np.repeat(np.array(values), repeats, 0).asnumpy(), expected)
