"""Random graphs, compiled against evaluated, at several sizes so that dimensions become symbols.

REGLUON_RANDOM_GRAPHS sets how many are tried.
"""

import os
import random

import numpy as np
import pytest

from engine.differential import cached, check, draw
from engine.guards import guard_everything
from regluon import primitives as P
from regluon.cpu import costs

CHANNELS = 6


def weights(*shape):
    return P.constant(draw(*shape, dtype=np.float64) / np.sqrt(np.prod(shape[:-1])))


def partner(rng, x, pool):
    """Another value that `x` can be combined with. The choice depends on ranks alone, not on sizes."""
    other = rng.choice([value for value in pool if value.ndim == x.ndim])
    differing = [axis for axis in range(x.ndim) if other.shape[axis] != x.shape[axis]]
    return P.reduce_mean(other, differing, True)


def windowed(rng, x):
    image = P.moveaxis(x, 1, -1)
    kernel, strides = [(rng.randint(1, 3), rng.randint(1, 3)) for _ in range(2)]
    padding, channels = [size // 2 for size in kernel], int(image.shape[-1])
    choice = rng.randrange(5)
    if choice < 2:
        result = (P.max_pool, P.sum_pool)[choice](image, kernel, strides, padding)
    elif choice == 2:
        result = P.conv_transpose(image, weights(*kernel, 3, channels), [min(step, 2) for step in strides])
    else:
        groups = channels if choice == 3 else 1
        filters = weights(*kernel, channels // groups, channels if choice == 3 else rng.choice([3, 17]))
        result = P.conv(image, filters, strides, padding, (), groups)
    return P.moveaxis(result, -1, 1)


def grow(rng, pool):
    x = rng.choice(pool[-3:] if rng.random() < 0.7 else pool)
    axis, other = rng.randrange(x.ndim), partner(rng, x, pool)
    moves = [
        lambda: rng.choice([P.tanh, P.sigmoid, P.relu, P.sin, P.negative])(x),
        lambda: x + other,
        lambda: x * P.tanh(other),
        lambda: x * 0.5 - other + 1,
        lambda: P.where(other > 0.1, x, other),
        lambda: rng.choice([P.reduce_mean, P.reduce_max])(x, axis, True),
        lambda: x - P.reduce_mean(x, rng.sample(range(x.ndim), 2), True),
        lambda: P.softmax(x, axis),
        lambda: P.normalize(x, sorted({0, axis}), 0.1)[0],
        lambda: P.transpose(x, rng.sample(range(x.ndim), x.ndim)),
        lambda: P.slice_axis(x, axis, None, None, rng.choice([2, -1, -2])),
        lambda: P.concat([x, P.broadcast_to(other, x.shape), P.tanh(x)][: rng.randint(2, 3)], axis),
        lambda: P.pad(x, [(rng.randint(0, 1), rng.randint(0, 1)) for _ in x.shape], 0.5),
        lambda: P.reshape(x, (*x.shape[:-2], -1)) if x.ndim > 2 else P.expand_dims(x, axis),
        lambda: P.reshape(P.tanh(P.reshape(x, (-1,))), x.shape),
        lambda: P.matmul(x, weights(int(x.shape[-1]), rng.choice([1, 5, 70]))),
        lambda: P.take(x, P.constant([2, 0, 0]), axis),
        *[lambda: windowed(rng, x if x.ndim == 4 else pool[0])] * 3,
    ]
    return rng.choice(moves)()


@pytest.mark.parametrize("seed", range(int(os.environ.get("REGLUON_RANDOM_GRAPHS", 30))))
def test_compiled_matches_evaluated(seed, monkeypatch):
    if seed % 3 and os.name == "posix":
        guard_everything(monkeypatch, at_end=seed % 3 == 1)
    if seed % 2:  # With caches this small, whatever can be chained is.
        monkeypatch.setattr(costs, "CACHES", ((512, 100),))
        monkeypatch.setattr(costs, "LEAST_CHAINED", 0)

    def function(*inputs):
        rng, pool = random.Random(seed), list(inputs)
        for _ in range(rng.randint(3, 14)):
            pool.append(grow(rng, pool))
        return [pool[-1], *rng.sample(pool, 2)]

    graph = cached(function)
    for batch, height, width in [(2, 5, 7), (3, 8, 4), (4, 9, 19), (2, 3, 6)]:
        shapes = [(batch, CHANNELS, height, width), (1, CHANNELS, 1, width)]
        check(function, *[draw(*shape, dtype=np.float64) for shape in shapes], graph=graph, tolerance=1e-8)
