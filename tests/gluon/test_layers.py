"""Layers and losses, eager and hybridized, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import nd
from mxnet.gluon import contrib, loss, nn

random = np.random.default_rng(0)
X, Y, Z = random.normal(size=(3, 3, 4))
IMAGES = random.normal(size=(2, 6, 4, 4))
CHANCES = random.dirichlet(np.ones(4), 3)
BITS = (Y > 0) * 1.0
SIGNS = 2 * BITS - 1
COUNTS = np.arange(12.0).reshape(3, 4)
ONES = {"weight_initializer": "ones"}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x):
    return x - np.log(np.exp(x).sum(-1, keepdims=True))


def standardized(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def cross_entropy(gain=1):
    return -(gain * BITS * np.log(sigmoid(X)) + (1 - BITS) * np.log(1 - sigmoid(X))).mean(1)


def concurrent():
    net = contrib.nn.HybridConcurrent(axis=1)
    net.add(contrib.nn.Identity(), nn.HybridLambda("negative"))
    return net


WINDOWS = IMAGES.reshape(2, 6, 2, 2, 2, 2)
COSINES = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
SMOOTHED = np.where(np.eye(3), 0.7, 0.15)
STIRLING = np.where(COUNTS > 1, (COUNTS + 0.5) * np.log(COUNTS + 1e-30) - COUNTS + np.log(2 * np.pi) / 2, 0)

CASES = {
    "dense": (lambda: nn.Dense(1, "tanh", **ONES), [X], np.tanh(X.sum(1, keepdims=True))),
    "dense_last_axis": (lambda: nn.Dense(1, flatten=False, **ONES), [IMAGES], IMAGES.sum(3, keepdims=True)),
    "embedding": (lambda: nn.Embedding(3, 4, weight_initializer=mx.init.Constant(X)), [[2, 0]], X[[2, 0]]),
    "conv": (
        lambda: nn.Conv2D(2, 2, 2, groups=2, **ONES),
        [IMAGES],
        WINDOWS.reshape(2, 2, 3, 2, 2, 2, 2).sum((2, 4, 6)),
    ),
    "conv_channels_last": (lambda: nn.Conv2D(1, 1, layout="NHWC", **ONES), [IMAGES], IMAGES.sum(3, keepdims=True)),
    "conv_transpose": (lambda: nn.Conv1DTranspose(1, 2, 2, **ONES), [X[None]], X.sum(0).repeat(2)[None, None]),
    "deformable": (lambda: contrib.cnn.DeformableConvolution(1, **ONES), [IMAGES], IMAGES.sum(1, keepdims=True)),
    "modulated": (
        lambda: contrib.cnn.ModulatedDeformableConvolution(1, **ONES),
        [IMAGES],
        IMAGES.sum(1, keepdims=True),
    ),
    "max_pool": (nn.MaxPool2D, [IMAGES], WINDOWS.max((3, 5))),
    "avg_pool": (nn.AvgPool2D, [IMAGES], WINDOWS.mean((3, 5))),
    "ceil_pool": (lambda: nn.MaxPool1D(3, ceil_mode=True), [X[None]], np.stack([X[:, :3].max(1), X[:, 3]], 1)[None]),
    "global_pool": (nn.GlobalAvgPool2D, [IMAGES], IMAGES.mean((2, 3), keepdims=True)),
    "reflection": (lambda: nn.ReflectionPad2D(1), [IMAGES], np.pad(IMAGES, [(0, 0)] * 2 + [(1, 1)] * 2, "reflect")),
    "batch_norm": (lambda: nn.BatchNorm(running_mean_initializer="ones", epsilon=3), [X], (X - 1) / 2),
    "batch_norm_relu": (lambda: nn.BatchNormReLU(epsilon=3), [IMAGES], np.maximum(IMAGES, 0) / 2),
    "sync_batch_norm": (lambda: contrib.nn.SyncBatchNorm(epsilon=3), [IMAGES], IMAGES / 2),
    "layer_norm": (nn.LayerNorm, [X], standardized(X, 1)),
    "instance_norm": (lambda: nn.InstanceNorm(axis=3), [IMAGES], standardized(IMAGES, (1, 2))),
    "group_norm": (lambda: nn.GroupNorm(2), [IMAGES], standardized(IMAGES.reshape(4, -1), 1).reshape(IMAGES.shape)),
    "leaky_relu": (lambda: nn.LeakyReLU(0.1), [X], np.maximum(X, 0.1 * X)),
    "prelu": (nn.PReLU, [X], np.maximum(X, 0.25 * X)),
    "elu": (lambda: nn.ELU(2), [X], np.where(X > 0, X, 2 * np.expm1(X))),
    "swish": (lambda: nn.Swish(2), [X], X * sigmoid(2 * X)),
    "concurrent": (concurrent, [X], np.hstack([X, -X])),
    "pixel_shuffle": (
        lambda: contrib.nn.PixelShuffle2D((3, 2)),
        [IMAGES],
        IMAGES.reshape(2, 3, 2, 4, 4).transpose(0, 3, 1, 4, 2).reshape(2, 1, 12, 8),
    ),
    "l2": (lambda: loss.L2Loss(3), [X, Y.ravel(), CHANCES[:, :1]], 1.5 * CHANCES[:, 0] * ((X - Y) ** 2).mean(1)),
    "l1": (lambda: loss.L1Loss(batch_axis=1), [X, Y], abs(X - Y).mean(0)),
    "huber": (lambda: loss.HuberLoss(0.5), [X, 0 * X], np.where(abs(X) > 0.5, abs(X) - 0.25, X * X).mean(1)),
    "hinge": (loss.HingeLoss, [X, SIGNS], np.maximum(1 - X * SIGNS, 0).mean(1)),
    "squared_hinge": (loss.SquaredHingeLoss, [X, SIGNS], (np.maximum(1 - X * SIGNS, 0) ** 2).mean(1)),
    "logistic": (loss.LogisticLoss, [X, SIGNS], cross_entropy()),
    "bce": (loss.SigmoidBCELoss, [X, BITS, None, CHANCES[:1]], cross_entropy(CHANCES[:1])),
    "bce_of_huge_logits": (loss.SigmoidBCELoss, [[[500], [-500]], [[0], [0]]], [500, 0]),
    "bce_of_chances": (lambda: loss.SigmoidBCELoss(from_sigmoid=True), [sigmoid(X), BITS], cross_entropy()),
    "softmax_ce": (loss.SoftmaxCELoss, [X, [3, 0, 1]], -log_softmax(X)[range(3), [3, 0, 1]]),
    "softmax_ce_dense": (
        lambda: loss.SoftmaxCELoss(sparse_label=False),
        [X, CHANCES],
        -(log_softmax(X) * CHANCES).sum(1),
    ),
    "kl": (lambda: loss.KLDivLoss(False), [X, CHANCES], (CHANCES * (np.log(CHANCES) - log_softmax(X))).sum(1)),
    "ctc": (loss.CTCLoss, [np.zeros((1, 2, 2)), [[0]]], [-np.log(3 / 4)]),
    "ctc_lengths": (loss.CTCLoss, [np.zeros((1, 3, 2)), [[0, 0]], [2], [1]], [-np.log(3 / 4)]),
    "triplet": (loss.TripletLoss, [X, Y, Z], np.maximum(((X - Y) ** 2 - (X - Z) ** 2).sum(1) + 1, 0)),
    "poisson": (
        lambda: loss.PoissonNLLLoss(compute_full=True),
        [X, COUNTS],
        [(np.exp(X) - COUNTS * X + STIRLING).mean()],
    ),
    "cosine": (loss.CosineEmbeddingLoss, [X, Y, [1, -1, -1]], np.r_[1 - COSINES[0], COSINES[1:].clip(0)][:, None]),
    "sdml": (
        loss.SDMLLoss,
        [X, Y],
        (SMOOTHED * (np.log(SMOOTHED) - log_softmax(-((X[:, None] - Y) ** 2).sum(2)))).sum(1),
    ),
}


@pytest.mark.filterwarnings("error:.*runs eagerly")
@pytest.mark.parametrize("hybridized", [False, True], ids=["eager", "hybridized"])
@pytest.mark.parametrize("case", CASES)
def test_matches_numpy(case, hybridized):
    make, inputs, expected = CASES[case]
    block = make()
    block.initialize()
    block.hybridize(hybridized)
    result = block(*(None if value is None else nd.array(value) for value in inputs))
    assert result.shape == np.shape(expected)
    assert_allclose(result.asnumpy(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv2D(1, (1, 1, 1)),
        lambda: nn.Conv2D(3, 1, groups=2),
        lambda: nn.MaxPool1D(layout="NCHW"),
        lambda: nn.HybridLambda("no_such_operator"),
        lambda: loss.LogisticLoss(label_format="ternary"),
    ],
)
def test_bad_settings_are_refused_at_once(make):
    with pytest.raises((AssertionError, ValueError)):
        make()
