"""Operators at the sizes that real programs give them. It runs on real MXNet too, so it uses the public API alone.

A case makes a step that waits for its result. Its name starts with the operator's, and goes on after a slash.
"""

import functools
import itertools

import numpy as np

import mxnet as mx
from mxnet import autograd, nd

random = np.random.RandomState(0)
CASES = {}


def step_of(function, arrays, wrt):
    """Calls `function`, and then, if `wrt` lists any positions, differentiates it."""
    for position in wrt:
        arrays[position].attach_grad()

    def step():
        with autograd.record() if wrt else autograd.pause():
            results = function(*arrays)
        if wrt:
            autograd.backward(results)
        nd.waitall()

    return step


def as_array(given):
    """From a shape, or from a function that gives values."""
    values = given() if callable(given) else random.standard_normal(given)
    return values if isinstance(values, nd.NDArray) else nd.array(values)


def case(name, function, *inputs, wrt=()):
    for suffix, positions in {"": (), " backward": wrt}.items():
        if positions or not suffix:
            CASES[name + suffix] = lambda at=positions: step_of(function, list(map(as_array, inputs)), at)


def op(name, *inputs, wrt=(0,), **attributes):
    family, _, rest = name.partition("/")[0].lstrip("_").partition("_")
    in_module = family in ("contrib", "linalg", "image")
    module, function = (getattr(nd, family), rest) if in_module else (nd, name.partition("/")[0])
    case(name, lambda *arrays: getattr(module, function)(*arrays, **attributes), *inputs, wrt=wrt)


def whole(high, *shape, low=0):
    return lambda: random.randint(low, high, shape)


def unit(*shape):
    return lambda: random.uniform(0.01, 1, shape)


def corners(count, side=1):
    low = random.uniform(0, 0.7 * side, (count, 2))
    return np.hstack([low, low + random.uniform(0.05 * side, 0.3 * side, (count, 2))])


def boxes(*shape):
    return lambda: corners(int(np.prod(shape))).reshape(*shape, 4)


def regions(count):
    return lambda: np.hstack([np.zeros((count, 1)), corners(count, 600)])


def detections(batch, count, classes):
    rows = batch * count
    columns = lambda: [random.randint(0, classes, (rows, 1)), random.rand(rows, 1), corners(rows)]  # noqa: E731
    return lambda: np.hstack(columns()).reshape(batch, count, 6)


def definite(batch, size):
    def values():
        root = random.standard_normal((batch, size, size))
        return root @ root.swapaxes(1, 2) / size + np.eye(size)

    return values


def triangular(batch, size):
    return lambda: np.linalg.cholesky(definite(batch, size)())


def csr(rows, columns, per_row):
    def values():
        band = columns // per_row
        places = np.arange(per_row) * band + random.randint(0, band, (rows, per_row))
        parts = random.rand(rows * per_row), places.ravel(), np.arange(rows + 1) * per_row
        return nd.sparse.csr_matrix(parts, shape=(rows, columns), dtype="float32")

    return values


def some_rows(rows, width, stored):
    def values():
        parts = random.rand(stored, width), np.sort(random.choice(rows, stored, replace=False))
        return nd.sparse.row_sparse_array(parts, shape=(rows, width), dtype="float32")

    return values


