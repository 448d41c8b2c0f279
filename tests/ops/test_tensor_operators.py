"""What the sample table cannot say about tensor operators: partial and symbolic shapes, modes, and samplers."""

import numpy as np
import pytest

import mxnet as mx
from mxnet._ops import lookup
from regluon.ir import Scope, Symbols, evaluate, placeholder

sym = mx.sym


@pytest.mark.parametrize(
    "build, partial, output, whole",
    [
        (lambda x: sym.relu(x * 2), (0, 3), (2, 3), (2, 3)),
        (lambda x: x.reshape((-3, -1)), (2, 0, 4), (6, 4), (2, 3, 4)),
        (lambda x: x.transpose((1, 2, 0)), (0, 0, 0), (3, 4, 2), (2, 3, 4)),
        (lambda x: x.expand_dims(-2), (0, 0), (2, 1, 3), (2, 3)),
        (lambda x: x.slice_axis(1, 0, 2), (0, 5), (4, 2), (4, 5)),
        (lambda x: x.split(3)[0], (0, 0), (2, 4), (2, 12)),
        (lambda x: x.split(3, axis=0, squeeze_axis=True)[0], (0, 0), (5,), (3, 5)),
        (lambda x: sym.concat(x, sym.ones((2, 3))), (0, 0), (2, 7), (2, 4)),
        (lambda x: sym.stack(x, x, axis=1), (0, 0), (4, 2, 3), (4, 3)),
    ],
)
def test_an_output_shape_completes_the_input_shape(build, partial, output, whole):
    total = build(sym.var("x", shape=partial)) + sym.ones(output)
    assert total.infer_shape()[0] == [whole]


def test_partial_shapes_that_conflict_are_refused():
    with pytest.raises(mx.MXNetError, match="should be equal"):
        (sym.var("a", shape=(0, 2)) + sym.var("b", shape=(0, 3))).infer_shape_partial()


@pytest.mark.parametrize(
    "name, attributes, count, expected",
    [
        ("Reshape", {"shape": (-1, 2, 0)}, 1, (14, 2, 6)),
        ("Reshape", {"shape": (-3, -4, -1, 3)}, 1, (28, 2, 3)),
        ("Flatten", {}, 1, (7, 24)),
        ("mean", {"axis": (0, 1), "keepdims": True}, 1, (1, 1, 6)),
        ("argmax", {"axis": 0}, 1, (4, 6)),
        ("slice_axis", {"axis": 0, "begin": 1, "end": -1}, 1, (5, 4, 6)),
        ("slice_like", {}, 2, (7, 4, 6)),
        ("Concat", {"num_args": 2, "dim": 0}, 2, (14, 4, 6)),
        ("tile", {"reps": (2, 1, 1)}, 1, (14, 4, 6)),
        ("repeat", {"repeats": 2}, 1, (336,)),
        ("Pad", {"mode": "reflect", "pad_width": (1, 2, 0, 0, 0, 0)}, 1, (10, 4, 6)),
        ("take", {"mode": "wrap"}, 2, (7, 4, 6, 4, 6)),
        ("topk", {"axis": 0, "k": 2}, 1, (2, 4, 6)),
        ("one_hot", {"depth": 2}, 1, (7, 4, 6, 2)),
        ("batch_dot", {"transpose_b": True}, 2, (7, 4, 4)),
        ("_contrib_arange_like", {"axis": 0}, 1, (7,)),
        ("_random_normal_like", {}, 1, (7, 4, 6)),
        ("_sample_multinomial", {}, 1, (7, 4)),
    ],
)
def test_a_graph_built_for_one_batch_size_serves_another(name, attributes, count, expected):
    symbols = Symbols([5])
    inputs = [placeholder((symbols[0], 4, 6), np.float32) for _ in range(count)]
    (result,) = lookup(name)(**attributes).apply(inputs, Scope(False, lambda draw: placeholder((), np.uint64)))
    sizes = symbols.bind([7])
    assert sizes is not None, "the lowering pinned the batch size"
    assert tuple(evaluate(dim, sizes) for dim in result.shape) == expected


def test_scalars_follow_the_switch_that_was_set_when_the_operator_was_made():
    x, legacy = mx.nd.ones((2, 3)), mx.nd.CachedOp(sym.var("x").sum())
    assert x.sum().shape == (1,)
    with mx.np_shape():
        assert x.sum().shape == ()
        assert legacy(x).shape == (1,)
    assert x.sum().shape == (1,)


