"""Measures start-up, new batch sizes, idling, sharing the cores with another process, and gradient checkpointing."""

import os
import subprocess
import sys
import tempfile
import time

from speed import result, start
from workloads import WORKLOADS


def import_seconds(statement):
    code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def batch_stalls(sizes=(1, 2, 3, 4, 6, 8)):
    """Print how many milliseconds longer a server's first request of each size takes than its next."""
    import mxnet as mx

    net = mx.gluon.model_zoo.vision.resnet50_v1()
    net.initialize()
    net.hybridize()
    for size in sizes:
        images, seconds = mx.nd.ones((size, 3, 224, 224)), []
        for _ in range(2):
            start = time.perf_counter()
            net(images).wait_to_read()
            seconds.append(time.perf_counter() - start)
        if size != sizes[0]:
            print(f"{size}: {(seconds[0] - seconds[1]) * 1e3:.0f} ms", end="; " if size != sizes[-1] else "\n")


def main():
    for statement in "import mxnet", "import mxnet as mx; mx.nd.ones(1), mx.gluon.nn.Dense":
        print(f"{statement}: {import_seconds(statement):.2f} s")

    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (result(start(sys.executable, "resnet50", REGLUON_CACHE=cache)) for _ in range(4))
        serve = [sys.executable, __file__, "stalls"]
        stalls = [
            subprocess.check_output(serve, env=os.environ | {"REGLUON_CACHE": cache}, text=True) for _ in range(2)
        ]
    first = min(run["first_ms"] for run in warm)
    print(f"ResNet-50's first call: {cold['first_ms']:.0f} ms with an empty cache, {first:.0f} ms with a warm one")
    print(f"its stall at each new batch size, with a warm cache: {stalls[1].strip()}")

    WORKLOADS["resnet18"]()()
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(2)
    print(f"idle for 2 s: {(time.process_time() - before) * 1e3:.1f} ms of CPU")

    for name in "resnet18", "mobilenetv2":
        alone = result(start(sys.executable, name))["ms"]
        together = max(result(process)["ms"] for process in [start(sys.executable, name) for _ in range(2)])
        print(f"two processes of {name} slow each other {together / alone:.2f}x")

    for name in "resnet50_train", "resnet50_train_checkpointed":
        run = result(start(sys.executable, name))
        print(f"{name}: {run['ms']:.0f} ms, {run['mib']:.0f} MiB")


if __name__ == "__main__":
    batch_stalls() if sys.argv[1:] == ["stalls"] else main()