# Selection and sorting.
op("topk/detections", (1, 1_300_000), k=100, ret_typ="both", wrt=())
op("topk/beam", (16, 160_000), k=5, ret_typ="both", is_ascend=True, wrt=())
op("topk/small beam", (1, 10_000), k=5, ret_typ="both", wrt=())
op("topk/classes", (128, 1000), k=5, wrt=())
op("topk/neighbours", (4096, 256), k=20, ret_typ="value")
op("topk/proposals", (1, 60_000), k=6000, wrt=())
op("topk/mask", (64, 5000), k=40, ret_typ="mask", wrt=())
op("argsort/anchors", (32, 8732), wrt=())
op("argsort/short", (8192, 10), wrt=())
op("sort/anchors", (32, 8732))
op("argmax/words", (128, 30_000), axis=1, wrt=())
op("argmax/pixels", (2, 21, 240, 240), axis=1, wrt=())
op("argmax/classes", (128, 10), axis=1, wrt=())
op("cumsum/rows", (256, 2048), axis=1)
op("cumsum/columns", (2048, 256), axis=0)
op("Embedding/words", whole(30_000, 32, 128), (30_000, 256), input_dim=30_000, output_dim=256, wrt=(1,))
op("Embedding/narrow", whole(100_000, 4096), (100_000, 16), input_dim=100_000, output_dim=16, wrt=(1,))
op("take/states", (80, 50, 512), whole(80, 80))
op("take/columns", (256, 2000), whole(2000, 500), axis=1)
op("pick/words", (700, 10_000), whole(10_000, 700))
op("one_hot/words", whole(1000, 32, 35), depth=1000, wrt=())
op("gather_nd/tokens", (32, 128, 768), whole(32, 2, 640))
op("scatter_nd/tokens", (640, 768), whole(32, 2, 640), shape=(32, 128, 768))
op("_contrib_index_copy/rows", (10_000, 128), lambda: random.permutation(10_000)[:256], (256, 128), wrt=(0, 2))
op("_contrib_boolean_mask/rows", (20_000, 64), whole(2, 20_000))
op("where/mask", whole(2, 32, 128, 128), (32, 128, 128), (32, 128, 128), wrt=(1, 2))
op("shuffle/indices", (100_000,), wrt=())
op("sample_multinomial/words", lambda: np.full((64, 10_000), 1e-4), wrt=())
op("sample_multinomial/actions", lambda: np.full((32, 4), 0.25), wrt=())
for name in "SequenceMask", "SequenceLast", "SequenceReverse":
    op(f"{name}/states", (50, 32, 512), whole(50, 32, low=1), use_sequence_length=True)

# Detection.
MAP, POOLED = (1, 256, 38, 50), {"pooled_size": (7, 7), "spatial_scale": 1 / 16}
BY_POSITION = {"spatial_scale": 1 / 16, "output_dim": 8, "pooled_size": 7, "group_size": 7}
op("ROIPooling/map", MAP, regions(128), **POOLED)
op("_contrib_ROIAlign/map", MAP, regions(128), sample_ratio=2, **POOLED)
op("_contrib_ROIAlign/masks", (1, 1, 600, 800), regions(128), pooled_size=(28, 28), spatial_scale=1, sample_ratio=2)
op("_contrib_RROIAlign/map", (1, 64, 38, 50), lambda: regions(64)()[:, [0, 3, 4, 1, 2, 1]], wrt=(), **POOLED)
op("_contrib_PSROIPooling/map", (1, 392, 38, 50), regions(128), **BY_POSITION)
op("_contrib_box_nms/one image", detections(1, 100_000, 20), overlap_thresh=0.45, topk=400, id_index=0, wrt=())
op("_contrib_box_nms/batch", detections(32, 1000, 20), overlap_thresh=0.45, topk=100, id_index=0, wrt=())
op("_contrib_box_nms/proposals", detections(1, 6000, 1), overlap_thresh=0.7, force_suppress=True, wrt=())
op("_contrib_box_nms/few", detections(80, 50, 1), overlap_thresh=0.5, wrt=())
op("_contrib_box_iou/anchors", boxes(8732), boxes(20), wrt=())
op("_contrib_bipartite_matching/anchors", unit(8, 8732, 10), threshold=1e-12, wrt=())
op("_contrib_bipartite_matching/small", unit(32, 20, 10), threshold=1e-12, wrt=())
op("_contrib_box_decode/anchors", (8, 8732, 4), boxes(1, 8732), wrt=())
op("_contrib_MultiBoxPrior/map", MAP, sizes=(0.2, 0.3), ratios=(1, 2, 0.5), wrt=())
LABELS = lambda: np.delete(detections(32, 5, 20)(), 1, 2)  # noqa: E731
op("_contrib_MultiBoxTarget/ssd", boxes(1, 5444), LABELS, (32, 21, 5444), wrt=())
op("_contrib_MultiBoxTarget/mining", boxes(1, 5444), LABELS, (32, 21, 5444), negative_mining_ratio=3, wrt=())
op("_contrib_MultiBoxDetection/ssd", unit(4, 21, 8732), (4, 4 * 8732), boxes(1, 8732), nms_topk=400, wrt=())
for name in "_contrib_Proposal", "_contrib_MultiProposal":
    op(f"{name}/map", unit(1, 24, 38, 50), lambda: 0.2 * random.randn(1, 48, 38, 50), lambda: [[600, 800, 1]], wrt=())

