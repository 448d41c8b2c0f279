"""A server's day in brief: threads send calls of varying shapes to shared blocks and to Modules of their own.

usage: python benchmarks/soak.py [--calls 100000] [--threads 8]

Every result is compared with NumPy's. Exits 1 if one is wrong, or if memory grows after the first fifth of the calls.
"""

import argparse
import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import gluon, nd, sym

ROUNDS = 10
WARM_ROUNDS = 2
MOST_GROWTH = 1.05
WIDTH, FILTERS = 24, 8


def resident_mib():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def shared(block, example, **options):
    block.initialize(mx.init.Uniform(0.3))
    block.hybridize(**options)
    block(nd.ones(example))
    return block, block.weight.data().asnumpy()


class Client:
    """One thread's work. Each kind of call returns its result and the right one."""

    def __init__(self, seed, dense, convolution):
        self.rng, self.dense, self.convolution = np.random.default_rng(seed), dense, convolution
        self.weight = self.draw(WIDTH, WIDTH)
        graph = sym.tanh(sym.FullyConnected(sym.var("data"), num_hidden=WIDTH, no_bias=True, name="fc"))
        self.module = mx.mod.Module(graph, label_names=None)
        self.module.bind([("data", (1, WIDTH))], inputs_need_grad=True)
        self.module.set_params({"fc_weight": nd.array(self.weight)}, {})

    def draw(self, *shape):
        return self.rng.uniform(-0.5, 0.5, shape).astype(np.float32)

    def size(self, most):
        return int(self.rng.integers(1, most + 1))

    def sequences(self):
        (block, weight), x = self.dense, self.draw(self.size(16), self.size(40), WIDTH)
        return block(nd.array(x)), np.tanh(x @ weight.T)

    def images(self):
        (block, weight), x = self.convolution, self.draw(self.size(2), 3, 2 + self.size(30), 2 + self.size(30))
        windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        return block(nd.array(x)), np.moveaxis(np.tensordot(windows, weight, ((1, 4, 5), (1, 2, 3))), -1, 1)

    def prediction(self):
        x = self.draw(self.size(200), WIDTH)
        self.module.forward(mx.io.DataBatch([nd.array(x)]), is_train=False)
        return self.module.get_outputs()[0], np.tanh(x @ self.weight.T)

    def gradient(self):
        x = self.draw(self.size(200), WIDTH)
        self.module.forward(mx.io.DataBatch([nd.array(x)]), is_train=True)
        self.module.backward([nd.array(x)])
        return self.module.get_input_grads()[0], (x * (1 - np.tanh(x @ self.weight.T) ** 2)) @ self.weight

    def send(self, count):
        """The number of wrong results among `count` calls."""
        kinds = self.sequences, self.images, self.prediction, self.gradient
        pairs = (kinds[kind]() for kind in self.rng.integers(len(kinds), size=count))
        return sum(got.shape != right.shape or not np.allclose(got.asnumpy(), right, atol=1e-4) for got, right in pairs)


def soak(calls, threads):
    """For each round, yield the number of wrong results and the resident memory after it."""
    dense = shared(gluon.nn.Dense(WIDTH, "tanh", flatten=False, use_bias=False), (1, 1, WIDTH))
    convolution = shared(gluon.nn.Conv2D(FILTERS, 3, use_bias=False), (1, 3, 8, 8), static_alloc=True)
    clients = [Client(seed, dense, convolution) for seed in range(threads)]
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(ROUNDS):
            yield sum(pool.map(lambda client: client.send(calls // threads // ROUNDS), clients)), resident_mib()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=8)
    options = parser.parse_args()
    wrong, memory = 0, []
    for mistakes, resident in soak(options.calls, options.threads):
        wrong += mistakes
        memory.append(resident)
        print(f"{len(memory) * options.calls // ROUNDS} calls: {wrong} wrong, {resident:.0f} MiB", flush=True)
    growth = memory[-1] / memory[WARM_ROUNDS - 1]
    print(f"{wrong} wrong results; memory grew {growth:.3f} times after warming up (bound {MOST_GROWTH})")
    return wrong > 0 or growth > MOST_GROWTH


if __name__ == "__main__":
    sys.exit(main())
