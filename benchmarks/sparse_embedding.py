"""The time of one training step of a hybridized embedding model, by the table's size and the rows that it touches.

With `sparse_grad=True` the time should follow the rows touched, and hardly depend on the table. The largest table, with
Adam's two states, takes 2 GB.
"""

from __future__ import annotations

import argparse
import statistics
import time

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon

WIDTH = 16
WARM_UP, TIMED = 5, 20


def step_times(rows: int, batches: list[int], optimizer: str, sparse_grad: bool) -> list[float]:
    """The median milliseconds of forward, backward and update, for each batch size."""
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(rows, WIDTH, sparse_grad=sparse_grad), gluon.nn.Dense(1, in_units=WIDTH))
    net.initialize()
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), optimizer)
    random = np.random.default_rng(0)

    def step(batch: int) -> float:
        ids = mx.nd.array(random.integers(rows, size=batch), dtype="int64")
        start = time.perf_counter()
        with autograd.record():
            loss = (net(ids) - 1).square()
        loss.backward()
        trainer.step(batch)
        return (time.perf_counter() - start) * 1e3

    return [statistics.median([step(batch) for _ in range(WARM_UP + TIMED)][WARM_UP:]) for batch in batches]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--batches", type=int, nargs="+", default=[100, 1_000, 10_000])
    parser.add_argument("--optimizer", default="adam")
    parser.add_argument("--dense", action="store_true", help="use dense gradients, for comparison")
    options = parser.parse_args()
    print(f"{'table rows':>12}" + "".join(f"{f'{batch:,} ids':>14}" for batch in options.batches))
    for rows in options.rows:
        times = step_times(rows, options.batches, options.optimizer, sparse_grad=not options.dense)
        print(f"{rows:>12,}" + "".join(f"{taken:>11.2f} ms" for taken in times))


if __name__ == "__main__":
    main()