# Losses.
op("CTCLoss/captcha", (80, 128, 11), whole(11, 128, 4, low=1))
op("CTCLoss/speech", (300, 16, 30), whole(30, 16, 60, low=1))
op("SoftmaxOutput/words", (700, 10_000), whole(10_000, 700))
op("SoftmaxOutput/pixels", (2, 21, 120, 120), whole(21, 2, 120, 120), multi_output=True, use_ignore=True)
op("SVMOutput/classes", (256, 1000), whole(1000, 256))
op("softmax_cross_entropy/classes", (256, 1000), whole(1000, 256))
EVENTS = unit(32, 8), unit(8), unit(8), unit(32, 8), unit(32, 200), lambda: nd.array(whole(8, 32, 200)(), dtype="int32")
op("_contrib_hawkesll/events", *EVENTS, whole(200, 32, low=100), lambda: np.full(32, 300), wrt=(0, 1, 2))
for name in "softmax", "log_softmax":
    op(f"{name}/words", (128, 10_000))
    op(f"{name}/anchors", (8, 8732, 21))
    op(f"{name}/pixels", (2, 21, 120, 120), axis=1)

# Linear algebra.
for batch, size in (1024, 4), (32, 32), (1, 256):
    label, square = f"{batch} of {size}", (batch, size, size)
    for name in "potrf", "inverse", "det", "slogdet", "syevd", "gelqf", "syrk", "sumlogdiag":
        op(f"_linalg_{name}/{label}", definite(batch, size))
    op(f"_linalg_potri/{label}", triangular(batch, size))
    for name in "_linalg_trsm", "_linalg_trmm", "_linalg_gemm2", "batch_dot":
        op(f"{name}/{label}", triangular(batch, size), square, wrt=(0, 1))
    op(f"_linalg_trsm/{label} by a vector", triangular(batch, size), (batch, size, 1), wrt=(0, 1))
    op(f"batch_dot/{label} by a vector", square, (batch, size, 1), wrt=(0, 1))
op("batch_dot/attention", (96, 128, 64), (96, 128, 64), transpose_b=True, wrt=(0, 1))
op("batch_dot/one query", (64, 1, 512), (64, 50, 512), transpose_b=True, wrt=(0, 1))
op("dot/square", (512, 512), (512, 512), wrt=(0, 1))
op("dot/vector", (2048, 1024), (1024,), wrt=(0, 1))

# Layers.
IMAGES = 8, 64, 56, 56
for label, data, weight, settings in [
    ("3x3", (8, 64, 28, 28), (64, 64, 3, 3), {"pad": (1, 1)}),
    ("grouped", (8, 256, 28, 28), (256, 8, 3, 3), {"pad": (1, 1), "stride": (2, 2), "num_group": 32}),
    ("depthwise", (8, 144, 56, 56), (144, 1, 3, 3), {"pad": (1, 1), "num_group": 144}),
    ("dilated", (32, 32, 512), (32, 32, 2), {"dilate": (8,)}),
    ("video", (1, 32, 8, 28, 28), (32, 32, 3, 3, 3), {"pad": (1, 1, 1)}),
]:
    op(
        f"Convolution/{label}",
        data,
        weight,
        kernel=weight[2:],
        num_filter=weight[0],
        no_bias=True,
        wrt=(0, 1),
        **settings,
    )
UP = {"kernel": (4, 4), "stride": (2, 2), "pad": (1, 1), "num_filter": 64}
op("Deconvolution/4x4", (16, 128, 16, 16), (128, 64, 4, 4), wrt=(0, 1), **UP)
DEFORMED = (1, 64, 38, 50), (1, 18, 38, 50), (64, 64, 3, 3)
op(
    "_contrib_DeformableConvolution/3x3",
    *DEFORMED,
    kernel=(3, 3),
    pad=(1, 1),
    num_filter=64,
    no_bias=True,
    wrt=(0, 1, 2),
)
op("FullyConnected/hidden", (128, 1024), (1024, 1024), (1024,), num_hidden=1024, wrt=(0, 1, 2))
for kind in "max", "avg":
    op(f"Pooling/{kind}", IMAGES, kernel=(3, 3), stride=(2, 2), pad=(1, 1), pool_type=kind)
