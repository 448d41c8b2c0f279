"""The kernels that have loops of their own agree with the obvious way to do their work."""

import numpy as np
import pytest

from engine.differential import assert_close, cached, check, draw, steps_run
from regluon import primitives as P
from regluon.primitives.detection import RegionMax, Survivors
from regluon.primitives.indexing import ArgSort
from regluon.primitives.linalg import Cholesky, LogDeterminant, Solve, TriangularSolve
from regluon.primitives.region_mean import RegionMean
from regluon.runtime import Tensor

pytestmark = pytest.mark.usefixtures("guarded_kernels")


def with_ties(dtype, *shape):
    """Few different values. Among floats are both zeros, both infinities and NaN."""
    random = np.random.default_rng(shape)
    if np.dtype(dtype).kind != "f":
        return random.choice(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, *range(90)], dtype), shape)
    return random.choice(np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *range(-40, 40)], dtype), shape)


def stable_order(x, axis, descending):
    return np.argsort((-x if x.dtype.kind == "f" else ~x) if descending else x, axis, kind="stable")


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize(("shape", "axis", "count"), [((3, 1001), 1, 40), ((2, 300, 3), 1, 2), ((700, 2), 0, 700)])
def test_the_start_of_a_sorted_order(shape, axis, count, descending, dtype):
    x = with_ties(dtype, *shape)
    (found,) = cached(lambda x: P.slice_axis(P.argsort(x, axis, descending), axis, 0, count)).run([Tensor(x)])
    np.testing.assert_array_equal(found, stable_order(x, axis, descending).take(range(count), axis))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int8])
@pytest.mark.parametrize("descending", [False, True])
def test_short_lines_are_sorted_without_a_host_step(descending, dtype):
    for shape, axis in ((5, 1), 1), ((900, 3), 1), ((2, 16, 3), 1), ((333, 2), 0):
        x = with_ties(dtype, *shape)

        def order(x, axis=axis):
            return P.argsort(x, axis, descending)

        np.testing.assert_array_equal(cached(order).run([Tensor(x)])[0], stable_order(x, axis, descending))
        assert "argsort" not in steps_run(order, [x])


def test_subnormal_numbers_are_sorted_where_arithmetic_flushes_them():
    x = np.array([3e-40, -1e-40, 0, 2e-40, 1], np.float32)
    assert cached(lambda x: P.argsort(x, 0)).run([Tensor(x)])[0].tolist() == [1, 2, 3, 0, 4]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.uint32, np.float64])
def test_sorting_keys_too_wide_to_pack_whole(dtype):
    x = np.random.default_rng(0).integers(256, size=(3, 4000), dtype=np.uint8).view(dtype)
    close = x.copy()
    close.view(np.uint8)[0, :16] = [1, 0, 0, 0, 0, 0, 0, 64, 0, 0, 0, 0, 0, 0, 0, 64]
    for keys in x, close:
        np.testing.assert_array_equal(ArgSort(1).evaluate(keys), stable_order(keys, 1, False))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_running_sums(axis, dtype):
    check(lambda x: [P.cumsum(x, axis), P.cumsum(P.transpose(x), axis)], draw(3, 9, 23, dtype=dtype))


def test_the_smallest_at_changing_sizes_and_among_little_but_nan():
    graph = cached(lambda x: P.argsort(x, 1)[:, :4])
    for shape in (2, 200), (3, 500), (5, 4), (1, 131):
        x = np.where(draw(*shape) > 2.2, draw(*shape), np.float32("nan"))
        np.testing.assert_array_equal(graph.run([Tensor(x)])[0], stable_order(x, 1, False)[:, :4])


def overlap(box, others):
    sides = np.maximum(np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]), 0)
    return sides.prod(1) / ((box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - sides.prod(1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("count", "enough"), [(0, 0), (1, 0), (333, 0), (333, 20)])
def test_suppression(count, enough, dtype):
    random = np.random.default_rng(count)
    corners, labels = random.random((2, count, 2)), random.integers(2, size=(2, count)).astype(dtype)
    boxes = np.concatenate([corners, corners + random.uniform(0.1, 0.4, corners.shape)], 2).astype(dtype)
    boxes[:, 5::50, 1] = np.nan
    operands = boxes.swapaxes(1, 2).copy(), labels, random.random((2, count)) < 0.8
    check(Survivors(0.4, enough), *operands, gradients=False)
    for sample, label, valid, found in zip(boxes, *operands[1:], *Survivors(0.4, enough).evaluate(*operands)):
        kept = []
        for i in np.flatnonzero(valid):
            if not ((overlap(sample[i], sample[kept]) > 0.4) & (label[kept] == label[i])).any():
                kept.append(i)
        assert np.flatnonzero(found).tolist() == kept[: enough or None]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_region_maxima_with_ties_and_regions_off_the_map(dtype):
    regions = np.random.default_rng(0).uniform(-6, 30, (40, 5)).astype(dtype)
    regions[:, 0] = np.arange(40) % 4 - 1
    regions[1, 1:] = -1e30, -1e30, 1e30, 1e30
    check(lambda x: RegionMax((3, 2), 0.5)(x, P.constant(regions))[0], with_ties(dtype, 2, 11, 13, 37))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("size", "width"), [(1, 1), (5, 3), (16, 64), (64, 37), (65, 70)])
def test_solvers_and_factorizations(size, width, dtype):
    general, b = draw(3, size, size, dtype=dtype), draw(3, size, width, dtype=dtype)
    definite = general @ general.swapaxes(1, 2) / size + np.eye(size, dtype=dtype)
    check(Solve(), general, b, gradients=False)
    check(LogDeterminant(), general, gradients=False)
    check(Cholesky(), np.where(np.tri(size), definite, np.nan), gradients=False)
    for lower, triangle in (True, np.tril), (False, np.triu):
        check(TriangularSolve(lower), definite, b, gradients=False)
        assert_close(triangle(definite) @ TriangularSolve(lower).evaluate(definite, b)[0], b)


def test_matrices_that_cannot_be_factored_are_flagged():
    a = Tensor(np.float32([[[2, 1], [1, 2]], [[1, 2], [2, 4]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]]))
    assert cached(Solve()).run([a, a])[1].tolist() == [False, True, True, False]
    assert cached(Cholesky()).run([a])[1].tolist() == [False, True, True, True]
    signs, logs = cached(LogDeterminant()).run([a])
    np.testing.assert_allclose([signs, logs], [[1, 0, 0, -1], [np.log(3), -np.inf, -np.inf, 0]])


@pytest.mark.parametrize(("channels", "dtype"), [(1, np.float32), (70, np.float32), (11, np.float64)])
@pytest.mark.parametrize(("samples", "upright"), [(2, True), (0, True), (0, False)])
def test_region_means_on_and_off_the_map(samples, upright, channels, dtype):
    random = np.random.default_rng(0)
    angles = random.uniform(0, 0 if upright else 6, 24)
    fields = [np.arange(24) % 4 - 1, *random.uniform(-4, 9, (2, 24)), *random.uniform(0, 12, (2, 24))]
    regions = np.stack([*fields, np.cos(angles), np.sin(angles)], 1).astype(dtype)
    regions[1, 3], regions[2, 1:5] = 0, (-1e9, -3, 2e9, 9) if upright else (0, 0, 1, 1)
    check(lambda x: RegionMean((3, 2), samples, upright)(x, P.constant(regions)), draw(2, 9, 11, channels, dtype=dtype))
