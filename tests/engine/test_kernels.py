"""Each kind of kernel at awkward sizes, against the evaluator, between guard pages."""

import numpy as np
import pytest

from engine.differential import cached, check, draw, reference, steps_run
from regluon import primitives as P
from regluon.primitives import elementwise
from regluon.runtime import Tensor

pytestmark = pytest.mark.usefixtures("guarded_kernels")

POINTWISE = [op for op in vars(elementwise).values() if isinstance(op, elementwise.Pointwise)]
BINARY = {"add", "subtract", "multiply", "divide", "mod", "power", "maximum", "minimum", "arctan2", "copysign"}
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, 1e-40, 1e-10, 88.5, -88.5, 103.0, -103.0, 3e38, np.inf, -np.inf, np.nan]


def arity(op):
    return (
        3
        if op.name == "multiply_add"
        else 2
        if op.name in BINARY or op.compares or op.name.startswith("bitwise") or op.name.endswith("shift")
        else 1
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int32, np.int64, np.int8, np.uint8, bool])
def test_every_pointwise_primitive(dtype, subnormals_kept):
    ops = [op for op in POINTWISE if np.dtype(dtype).kind in op.kinds]
    a, b = draw(301, dtype=dtype), draw(302, dtype=dtype)[1:].copy()
    with np.errstate(all="ignore"):
        edges = np.array(SPECIAL, dtype) if a.dtype.kind == "f" else np.array([0, 1, -1, 2, -128, 7]).astype(dtype)
    a, b = np.append(a, np.repeat(edges, len(edges))), np.append(b, np.tile(edges, len(edges)))

    def function(x, y):
        return [op(*(x, y, P.zeros_like(x))[: arity(op)]) for op in ops]

    tolerance = {2: 2e-3, 4: 6e-7, 8: 1e-14}.get(a.itemsize, 0) if a.dtype.kind == "f" else 0
    for op, got, want in zip(ops, cached(function).run([Tensor(a), Tensor(b)]), reference(function, [a, b])):
        floor = float(np.finfo(dtype).tiny) * (100 if op.name == "sigmoid" else 1) if tolerance else 0
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=floor, err_msg=op.name)


def test_casts_between_all_types(subnormals_kept):
    dtypes = [np.float32, np.float64, np.float16, np.int32, np.int64, np.uint64, np.int8, np.uint8, bool]
    with np.errstate(all="ignore"):
        arrays = [
            np.array([*SPECIAL, 300.7, -300.7, 2.0**63], x) if np.dtype(x).kind == "f" else draw(19, dtype=x)
            for x in dtypes
        ]

    def function(*xs):
        return [P.cast(x, dtype) for x in xs for dtype in dtypes]

    for got, want in zip(cached(function).run([Tensor(x) for x in arrays]), reference(function, arrays)):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1, 1), (1, 33, 10), (7, 5, 65), (50, 1100, 130), (401, 17, 48), (3, 0, 4), (0, 3, 4)]
)
@pytest.mark.parametrize("parameters", [0, 2])
def test_dense_layers(m, k, n, parameters):
    check(
        lambda x, w, b: P.tanh(P.matmul(x, P.transpose(w)) * 0.05 + b),
        draw(m, k),
        draw(n, k),
        draw(n),
        parameters=parameters,
    )


@pytest.mark.parametrize(("m", "k", "n"), [(257, 9, 530), (300, 520, 513)])
def test_a_wide_product_of_a_transposed_operand(m, k, n):
    check(lambda a, b: P.matmul(P.transpose(a), b) * 0.05, draw(k, m), draw(k, n))


@pytest.mark.parametrize("shape", [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 0, 4), (2, 3, 2, 0)])
def test_attention_over_empty_heads(shape):
    def scores(x):
        heads = P.reshape(P.transpose(x, (0, 2, 1, 3)), (shape[0] * shape[2], shape[1], shape[3]))
        return P.matmul(heads, P.transpose(heads, (0, 2, 1)))

    check(scores, draw(*shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, np.int32])
def test_batched_products(dtype):
    a, b = draw(2, 3, 13, 9, dtype=dtype), draw(3, 9, 37, dtype=dtype)
    check(P.matmul, a, b, gradients=dtype is not np.int32)


