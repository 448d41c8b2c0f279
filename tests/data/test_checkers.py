"""The helpers in mx.test_utils must object to wrong answers, since so many other tests lean on them."""

import os

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as checks

X, Y = mx.sym.var("x"), mx.sym.var("y")
POINT = {"x": np.array([1.0, 2.0]), "y": np.array([3.0, 5.0])}


@pytest.mark.parametrize(
    ("dtype", "near", "far"), [("float16", 0.1, 0.2), ("float32", 1e-3, 2e-3), ("float64", 9e-6, 2e-5)]
)
def test_tolerances_follow_the_coarser_dtype(dtype, near, far):
    checks.assert_almost_equal(np.array([1 + near]), np.ones(1, dtype))
    with pytest.raises(AssertionError, match="1 of 1 elements"):
        checks.assert_almost_equal(np.array([1 + far]), np.ones(1, dtype))


def test_nan_shapes_and_silence_are_failures():
    for a, b in [(np.nan, np.nan), (mx.nd.ones(2), mx.nd.ones((1, 2))), (np.arange(2), np.arange(1, 3))]:
        with pytest.raises(AssertionError):
            checks.assert_almost_equal(a, b)
    with pytest.raises(AssertionError, match="did not raise"):
        checks.assert_exception(int, Exception, "1")


@pytest.mark.parametrize("request_", ["write", "add"])
def test_symbol_checks(request_):
    checks.check_symbolic_forward(X * Y, POINT, [[3, 10]])
    checks.check_symbolic_backward(X * Y, POINT, [np.ones(2)], [POINT["y"], POINT["x"]], grad_req=request_)
    checks.check_numeric_gradient(X * Y, POINT, grad_nodes={"x": request_, "y": "null"})
    with pytest.raises(AssertionError, match="forward"):
        checks.check_symbolic_forward(X * Y, POINT, [np.array([3, 10.1])])
    with pytest.raises(AssertionError, match="gradient of y"):
        checks.check_symbolic_backward(X * Y, POINT, [np.ones(2)], [POINT["y"]] * 2, grad_req=request_)
    with pytest.raises(AssertionError, match="gradient of x"):
        checks.check_numeric_gradient(X * mx.sym.BlockGrad(X) + Y, POINT, grad_nodes={"x": request_})


def test_consistency_covers_gradients():
    bindings = [{"ctx": mx.cpu(), "x": (3,)}] * 2
    checks.check_consistency([mx.sym.elemwise_mul(X, X, name="y"), mx.sym.square(X, name="y")], bindings)
    with pytest.raises(AssertionError, match="x of binding 1 in training"):
        checks.check_consistency([mx.sym.elemwise_mul(X, y, name="y") for y in (X, mx.sym.BlockGrad(X))], bindings)


def test_optimizers_are_compared():
    checks.compare_optimizer(mx.optimizer.SGD(momentum=0.9), mx.optimizer.SGD(momentum=0.9), (3, 2), np.float32)
    with pytest.raises(AssertionError):
        checks.compare_optimizer(mx.optimizer.SGD(), mx.optimizer.SGD(wd=0.5), (3, 2), np.float32)


def test_a_biased_generator_is_caught():
    buckets, probabilities = checks.gen_buckets_probs_with_ppf(lambda q: q, 4)
    checks.verify_generator(np.random.rand, buckets, probabilities, 10000)
    with pytest.raises(AssertionError):
        checks.verify_generator(lambda n: np.random.rand(n) ** 1.1, buckets, probabilities, 10000)


def test_same_array_and_environment():
    array = mx.nd.ones(3)
    assert checks.same_array(array, array.detach()) and not checks.same_array(array, array.copy())
    with checks.environment({"REGLUON_EXAMPLE": "1", "PATH": None}):
        assert os.environ["REGLUON_EXAMPLE"] == "1" and "PATH" not in os.environ
    assert "REGLUON_EXAMPLE" not in os.environ and "PATH" in os.environ


def consistency(symbols, **options):
    return checks.check_consistency(symbols, [{"ctx": mx.cpu(), "x": (2,)}] * 2, **options)


def backward(expected, **options):
    return checks.check_symbolic_backward(X * 2, [np.ones(2)], [np.ones(2)], {"x": expected}, **options)


class WrongOnlyInInference(mx.gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return x * (2 if F is mx.sym and not mx.autograd.is_training() else 1)


NAMED = mx.sym.identity(X, name="out")
MISTAKES = {
    "booleans within a tolerance": lambda: checks.assert_almost_equal(np.ones(1, bool), np.zeros(1, bool), atol=2),
    "booleans that broadcast": lambda: checks.assert_almost_equal(np.ones(1, bool), np.ones(2, bool)),
    "NaN beyond the allowed share": lambda: checks.assert_almost_equal_with_err(
        np.full(2, np.nan), np.full(2, np.nan), etol=0.1, equal_nan=True
    ),
    "shapes with no allowed share": lambda: checks.assert_almost_equal_with_err(mx.nd.ones(1), mx.nd.ones(2)),
    "shapes while ignoring NaN": lambda: checks.assert_almost_equal_ignore_nan(np.ones(1), np.ones(2)),
    "a gradient of another shape": lambda: backward(np.full(1, 2.0)),
    "a gradient without a request": lambda: backward(np.zeros(2), grad_req={"y": "write"}),
    "a small error in an added gradient": lambda: backward(np.full(2, 2.0005), grad_req="add"),
    "a step that rounding swallows": lambda: checks.check_numeric_gradient(X * 0, [np.ones(2)], numeric_eps=1e-9),
    "a surplus output": lambda: consistency([NAMED, mx.sym.Group([NAMED, -X])]),
    "intervals that overlap": lambda: checks.chi_square_check(np.random.rand, [(0, 0.6), (0.4, 1)], [0.6, 0.6], 100),
    "a block that differs in inference": lambda: checks.check_gluon_hybridize_consistency(
        WrongOnlyInInference, [mx.np.ones(2)]
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_does_not_slip_through(mistake):
    with pytest.raises((AssertionError, KeyError)):
        MISTAKES[mistake]()
