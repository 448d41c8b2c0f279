"""Each kernel against NumPy, and its gradients against the dense operator's: eager, cached and bound."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, nd, sym
from mxnet.base import MXNetError

pytest.importorskip("scipy")

STYPES = {"d": "default", "r": "row_sparse", "c": "csr"}
random = np.random.default_rng(0)
A, B = (random.normal(size=(5, 5)) * (random.random((5, 5)) < 0.6) for _ in range(2))
A[1] = A[4] = B[1] = B[2] = 0
V, IDS = random.normal(size=5), np.array([3.0, 0, 7, 3])
LOOKUP = {"input_dim": 5, "output_dim": 5}


def dot_cases():
    results = {("cd", True, False): "r", ("cr", True, False): "r", ("dc", False, False): "c", ("dc", False, True): "c"}
    for key in itertools.product(["cd", "cr", "cc", "dc", "rd"], [False, True], [False, True]):
        kinds, a, b = key

        def product(F, x, y, a=a, b=b):
            return F.dot(x, y, transpose_a=a, transpose_b=b)

        yield f"{kinds}>{results.get(key, 'd')}", product, [A, B], (A.T if a else A) @ (B.T if b else B)


# The storage types of the inputs and the result, the call, its inputs, and the answer.
CASES = [
    ("r>r", lambda F, x: F.sin(x), [A], np.sin(A)),
    ("c>d", lambda F, x: F.cos(x), [A], np.cos(A)),
    ("c>c", lambda F, x: x * 3, [A], A * 3),
    ("r>d", lambda F, x: x + 3, [A], A + 3),
    ("c>c", lambda F, x: F.clip(x, -0.5, 0.5), [A], A.clip(-0.5, 0.5)),
    ("c>d", lambda F, x: F.clip(x, 0.25, 0.5), [A], A.clip(0.25, 0.5)),
    ("rr>r", lambda F, x, y: x - y, [A, B], A - B),
    ("cc>c", lambda F, x, y: x + y, [A, B], A + B),
    ("rc>d", lambda F, x, y: x + y, [A, B], A + B),
    ("rrr>r", lambda F, *xs: F.add_n(*xs), [A, B, A], 2 * A + B),
    ("dr>r", lambda F, x, y: F.elemwise_mul(x, y), [A, B], A * B),
    ("cc>c", lambda F, x, y: x * y, [A, B], A * B),
    ("cd>c", lambda F, x, y: F.broadcast_div(x, y), [A, V], A / V),
    ("cd>c", lambda F, x, y: F.broadcast_mul(x, y), [A[:1], B], A[:1] * B),
    ("d>c", lambda F, x: F.cast_storage(x, "csr"), [A], A),
    ("c>r", lambda F, x: F.cast_storage(x, "row_sparse"), [A], A),
    ("r>d", lambda F, x: F.cast_storage(x, "default"), [A], A),
    ("rd>r", lambda F, x, i: F.sparse.retain(x, i), [B, IDS], B * [[1], [0], [0], [1], [0]]),
    ("dr>d", lambda F, i, x: F.Embedding(i, x, **LOOKUP), [IDS, A], A[[3, 0, 4, 3]]),
    ("dd>d", lambda F, i, x: F.Embedding(i, x, sparse_grad=True, **LOOKUP), [IDS, A], A[[3, 0, 4, 3]]),
    ("cd>c", lambda F, x, i: F.take(x, i, mode="wrap"), [A, IDS], A[[3, 0, 2, 3]]),
    ("c>c", lambda F, x: F.slice(x, (1, 2), (None, -1)), [A], A[1:, 2:-1]),
    ("c>d", lambda F, x: F.slice(x, (0,), (5,), (2,)), [A], A[::2]),
    ("cc>c", lambda F, x, y: F.concat(x, y, dim=0), [A, B], np.vstack([A, B])),
    ("c>d", lambda F, x: F.sum(x, axis=0), [A], A.sum(0)),
    ("c>d", lambda F, x: F.mean(x, axis=0, exclude=True), [A], A.mean(1)),
    ("r>d", lambda F, x: F.mean(x, axis=-1, keepdims=True), [A], A.mean(1, keepdims=True)),
    ("r>d", lambda F, x: F.norm(x), [A], [np.linalg.norm(A)]),
    ("r>d", lambda F, x: F._internal._square_sum(x, axis=0), [A], (A * A).sum(0)),
    ("r>r", lambda F, x: F._internal._square_sum(x, axis=1, keepdims=True), [A], (A * A).sum(1, keepdims=True)),
    ("cd>d", lambda F, x, y: F.dot(x, y), [A, V], A @ V),
    ("dd>r", lambda F, x, y: F.dot(x, y, forward_stype="row_sparse"), [A, B], A @ B),
    ("cr>d", lambda F, x, y: F.tanh(F.dot(F.square(x), F.sin(y) * 2)), [A, B], np.tanh(A**2 @ (2 * np.sin(B)))),
    *dot_cases(),
]


def eager(function, arrays, head):
    with autograd.record():
        result = function(nd, *arrays)
    result.backward(head)
    return result


def symbol_of(function, arrays):
    return function(sym, *(sym.var(str(i)) for i in range(len(arrays))))


def cached(function, arrays, head):
    return eager(lambda F, *inputs: nd.CachedOp(symbol_of(function, arrays))(*inputs), arrays, head)


def bound(function, arrays, head):
    executor = symbol_of(function, arrays).bind(mx.cpu(), arrays, [array.grad for array in arrays])
    (result,) = executor.forward(is_train=True)
    executor.backward(head)
    return result


def variables(inputs, stypes):
    arrays = [nd.array(x, dtype="float64").tostype(stype) for x, stype in zip(inputs, stypes)]
    for array in arrays:
        array.attach_grad()
    return arrays


@pytest.mark.parametrize("way", [eager, cached, bound])
@pytest.mark.parametrize(("kinds", "function", "inputs", "expected"), CASES, ids=[case[0] for case in CASES])
def test_results_storage_types_and_gradients(way, kinds, function, inputs, expected):
    *stypes, result_stype = (STYPES[kind] for kind in kinds.replace(">", ""))
    head = nd.array(np.random.default_rng(1).normal(size=np.shape(expected)), dtype="float64")
    arrays, dense = variables(inputs, stypes), variables(inputs, ["default"] * len(inputs))
    result = way(function, arrays, head)
    assert result.stype == result_stype
    assert_allclose(result.asnumpy(), expected, atol=1e-12)
    eager(function, dense, head)
    for array, reference in zip(arrays, dense):
        assert array.grad.stype == array.stype
        assert_allclose(array.grad.asnumpy(), reference.grad.asnumpy(), atol=1e-12)


def test_gradients_that_are_sparse_by_rule_match_the_formula():
    ids, matrix = nd.array(IDS), nd.array(A).tostype("csr")
    table = nd.array(B)
    table.attach_grad("add", stype="row_sparse")
    for _ in range(2):
        with autograd.record():
            loss = nd.Embedding(ids, table, sparse_grad=True, **LOOKUP).sum() + nd.dot(matrix, table).sum()
        loss.backward()
    expected = np.array([1, 0, 0, 2, 1]) + A.sum(0)
    assert_allclose(table.grad.asnumpy(), 2 * np.tile(expected[:, None], 5), rtol=1e-5)


def test_sparse_and_dense_contributions_add_up_to_any_order():
    table = nd.array(B, dtype="float64")
    table.attach_grad(stype="row_sparse")
    with autograd.record():
        loss = nd.Embedding(nd.array([3, 3]), table, sparse_grad=True, **LOOKUP).square().sum() + table.sum()
        (slope,) = autograd.grad(loss, table, create_graph=True)
    mask = np.eye(5)[3][:, None]
    assert_allclose(autograd.grad(loss, table, retain_graph=True)[0].asnumpy(), 4 * B * mask + 1)
    slope.backward()
    assert_allclose(table.grad.asnumpy(), 4 * mask * np.ones(5))


def test_scatter_operators_leave_what_is_not_stored():
    matrix = nd.array(A).tostype("csr")
    assert_allclose(nd._internal._scatter_plus_scalar(matrix, 9).asnumpy(), A + 9 * (A != 0), rtol=1e-6)
    assert nd.contrib.getnnz(matrix, axis=0).asnumpy().tolist() == (A != 0).sum(0).tolist()


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_dense_array_takes_sparse_changes_in_place(stype):
    dense = nd.array(A)
    view = dense.reshape(25)
    dense -= nd.array(B).tostype(stype)
    assert_allclose(view.asnumpy(), (A - B).ravel(), atol=1e-6)


def test_mismatched_operands_get_the_dense_operator_s_error():
    matrix = nd.array(A).tostype("csr")
    with pytest.raises(MXNetError, match="dot.*lengths 5 and 4"):
        nd.dot(matrix, nd.ones((4, 2)))
    with pytest.raises(MXNetError, match="elemwise_add"):
        nd.elemwise_add(matrix, matrix[:2])


def test_simple_bind_infers_storage_types():
    net = sym.dot(sym.var("x"), sym.var("w", stype="row_sparse")) + sym.var("b")
    executor = net.simple_bind(mx.cpu(), stype_dict={"x": "csr"}, x=(2, 5), w=(5, 3))
    assert [array.stype for array in executor.arg_arrays] == ["csr", "row_sparse", "default"]
    assert [array.stype for array in executor.grad_arrays] == ["default", "row_sparse", "default"]
    assert executor.reshape(x=(4, 5), w=(5, 3), b=(4, 3), allow_up_sizing=True).arg_dict["x"].stype == "csr"