CONVOLUTIONS = [  # data, kernel, filters, strides, padding, dilation, groups
    ((2, 9, 11, 3), (7, 7), 20, (2, 2), (3, 3), (), 1),
    ((1, 8, 7, 17), (1, 1), 70, (2, 2), (), (), 1),
    ((2, 10, 9, 6), (3, 2), 9, (2, 3), (1, 2), (2, 1), 3),
    ((2, 9, 9, 19), (3, 3), 19, (2, 2), (1, 1), (), 19),
    ((1, 12, 12, 32), (3, 3), 32, (), (1, 1), (), 32),
    ((2, 9, 8, 40), (3, 3), 40, (2, 2), (1, 1), (), 10),
    ((3, 6, 7, 32), (2, 3), 32, (), (1, 0), (), 2),
    ((2, 11, 12, 16), (5, 5), 16, (3, 1), (2, 2), (2, 1), 16),
    ((2, 7, 7, 4), (3, 3), 8, (), (1, 1), (), 4),
    ((3, 22, 19, 3), (19, 20), 5, (2, 1), (0, 1), (), 1),
    ((3, 23, 5), (4,), 6, (3,), ((2, 1),), (2,), 1),
    ((1, 5, 6, 4, 3), (2, 3, 2), 5, (1, 2, 1), (1, 0, 1), (), 1),
    ((4, 27, 30, 72), (3, 3), 83, (), (1, 1), (), 1),
    ((2, 26, 26, 96), (3, 3), 96, (), (0, 2), (), 1),
]


@pytest.mark.parametrize(("shape", "kernel", "filters", "strides", "padding", "dilation", "groups"), CONVOLUTIONS)
def test_convolutions(shape, kernel, filters, strides, padding, dilation, groups):
    def function(x, w, bias):
        return P.conv(x, w, strides, padding, dilation, groups) + bias

    check(function, draw(*shape), draw(*kernel, shape[-1] // groups, filters), draw(filters), parameters=2)


@pytest.mark.parametrize(("kernel", "padding"), [((3, 3), (1, 1)), ((2, 5), ((3, 0), 1)), ((1, 3), (0, 4))])
def test_depthwise_convolution_with_channels_first(kernel, padding):
    def function(x, w):
        return P.moveaxis(P.conv(P.moveaxis(x, 1, -1), w, (), padding, (), 5), -1, 1)

    check(function, draw(2, 5, 7, 29), draw(*kernel, 1, 5))


@pytest.mark.parametrize(
    ("kernel", "strides", "padding", "groups"),
    [((4, 4), (2, 2), (1, 1), 1), ((2, 3), (3, 2), ((0, -2), (2, 1)), 2), ((4, 4), (2, 2), (1, 1), 6)],
)
def test_transposed_convolutions(kernel, strides, padding, groups):
    filters = draw(*kernel, 1 if groups == 6 else 5, 6)
    check(lambda x, w: P.conv_transpose(x, w, strides, padding, (), groups), draw(2, 5, 4, 6), filters)


@pytest.mark.parametrize("pool", [P.max_pool, P.sum_pool])
@pytest.mark.parametrize(
    ("shape", "kernel", "strides", "padding"),
    [
        ((2, 11, 9, 19), (3, 3), (2, 2), (1, 1)),
        ((1, 8, 8, 2), (2, 2), (2, 2), ()),
        ((1, 9, 9, 16), (7, 6), (), ((0, 2), 1)),
        ((2, 20, 3), (3,), (4,), ()),
    ],
)
def test_pooling(pool, shape, kernel, strides, padding):
    check(lambda x: pool(x, kernel, strides, padding), np.round(draw(*shape) * 2))


@pytest.mark.parametrize("reduce", [P.reduce_sum, P.reduce_max])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 37), 1),
        ((37, 5), 0),
        ((3, 4, 5), (0, 2)),
        ((70001,), 0),
        ((3000, 64), 0),
        ((9, 700, 19), (0, 1)),
        ((4, 1), 1),
    ],
)
def test_reductions(reduce, shape, axes):
    check(lambda x: reduce(x * 2, axes) + 1, draw(*shape))


@pytest.mark.parametrize(("shape", "axis"), [((7, 10), 1), ((3, 128), 1), ((2, 21, 40), 1), ((1, 50001), 1)])
def test_softmax_and_normalization(shape, axis):
    check(lambda x: (P.softmax(x, axis), P.log_softmax(x, axis), P.normalize(x, axis, 1e-5)[0]), draw(*shape))


def test_batch_statistics_far_from_zero():
    check(lambda x: P.normalize(x, (0, 1), 1e-5), draw(8, 300, 20) + 1000, tolerance=1e-3)


