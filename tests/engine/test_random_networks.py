"""Random networks of branches and shortcuts, with caches so small that they are chained over images and over bands."""

import random

import numpy as np
import pytest

from engine.differential import cached, check, draw
from regluon import primitives as P
from regluon.cpu import costs


class Network:
    def __init__(self, seed):
        self.seed = seed

    def __call__(self, x):
        self.rng = random.Random(self.seed)
        for _ in range(self.rng.randint(2, 4)):
            x = self.layer(self.branches(x) if self.rng.random() < 0.7 else x, self.rng.choice([1, 1, 2]))
        return x

    def conv(self, x, kernel, filters, stride):
        shape = (*kernel, int(x.shape[-1]), filters)
        weights = P.constant(draw(*shape) / np.float32(np.prod(shape[:-1]) ** 0.5))
        return P.conv(x, weights, (stride, stride), [size // 2 for size in kernel])

    def layer(self, x, stride=1):
        filters = self.rng.choice([5, 16, 24])
        return self.rng.choice(
            [
                lambda: P.relu(self.conv(x, (1, 1), filters, stride)),
                lambda: P.relu(self.conv(x, self.rng.choice([(3, 3), (5, 1)]), filters, stride)),
                lambda: P.max_pool(x, (3, 3), (stride, stride), (1, 1)),
                lambda: x + self.conv(x, (1, 1), int(x.shape[-1]), 1),
            ]
        )()

    def branches(self, x):
        pieces = [self.layer(self.layer(x) if self.rng.random() < 0.5 else x) for _ in range(self.rng.randint(2, 3))]
        return P.concat(pieces, 3)


@pytest.mark.parametrize("seed", [*range(10), 65, 120])  # In the last two, a band completes a concatenation.
def test_compiled_matches_evaluated(seed, monkeypatch):
    monkeypatch.setattr(costs, "CACHES", ((1 << 14, 1),))
    monkeypatch.setattr(costs, "LEAST_CHAINED", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    graph = cached(Network(seed))
    for batch, height in (4, 31), (3, 20):
        check(Network(seed), draw(batch, height, 11, 20), graph=graph, gradients=False, tolerance=2e-4)