op("Pooling/global", (8, 2048, 7, 7), global_pool=True, pool_type="avg")
op("BatchNorm/images", IMAGES, (64,), (64,), (64,), unit(64), fix_gamma=False, wrt=(0, 1, 2))
op("InstanceNorm/images", IMAGES, (64,), (64,), wrt=(0, 1, 2))
op("LayerNorm/tokens", (1024, 768), (768,), (768,), wrt=(0, 1, 2))
op("LRN/images", (8, 96, 27, 27), nsize=5)
op("L2Normalization/channels", (4, 512, 38, 38), mode="channel")
op("Dropout/tokens", (1024, 768), p=0.1)
op("UpSampling/nearest", (4, 64, 56, 56), scale=2, sample_type="nearest")
op("_contrib_BilinearResize2D/scores", (2, 21, 60, 60), height=240, width=240)
op("_contrib_AdaptiveAvgPooling2D/pyramid", (2, 512, 60, 60), output_size=6)
op("BilinearSampler/images", (8, 16, 64, 64), lambda: random.uniform(-1, 1, (8, 2, 64, 64)), wrt=(0, 1))
op("Correlation/flow", (1, 64, 24, 32), (1, 64, 24, 32), max_displacement=4, pad_size=4, wrt=(0, 1))
op("Pad/reflect", IMAGES, mode="reflect", pad_width=(0, 0, 0, 0, 1, 1, 1, 1))
op("transpose/heads", (8, 128, 12, 64), axes=(0, 2, 1, 3))
op("depth_to_space/pixels", (4, 36, 64, 64), block_size=3)
for mode, gates in ("lstm", 4), ("gru", 3):
    states = [(1, 32, 256)] * (gates - 2)
    weights = lambda gates=gates: 0.05 * random.randn(gates * 256 * 514)  # noqa: E731
    op(f"RNN/{mode}", (35, 32, 256), weights, *states, mode=mode, state_size=256, num_layers=1, wrt=(0, 1))

# Images, optimizers and NumPy's interface.
PHOTO = lambda: nd.array(whole(255, 375, 500, 3)(), dtype="uint8")  # noqa: E731
op("_image_resize/photo", PHOTO, size=(224, 224), wrt=())
op("_image_crop/photo", PHOTO, x=9, y=9, width=224, height=224, wrt=())
for name in "to_tensor", "flip_left_right", "flip_top_bottom":
    op(f"_image_{name}/photo", PHOTO, wrt=())
RATES = {"lrs": (0.01,) * 4, "wds": (0,) * 4, "num_weights": 4}
case("multi_sgd_update/four", lambda *x: nd.multi_sgd_update(*x, out=x[::2], **RATES), *[(256, 256)] * 8)
case("multi_sgd_mom_update/four", lambda *x: nd.multi_sgd_mom_update(*x, out=x[::3], **RATES), *[(256, 256)] * 12)


def numpy_op(name, function, *inputs, wrt=(0,)):
    case(name, lambda *arrays: function(*(x.as_np_ndarray() for x in arrays)), *inputs, wrt=wrt)


numpy_op("_np_sum/rows", lambda x: x.sum(1), (512, 512))
numpy_op("_np_max/rows", lambda x: x.max(1), (512, 512))
numpy_op("_npi_concatenate/columns", lambda *x: mx.np.concatenate(x, 1), (512, 256), (512, 256))
numpy_op("_npi_cholesky/1024 of 4", mx.np.linalg.cholesky, definite(1024, 4), wrt=())
numpy_op("_npi_solve/1024 of 4", mx.np.linalg.solve, definite(1024, 4), (1024, 4, 4), wrt=(0, 1))
for name in "equal", "not_equal", "less", "less_equal", "greater", "greater_equal":
    numpy_op(f"_npi_{name}/square", getattr(mx.np, name), (512, 512), (512, 512), wrt=())