@pytest.mark.parametrize("shape", [(3, 5, 7), (1, 33, 47), (2, 64, 32), (2, 2, 100)])
def test_transposes(shape):
    check(lambda x: (P.transpose(x, (0, 2, 1)), P.transpose(x), P.transpose(x, (1, 0, 2))), draw(*shape))


@pytest.mark.parametrize("axis", [0, 1])
def test_wild_indices_are_clipped(axis):
    indices = np.array([0, 3, -7, 1e30, np.nan, -np.inf, 2, 2, 2, 1] * 2, np.float32)
    table = draw(20, 20)
    check(lambda x, i: (P.take(x, i, axis), P.gather(x, P.expand_dims(i, axis), axis)), table, indices)


def test_assemblies():
    def function(x, y):
        joined = P.concat([P.exp(x), y[:, ::-2], P.concat([x * 2, P.exp(x)], 1)], 1)
        return P.pad(joined, [(1, 0), (-1, 2)], 3.0), *P.split(joined, [4, joined.shape[1] - 4], 1)

    check(function, draw(3, 5), draw(3, 8))


def test_random_draws_and_counting():
    check(
        lambda key: (P.uniform(key, (5, 41)), P.normal(key, (99,)), P.transpose(P.reshape(P.iota(12), (3, 4)))),
        np.array(7, np.uint64),
        gradients=False,
    )


@pytest.mark.parametrize("shape", [(64, 64), (130, 32), (3, 1001), (45, 48)])
@pytest.mark.parametrize("op", [P.exp, P.tanh, P.sigmoid, P.erf], ids=lambda op: op.name)
def test_polynomials_run_several_registers_abreast(op, shape):
    check(lambda x, row, column: op(x * column + row), draw(*shape), draw(shape[1]), draw(shape[0], 1))


@pytest.mark.parametrize(
    ("op", "formula"),
    [(P.exp, np.exp), (P.tanh, np.tanh), (P.sigmoid, lambda x: 1 / (1 + np.exp(-x)))],
    ids=["exp", "tanh", "sigmoid"],
)
def test_polynomials_are_accurate_over_their_whole_range(op, formula):
    sizes = np.geomspace(1e-20, 87, 1 << 16)
    x = np.concatenate([sizes, -sizes, np.linspace(-87, 87, 1 << 17)]).astype(np.float32)
    (got,) = cached(lambda x: [op(x)]).run([Tensor(x)])
    np.testing.assert_allclose(got, formula(x.astype(np.float64)), rtol=2.5e-7)


def spread(dtype):
    """Numbers of every size, and many near 0, near 1 and near whole quarter turns."""
    limits, turns = np.finfo(dtype), np.arange(1, 600_000, 97) * np.pi / 2
    sizes = np.exp(np.linspace(np.log(limits.tiny) + 1, np.log(limits.max) - 1, 1 << 13))
    sizes = np.concatenate([sizes, np.linspace(0, 9, 1 << 13), turns, 1 + np.arange(-99, 99) * limits.eps, [np.inf]])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_worked_in_float64_are_within_one_unit_in_the_last_place(dtype, subnormals_kept):
    unary = "expm1 cbrt sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh"
    names = [*unary.split(), "power", "mod", "arctan2"] if dtype == np.float32 else ["exp", "log"]
    ops, a = [getattr(P, name) for name in names], spread(dtype)
    b = np.where(np.arange(len(a)) % 3, np.random.default_rng(0).permutation(a), np.arange(len(a)) % 9 - 4).astype(
        dtype
    )
    results = cached(lambda *xs: [op(*xs[: arity(op)]) for op in ops]).run([Tensor(a), Tensor(b)])
    for op, got in zip(ops, results):
        with np.errstate(all="ignore"):
            want = getattr(np, op.name)(*[x.astype(np.float64) for x in (a, b)[: arity(op)]]).astype(dtype)
            is_close = (got == want) | (abs(got - want) <= abs(np.spacing(want))) | (np.isnan(got) & np.isnan(want))
        assert is_close.all(), (op.name, a[~is_close], b[~is_close])
        assert op.name == "mod" or (np.signbit(got) == np.signbit(want))[want == 0].all(), op.name


@pytest.mark.parametrize("rows", [(3,), (37,), (2, 5)])
def test_trained_weights_are_read_where_they_lie(guarded_kernels, rows):
    def dense(x, w):
        return P.relu(P.matmul(x, P.transpose(w)) * 0.1)

    arrays = draw(*rows, 301), draw(203, 301)
    check(dense, *arrays)
    assert steps_run(dense, arrays)[-3:] == ["product", "copy", "multiply+relu"]
