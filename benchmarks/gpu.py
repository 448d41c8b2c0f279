"""Times regluon on gpu(0), beside eager and compiled PyTorch on the same card. Each figure has a process of its own.

The targets are 1.2 times eager PyTorch's speed on each workload, and 0.9 times torch.compile's in the geometric mean.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The kind of work, the network, and the shape of a batch.
CASES = {
    "resnet50_train": ("train", "resnet50", (64, 3, 224, 224)),
    "transformer_train": ("train", "transformer", (64, 128, 256)),
    "resnet50_batch1": ("infer", "resnet50", (1, 3, 224, 224)),
    "resnet50_batch64": ("infer", "resnet50", (64, 3, 224, 224)),
    "transformer_batch1": ("infer", "transformer", (1, 128, 256)),
    "transformer_batch64": ("infer", "transformer", (64, 128, 256)),
    "pointwise": ("infer", "pointwise", (4096, 4096)),
}
OVER_EAGER, OVER_COMPILED = 1.2, 0.9


def regluon_step(kind, network, shape):
    import workloads

    import mxnet as mx
    from mxnet.gluon import nn

    def classifier():
        return workloads.transformer(nn.HybridLambda(lambda F, x: F.mean(x, axis=1)), nn.Dense(10))

    builders = {
        "resnet50": workloads.vision.resnet50_v1,
        "transformer": classifier,
        "pointwise": lambda: nn.HybridLambda(workloads.pointwise),
    }
    with mx.gpu():
        return getattr(workloads, kind)(builders[network](), shape)


def milliseconds(step, seconds=3.0):
    """The median time of a step, which waits for its result, once it has been compiled."""
    for _ in range(3):
        step()
    samples, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end or len(samples) < 3:
        start = time.perf_counter()
        step()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e3


def measure(contender, name, options):
    kind, network, shape = CASES[name]
    shape = (min(shape[0], options.most_batch), *shape[1:])
    if contender != "regluon":
        import torch_workloads

        step = torch_workloads.step(kind, network, shape, options.torch_device, compiled=contender == "compiled")
        return {"ms": milliseconds(step), "card": torch_workloads.card(options.torch_device)}
    from mxnet.context import gpu_backend
    from regluon.runtime import profile

    step = regluon_step(kind, network, shape)
    result = {"ms": milliseconds(step), "card": gpu_backend(0).device.handle.device_kind}
    if options.profile:
        print(f"{name}\n{profile(step, 3, gpu_backend(0)).table(6)}\n", file=sys.stderr)
    return result


def in_process(python, contender, name):
    command = [python, Path(__file__), *sys.argv[1:], "--measure", contender, name]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--torch", metavar="PYTHON", help="a Python that has PyTorch")
    parser.add_argument(
        "--profile", action="store_true", help="also show where each of regluon's steps spends its time"
    )
    parser.add_argument("--torch-device", default="cuda", help="cpu tries this script out, with REGLUON_GPU_EMULATE=1")
    parser.add_argument("--most-batch", type=int, default=sys.maxsize, help="for a small card, or to try this out")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return print(json.dumps(measure(*options.measure, options)))

    lines, cards, over_eager, over_compiled = [], set(), [], []
    for name in options.names:
        results = [in_process(sys.executable, "regluon", name)]
        results += [in_process(options.torch, contender, name) for contender in ("eager", "compiled") if options.torch]
        cards.update(result["card"] for result in results)
        ours, *theirs = (result["ms"] for result in results)
        for ratios, other in zip((over_eager, over_compiled), theirs):
            ratios.append(other / ours)
        lines.append(f"| {name} | {ours:.3g} |" + "".join(f" {other:.3g} ({other / ours:.2f}x) |" for other in theirs))
    columns = ["Workload", "regluon, ms", *(["Eager PyTorch", "torch.compile"] if options.torch else [])]
    print(
        f"On {', '.join(sorted(cards))}:\n", f"| {' | '.join(columns)} |", "|---" * len(columns) + "|", *lines, sep="\n"
    )
    if options.torch:
        print(f"\nLeast speed over eager PyTorch: {min(over_eager):.2f}x (target {OVER_EAGER}x)")
        print(
            f"Mean speed over torch.compile: {statistics.geometric_mean(over_compiled):.2f}x (target {OVER_COMPILED}x)"
        )


if __name__ == "__main__":
    main()
