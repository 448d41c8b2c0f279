"""What a sample row cannot show about the neural operators: state, changing sizes, partial shapes and float16."""

import numpy as np
import pytest

import mxnet as mx
from mxnet._ops import lookup
from regluon.ir import Graph, Scope, Symbols, interpret, placeholder, resolve

N, H, W = "NHW"
IMAGES, VECTOR = (N, 4, H, W), (4,)
ANY_SIZE = [
    ("Convolution", [IMAGES, (2, 4, 3, 3), (2,)], {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 2}),
    ("Deconvolution", [IMAGES, (4, 2, 4, 4)], {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1), "num_filter": 2}),
    ("FullyConnected", [(N, H, 4), (2, 4), (2,)], {"num_hidden": 2, "flatten": False}),
    (
        "Pooling",
        [IMAGES],
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pool_type": "avg", "pooling_convention": "full"},
    ),
    ("Pooling", [IMAGES], {"global_pool": True}),
    ("BatchNorm", [IMAGES, *[VECTOR] * 4], {}),
    ("InstanceNorm", [IMAGES, VECTOR, VECTOR], {}),
    ("GroupNorm", [IMAGES, (2,), (2,)], {"num_groups": 2}),
    ("LRN", [IMAGES], {"nsize": 3}),
    ("SoftmaxOutput", [IMAGES, (N, H, W)], {"multi_output": True}),
    ("softmax", [(N, H, W), (N, H)], {"use_length": True}),
    ("UpSampling", [IMAGES], {"scale": 2, "sample_type": "nearest", "num_args": 1}),
    ("UpSampling", [IMAGES, (4, 1, 4, 4)], {"scale": 2, "sample_type": "bilinear", "num_args": 2}),
    ("Crop", [IMAGES], {"num_args": 1, "h_w": (3, 3), "center_crop": True}),
    ("im2col", [IMAGES], {"kernel": (2, 2)}),
    ("BilinearSampler", [IMAGES, (N, 2, W, H)], {}),
    ("Correlation", [IMAGES, IMAGES], {"pad_size": 1}),
    ("_contrib_AdaptiveAvgPooling2D", [IMAGES], {"output_size": 3}),
    ("_contrib_BilinearResize2D", [IMAGES], {"scale_height": 1.5, "scale_width": 0.5}),
    (
        "_contrib_DeformableConvolution",
        [IMAGES, (N, 18, H, W), (2, 4, 3, 3), (2,)],
        {"kernel": (3, 3), "pad": (1, 1), "num_filter": 2},
    ),
    ("_contrib_MultiBoxPrior", [IMAGES], {"sizes": (0.2, 0.4)}),
    ("_contrib_box_nms", [(N, H, 6)], {"topk": 4}),
    ("_contrib_ROIAlign", [IMAGES, (H, 5)], {"pooled_size": (2, 2), "spatial_scale": 5}),
    ("_contrib_interleaved_matmul_selfatt_qk", [(H, N, 12)], {"heads": 2}),
    ("CTCLoss", [(H, N, 4), (N, 2)], {}),
    ("_image_resize", [(H, W, 3)], {"size": 5}),
]


def lowered(op, shapes, sizes):
    inputs = [placeholder([sizes.get(dim, dim) for dim in shape], np.float32) for shape in shapes]
    return Graph(inputs, op.apply(inputs, Scope(True, None)))


@pytest.mark.parametrize(("name", "shapes", "attrs"), ANY_SIZE, ids=[case[0] for case in ANY_SIZE])
def test_one_lowering_serves_other_batch_and_image_sizes(name, shapes, attrs):
    op, symbols, other = lookup(name)(**attrs), Symbols([2, 6, 8]), {N: 3, H: 11, W: 7}
    general = lowered(op, shapes, {N: symbols[0], H: symbols[1], W: symbols[2]})
    sizes = symbols.bind(other.values())
    assert sizes is not None, "the lowering pinned a size"
    exact = lowered(op, shapes, other)
    arrays = [np.random.default_rng(0).random(x.shape, np.float32) for x in exact.inputs]
    np.testing.assert_allclose(interpret(resolve(general, sizes), arrays)[0], interpret(exact, arrays)[0], atol=1e-5)


