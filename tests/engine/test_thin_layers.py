"""Layers of few channels or narrow groups, against the evaluator, between guard pages."""

import numpy as np
import pytest

from engine.differential import cached, check, draw, steps_run
from regluon import primitives as P
from regluon.cpu import thin
from regluon.primitives.indexing import Gather
from regluon.runtime import Tensor

pytestmark = pytest.mark.usefixtures("guarded_kernels")

LAYERS = [  # data, kernel, filters, strides, padding, dilation, groups
    ((2, 5, 37, 32), (3, 3), 1, (), (1, 1), (), 1),
    ((1, 4, 21, 19), (3, 3), 1, (), (), (), 1),
    ((1, 6, 19, 7), (5, 5), 3, (), (2, 2), (), 1),
    ((3, 5, 9, 40), (1, 1), 2, (), (), (), 1),
    ((1, 7, 35, 8), (3, 3), 8, (2, 2), (1, 1), (), 1),
    ((2, 6, 17, 17), (2, 3), 23, (), (0, 2), (1, 2), 1),
    ((1, 3, 300, 3), (3, 3), 133, (), (1, 1), (), 1),
    ((2, 9, 1, 12), (3, 1), 7, (), (1, 0), (), 1),
    ((2, 5, 11, 40), (3, 3), 40, (), (1, 1), (), 10),
    ((1, 7, 13, 32), (3, 3), 32, (2, 2), (1, 1), (), 4),
    ((1, 4, 9, 18), (3, 3), 15, (), (1, 1), (), 3),
    ((1, 4, 9, 20), (3, 3), 60, (), (1, 1), (), 20),
    ((1, 4, 9, 44), (3, 3), 22, (), (1, 1), (), 22),
    ((2, 9, 18, 21), (7, 7), 21, (), (3, 3), (), 21),
    ((1, 11, 23, 16), (9, 9), 16, (2, 2), (4, 4), (), 16),
    ((1, 6, 19, 8), (3, 3), 8, (), (1, 1), (), 8),
    ((2, 41, 24), (5,), 24, (), (4,), (2,), 24),
    ((1, 4, 3, 10, 6), (2, 3, 3), 4, (), (1, 0, 1), (), 1),
]


@pytest.fixture(autouse=True)
def at_any_size(monkeypatch):
    monkeypatch.setattr(thin, "FEWEST_PRODUCTS", 1)


def is_direct(function, *arrays):
    return any(step.startswith("direct") for step in steps_run(function, arrays))


