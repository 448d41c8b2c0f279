"""Operators that are host steps on the CPU give the same on a GPU, without leaving it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import sym

RANDOM = np.random.default_rng(0)
CORNERS = RANDOM.uniform(0, 1, (2, 60, 2))
BOXES = np.dstack([RANDOM.integers(-1, 2, (2, 60)), RANDOM.uniform(-0.1, 1, (2, 60)), CORNERS, CORNERS + 0.4])
REGIONS = [[0, 1, 1, 9, 7], [1, -8, 3, 30, 4.5], [-1, 0, 0, 5, 5], [1, 6, 6, 6, 6]]
IMAGES = RANDOM.uniform(0, 255, (2, 9, 14, 3))
SQUARES = RANDOM.standard_normal((2, 4, 4))
OBJECTS = np.dstack([[[2, 0, 1, -1, 3], [-1] * 5], CORNERS[:, :5], CORNERS[:, :5] + 0.3])


def multibox_target(**options):
    return (
        lambda *inputs: sym.concat(*sym.contrib.MultiBoxTarget(*inputs, **options)),
        [BOXES[:1, :, 2:], OBJECTS, RANDOM.standard_normal((2, 4, 60))],
    )


def resize(interp, size):
    return lambda x: sym.image.resize(x, size, interp=interp), [IMAGES]


CASES = {
    "ctc": (
        lambda *inputs: sym.CTCLoss(*inputs, use_data_lengths=True),
        [RANDOM.standard_normal((6, 4, 5)), [[1, 1, 2], [3, 0, 0], [0, 0, 0], [2, 2, 2]], [6, 3, 2, 4]],
    ),
    "box_nms": (lambda x: sym.contrib.box_nms(x, 0.2, id_index=0), [BOXES]),
    "box_nms of the best": (lambda x: sym.contrib.box_nms(x, topk=30, in_format="center"), [BOXES]),
    "roi_align": (
        lambda x, rois: sym.contrib.ROIAlign(x, rois, (2, 3), 0.5, sample_ratio=2, aligned=True),
        [RANDOM.standard_normal((2, 3, 5, 6)), REGIONS],
    ),
    "adaptive roi_align": (
        lambda x, rois: sym.contrib.ROIAlign(x, rois, (2, 3), 0.5),
        [RANDOM.standard_normal((2, 3, 5, 6)), [*REGIONS, [0, -900, -40, 800, 50]]],
    ),
    "adaptive rotated roi_align": (
        lambda x, rois: sym.contrib.RROIAlign(x, rois, (2, 2), 1),
        [RANDOM.standard_normal((2, 3, 9, 9)), [[1, 4, 4, 7, 5, 30], [0, 1, 8, 2, 9, -100]]],
    ),
    "roi_pooling": (
        lambda x, rois: sym.ROIPooling(x, rois, (2, 3), 0.7),
        [RANDOM.choice([-1, 0, 1, 2, np.nan], (2, 3, 5, 6), p=[0.3, 0.3, 0.3, 0.08, 0.02]), REGIONS],
    ),
    "bipartite_matching": (
        lambda x: sym.concat(*sym.contrib.bipartite_matching(x, True, threshold=2, topk=4)),
        [RANDOM.integers(0, 6, (3, 7, 5))],
    ),
    "multibox_target": multibox_target(overlap_threshold=0.3),
    "multibox_target with mining": multibox_target(negative_mining_ratio=1.5, negative_mining_thresh=0.2),
    "resize by area": resize(3, (4, 5)),
    "resize by area, in one direction": resize(3, (4, 12)),
    "resize by Lanczos": resize(4, (20, 6)),
    "inverse": (sym.linalg.inverse, [SQUARES]),
    "determinant": (sym.linalg.det, [SQUARES * [[[1]], [[0]]]]),
    "gamma and Poisson": (
        lambda k, p: sym.sample_negative_binomial(k, p, shape=50),
        [[0.5, 3, 40], [0.5, 0.1, 0.4]],
    ),
    "index_copy": (sym.contrib.index_copy, [np.zeros((5, 2)), [3, 0, 3, 1], RANDOM.standard_normal((4, 2))]),
    "histogram": (lambda x: sym.histogram(x, 4, (0, 4))[0], [[-1, 0, 1, 1.5, 4, 4, 5, np.nan]]),
    "lcm": (
        lambda *inputs: sym.np.lcm(*[x.astype("int32").as_np_ndarray() for x in inputs]).as_nd_ndarray(),
        [[[12], [0], [-233]], [18, 0, 144, 1]],
    ),
}


def assert_same_on_both(build, inputs):
    def results(ctx):
        mx.random.seed(3, ctx)
        arrays = {f"x{at}": mx.nd.array(values, ctx) for at, values in enumerate(inputs)}
        gradients = {"x0": mx.nd.zeros_like(arrays["x0"])}
        run = build(*map(sym.var, arrays)).bind(ctx, arrays, gradients)
        (output,) = run.forward(is_train=True)
        run.backward(mx.nd.arange(output.size, ctx=ctx).reshape(output.shape))
        return output.asnumpy(), gradients["x0"].asnumpy()

    for result, answer in zip(results(mx.gpu()), results(mx.cpu())):
        assert_allclose(result, answer, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("build, inputs", CASES.values(), ids=CASES)
def test_results_and_gradients_match_the_host_steps(build, inputs, host_steps):
    assert_same_on_both(build, inputs)
    assert not host_steps


def test_suppression_of_too_many_boxes_to_compare_at_once(monkeypatch, host_steps):
    monkeypatch.setattr("regluon.xla.procedures.MOST_COMPARED_BOXES", 0)
    assert_same_on_both(*CASES["box_nms"])
    assert not host_steps


def test_a_random_crop_leaves_only_its_box_to_the_host(host_steps):
    assert_same_on_both(lambda x: sym.image.random_resized_crop(x, 5, 4, interp=10), [IMAGES])
    assert host_steps == {"random box"}


def test_resized_bytes_are_within_one_of_opencv():
    resized = sym.image.resize(sym.var("x"), (9, 20), interp=2)
    found, wanted = (resized.eval(ctx, x=mx.nd.array(IMAGES, ctx, "uint8"))[0] for ctx in (mx.gpu(), mx.cpu()))
    assert_allclose(found.asnumpy().astype(int), wanted.asnumpy(), atol=1)


@pytest.mark.parametrize(
    "name, matrix, message",
    [
        ("_linalg_potrf", [[1, 2], [2, 1]], "not positive definite"),
        ("_linalg_inverse", [[1, 2], [2, 4]], "Singular"),
        ("_npi_svd", [[1, np.inf], [2, 1]], "infinity"),
        ("_npi_eigvals", [[0, 1], [-1, 0]], "complex"),
    ],
)
def test_a_factorization_that_fails_says_why(name, matrix, message, host_steps):
    with pytest.raises(mx.MXNetError, match=message):
        getattr(sym._internal, name)(sym.var("a")).eval(mx.gpu(), a=mx.nd.array(matrix, mx.gpu()))
    assert not host_steps
