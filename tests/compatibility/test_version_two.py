"""MXNet 2.0: the setting that chooses its side, and its additions, which need no setting."""

import os
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import mxnet as mx
from mxnet import gluon, nd, np
from mxnet.gluon.contrib.data import vision
from mxnet.gluon.data import batchify
from mxnet.gluon.data.vision import transforms


def close(array, wanted):
    numpy.testing.assert_allclose(array.asnumpy(), wanted, rtol=1e-4, atol=1e-6)


def run(version, *arguments):
    environment = os.environ | {"REGLUON_MXNET": version}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def test_the_setting_chooses_every_difference():
    done = run(
        "2", "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", Path(__file__).with_name("version_two.py")
    )
    assert done.returncode == 0, done.stdout
    assert "REGLUON_MXNET must be 1 or 2" in run("3", "-c", "import mxnet").stderr


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("base", [mx.optimizer.Optimizer, mx.optimizer.SGD])
def test_a_trainer_calls_the_step_that_was_asked_for(base, fused):
    class Filling(base):
        def step(self, indices, weights, grads, states):
            weights[0][:] = 5

        def fused_step(self, indices, weights, grads, states):
            weights[0][:] = 7

    layer = gluon.nn.Dense(1, in_units=1)
    layer.initialize()
    with mx.autograd.record():
        layer(nd.ones((1, 1))).backward()
    gluon.Trainer(layer.collect_params(), Filling(use_fused_step=fused)).step(1)
    close(layer.weight.data(), [[7 if fused else 5]])


@pytest.mark.parametrize(
    ("name", "options", "moved"),
    [
        ("adamw", {"wd": 0.5, "correct_bias": False, "beta1": 0, "beta2": 0}, [3 - 0.25, 4 - 0.1]),
        ("adabelief", {}, [3 - 0.1 / 0.9, 4 + 0.1 / 0.9]),
        ("lans", {}, [3 - 0.5 / 2**0.5, 4 + 0.5 / 2**0.5]),
    ],
)
def test_the_first_step_of_a_new_optimizer(name, options, moved):
    weight = nd.array([3, 4])
    mx.optimizer.get_updater(mx.optimizer.create(name, learning_rate=0.1, **options))(
        [0], [nd.array([6, -8])], [weight]
    )
    close(weight, moved)


def test_float64_can_be_the_default():
    with mx.np_default_dtype():
        whole = np.arange(1, 3)
        made = np.ones(2), np.array([1]), np.random.laplace(), np.random.f(2, 3), whole / 3, whole.mean()
    assert whole.dtype == "int64" and {x.dtype.name for x in made} == {"float64"}
    assert np.ones(2).dtype == (whole / 3).dtype == "float32"


def test_array_functions_agree_with_numpy():
    values = numpy.float32([[3, -1, 3], [0, 2, -1], [5, 3, 1], [1, 1, 2]])
    x = np.array(values)
    close(np.tri(2, 3, 1), numpy.tri(2, 3, 1))
    close(x[np.triu_indices(3, 1)], values[numpy.triu_indices(3, 1)])
    close(np.linalg.vector_norm(x, 3, (0, 1)), numpy.linalg.norm(values.ravel(), 3))
    close(np.linalg.svdvals(x.mT), numpy.linalg.svd(values, compute_uv=False))
    close(np.linalg.vecdot(x, x), (values**2).sum(1))
    found = np.unique_inverse(x)
    close(found.values[found.inverse_indices], values)
    np.fill_diagonal(x, [8, 9])
    numpy.fill_diagonal(values, [8, 9])
    close(x, values)
    close(np.array([1, 40000], np.uint16) >> 2, [0, 10000])
    close(mx.dlpack.ndarray_from_dlpack(np.ndarray)(mx.dlpack.ndarray_to_dlpack_for_read()(x)).mT, values.T)


