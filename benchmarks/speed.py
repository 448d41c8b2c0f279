"""Times the workloads, each in a process of its own, and optionally beside real MXNet at its best setting."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS

SCRIPT = Path(__file__).with_name("workloads.py")


def start(python, name, *flags, **environment):
    return subprocess.Popen([python, SCRIPT, name, *flags], env=os.environ | environment, stdout=subprocess.PIPE)


def result(process):
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"{process.args} failed")
    return json.loads(output.splitlines()[-1])


def best(runs):
    return min(runs, key=lambda run: run["ms"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--mxnet", metavar="PYTHON", help="a Python that has real MXNet 1.9.1")
    arguments = parser.parse_args()
    for name in arguments.names:
        ours = best(result(start(sys.executable, name)) for _ in range(2))
        line = f"{name:28}{ours['ms']:10.4g} ms   first call {ours['first_ms']:5.0f} ms {ours['mib']:6.0f} MiB"
        if arguments.mxnet:
            back_ends = [[]] if any(word in name for word in ("train", "fit", "eager")) else [[], ["--mkldnn"]]
            settings = [(flags, threads) for flags in back_ends for threads in {"1", str(os.cpu_count())}]
            theirs = best(result(start(arguments.mxnet, name, *flags, OMP_NUM_THREADS=n)) for flags, n in settings)
            line += f"   MXNet {theirs['ms']:8.4g} ms {theirs['mib']:5.0f} MiB   {theirs['ms'] / ours['ms']:.2f}x"
        print(line, flush=True)


if __name__ == "__main__":
    main()