@pytest.mark.parametrize(
    "function, shape",
    [
        (lambda x: x.sum(0), (3,)),
        (lambda x: x.tile((2, 2)), (0, 6)),
        (lambda x: x.flatten(), (0, 3)),
        (lambda x: x.sort(), (0, 3)),
        (lambda x: mx.nd.dot(x, x, transpose_a=True), (3, 3)),
        (lambda x: mx.nd.take(mx.nd.ones((2, 2)), x), (0, 3, 2)),
    ],
)
def test_empty_arrays(function, shape):
    with mx.np_shape():
        result = function(mx.nd.zeros((0, 3))).asnumpy()
    assert result.shape == shape and not result.any()


def test_an_index_out_of_range_is_also_an_index_error():
    with pytest.raises(IndexError):
        mx.nd.gather_nd(mx.nd.ones((2, 2)), mx.nd.array([[2], [0]]))


def cholesky_loss(a):
    return mx.nd.linalg.potrf(a).sin().sum()


def eigen_loss(a):
    rows, values = mx.nd.linalg.syevd(a)
    return (rows + 1).sin().sum() + values.log().sum()


def gradient_norm(loss):
    def second_order(a):
        (gradient,) = mx.autograd.grad(loss(a), [a], create_graph=True)
        return gradient.square().sum()

    return second_order


@pytest.mark.parametrize("loss", [cholesky_loss, eigen_loss, gradient_norm(cholesky_loss), gradient_norm(eigen_loss)])
def test_gradients_at_symmetric_matrices(loss):
    root, direction = np.random.default_rng(0).standard_normal((2, 4, 4))
    direction = direction + direction.T

    def at(step):
        a = mx.nd.array(root @ root.T + np.eye(4) + step * direction, dtype="float64")
        a.attach_grad()
        with mx.autograd.record():
            value = loss(a)
        value.backward()
        return value.asscalar(), a.grad.asnumpy()

    assert np.sum(at(0)[1] * direction) == pytest.approx((at(1e-6)[0] - at(-1e-6)[0]) / 2e-6, rel=1e-5)


def test_log_probabilities_of_draws_have_a_gradient():
    probabilities = mx.nd.array([0.25, 0.75])
    probabilities.attach_grad()
    with mx.autograd.record():
        drawn, logarithms = mx.nd.random.multinomial(probabilities, shape=20, get_prob=True)
    logarithms.backward()
    np.testing.assert_allclose(
        probabilities.grad.asnumpy(), np.bincount(drawn.asnumpy(), minlength=2) / [0.25, 0.75], 1e-5
    )


@pytest.mark.parametrize("sampler", ["uniform", "normal", "gamma", "poisson", "exponential"])
def test_a_seed_repeats_draws_and_calls_differ(sampler):
    def two_draws():
        mx.random.seed(3)
        return [getattr(mx.random, sampler)(shape=50).asnumpy() for _ in range(2)]

    first, second = two_draws()
    np.testing.assert_array_equal([first, second], two_draws())
    assert (first != second).any()


def test_samplers_take_numbers_or_arrays_but_not_both():
    assert mx.nd.random.uniform().shape == (1,)
    assert mx.nd.random.randn(2, 3, loc=1).shape == (2, 3)
    assert mx.nd.random.exponential(mx.nd.ones(2), shape=3).shape == (2, 3)
    assert sym.random.normal(sym.var("m"), sym.var("s"), shape=3).infer_shape(m=(2,), s=(2,))[1] == [(2, 3)]
    with pytest.raises(ValueError, match="all numbers or all arrays"):
        mx.nd.random.uniform(mx.nd.zeros(2), 1)


def test_invalid_array_parameters_give_nan():
    drawn = mx.nd.random.poisson(mx.nd.array([-1, np.nan, 0])).asnumpy()
    np.testing.assert_array_equal(drawn, [np.nan, np.nan, 0])


def test_zipfian_counts_add_up_to_the_number_of_draws():
    drawn, expected, of_drawn = mx.nd.contrib.rand_zipfian(mx.nd.arange(6), 300, 6)
    assert expected.sum().asscalar() == pytest.approx(300)
    np.testing.assert_allclose(of_drawn.asnumpy(), expected.asnumpy()[drawn.asnumpy()])


@pytest.mark.parametrize("function, expected", [(lambda n: n * 2, 2), (lambda n: n % 2, 0)])
def test_gradients_pass_through_casts_to_integers_but_not_their_remainders(function, expected):
    x = mx.nd.array([3.5])
    x.attach_grad()
    with mx.autograd.record():
        y = function(x.astype("int32")).astype("float32")
    y.backward()
    assert x.grad.asscalar() == expected