def test_batch_norm_updates_its_statistics_in_the_training_forward_pass_alone():
    x = np.random.default_rng(0).normal(3, 2, (5, 2, 3))
    gamma, beta, mean, variance = mx.nd.full(2, 7), mx.nd.zeros(2), mx.nd.ones(2), mx.nd.ones(2)
    mx.nd.BatchNorm(mx.nd.array(x), gamma, beta, mean, variance, momentum=0.75)
    assert mean.asnumpy().tolist() == [1, 1]
    with mx.autograd.train_mode():
        mx.nd.BatchNorm(mx.nd.array(x), gamma, beta, mean, variance, momentum=0.75)
    np.testing.assert_allclose(mean.asnumpy(), 0.75 + x.mean((0, 2)) / 4, rtol=1e-5)
    np.testing.assert_allclose(variance.asnumpy(), 0.75 + x.var((0, 2)) / 4, rtol=1e-5)
    assert gamma.asnumpy().tolist() == [7, 7]


def test_a_fixed_gamma_and_a_label_get_zero_gradients():
    net = mx.sym.SoftmaxOutput(mx.sym.BatchNorm(mx.sym.var("data"), name="bn"), name="out")
    executor = net.simple_bind(mx.cpu(), data=(3, 2))
    for grad in executor.grad_arrays:
        grad[:] = 5
    executor.forward(is_train=True, data=mx.nd.array([[1, 2], [3, 5], [4, 0]]))
    executor.backward()
    assert not executor.grad_dict["bn_gamma"].asnumpy().any()
    assert not executor.grad_dict["out_label"].asnumpy().any()


def test_softmax_output_refuses_to_train_on_labels_that_it_could_not_all_use():
    data = mx.nd.zeros((2, 3, 4))
    data.attach_grad()
    with pytest.raises(mx.MXNetError, match="preserve_shape"):
        with mx.autograd.record():
            out = mx.nd.SoftmaxOutput(data, mx.nd.zeros((2, 3)))
        out.backward()


def test_float16_layers_accumulate_in_float32():
    x = mx.nd.full((1, 1, 40, 40), 300, dtype="float16")
    assert mx.nd.Pooling(x, global_pool=True, pool_type="avg").asscalar() == 300
    assert mx.nd.Pooling(x, kernel=(40, 40), pool_type="avg").asscalar() == 300
    np.testing.assert_allclose(mx.nd.L2Normalization(x).asnumpy(), 1 / 40, rtol=1e-3)
    arguments, outputs, states = mx.sym.BatchNorm(mx.sym.var("data")).infer_type(data="float16")
    assert (arguments[1:], outputs, states) == ([np.float32] * 2, [np.float16], [np.float32] * 2)


def test_weights_are_inferred_without_a_batch_or_image_size():
    net = mx.sym.BatchNorm(mx.sym.Convolution(mx.sym.var("data"), kernel=(3, 3), num_filter=8, num_group=2))
    arguments, outputs, _ = net.infer_shape_partial(data=(0, 6, 0, 0))
    assert arguments[1:] == [(8, 3, 3, 3), (8,), (8,), (8,)]
    assert outputs == [(0, 8, 0, 0)]


def test_random_flips_go_both_ways():
    mx.random.seed(0)
    image = mx.nd.array([[[0], [1]]])
    assert 5 < sum(mx.nd.image.random_flip_left_right(image)[0, 0].asscalar() for _ in range(40)) < 35


@pytest.mark.parametrize(
    ("a", "b"), [([1, np.nan, np.inf], [1.05, np.nan, np.inf]), ([1, 2], [1, np.inf]), ([1, 2], [1, 2.5])]
)
def test_allclose_gives_a_true_scalar(a, b):
    verdict = mx.nd.contrib.allclose(mx.nd.array(a), mx.nd.array(b), rtol=0.1).asnumpy()
    assert verdict.tolist() == np.allclose(a, b, rtol=0.1, equal_nan=True)
