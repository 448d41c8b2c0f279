"""The small contributed operators."""

import numpy as np

from mxnet import nd
from ops.table import Bad, Draw, Row, Scenario

draw = Draw()


def spectrum(x):
    angles = 2 * np.pi * np.outer(range(x.shape[-1]), range(x.shape[-1])) / x.shape[-1]
    return np.stack([x @ np.cos(angles), -x @ np.sin(angles)], -1).reshape(len(x), -1)


def hawkes(lda, alpha, beta, state, lags, marks, valid_length, max_time):
    """Sums over every pair of events, where the operator keeps a running state."""
    likelihoods, finals = [], []
    for n, end in enumerate(max_time):
        count = int(valid_length[n])
        times, own = np.cumsum(lags[n, :count]), np.eye(len(beta))[marks[n, :count]]
        origins, weights = np.append(0, times)[:, None], np.vstack([state[n], own])
        left = [(weights * np.exp(-beta * (t - origins)) * (origins < t)).sum(0) for t in (*times, end)]
        integral = lda[n] * end + alpha * (weights * (1 - np.exp(-beta * (end - origins)))).sum(0)
        likelihoods.append((own * np.log(lda[n] + alpha * beta * np.array(left[:-1]))).sum() - integral.sum())
        finals.append(left[-1])
    return np.array(likelihoods), np.array(finals)


signal = draw(2, 5)
process = [Draw(1).between(0.3, 1, *shape) for shape in [(2, 3), (3,), (3,), (2, 3), (2, 4)]]
spans = [np.int32([4, 2]), np.array([4.5, 3])]

ROWS = [
    Row("_contrib_dynamic_reshape", [np.arange(12.0).reshape(2, 3, 2), [0, -1]], lambda x, _: x.reshape(2, 6)),
    Row("_contrib_gradientmultiplier", [draw(3)], lambda x: x, gradient=lambda head, x: -2 * head, scalar=-2),
    Row("_contrib_round_ste", [[-1.5, 0.4, 2.5]], lambda x: np.array([-2, 0, 3]), gradient=lambda head, x: head),
    Row("_contrib_sign_ste", [draw(3)], np.sign, gradient=lambda head, x: head),
    Row("_contrib_quadratic", [draw(3)], lambda x: 2 * x**2 - x + 3, a=2, b=-1, c=3),
    Scenario("_contrib_allclose", [[1, 2], [1, 2.1]], lambda a, b: nd.contrib.allclose(a, b, rtol=0.1), 1),
    Scenario("_contrib_allclose", [[1, 2], [1, 2.3]], lambda a, b: nd.contrib.allclose(a, b, rtol=0.1), 0),
    Row(
        "_contrib_count_sketch",
        [draw(2, 3), np.float32([[1, 0, 1]]), np.float32([[1, 1, -1]])],
        lambda x, h, s: x @ [[0, 1], [1, 0], [0, -1]],
        wrt=(),
        out_dim=2,
    ),
    Row("_contrib_hawkesll", [*process, np.int32([[0, 2, 0, 0], [1, 1, -1, 9]]), *spans], hawkes),
    Bad("_contrib_hawkesll", [*process, np.int32([[0, 2, 0, 3], [1, 1, 0, 0]]), *spans], "out of range"),
    Row("_contrib_fft", [signal], spectrum),
    Row("_contrib_ifft", [spectrum(signal)], lambda x: 5 * signal),
]
