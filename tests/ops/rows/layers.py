"""Dense layers, attention, activations, normalisation and loss layers."""

import itertools
import math

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()
erf = np.vectorize(math.erf)
images, scores = draw(2, 4, 3, 2), draw(3, 4)
classes = np.float32([1, 3, 0])
statistics = [draw(4), draw(4), draw(4), draw.between(0.5, 2, 4)]


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def hot(labels, count=4):
    return (labels[..., None] == np.arange(count)) * 1.0


def standardized(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def by_channel(vector):
    return vector[:, None, None]


def batch_norm_training(x, gamma, beta, *moving):
    return standardized(x, (0, 2, 3), 1e-3) * by_channel(gamma) + by_channel(beta)


def batch_norm_prediction(x, gamma, beta, mean, variance):
    return (x - by_channel(mean)) / by_channel(np.sqrt(variance + 1e-3)) + by_channel(beta)


def local_response(x, beta):
    near = np.stack([(x[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(x.shape[1])], 1)
    return x / (2 + 0.5 * near / 3) ** beta


def projections(x, count):
    return np.moveaxis(x.reshape(*x.shape[:2], 2, count, -1), 3, 0)


def attention_scores(queries, keys):
    return np.einsum("qbhd,kbhd->bhqk", queries, keys).reshape(4, len(queries), -1) / math.sqrt(queries.shape[-1])


def attention_mix(attention, values):
    return np.einsum("bhqk,kbhd->qbhd", attention.reshape(2, 2, *attention.shape[1:]), values).reshape(-1, 2, 4)


def dropped(outputs, x):
    kept = outputs[0] != 0
    assert 0.65 < kept.mean() < 0.85
    np.testing.assert_allclose(outputs[0][kept], x[kept] / 0.75, rtol=1e-6)


def dropped_by_row(outputs, x):
    assert set((outputs[0] != 0).mean(1)) == {0, 1}


def randomly_leaky(outputs, x):
    out, slopes = outputs
    assert 0.125 <= slopes.min() < 0.15 and 0.3 < slopes.max() <= 0.334
    np.testing.assert_allclose(out, np.where(x > 0, x, x * slopes), rtol=1e-6)


def ctc_by_enumeration(data, targets, steps, blank):
    """The probability of every path that collapses to the target."""
    losses = []
    for sample, (target, count) in enumerate(zip(targets, steps)):
        p = softmax(data[:count, sample])
        paths = itertools.product(range(p.shape[1]), repeat=count)
        good = [path for path in paths if [c for c, _ in itertools.groupby(path) if c != blank] == target]
        losses.append(-math.log(sum(p[range(count), path].prod() for path in good)) if good else 0)
    return np.array(losses)


def loss_row(op, inputs, expected, gradient, **attrs):
    return Row(op, inputs, expected, wrt=[0], gradient=gradient, **attrs)


def hinge(x, labels):
    side = 2 * hot(labels) - 1
    return side, np.maximum(2 - side * x, 0)


ROWS = [
    Row(
        "FullyConnected", [draw(2, 3, 2), draw(4, 6), draw(4)], lambda x, w, b: x.reshape(2, 6) @ w.T + b, num_hidden=4
    ),
    Row("FullyConnected", [draw(2, 3, 2), draw(4, 2)], lambda x, w: x @ w.T, num_hidden=4, no_bias=True, flatten=False),
    Row("FullyConnected", [draw(2, 3), draw(4, 3), draw(4, 1)], lambda x, w, b: x @ w.T + b.T, num_hidden=4),
    Bad("FullyConnected", [draw(2, 3), draw(4, 5), draw(4)], "data has 3 features .* made for 5", num_hidden=4),
    Row("_contrib_div_sqrt_dim", [scores], lambda x: x / 2),
    Row(
        "_contrib_interleaved_matmul_selfatt_qk",
        [draw(3, 2, 12)],
        lambda x: attention_scores(*projections(x, 3)[:2]),
        heads=2,
    ),
    Row(
        "_contrib_interleaved_matmul_selfatt_valatt",
        [draw(3, 2, 12), draw(4, 3, 3)],
        lambda x, a: attention_mix(a, projections(x, 3)[2]),
        heads=2,
    ),
    Row(
        "_contrib_interleaved_matmul_encdec_qk",
        [draw(5, 2, 4), draw(3, 2, 8)],
        lambda q, x: attention_scores(projections(q, 1)[0], projections(x, 2)[0]),
        heads=2,
    ),
    Row(
        "_contrib_interleaved_matmul_encdec_valatt",
        [draw(3, 2, 8), draw(4, 5, 3)],
        lambda x, a: attention_mix(a, projections(x, 2)[1]),
        heads=2,
    ),
    Bad("_contrib_interleaved_matmul_selfatt_qk", [draw(3, 2, 8)], "do not divide", heads=2),
    Row("Activation", [scores], lambda x: x * (x > 0), act_type="relu"),
    Row("Activation", [scores], lambda x: 1 / (1 + np.exp(-x)), act_type="sigmoid"),
    Row("Activation", [scores], np.tanh, act_type="tanh"),
    Row("Activation", [scores], lambda x: x / (1 + abs(x)), act_type="softsign"),
    Row("Activation", [[-200.0, -1, 0, 2, 200]], lambda x: np.logaddexp(0, x), act_type="softrelu"),
    Row("LeakyReLU", [scores], lambda x: np.maximum(x, x / 4)),
    Row("LeakyReLU", [[-2.0, 0.5, 1000]], lambda x: np.array([0.25 * math.expm1(-2), 0.5, 1000]), act_type="elu"),
    Row("LeakyReLU", [scores], lambda x: 1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x)), act_type="selu"),
    Row("LeakyReLU", [scores], lambda x: x * (1 + erf(x / 2**0.5)) / 2, act_type="gelu"),
    Row("LeakyReLU", [images, draw(4)], lambda x, g: np.where(x > 0, x, x * by_channel(g)), act_type="prelu"),
    Row("LeakyReLU", [scores], lambda x: (np.maximum(x, x * 0.2295), 0 * x + 0.2295), act_type="rrelu"),
    Row("LeakyReLU", [draw(200)], holds=randomly_leaky, training=True, act_type="rrelu"),
    Bad("LeakyReLU", [images, draw(3)], "gamma", act_type="prelu"),
    Row("Dropout", [scores], lambda x: x),
    Row("Dropout", [draw(400)], holds=dropped, training=True, p=0.25),
    Row("Dropout", [draw(30, 4)], holds=dropped_by_row, mode="always", axes=(1,)),
    Row("softmax", [images], lambda x: softmax(x / 2, 1), axis=1, temperature=2),
    Row(
        "softmax",
        [scores, np.int32([4, 2, 0])],
        lambda x, n: np.array([softmax(x[0]), [*softmax(x[1, :2]), 0, 0], [0] * 4]),
        use_length=True,
    ),
    Row("softmin", [scores], lambda x: softmax(-x)),
    Row("log_softmax", [scores], lambda x: np.log(softmax(x, 0)), axis=0),
    Bad("softmax", [scores], "axis 2", axis=2),
    Row("SoftmaxActivation", [images], softmax),
    Row("SoftmaxActivation", [images], lambda x: softmax(x, 1), mode="channel"),
    Row("BatchNorm", [images, *statistics], batch_norm_training, wrt=(0, 1, 2), training=True, fix_gamma=False),
    Row("BatchNorm", [images, *statistics], batch_norm_prediction, wrt=(0, 1, 2)),
    Row("BatchNorm", [images, *statistics], batch_norm_prediction, wrt=(0,), training=True, use_global_stats=True),
    Row(
        "BatchNorm",
        [scores, *statistics],
        lambda x, g, b, m, v: (standardized(x, 0, 1e-3) + b, x.mean(0), (x.var(0) + 1e-3) ** -0.5),
        wrt=(0,),
        training=True,
        axis=-1,
        output_mean_var=True,
    ),
    Bad("BatchNorm", [draw(2, 3), *statistics], "data has 3 channels .* made for 4"),
    Row("BatchNorm_v1", [images, *statistics], batch_norm_prediction, wrt=(0,)),
    Row(
        "_contrib_SyncBatchNorm",
        [images, *statistics],
        batch_norm_training,
        wrt=(0, 1, 2),
        training=True,
        fix_gamma=False,
        key="a",
    ),
    Row("_contrib_BatchNormWithReLU", [images, *statistics], lambda *xs: batch_norm_prediction(*xs).clip(0), wrt=(0,)),
    Row("LayerNorm", [scores, draw(4), draw(4)], lambda x, g, b: standardized(x, 1, 1e-5) * g + b),
    Row(
        "LayerNorm",
        [scores, draw(3), draw(3)],
        lambda x, g, b: ((standardized(x, 0, 1e-5).T * g + b).T, x.mean(0)[None], x.std(0)[None]),
        axis=0,
        output_mean_var=True,
    ),
    Row(
        "InstanceNorm",
        [images, draw(4), draw(4)],
        lambda x, g, b: standardized(x, (2, 3), 1e-3) * by_channel(g) + by_channel(b),
    ),
    Row(
        "GroupNorm",
        [images, draw(2), draw(2)],
        lambda x, g, b: (standardized(x.reshape(2, 2, -1), 2, 1e-5) * g[:, None] + b[:, None]).reshape(x.shape),
        num_groups=2,
    ),
    Row(
        "GroupNorm",
        [images, draw(4), draw(4)],
        lambda x, g, b: standardized(x, (1, 2, 3), 1e-5) * by_channel(g) + by_channel(b),
    ),
    Bad("GroupNorm", [images, draw(3), draw(3)], "do not divide", num_groups=3),
    *(
        Row("L2Normalization", [images], lambda x, axes=axes: x / np.sqrt((x * x).sum(axes, keepdims=True)), mode=mode)
        for mode, axes in (("instance", (1, 2, 3)), ("channel", 1), ("spatial", (2, 3)))
    ),
    Row("LRN", [images], lambda x: local_response(x, 0.75), nsize=3, alpha=0.5),
    Row("LRN", [images], lambda x: local_response(x, 0.4), nsize=3, alpha=0.5, beta=0.4),
    Row("LRN", [images], lambda x: x / (2 + (x * x).sum(1, keepdims=True)) ** 0.75, nsize=10**9 + 1, alpha=10**9 + 1),
    Bad("LRN", [images], "odd", nsize=2),
    loss_row(
        "SoftmaxOutput",
        [scores, classes],
        lambda x, y: softmax(x),
        lambda h, x, y: (softmax(x) - hot(y)) * 2 / 3,
        grad_scale=2,
        normalization="batch",
    ),
    loss_row(
        "SoftmaxOutput",
        [scores, classes],
        lambda x, y: softmax(x),
        lambda h, x, y: (softmax(x) - hot(y)) * [[0.5], [0], [0.5]],
        use_ignore=True,
        ignore_label=3,
        normalization="valid",
    ),
    loss_row(
        "SoftmaxOutput",
        [scores, classes],
        lambda x, y: softmax(x),
        lambda h, x, y: h * (softmax(x) - 0.6 * hot(y) - 0.1),
        smooth_alpha=0.3,
        out_grad=True,
    ),
    loss_row("SoftmaxOutput", [scores, softmax(draw(3, 4))], lambda x, y: softmax(x), lambda h, x, y: softmax(x) - y),
    loss_row(
        "SoftmaxOutput",
        [images, draw.indices(4, 2, 3, 2)],
        lambda x, y: softmax(x, 1),
        lambda h, x, y: (softmax(x, 1) - np.moveaxis(hot(y), -1, 1)) / 6,
        multi_output=True,
    ),
    loss_row(
        "SoftmaxOutput",
        [draw(2, 3, 4), draw.indices(4, 2, 3)],
        lambda x, y: softmax(x),
        lambda h, x, y: softmax(x) - hot(y),
        preserve_shape=True,
    ),
    Bad("SoftmaxOutput", [scores, draw(5)], r"label should have shape \(3,\)"),
    loss_row("LinearRegressionOutput", [scores, draw(3, 4)], lambda x, y: x, lambda h, x, y: (x - y) / 2, grad_scale=2),
    loss_row(
        "LogisticRegressionOutput",
        [draw(3, 1), draw(3)],
        lambda x, y: 1 / (1 + np.exp(-x)),
        lambda h, x, y: 1 / (1 + np.exp(-x)) - y[:, None],
    ),
    loss_row("MAERegressionOutput", [scores, draw(3, 4)], lambda x, y: x, lambda h, x, y: np.sign(x - y) / 4),
    Bad("LinearRegressionOutput", [scores, draw(3)], "label should have shape"),
    loss_row(
        "SVMOutput",
        [scores * 2, classes],
        lambda x, y: x,
        lambda h, x, y: -6 * np.prod(hinge(x, y), 0),
        margin=2,
        regularization_coefficient=3,
    ),
    loss_row(
        "SVMOutput",
        [scores * 2, classes],
        lambda x, y: x,
        lambda h, x, y: -np.sign(np.prod(hinge(x, y), 0)),
        margin=2,
        use_linear=True,
    ),
    loss_row("MakeLoss", [scores], lambda x: x, lambda h, x: 0 * x + 2 / 3, grad_scale=2, normalization="batch"),
    loss_row(
        "MakeLoss",
        [scores],
        lambda x: x,
        lambda h, x: 0 * x + 1 / (x > 0.1).sum(),
        normalization="valid",
        valid_thresh=0.1,
    ),
    Row("softmax_cross_entropy", [scores, classes], lambda x, y: -(np.log(softmax(x)) * hot(y)).sum()),
    loss_row(
        "IdentityAttachKLSparseReg",
        [[[0.2, 0.4], [0.4, 0.8]], [0.1, 0.2]],
        lambda x, m: x,
        lambda h, x, m: h + [0.9 / 0.8 - 0.1 / 0.2, 0.9 / 0.6 - 0.1 / 0.4],
        training=True,
        momentum=0.5,
        penalty=1,
    ),
    Row(
        "CTCLoss",
        [draw(4, 4, 3), np.float32([[1, 2, 0], [2, 2, 0], [1, 1, 1], [0, 0, 0]])],
        lambda x, y: ctc_by_enumeration(x, [[1, 2], [2, 2], [1, 1, 1], []], [4] * 4, 0),
    ),
    Row(
        "CTCLoss",
        [draw(4, 2, 3), np.float32([[0, 1], [1, 0]]), np.float32([4, 2]), np.float32([2, 1])],
        lambda x, *_: ctc_by_enumeration(x, [[0, 1], [1]], [4, 2], 2),
        blank_label="last",
        use_data_lengths=True,
        use_label_lengths=True,
    ),
    Bad("CTCLoss", [draw(4, 1, 3), [[1.0, 3]]], "not one of the classes"),
    Bad("CTCLoss", [draw(4, 1, 3), [[1.0]], [5.0]], "data_lengths and label_lengths should", use_data_lengths=True),
]
