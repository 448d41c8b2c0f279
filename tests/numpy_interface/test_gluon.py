"""Gluon's own parts on mx.np arrays give what they give on classic ones."""

import numpy
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from mxnet.gluon import loss, metric, nn, rnn
from mxnet.gluon.data.vision import transforms

pytestmark = pytest.mark.filterwarnings("error")

PAIR = [(4, 3), (4, 3)]
BLOCKS = {
    "dense": (lambda: nn.Dense(2, "relu"), [(2, 3, 2)]),
    "conv": (lambda: nn.Conv2D(2, 3), [(1, 2, 4, 4)]),
    "pool": (nn.GlobalAvgPool2D, [(1, 2, 4, 4)]),
    "batch norm": (nn.BatchNorm, [(3, 2)]),
    "instance norm": (lambda: nn.InstanceNorm(axis=2), [(2, 3, 2)]),
    "group norm": (nn.GroupNorm, [(2, 3, 2)]),
    "embedding": (lambda: nn.Embedding(3, 2), [(2, 3)]),
    "silu": (nn.SiLU, [(2, 3)]),
    "shuffle": (lambda: nn.PixelShuffle1D(2), [(1, 4, 2)]),
    "lstm": (lambda: rnn.LSTM(2, bidirectional=True), [(3, 2, 2)]),
    "gru": (lambda: rnn.GRU(2, layout="NTC"), [(3, 2, 2)]),
    "softmax": (loss.SoftmaxCELoss, [(4, 3), (4,)]),
    "cosine": (loss.CosineEmbeddingLoss, [*PAIR, (4,)]),
    "triplet": (loss.TripletLoss, [*PAIR, (4, 3)]),
    "poisson": (lambda: loss.PoissonNLLLoss(compute_full=True), PAIR),
    "to tensor": (transforms.ToTensor, [(4, 4, 3)]),
} | {
    kind.__name__: (kind, PAIR)
    for kind in (loss.L2Loss, loss.HuberLoss, loss.LogisticLoss, loss.SigmoidBCELoss, loss.KLDivLoss, loss.SDMLLoss)
}


@pytest.fixture
def switched_on():
    npx.set_np()
    yield
    npx.reset_np()


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("name", BLOCKS)
def test_blocks_take_either_kind(name, hybridized):
    make, shapes = BLOCKS[name]
    inputs = [numpy.random.default_rng(seed).integers(3, size=shape) for seed, shape in enumerate(shapes)]
    with npx.np_shape(), npx.np_array():
        block = make()
        block.initialize(mx.init.Normal(0.5))
        block.hybridize(hybridized)
        found = block(*(np.array(x, "float32") for x in inputs))
    block.hybridize(False)
    wanted = block(*map(mx.nd.array, inputs))
    assert (type(found), type(wanted)) == (np.ndarray, mx.nd.NDArray)
    assert_allclose(found.asnumpy().reshape(wanted.shape), wanted.asnumpy(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", [rnn.LSTMCell, rnn.GRUCell])
def test_cells_unroll(kind, switched_on):
    cell = kind(2)
    cell.initialize()
    outputs, states = cell.unroll(3, np.ones((4, 3, 5)), merge_outputs=True)
    assert outputs.shape == (4, 3, 2) and {type(x) for x in (outputs, *states, *cell.begin_state(4))} == {np.ndarray}


def test_an_rnn_loads_the_flat_vector_of_mxnet_two():
    flat, x, state = mx.nd.arange(90) / 90, mx.nd.ones((2, 1, 3)), mx.nd.ones((2, 1, 2))
    layer = rnn.GRU(2, bidirectional=True)
    with pytest.raises(AssertionError, match="do not fit"):
        layer.load_dict({"rnn_param": flat})
    layer.load_dict({"rnn_param": flat[:84]})
    wanted = mx.nd.RNN(x, flat[:84], state, state_size=2, num_layers=1, bidirectional=True, mode="gru")
    assert_allclose(layer(x, state)[0].asnumpy(), wanted.asnumpy(), rtol=1e-6)


def test_one_hybridized_block_serves_both_kinds():
    block = nn.HybridLambda(lambda F, x: x > 0)
    block.hybridize()
    assert [block(array([1])).dtype for array in (np.array, mx.nd.array) * 2] == [bool, numpy.float32] * 2


def test_a_training_loop_sees_only_numpy_arrays(switched_on):
    class Ones(mx.init.Initializer):
        def _init_weight(self, name, weight):
            assert type(weight) is np.ndarray
            weight[:] = np.ones(weight.shape)

    features = numpy.random.default_rng(0).standard_normal((32, 2)).astype("float32")
    batches = gluon.data.DataLoader(gluon.data.ArrayDataset(features, features @ numpy.float32([2, -3])), 8)
    net = nn.Dense(1)
    net.initialize(Ones())
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5, "momentum": 0.2})
    for x, y in [*batches] * 10:
        with autograd.record():
            error = loss.L2Loss()(net(x), y)
        error.backward()
        trainer.step(len(x))
    assert {type(array) for array in (x, y, error, net.weight.data(), net.weight.grad())} == {np.ndarray}
    assert_allclose(net.weight.data().asnumpy(), [[2, -3]], atol=1e-3)


LABELS, SCORES = [0, 1, 1, 0], [[0.2, 0.8], [0.4, 0.6], [0.9, 0.1], [0.6, 0.4]]
VECTORS = [[1, 0], [1, 1], [0, 2], [3, 0]], [[3, 4], [1, 1], [0, -1], [3, 0]]


@pytest.mark.parametrize(
    "name, settings, arrays, wanted",
    [
        ("f1", {}, (LABELS, SCORES), 1 / 2),
        ("fbeta", {"beta": 2, "threshold": 0.3}, (LABELS, SCORES), 5 / 11),
        ("f1", {"class_type": "multiclass", "average": None}, ([0, 1, 1, 1], SCORES), [0, 2 / 5]),
        ("binaryaccuracy", {}, (LABELS, [0.1, 0.9, 0.2, 0.3]), 3 / 4),
        ("perplexity", {"ignore_label": 0}, (LABELS, SCORES), (0.6 * 0.1) ** -0.5),
        ("ce", {"from_logits": True}, (LABELS, numpy.log(SCORES) + 3), -numpy.log([0.2, 0.6, 0.1, 0.6]).mean()),
        ("mae", {}, VECTORS, 9 / 8),
        ("rmse", {}, VECTORS, (29 / 8) ** 0.5),
        ("meancosinesimilarity", {}, VECTORS, (0.6 + 1 - 1 + 1) / 4),
        ("meanpairwisedistance", {"p": 1}, VECTORS, 9 / 4),
    ],
)
def test_metrics_do_not_depend_on_batching(name, settings, arrays, wanted):
    scorer = metric.create(name, **settings)
    for part in (slice(1), slice(1, None)):
        scorer.update(*([np.array(values)[part]] for values in arrays))
    assert_allclose(scorer.get()[1], wanted, rtol=1e-5)