@pytest.mark.parametrize("when", ["end", "begin"])
def test_a_loan_is_paid_off(when):
    payment = np.pmt(np.array([0.1]), 2, 210, when=when)
    close(payment, [-121 if when == "end" else -110])
    close(np.pv(0.1, 2, payment, when=when), [210])
    close(np.rate(2, payment, 210, 0, when, guess=0.3), [0.1])
    close(np.ppmt(0.1, np.array([1, 2]), 2, 210, when=when), [-100, -110] if when == "end" else [-110, -100])
    assert float(np.npv(0.1, np.array([-210, 121, 121]))) == pytest.approx(0, abs=1e-4)
    assert float(np.mirr(np.array([-100, 0, 121]), 0.3, 0.2)) == pytest.approx(0.1)


def test_a_profiler_scope_is_timed(tmp_path):
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"), aggregate_stats=True)
    mx.profiler.set_state("run")
    with mx.profiler.scope("warm_up:"):
        nd.ones(1)
    mx.profiler.set_state("stop")
    assert "warm_up" in mx.profiler.dumps(reset=True)


def test_batches_are_stacked_padded_and_grouped():
    together = batchify.Group(batchify.Pad(-1, round_to=2), batchify.Stack(), batchify.AsList(), batchify.Append())
    examples = [([1, 2, 3], 0.5, "a", [1]), ([], 1.5, "b", [2, 3])]
    ((padded, stacked, texts, apart),) = gluon.data.DataLoader(examples, 2, batchify_fn=together)
    assert padded.asnumpy().tolist() == [[1, 2, 3, -1], [-1] * 4] and padded.dtype == numpy.int64
    close(stacked, [0.5, 1.5])
    assert texts == ["a", "b"] and [each.shape for each in apart] == [(1, 1), (1, 2)]
    with pytest.raises(ValueError, match="4 functions, but an example has 1"):
        together([(1,)])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("array", [nd.array, np.array])
def test_hybrid_transforms(hybridize, array):
    pixels = numpy.arange(48, dtype="uint8").reshape(4, 4, 3)
    flips = [transforms.HybridRandomApply(transforms.RandomFlipTopBottom(1), p) for p in (0, 1)]
    steps = transforms.HybridCompose(
        [transforms.CenterCrop(2), transforms.RandomCrop(4, 1), *flips, transforms.RandomGray(1)]
    )
    steps.hybridize(hybridize)
    result = steps(given := array(pixels, dtype="uint8"))
    luma = numpy.pad(pixels[1:3, 1:3] @ [0.2989, 0.587, 0.114], 1)[::-1]
    close(result, numpy.stack([luma] * 3, -1))
    assert type(result) is type(given)


def test_boxes_follow_their_image():
    image, boxes = np.zeros((10, 20, 3), "uint8"), np.array([[2, 3, 8, 6, 7]])
    image[3:6, 2:8] = 255
    for step in (
        vision.ImageBboxRandomFlipLeftRight(1),
        vision.ImageBboxRandomExpand(1, 2),
        vision.ImageBboxResize(80, 40, 0),
        vision.ImageBboxRandomCropWithConstraints(1),
    ):
        image, boxes = step(image, boxes)
        rows, columns = image.asnumpy()[..., 0].nonzero()
        seen = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 7]]
        numpy.testing.assert_allclose(boxes.asnumpy(), seen, atol=1)


def test_image_loaders(tmp_path):
    cv2 = pytest.importorskip("cv2")
    cv2.imwrite(str(tmp_path / "a.png"), numpy.full((8, 16, 3), 51, "uint8"))
    (tmp_path / "all.lst").write_text("0\t4\ta.png\n")
    ((images, labels),) = vision.ImageDataLoader(1, (3, 4, 4), path_imglist="all.lst", path_root=tmp_path, std=0.1)
    close(images, numpy.full((1, 3, 4, 4), 2))
    close(labels, [[4]])
    box = [9, 0, 0.25, 0.5, 1]
    listed = [[[2, 5, *box], "a.png"], [[2, 5, *box, *box], "a.png"]]
    ((_, boxes),) = vision.ImageBboxDataLoader(2, (3, 4, 4), imglist=listed, path_root=tmp_path)
    close(boxes[0], [[0, 1, 2, 4, 9], [-1] * 5])
