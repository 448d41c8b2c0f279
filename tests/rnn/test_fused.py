"""The fused layers, against stacks of cells with the same weights."""

import functools

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import contrib, rnn

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly")

STEPS, BATCH, FEATURES, HIDDEN = 4, 3, 5, 3
partial = functools.partial
PAIRS = {
    "tanh": (partial(rnn.RNN, activation="tanh"), rnn.RNNCell),
    "relu": (rnn.RNN, partial(rnn.RNNCell, activation="relu")),
    "lstm": (rnn.LSTM, rnn.LSTMCell),
    "lstmp": (partial(rnn.LSTM, projection_size=2), partial(contrib.rnn.LSTMPCell, projection_size=2)),
    "gru": (rnn.GRU, rnn.GRUCell),
}


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), atol=2e-5)


def data():
    return nd.array(np.random.default_rng(0).normal(size=(STEPS, BATCH, FEATURES)))


def randomized(layer):
    layer.initialize()
    rng = np.random.default_rng(1)
    for parameter in layer.collect_params().values():
        parameter.set_data(nd.array(rng.uniform(-0.7, 0.7, parameter.shape)))
    return layer


def twins(kind, bidirectional, **options):
    make_layer, make_cell = PAIRS[kind]
    layer = randomized(make_layer(HIDDEN, 2, bidirectional=bidirectional, input_size=FEATURES, prefix="n_", **options))
    stack = rnn.SequentialRNNCell()
    for depth in range(2):
        cells = [make_cell(HIDDEN, prefix=f"n_{side}{depth}_") for side in "lr"[: 1 + bidirectional]]
        stack.add(rnn.BidirectionalCell(*cells) if bidirectional else cells[0])
    stack.initialize()
    for name, parameter in stack.collect_params().items():
        parameter.set_data(layer.collect_params()[name].data())
    return layer, stack


@pytest.mark.parametrize("kind, bidirectional", [(kind, kind != "relu") for kind in PAIRS])
def test_outputs_and_gradients_match_the_cells(kind, bidirectional):
    layer, stack = twins(kind, bidirectional)
    x = data()
    x.attach_grad()
    results = []
    for block, run in ((layer, layer), (stack, lambda x: stack.unroll(STEPS, x, layout="TNC", merge_outputs=True)[0])):
        with autograd.record():
            y = run(x)
            loss = nd.sin(y).sum()
        loss.backward()
        results.append([y, x.grad.copy(), *(p.grad() for _, p in sorted(block.collect_params().items()))])
    for found, expected in zip(*results, strict=True):
        close(found, expected)


def test_sequence_lengths_stop_each_sample_in_both_directions():
    layer, stack = twins("lstm", True, use_sequence_length=True)
    lengths = nd.array([2, 4, 1], dtype="int32")
    outputs, (hidden, memory) = layer(data(), layer.begin_state(BATCH), lengths)
    expected, states = stack.unroll(STEPS, data(), None, "TNC", True, lengths.astype("float32"))
    close(outputs, expected)
    close(hidden, nd.stack(*states[::2]))
    close(memory, nd.stack(*states[1::2]))


def test_the_memory_is_clipped():
    layer = randomized(rnn.LSTM(HIDDEN, input_size=FEATURES, state_clip_min=-0.01, state_clip_max=0.02))
    memory = layer(data(), layer.begin_state(BATCH))[1][1].asnumpy()
    assert (memory.min(), memory.max()) == (np.float32(-0.01), np.float32(0.02))


@pytest.mark.parametrize("depth", [1, 2])
def test_dropout_acts_between_layers_in_training(depth):
    layer = randomized(rnn.GRU(HIDDEN, depth, dropout=0.5, input_size=FEATURES))
    mx.random.seed(0)
    with autograd.train_mode():
        trained = layer(data())
    assert np.allclose(trained.asnumpy(), layer(data()).asnumpy()) == (depth == 1)


def test_a_hybridized_layer_takes_new_lengths_and_batches():
    layer = randomized(rnn.LSTM(HIDDEN, layout="NTC", input_size=FEATURES))
    batches = [data()[:n, :t] for n, t in ((4, 3), (2, 2), (3, 1))]
    expected = [layer(x) for x in batches]
    layer.hybridize()
    for x, wanted in zip(batches, expected):
        close(layer(x), wanted)


def test_parameter_files_use_the_names_that_mxnet_writes(tmp_path):
    path = str(tmp_path / "layer.params")
    randomized(rnn.GRU(HIDDEN, bidirectional=True, input_size=FEATURES)).save_parameters(path)
    assert {"_unfused.0.l_cell.i2h_weight", "_unfused.0.r_cell.h2h_bias"} < set(nd.load(path))


def test_the_first_state_takes_its_batch_size_from_the_data():
    state = mx.sym.zeros((2, 0, HIDDEN))
    y = mx.sym.RNN(mx.sym.var("x"), mx.sym.var("w"), state, mode="gru", state_size=HIDDEN, num_layers=2)
    arguments, outputs, _ = y.infer_shape(x=(STEPS, BATCH, FEATURES))
    assert arguments[1] == (9 * (FEATURES + 3 * HIDDEN + 4),) and outputs == [(STEPS, BATCH, HIDDEN)]


def test_a_parameter_vector_of_the_wrong_size_is_refused():
    with pytest.raises(mx.MXNetError, match="RNN.*30 parameters"):
        nd.RNN(data(), nd.ones(7), nd.zeros((1, BATCH, HIDDEN)), mode="rnn_tanh", state_size=HIDDEN, num_layers=1)
