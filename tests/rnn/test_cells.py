"""Gluon's recurrent cells, against their equations in NumPy."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import contrib, rnn

pytestmark = pytest.mark.filterwarnings("error:.*runs eagerly")

BATCH, STEPS, FEATURES, HIDDEN = 3, 4, 5, 2


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elman(fresh, past, states):
    return [np.tanh(fresh + past)]


def lstm(fresh, past, states):
    i, f, g, o = np.split(fresh + past, 4, axis=1)
    memory = sigmoid(f) * states[1] + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(memory), memory]


def gru(fresh, past, states):
    (xr, xz, xn), (hr, hz, hn) = np.split(fresh, 3, axis=1), np.split(past, 3, axis=1)
    z = sigmoid(xz + hz)
    return [(1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * states[0]]


KINDS = [(rnn.RNNCell, elman), (rnn.LSTMCell, lstm), (rnn.GRUCell, gru)]


def ready(cell):
    mx.random.seed(0)
    for parameter in cell.collect_params().values():
        parameter.init = mx.init.Uniform(0.7) if parameter.name.endswith("weight") else mx.init.Constant(0.1)
    cell.initialize()
    return cell


def sequence(*shape):
    return np.random.default_rng(0).normal(size=shape or (BATCH, STEPS, FEATURES)).astype("float32")


def by_hand(cell, equations, x):
    w, u, b, c = (p.data().asnumpy() for p in (cell.i2h_weight, cell.h2h_weight, cell.i2h_bias, cell.h2h_bias))
    states, outputs = [np.zeros((len(x), HIDDEN))] * 2, []
    for t in range(x.shape[1]):
        states = equations(x[:, t] @ w.T + b, states[0] @ u.T + c, states)
        outputs.append(states[0])
    return np.stack(outputs, axis=1), states


def close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), getattr(expected, "asnumpy", lambda: expected)(), atol=1e-5)


@pytest.mark.parametrize("hybrid", [False, True])
@pytest.mark.parametrize("kind, equations", KINDS)
def test_cells_follow_their_equations(kind, equations, hybrid):
    cell, x = ready(kind(HIDDEN)), sequence()
    cell.hybridize(hybrid)
    outputs, states = cell.unroll(STEPS, nd.array(x), merge_outputs=True)
    expected, last = by_hand(cell, equations, x)
    close(outputs, expected)
    for state, wanted in zip(states, last, strict=True):
        close(state, wanted)


def test_bidirectional_cell_reverses_only_the_valid_steps():
    cell, x, lengths = ready(rnn.BidirectionalCell(rnn.GRUCell(HIDDEN), rnn.GRUCell(HIDDEN))), sequence(), [4, 1, 3]
    outputs, states = cell.unroll(STEPS, nd.array(x), merge_outputs=True, valid_length=nd.array(lengths))
    for i, length in enumerate(lengths):
        sample = x[i : i + 1, :length]
        forward, backward = by_hand(cell.l_cell, gru, sample)[0], by_hand(cell.r_cell, gru, sample[:, ::-1])[0]
        expected = np.concatenate([forward[0], backward[0, ::-1]], axis=1)
        close(outputs[i], np.pad(expected, ((0, STEPS - length), (0, 0))))
        close(states[1][i], backward[0, -1])


@pytest.mark.parametrize("kind", [rnn.SequentialRNNCell, rnn.HybridSequentialRNNCell])
def test_a_stack_steps_as_it_unrolls(kind):
    stack, x = kind(), nd.array(sequence())
    for cell in (rnn.LSTMCell(HIDDEN), rnn.DropoutCell(0.5), rnn.ResidualCell(rnn.GRUCell(HIDDEN))):
        stack.add(cell)
    outputs, _ = ready(stack).unroll(STEPS, x, merge_outputs=False)
    states = stack.begin_state(batch_size=BATCH)
    for t in range(STEPS):
        output, states = stack(x[:, t], states)
        close(output, outputs[t])


@pytest.mark.parametrize("hybrid", [False, True])
def test_variational_dropout_keeps_its_mask_for_a_sequence(hybrid):
    cell = ready(contrib.rnn.VariationalDropoutCell(rnn.RNNCell(30), drop_states=0.1, drop_outputs=0.5))
    cell.hybridize(hybrid)
    with autograd.train_mode():
        first, second = (cell.unroll(STEPS, nd.array(sequence()), merge_outputs=True)[0].asnumpy() == 0 for _ in "ab")
    assert first.any() and (first == first[:, :1]).all() and (first != second).any()


@pytest.mark.parametrize("hybrid", [False, True])
def test_zoneout_repeats_the_previous_output(hybrid):
    cell = ready(rnn.ZoneoutCell(rnn.RNNCell(50), zoneout_outputs=0.5))
    cell.hybridize(hybrid)
    with autograd.train_mode():
        outputs = cell.unroll(STEPS, nd.array(sequence()), merge_outputs=True)[0].asnumpy()
    repeated = (outputs[:, 1:] == outputs[:, :-1]) & (outputs[:, 1:] != 0)
    assert 0.2 < repeated.mean() < 0.55


@pytest.mark.parametrize("layout, shape", [("NCW", (FEATURES, 1)), ("NWC", (1, FEATURES))])
@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_a_convolution_over_one_position_is_a_dense_cell(name, layout, shape):
    dense = ready(getattr(rnn, f"{name}Cell")(HIDDEN, input_size=FEATURES))
    conv = ready(getattr(contrib.rnn, f"Conv1D{name}Cell")(shape, HIDDEN, 1, 1, conv_layout=layout))
    for source, target in zip(dense.collect_params().values(), conv.collect_params().values()):
        target.set_data(source.data().reshape(target.shape))
    x = nd.array(sequence())
    found = conv.unroll(STEPS, x.reshape((BATCH, STEPS, *shape)), merge_outputs=True)[0]
    close(found.reshape((BATCH, STEPS, HIDDEN)), dense.unroll(STEPS, x, merge_outputs=True)[0])


def test_dynamic_unroll_agrees_with_unroll():
    cell, x, lengths = ready(rnn.LSTMCell(HIDDEN)), nd.array(sequence()), nd.array([2, 4, 1])
    expected, last = cell.unroll(STEPS, x, merge_outputs=True, valid_length=lengths)
    first = cell.begin_state(BATCH)
    outputs, states = contrib.rnn.rnn_cell.dynamic_unroll(cell, x, first, layout="NTC", valid_length=lengths)
    for found, wanted in zip([outputs, *states], [expected, *last], strict=True):
        close(found, wanted)


def test_parameters_of_composite_cells_are_named_by_prefix():
    cell = rnn.ResidualCell(rnn.BidirectionalCell(rnn.GRUCell(1, prefix="l_"), rnn.GRUCell(1, prefix="r_")))
    assert {"l_i2h_weight", "r_h2h_bias"} < set(cell.collect_params())


def test_misuse_is_explained():
    wrapped = rnn.RNNCell(HIDDEN)
    rnn.ResidualCell(wrapped)
    with pytest.raises(AssertionError, match="ask the modifier"):
        wrapped.begin_state(1)
    with pytest.raises(AssertionError, match="3 steps over a sequence of 4"):
        ready(rnn.RNNCell(HIDDEN)).unroll(3, nd.array(sequence()))
    with pytest.raises(AssertionError, match="must be odd"):
        contrib.rnn.Conv1DRNNCell((1, 5), 1, 3, 2)
    with pytest.raises(NotImplementedError, match="unroll"):
        rnn.BidirectionalCell(rnn.RNNCell(1), rnn.RNNCell(1))(nd.ones((1, 1)), [])
