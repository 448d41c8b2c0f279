"""The evaluator and the gradients, which all other engine tests rely on, against outside answers."""

import numpy as np
import pytest

from engine.differential import draw, listed, reference
from regluon import primitives as P
from regluon.ir import Graph, GraphError, TensorType, Value, placeholder, verify
from regluon.primitives.autodiff import linearize

UNARY = "exp expm1 log log1p sqrt cbrt sigmoid erf sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh"
SAMPLES = {
    **{name: (lambda x, name=name: getattr(P, name)(P.sigmoid(x)), [(5,)]) for name in UNARY.split()},
    "arccosh": (lambda x: P.arccosh(x * x + 2), [(5,)]),
    "kinks": (lambda x, y: P.relu(x) * P.absolute(y) + P.maximum(x, y) * P.minimum(x, y), [(3, 4), (4,)]),
    "arithmetic": (lambda x, y: (x * x + 1) ** y / (y * y + 1) - x % y + P.arctan2(x, y), [(3, 1), (4,)]),
    "views": (lambda x: P.transpose(P.reshape(x, (4, 6)))[::-2, 1:], [(2, 3, 4)]),
    "assembly": (lambda x, y: P.split(P.pad(P.concat([x, y], 1), [(1, 0), (-1, 2)]), [2, 4], 1), [(2, 2), (2, 3)]),
    "reductions": (lambda x: (P.reduce_prod(x, 0), P.reduce_max(x, 1), P.reduce_mean(x), P.cumsum(x, 1)), [(3, 4)]),
    "softmax": (lambda x: (P.softmax(x, 0), P.log_softmax(x, 1)), [(3, 4)]),
    "normalize": (lambda x: P.normalize(x, (0, 2), 0.1), [(3, 2, 4)]),
    "matmul": (P.matmul, [(2, 1, 3, 4), (5, 4, 2)]),
    "dense": (P.matmul, [(2, 3, 4), (4, 2)]),
    "take": (lambda x: P.take(x, P.constant([[2, 0], [2, 9]]), 1), [(2, 4)]),
    "conv": (lambda x, w: P.conv(x, w, (2, 1), (1, (0, 2)), (1, 2), 2), [(2, 5, 6, 4), (3, 2, 2, 6)]),
    "conv_transpose": (lambda x, w: P.conv_transpose(x, w, (3,), ((1, -1),)), [(2, 4, 3), (2, 5, 3)]),
    "pools": (lambda x: (P.max_pool(x, (3, 2), (2, 1), (1, 0)), P.sum_pool(x, (2, 2), (1, 2))), [(1, 5, 4, 2)]),
}


def weighted_total(function):
    """A scalar that is not linear in any output, so that second derivatives have something to show."""
    return lambda *xs: sum(
        P.reduce_sum(P.sin(y * P.constant(draw(*y.shape, dtype=float)))) for y in listed(function(*xs))
    )


def gradients_of(function):
    def gradients(*xs):
        inputs = [placeholder(*x.type) for x in xs]
        return linearize(Graph(inputs, [function(*inputs)]), xs, [True] * len(xs))[1]([P.full((), 1, float)])

    return gradients


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", SAMPLES)
def test_gradients_match_central_differences(name, order):
    function, shapes = SAMPLES[name]
    total = weighted_total(function if order == 1 else gradients_of(weighted_total(function)))
    rng = np.random.default_rng(1)
    points, directions = ([rng.standard_normal(shape) for shape in shapes] for _ in range(2))
    up, down = (reference(total, [x + step * d for x, d in zip(points, directions)])[0] for step in (1e-6, -1e-6))
    slope = sum((gradient * d).sum() for gradient, d in zip(reference(gradients_of(total), points), directions))
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-7)


def test_convolution_by_its_definition():
    x, w = draw(1, 6, 4, dtype=float), draw(2, 2, 6, dtype=float)
    padded, expected = np.pad(x[0], [(1, 1), (0, 0)]), np.zeros((3, 6))
    for place, kernel, tap, channel in np.ndindex(3, 6, 2, 2):
        expected[place, kernel] += padded[2 * place + 3 * tap, kernel // 3 * 2 + channel] * w[tap, channel, kernel]
    np.testing.assert_allclose(reference(lambda x, w: P.conv(x, w, (2,), (1,), (3,), 2), [x, w])[0][0], expected)


def test_the_first_maximum_wins_a_pooling_window():
    x = np.array([1.0, 3, 3, 2, 2]).reshape(1, 5, 1)
    (gradient,) = reference(lambda x: P.max_pool(x, (2,)), [x], [np.array([1.0, 10, 100, 1000]).reshape(1, 4, 1)])
    assert gradient.ravel().tolist() == [0, 11, 100, 1000, 0]


def test_uniform_draws_are_even_and_independent():
    first, second = (reference(lambda key: P.uniform(key, (20000,)), [np.array(k, np.uint64)])[0] for k in (1, 2))
    assert np.abs(np.histogram(first, 10, (0, 1))[0] - 2000).max() < 180
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.03 and abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.03


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: x + P.transpose(x), "cannot be broadcast"),
        (lambda x: x + P.cast(x, float), "one type"),
        (lambda x: P.exp(P.cast(x, int)), "floating-point"),
        (lambda x: P.matmul(x, x), "cannot multiply"),
        (lambda x: P.reshape(x, (4, -1)), "cannot reshape"),
        (lambda x: x[2], "out of range"),
        (lambda x: P.max_pool(x[None], (3,)), "does not fit"),
    ],
)
def test_ill_typed_graphs_cannot_be_built(build, message):
    with pytest.raises(GraphError, match=message):
        build(placeholder((2, 3), np.float32))


def test_the_verifier_objects_to_wrong_types_and_free_values():
    x, stranger = placeholder((2,), float), placeholder((2,), float)
    verify(Graph([x], [P.exp(x)]))
    with pytest.raises(GraphError, match="should have type"):
        verify(Graph([x], [Value(P.exp, (x,), TensorType((3,), x.dtype))]))
    with pytest.raises(GraphError, match="not an input"):
        verify(Graph([x], [x + stranger]))
