"""The array and symbol classes of mx.np, against NumPy."""

import copy
import pickle

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import autograd, gluon, np, npx

VALUES = numpy.arange(24, dtype="float32").reshape(2, 3, 4)
KEYS = [
    1,
    (1, -1, 2),
    (slice(None), slice(2, 0, -1)),
    (slice(5, None),),
    (..., 0),
    (None, 1, ..., None, slice(None, None, 2)),
    [1, 0, 1],
    (slice(None), [[0], [2]], [3, -1]),
    (0, slice(None), [1, 1]),
    ([0, 1], ..., 2),
    VALUES % 5 == 0,
    (slice(None), numpy.array([True, False, True])),
]


def test_arrays_keep_their_dtype_and_python_values_become_float32():
    sources = [[1, 2], 3, numpy.ones(2, "int64"), numpy.ones(2), np.array([1], "int8"), numpy.int32(1)]
    assert [np.array(x).dtype.name for x in sources] == ["float32", "float32", "int64", "float64", "int8", "int32"]


def test_scalars_and_empty_arrays_need_no_switch():
    x = np.array(VALUES)
    assert not npx.is_np_shape()
    assert [y.shape for y in (x.sum(), x[0, 0, 0], x[2:], npx.pick(x[0, 0], np.array(1)))] == [(), (), (0, 3, 4), ()]


def test_operators_follow_numpy():
    def compute(a, b):
        return [a + b, 2 - a, a / 4, b**2, 7 % b, -a, a @ b, a > b, a >= 3, ~(a == b), abs(1 - a), a.T]

    row = numpy.float32([1, 2, 3, 4])
    for found, wanted in zip(compute(np.array(VALUES), np.array(row)), compute(VALUES, row), strict=True):
        assert type(found) is np.ndarray and found.dtype == wanted.dtype
        assert_allclose(found.asnumpy(), wanted, rtol=1e-6)


def test_augmented_assignment_writes_through_views():
    x = np.zeros((2, 2))
    row = x[1]
    row += 3
    row **= 2
    assert x.tolist() == [[0, 0], [9, 9]]


class Indexing(gluon.HybridBlock):
    def __init__(self, key):
        super().__init__()
        self.key = key

    def forward(self, x):
        return x[self.key] * 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_indexing_and_its_gradient(key, hybridized):
    x, block = np.array(VALUES), Indexing(key)
    x.attach_grad()
    block.hybridize(hybridized)
    with autograd.record():
        y = block(x)
    y.backward()
    gradient = numpy.zeros_like(VALUES)
    numpy.add.at(gradient, key, 2)
    assert y.shape == VALUES[key].shape
    assert_array_equal(y.asnumpy(), VALUES[key] * 2)
    assert_array_equal(x.grad.asnumpy(), gradient)


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_assignment(key):
    x, wanted = np.array(VALUES), VALUES.copy()
    x[key] = wanted[key] = -1
    assert_array_equal(x.asnumpy(), wanted)


def test_printing():
    assert repr(np.array([[1, 2]])) == "array([[1., 2.]])"
    assert repr(np.array([1], "int32")) == "array([1], dtype=int32)"
    assert repr(np.zeros((2, 0))) == "array([], shape=(2, 0))"
    assert f"{np.array(0.125):.2f} {np.array([1])}" == "0.12 [1.]"


def test_the_two_kinds_share_memory_and_history():
    classic = mx.nd.array([1, 2])
    classic.attach_grad()
    with autograd.record():
        total = (classic.as_np_ndarray() ** 2).sum().as_nd_ndarray()
    total.backward()
    classic.as_np_ndarray()[0] = 5
    assert (classic.asnumpy().tolist(), classic.grad.asnumpy().tolist()) == ([5, 2], [2, 4])


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_copies_and_files_keep_the_kind_and_shape(shape, tmp_path):
    x = np.full(shape, 7, dtype="int32")
    npx.save(tmp_path / "list", x)
    npx.savez(tmp_path / "archive", named=x)
    loaded = [*npx.load(tmp_path / "list"), npx.load(tmp_path / "archive")["named"]]
    for y in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), *loaded):
        assert (type(y), y.shape, y.dtype, y.tolist()) == (np.ndarray, shape, x.dtype, x.tolist())
    assert numpy.load(tmp_path / "archive")["named"].tolist() == x.tolist()


def test_numpy_functions_dispatch_and_keep_gradients():
    x = np.array([1, 4])
    x.attach_grad()
    with autograd.record():
        total = numpy.sum(numpy.float32([1, 2]) * numpy.sqrt(x))
    total.backward()
    assert type(total) is np.ndarray and x.grad.tolist() == [0.5, 0.5]


def test_numpy_computes_what_has_no_counterpart_but_never_loses_a_gradient():
    x = np.array([1, 4])
    assert numpy.add.accumulate(x).tolist() == [1, 5]
    x.attach_grad()
    with autograd.record(), pytest.raises(mx.MXNetError, match="lose the gradient"):
        numpy.add.accumulate(x)


def test_a_symbol_is_saved_loaded_and_bound():
    x = mx.sym.var("x").as_np_ndarray()
    graph = mx.sym.npx.relu(x[1, :, ::2] - 14).sum(axis=0) + mx.sym.np.ones((2,))
    (found,) = mx.sym.load_json(graph.tojson()).eval(x=mx.nd.array(VALUES))
    assert_array_equal(found.asnumpy(), numpy.maximum(VALUES[1, :, ::2] - 14, 0).sum(0) + 1)


def test_a_failed_constraint_raises_its_message():
    with pytest.raises(ValueError, match="must be positive"):
        npx.constraint_check(np.array([1, -1]) > 0, "must be positive")