@pytest.mark.parametrize(("shape", "kernel", "filters", "strides", "padding", "dilation", "groups"), LAYERS)
def test_thin_layers(shape, kernel, filters, strides, padding, dilation, groups):
    def function(x, w, bias):
        return P.conv(x, w, strides, padding, dilation, groups) + bias

    arrays = draw(*shape), draw(*kernel, shape[-1] // groups, filters), draw(filters)
    check(function, *arrays, parameters=2, gradients=groups in (4, 10, 20))
    assert is_direct(function, *arrays)


@pytest.mark.parametrize("filters", [1, 3, 10, 32])
@pytest.mark.parametrize("stride", [1, 2])
def test_a_first_layer_reads_planes(filters, stride):
    def function(x, w):
        return P.conv(P.moveaxis(x, 1, -1), w, (stride, stride), (1, 1))

    check(function, draw(2, 3, 5, 83), draw(3, 3, 3, filters), parameters=1, gradients=False)


@pytest.mark.parametrize(("filters", "groups"), [(1, 1), (10, 1), (16, 4)])
def test_one_program_serves_rows_shorter_than_its_strips(filters, groups):
    def function(x, w):
        return P.conv(x, w, (), (1, 1), (), groups)

    graph = cached(function)
    for batch, height, width in (1, 4, 20), (2, 5, 23), (2, 7, 5), (3, 3, 50):
        check(function, draw(batch, height, width, 16), draw(3, 3, 16 // groups, filters), graph=graph, gradients=False)


@pytest.mark.parametrize(("channels", "filters", "groups"), [(19, 1, 1), (7, 3, 1), (20, 20, 5)])
def test_an_infinity_reaches_only_the_windows_and_the_group_that_hold_it(channels, filters, groups):
    x, w = np.ones((1, 3, 20, channels), np.float32), np.ones((3, 3, channels // groups, filters), np.float32)
    x[0, 1, 9, 0] = np.inf
    (result,) = cached(lambda x, w: P.conv(x, w, groups=groups)).run([Tensor(x), Tensor(w)])
    expected = np.full((1, 1, 18, filters), 9.0 * channels / groups)
    expected[0, 0, 7:10, : filters // groups] = np.inf
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(("dtype", "taps"), [(np.int8, 3), (np.uint8, 5)])
def test_a_narrow_image_is_converted_as_it_is_loaded(dtype, taps):
    def function(x, w):
        return P.conv(P.cast(x, np.float32), w, (), (1, 1), (), 20)

    arrays = draw(1, 9, 12, 20, dtype=dtype), draw(taps, taps, 1, 20)
    check(function, *arrays, gradients=False)
    assert "cast" not in steps_run(function, arrays)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2)])
def test_tasks_share_the_groups_of_a_small_image(strides):
    check(lambda x, w: P.conv(x, w, strides, (1, 1), (), 67), draw(1, 5, 9, 536), draw(3, 3, 8, 536), gradients=False)


def test_a_transposed_convolution_to_few_channels_is_direct():
    def function(x, w):
        return P.conv_transpose(x, w, (2, 2), (1, 1))

    arrays = draw(2, 5, 19, 21), draw(4, 4, 3, 21)
    check(function, *arrays, gradients=False)
    assert is_direct(function, *arrays)


@pytest.mark.parametrize(("channels", "filters", "dilation"), [(3, 3, 1), (1, 2, 2), (4, 2, 1)])
def test_a_few_channels_are_convolved_along_rows(channels, filters, dilation):
    def function(x, w):
        y = P.conv(P.moveaxis(x, 1, -1), w, (2, 1), (1, 2), (dilation, dilation))
        return P.relu(P.moveaxis(y, -1, 1))

    arrays = draw(2, channels, 9, 75), draw(3, 5, channels, filters)
    check(function, *arrays, parameters=1)
    assert steps_run(function, arrays)[-1] == "product+relu"


@pytest.mark.parametrize("channels", [2, 10, 16, 21, 40, 64])
def test_a_pixel_of_few_channels_is_one_vector(channels):
    def function(x, scale):
        return P.softmax(x, -1), P.max_pool(x, (2, 2), (2, 2)), P.reduce_max(x, -1), P.tanh(x) * scale

    x = draw(2, 23, 31, channels)
    x[1, 4, 6, -1] = np.nan
    check(function, x, draw(channels), gradients=False)


def test_enlarged_pixels_are_written_where_they_are_joined():
    def function(x, skip):
        enlarged = P.reshape(P.broadcast_to(x[:, :, None, :, None], (2, 5, 2, 7, 2, 12)), (2, 10, 14, 12))
        return P.max_pool(P.concat([enlarged, P.relu(skip)], -1), (3, 3), (), (1, 1))

    arrays = draw(2, 5, 7, 12), draw(2, 10, 14, 5)
    check(function, *arrays)
    assert steps_run(function, arrays).count("copy") == 1


def test_resizing_keeps_channels_last():
    def function(x, indices):
        planes = P.moveaxis(P.relu(x), -1, 1)
        return P.moveaxis(Gather(3)(planes, P.reshape(indices, (1, 1, 1, 9))), 1, -1)

    arrays = draw(2, 5, 7, 12), np.array([0, 0, 1, 2, 3, 3, 4, 6, 6])
    check(function, *arrays)
    assert "copy" not in steps_run(function, arrays)


def test_a_softmax_over_few_channels_comes_after_the_transposition():
    def function(x, w):
        return P.softmax(P.moveaxis(P.conv(x, w), -1, 1), 1)

    arrays = draw(2, 9, 13, 6), draw(1, 1, 6, 5)
    check(function, *arrays)
    assert "exp" in steps_run(function, arrays)[-1]


def test_a_max_feature_map_and_its_pooling_are_one_step():
    def function(x):
        return P.max_pool(P.maximum(x[..., :12], x[..., 12:]), (2, 2), (2, 2))

    check(function, draw(2, 15, 18, 24))
    assert steps_run(function, [draw(2, 15, 18, 24)]) == ["maximum+reduce"]


@pytest.mark.parametrize(
    ("shape", "columns"), [((8, 1), 1), ((301, 14), 1), ((3, 23, 50), 3), ((64, 259), 4), ((9, 7), 2)]
)
def test_a_dense_layer_with_few_results(shape, columns):
    def dense(x, w, bias):
        return P.sigmoid(P.matmul(x, P.transpose(w)) * 0.1 + bias)

    graph, parameters = cached(dense), (draw(columns, shape[-1]), draw(columns))
    for rows in shape[0], shape[0] + 5, 2, 0:
        check(dense, draw(rows, *shape[1:]), *parameters, parameters=2, graph=graph)
    assert is_direct(dense, draw(*shape), *parameters)


def test_an_infinity_stays_in_its_row_of_a_dense_layer():
    x, w = draw(40, 21), draw(21, 2)
    x[7, 0] = x[30, -1] = np.inf
    (y,) = cached(P.matmul).run([Tensor(x), Tensor(w)])
    np.testing.assert_allclose(y, x @ w, atol=1e-5)
