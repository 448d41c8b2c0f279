"""How data-parallel training scales, with a fixed batch for each rank.

usage: python benchmarks/scaling.py [--ranks 1 2] [--model resnet18_v1] [--batch 8] [--size 112] [--steps 10]

Each rank gets one thread, so ranks stand in for machines. Use no more ranks than there are idle cores.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The projection's assumptions: a ring all-reduce over 25 Gbit/s links, which does not overlap the backward pass.
PROJECTED_RANKS, BYTES_PER_SECOND, LATENCY_SECONDS = 64, 25e9 / 8, 20e-6


def train(args):
    """One rank's part. Rank 0 prints the median time of each phase."""
    import mxnet as mx

    store = mx.kv.create("dist_sync")
    net = mx.gluon.model_zoo.vision.get_model(args.model)
    net.initialize()
    net.hybridize(static_alloc=True)
    images = mx.nd.random.normal(shape=(args.batch, 3, args.size, args.size))
    net(images)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-4, "momentum": 0.9}, kvstore=store)
    times = []
    for _ in range(2 + args.steps):
        start = time.perf_counter()
        with mx.autograd.record():
            loss = net(images).square().mean()
        loss.backward()
        store._barrier()  # Waiting for a slower rank is not communication.
        computed = time.perf_counter()
        trainer.allreduce_grads()
        summed = time.perf_counter()
        trainer.update(store.num_workers)
        times.append((time.perf_counter() - start, summed - computed))
    if store.rank == 0:
        sizes = [p.grad().size * 4 for p in net.collect_params().values() if p.grad_req != "null"]
        large = sum(size >= mx.kv.distributed.BUCKET_BYTES for size in sizes)
        small = sum(size for size in sizes if size < mx.kv.distributed.BUCKET_BYTES)
        messages = large + small // mx.kv.distributed.BUCKET_BYTES + 2
        print(json.dumps([*map(statistics.median, zip(*times[2:])), sum(sizes), messages]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--model", default="resnet18_v1")
    for name, default in ("batch", 8), ("size", 112), ("steps", 10):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        return train(args)
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    print("| Ranks | Step, ms | All-reduce, ms | Images/s | Efficiency |\n|---|---|---|---|---|")
    base = None

    def report(label, ranks, step, exchange):
        speed = ranks * args.batch / step
        print(f"| {label} | {step * 1e3:.0f} | {exchange * 1e3:.1f} | {speed:.0f} | {base / step:.0%} |")

    for ranks in args.ranks:
        command = [launcher, "-n", str(ranks), sys.executable, __file__, "--worker", *sys.argv[1:]]
        output = subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"})
        step, exchange, size, messages = json.loads(output.splitlines()[-1])
        base = base or step
        report(ranks, ranks, step, exchange)
    ring = 2 * (PROJECTED_RANKS - 1) * (size / PROJECTED_RANKS / BYTES_PER_SECOND + messages * LATENCY_SECONDS)
    report(f"{PROJECTED_RANKS}, projected", PROJECTED_RANKS, base + ring, ring)
    print(f"\nEach step adds up {size / 1e6:.1f} MB in about {messages} all-reduces.")


if __name__ == "__main__":
    main()
