"""The fused RNN operator, and the operators that hold subgraphs or Python code."""

import numpy as np

from ops.table import Bad, Draw, Row

draw = Draw()


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def one_layer(gates, step):
    """A layer with two features and two units, from the function that gives its next states."""

    def run(data, flat, *states):
        w, u, b, c = np.split(flat, np.cumsum([4 * gates, 4 * gates, 2 * gates]))
        states, outputs = [state[0] for state in states], []
        for x in data:
            fresh, past = x @ w.reshape(-1, 2).T + b, states[0] @ u.reshape(-1, 2).T + c
            states = step(np.split(fresh, gates, 1), np.split(past, gates, 1), *states)
            outputs.append(states[0])
        return np.stack(outputs), *(state[None] for state in states)

    return run


def lstm(fresh, past, hidden, memory):
    i, f, g, o = map(np.add, fresh, past)
    memory = sigmoid(f) * memory + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(memory), memory


def gru(fresh, past, hidden):
    r, z = sigmoid(fresh[0] + past[0]), sigmoid(fresh[1] + past[1])
    return [(1 - z) * np.tanh(fresh[2] + r * past[2]) + z * hidden]


def row(mode, gates, states, step):
    inputs = [draw(3, 2, 2), draw(12 * gates), *(draw(1, 2, 2) for _ in range(states))]
    return Row("RNN", inputs, one_layer(gates, step), mode=mode, state_size=2, num_layers=1, state_outputs=True)


SMALL = {"mode": "rnn_tanh", "state_size": 2, "num_layers": 1}
ROWS = [
    row("lstm", 4, 2, lstm),
    row("gru", 3, 1, gru),
    row("rnn_tanh", 1, 1, lambda fresh, past, hidden: [np.tanh(fresh[0] + past[0])]),
    Bad("RNN", [draw(3, 2), draw(12), draw(1, 2, 2)], "three axes", **SMALL),
    Bad("RNN", [draw(3, 2, 2), draw(12), draw(1, 3, 2)], "state must have shape", **SMALL),
    Bad("RNN", [draw(3, 2, 2), draw(12), draw(1, 2, 2)], "only an LSTM", projection_size=1, **SMALL),
]
