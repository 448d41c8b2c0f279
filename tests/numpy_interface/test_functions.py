"""The functions of mx.np: on arrays and through a saved symbol, against the same expression in NumPy."""

import numpy
import pytest

import mxnet as mx
from mxnet import np, npx

A, B = numpy.random.default_rng(0).uniform(0.2, 2, (2, 4, 4)).astype("float32")

EXPRESSIONS = {
    "reflected numbers": lambda np, a, b: [2 - a, 2 / a, 2**a, 2 % a, 3 // a, np.less(1, a), np.arctan2(1, a)],
    "clip": lambda np, a, b: [np.clip(a, None, 1), np.clip(a, b, None), np.clip(a, 0.5, b)],
    "where": lambda np, a, b: [np.where(a > b, a, b), np.where(a > 1, 2, b), np.where(a > 1, a, 3)],
    "creation": lambda np, a, b: [np.arange(4) + a, np.linspace(0, 1, 4) * np.eye(4), np.full((4, 4), a.sum(0))],
    "like": lambda np, a, b: [np.ones_like(a > 1), np.full_like(a, 3), np.zeros_like(a, dtype="int8")],
    "order statistics": lambda np, a, b: [np.median(a, 0), np.quantile(a, 0.3), np.sort(a, None), np.argsort(a, 0)],
    "average": lambda np, a, b: np.average(a, 1, b, returned=True),
    "split": lambda np, a, b: [*np.split(a, 2, 1), *np.split(a, [1, -1, 9]), *np.array_split(a, 3), *np.vsplit(a, 1)],
    "join": lambda np, a, b: [np.append(a, b), np.stack([a, b], 1), np.hstack([a, b]), np.column_stack([a, b])],
    "resize": lambda np, a, b: [np.resize(a, (3, 7)), np.resize(np.zeros(0), 3), np.resize(a, ())],
    "edit": lambda np, a, b: [np.insert(a, 1, 7, 1), np.insert(a, slice(0, 4), b, 0), np.delete(a, -1, 0)],
    "pad": lambda np, a, b: [np.pad(a, 1, constant_values=2), np.pad(a, (1, 2), "edge"), np.pad(a, [[0, 1], [2, 0]])],
    "diff": lambda np, a, b: [np.diff(a, prepend=0, append=b), np.diff(a > 1, axis=0), np.ediff1d(a, 1, b)],
    "take": lambda np, a, b: [np.take(a, np.argsort(b)), np.take(a, np.argsort(b) - 3, 1, mode="wrap")],
    "products": lambda np, a, b: [np.inner(a, b), np.outer(a, b), np.vdot(a, b), np.einsum("ij,kj", a, b), a @ b],
    "values decide the shape": lambda np, a, b: np.unique(np.ravel(np.floor(a * 2)), True, True, True),
    "norms": lambda np, a, b: [np.linalg.norm(a, *how) for how in [(), (2,), (None, 0), (-numpy.inf, 1), ("nuc",)]],
    "solvers": lambda np, a, b: [np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a)],
}