for name in "uniform", "normal", "gumbel", "logistic", "exponential", "rayleigh":
    numpy_op(f"_npi_{name}/square", functools.partial(getattr(mx.np.random, name), size=(512, 512)), wrt=())

# Sparse arrays, and the key-value store.
FEATURES, TABLE = csr(1024, 100_000, 40), (100_000, 64)
GRADIENT, STORED = some_rows(*TABLE, 2000), some_rows(*TABLE, TABLE[0])
for width in 1, 16:
    op(f"dot/csr by {width}", FEATURES, (100_000, width), wrt=())
    op(f"dot/csr by {width} stored", FEATURES, some_rows(100_000, width, 100_000), wrt=())
    op(f"dot/transposed csr by {width}", FEATURES, (1024, width), transpose_a=True, wrt=())
op("elemwise_add/row_sparse", GRADIENT, GRADIENT, wrt=())
op("square/csr", FEATURES, wrt=())
op("sum/csr", FEATURES, axis=1, wrt=())
op("slice/csr", FEATURES, begin=(100,), end=(356,), wrt=())
op("cast_storage/to csr", lambda: random.rand(512, 2000) < 0.02, stype="csr", wrt=())
op("cast_storage/to row_sparse", lambda: (random.rand(20_000, 1) < 0.1) * np.ones(64), stype="row_sparse", wrt=())
op("cast_storage/from csr", csr(512, 2000, 40), stype="default", wrt=())
case("_sparse_retain/rows", nd.sparse.retain, STORED, lambda: np.unique(whole(TABLE[0], 2000)()))


def update(name, states, **settings):
    def function(weight, *others):
        return getattr(nd.sparse, name)(weight, *others, out=weight, lr=0.01, **settings)

    case(f"{name}/row_sparse", function, STORED, GRADIENT, *[STORED] * states)


update("sgd_update", 0)
update("sgd_mom_update", 1, momentum=0.9)
update("adam_update", 2)
update("adagrad_update", 1)
update("ftrl_update", 2)


def changing(name, function, fixed, varied):
    """The last input, `varied(turn)`, selects a different amount at each step, as it does from batch to batch."""

    def make():
        arrays, turns = list(map(as_array, fixed)), itertools.cycle([as_array(varied(turn)) for turn in range(80)])
        return step_of(lambda: function(*arrays, next(turns)), [], ())

    CASES[f"{name}/changing"] = make


changing(
    "adam_update",
    lambda weight, mean, variance, grad: nd.sparse.adam_update(weight, grad, mean, variance, out=weight, lr=0.01),
    [some_rows(20_000, 16, 20_000)] * 3,
    lambda turn: some_rows(20_000, 16, 400 + turn),
)
changing("_contrib_boolean_mask", nd.contrib.boolean_mask, [(4096, 256)], lambda _: whole(2, 4096))


def sparse_embedding():
    words, table = as_array(whole(TABLE[0], 4096)), as_array(TABLE)
    table.attach_grad(stype="row_sparse")

    def step():
        with autograd.record():
            vectors = nd.Embedding(words, table, *TABLE, sparse_grad=True)
        vectors.backward()
        nd.waitall()

    return step


def with_store(first, given, use):
    def make():
        store, weight = mx.kv.create("local"), as_array(first)
        store.init(0, weight)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.01))
        return step_of(lambda array: use(store, array, weight), [as_array(given)], ())

    return make


CASES["Embedding/sparse backward"] = sparse_embedding
CASES["kvstore/push"] = with_store((512, 512), (512, 512), lambda store, x, _: store.push(0, [x, x]))
CASES["kvstore/pull"] = with_store((512, 512), (512, 512), lambda store, x, _: store.pull(0, x))
CASES["kvstore/push rows"] = with_store(STORED, GRADIENT, lambda store, x, _: store.push(0, x))
CASES["kvstore/pull rows"] = with_store(
    STORED, whole(TABLE[0], 4096), lambda store, rows, weight: store.row_sparse_pull(0, weight, row_ids=rows)
)