def assert_equal_parts(results, wanted):
    assert len(results) == len(wanted)
    for result, answer in zip(results, wanted):
        assert result.shape == numpy.shape(answer)
        numpy.testing.assert_allclose(result.asnumpy(), answer, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_arrays_and_symbols_agree_with_numpy(expression):
    wanted, arrays = expression(numpy, A, B), {"a": np.array(A), "b": np.array(B)}
    assert_equal_parts(expression(np, *arrays.values()), wanted)
    with mx.np_shape():
        symbols = expression(mx.sym.np, *(mx.sym.var(name).as_np_ndarray() for name in arrays))
        graph = mx.sym.load_json(mx.sym.Group([symbol.as_nd_ndarray() for symbol in symbols]).tojson())
        results = mx.nd.CachedOp(graph)(*(arrays[name].as_nd_ndarray() for name in graph.list_inputs()))
        assert_equal_parts(results, wanted)


@pytest.mark.parametrize(
    ("compute", "given", "dtype"),
    [
        (np.add, ("int64", "float16"), "float16"),
        (np.add, ("float32", "float64"), "float64"),
        (np.add, ("int8", "int32"), "int32"),
        (np.multiply, ("bool", "bool"), "bool"),
        (np.true_divide, ("int64", "int64"), "float32"),
        (np.greater, ("int32", "float32"), "bool"),
        (lambda x: x + 1, ("bool",), "int64"),
        (lambda x: x * 1.5, ("int32",), "float64"),
        (lambda x: x / 2, ("int32",), "float32"),
        (np.sum, ("int8",), "int8"),
        (np.sum, ("bool",), "int64"),
        (np.mean, ("int32",), "float32"),
        (np.argmax, ("float16",), "int64"),
    ],
)
def test_result_dtype(compute, given, dtype):
    assert compute(*(np.ones(2, kind) for kind in given)).dtype == dtype


def test_numbers_alone_give_numbers():
    assert (np.add(1, 2), np.sqrt(4), np.clip(5, 0, 3), np.around(2.5)) == (3, 2, 3, 2)


def test_out_is_filled_and_returned():
    out = np.zeros((4, 4))
    assert np.add(np.array(A), np.array(B), out=out) is out
    assert_equal_parts([out], [A + B])
    assert np.random.uniform(2, 3, out=out) is out and out.min() >= 2


def test_grids_and_coordinates():
    x, y = numpy.arange(2.0), numpy.arange(3.0)
    for options in ({}, {"indexing": "ij"}, {"sparse": True}):
        assert_equal_parts(np.meshgrid(np.array(x), np.array(y), **options), numpy.meshgrid(x, y, **options))
    assert_equal_parts(np.where(np.array(A) > 1), numpy.where(A > 1))
    assert_equal_parts(np.unravel_index([5, 1], (2, 3)), numpy.unravel_index([5, 1], (2, 3)))
    assert_equal_parts(np.histogram(np.array(A), 3), numpy.histogram(A, 3))


def test_numpy_computes_the_rest_but_refuses_to_lose_a_gradient():
    a = np.array(A)
    assert isinstance(np.cov(a), np.ndarray)
    assert_equal_parts([np.cov(a), np.linalg.matrix_power(a, 2)], [numpy.cov(A), A @ A])
    a.attach_grad()
    with mx.autograd.record(), pytest.raises(mx.MXNetError, match="gradient"):
        np.cov(a)
    with pytest.raises(mx.MXNetError, match="not symbols"):
        mx.sym.np.cov(mx.sym.var("a").as_np_ndarray())


def test_symmetric_factorizations_have_the_gradient_of_finite_differences():
    def total(x):
        symmetric = x @ x.T + np.eye(4, dtype="float64")
        values, vectors = np.linalg.eigh(symmetric)
        return (np.linalg.cholesky(symmetric) * B).sum() + (values * vectors * B).sum()

    x, direction = np.array(A, "float64"), np.array(B, "float64")
    slope = (total(x + 1e-6 * direction) - total(x - 1e-6 * direction)) / 2e-6
    x.attach_grad()
    with mx.autograd.record():
        result = total(x)
    result.backward()
    assert (x.grad * direction).sum().item() == pytest.approx(slope.item(), rel=1e-5)


def test_a_variable_that_wants_no_gradient_is_freed_with_the_graph():
    idle, wanted = np.ones(2), np.ones(2)
    idle.attach_grad("null")
    wanted.attach_grad()
    with mx.autograd.record():
        product = idle * wanted
    product.backward(retain_graph=True)
    assert idle.grad is not None
    product.backward()
    assert idle.grad is None and wanted.grad.tolist() == [1, 1]


def test_composed_distributions_have_their_moments():
    npx.random.seed(0)
    covariance = [[2, 1], [1, 3]]
    vectors = np.random.multivariate_normal(np.array([5, -5]), np.array(covariance), 4000).asnumpy()
    numpy.testing.assert_allclose(numpy.cov(vectors.T), covariance, rtol=0.15)
    samples = [np.random.beta(2, 6, 4000), np.random.chisquare(3, 4000), np.random.lognormal(0, 0.5, 4000)]
    means = [*vectors.mean(0), *(sample.mean().item() for sample in samples)]
    numpy.testing.assert_allclose(means, [5, -5, 0.25, 3, numpy.exp(0.125)], rtol=0.05)


def test_a_seed_repeats_the_draws():
    def draw():
        npx.random.seed(3)
        deck = np.arange(20)
        np.random.shuffle(deck)
        return deck.tolist(), np.random.choice(deck, 5, replace=False).tolist(), np.random.randint(99, size=3).tolist()

    deck, hand, _ = first = draw()
    assert draw() == first
    assert deck != sorted(deck) == list(range(20)) and len(set(hand)) == 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: np.exp(a, where=False), NotImplementedError, "where"),
        (lambda a: np.add(a, a, colour=1), TypeError, "colour"),
        (lambda a: np.isnan(a, out=a), TypeError, "booleans"),
        (lambda a: np.where(a, a), ValueError, "both"),
        (lambda a: np.split(a, 3), mx.MXNetError, "equal pieces"),
        (lambda a: np.unravel_index(np.array([6]), (2, 3)), ValueError, "out of range"),
        (lambda a: np.random.normal(0, -a), ValueError, "scale"),
        (lambda a: npx.random.bernoulli(a + 1), ValueError, "between 0 and 1"),
        (lambda a: np.linalg.eigvals(np.array([[0, -1], [1, 0]])), mx.MXNetError, "complex"),
        (lambda a: np.linalg.solve(a * 0, a), mx.MXNetError, "Singular"),
    ],
)
def test_bad_input_fails_clearly(call, error, message):
    with pytest.raises(error, match=message):
        call(np.array(A))
