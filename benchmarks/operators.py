"""Times every operator of the table, forward and backward, beside real MXNet, and lists them from the slowest.

Operators whose cost depends on their shapes have cases in `operator_cases.py`. Each of the others takes its first
sample from the test suite's table, tiled to about ELEMENTS elements. A "backward" case times both passes.
The iterators and loaders of `input_cases.py` work in threads and processes, so time them without `--cpu-time`.
"""

import argparse
import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import input_cases
import numpy as np
import operator_cases
from operator_cases import step_of

import mxnet as mx

CASES = operator_cases.CASES | input_cases.CASES
ELEMENTS = 1 << 18
SECONDS_EACH, MOST_SECONDS = 0.02, 60
IS_REGLUON = hasattr(mx, "_support")


def operator_function(name):
    if IS_REGLUON:
        return mx.nd.dispatch.functions[name]
    handle = mx.base.OpHandle()
    mx.base.check_call(mx.base._LIB.NNGetOpHandle(mx.base.c_str(name), mx.base.ctypes.byref(handle)))
    return mx.nd.register._make_ndarray_function(handle, name, name)


def tilings(shapes):
    """Ways to enlarge inputs, as repeats along each axis of each, from the most even to none at all."""
    largest = max(shapes, key=math.prod, default=())
    for axes, count in (slice(None), None), (slice(-1), None), (slice(1), None), (slice(1), 1):
        grown = [[axis for axis in range(len(shape))[axes] if shape[axis] > 1] for shape in shapes[:count]]
        factor = round((ELEMENTS / max(math.prod(largest), 1)) ** (1 / max([1, *map(len, grown)])))
        grown += [[]] * len(shapes)
        yield [[factor if axis in chosen else 1 for axis in range(len(shape))] for shape, chosen in zip(shapes, grown)]
    yield [[1] * len(shape) for shape in shapes]


def enlarged(row):
    """A row as plain data, with the first tiling for which the operator's shape rule gives results of a fair size."""
    attributes = dict(row.attrs)
    if not row.inputs:
        attributes |= dict.fromkeys(attributes.keys() & {"shape", "size"}, (512, 512))
    inputs = row.inputs_as(np.float32)
    symbol = mx.sym.Symbol._functions[row.op](*(mx.sym.var(f"x{i}") for i in range(len(inputs))), **attributes)
    for repeats in tilings([x.shape for x in inputs]):
        shapes = {f"x{i}": tuple(np.multiply(x.shape, n).tolist()) for i, (x, n) in enumerate(zip(inputs, repeats))}
        try:
            if max(map(math.prod, filter(None, symbol.infer_shape_partial(**shapes)[1])), default=1) <= 16 * ELEMENTS:
                break
        except mx.MXNetError:
            continue
    attributes = {key: list(x) if isinstance(x, range | tuple) else str(x) for key, x in attributes.items()}
    return {"attributes": attributes, "inputs": [(x.tolist(), x.dtype.name, n) for x, n in zip(inputs, repeats)]}


def table_samples():
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from mxnet._ops import lookup
    from ops.table import Row, load

    samples, covered = {}, {name.partition("/")[0] for name in CASES if not re.search("csr|row_sparse|changing", name)}
    for row in load().values():
        if isinstance(row, Row) and (name := lookup(row.op).name) not in covered | samples.keys() | {"_onnx"}:
            samples[name] = enlarged(row) | {"op": name, "wrt": []}
            if row.wrt:
                samples[f"{name} backward"] = samples[name] | {"wrt": row.wrt}
    return samples


def sample_step(op, attributes, inputs, wrt):
    mx.npx.set_np(shape=(is_numpy := op.startswith("_np")), array=is_numpy)
    function, make = operator_function(op), mx.np.array if is_numpy else mx.nd.array
    arrays = [make(np.tile(np.array(values, dtype), repeats), dtype=dtype) for values, dtype, repeats in inputs]
    attributes = {key: tuple(x) if isinstance(x, list) else x for key, x in attributes.items()}
    return step_of(lambda *given: function(*given, **attributes), arrays, wrt)


def work(path, first, clock):
    """Prints the least time of each case from the `first` on, in milliseconds, or null if it fails."""
    now = getattr(time, clock)
    for name, sample in list(json.loads(Path(path).read_text()).items())[int(first) :]:
        signal.alarm(MOST_SECONDS)  # Its signal ends the process.
        try:
            step, times = sample_step(**sample) if sample else CASES[name](), []
            step()
            while len(times) < 2 or (sum(times) < SECONDS_EACH and len(times) < 10):
                start = now()
                step()
                times.append(now() - start)
            print("ms", 1e3 * min(times), flush=True)
        except Exception:
            print("ms null", flush=True)


def measure(python, cases, threads, clock):
    """A process that crashes is replaced by one that starts at the next case."""
    times, environment = [], os.environ | {"OMP_NUM_THREADS": str(threads)}
    if python != sys.executable:
        environment.pop("PYTHONPATH", None)
    with tempfile.NamedTemporaryFile("w") as file:
        print(json.dumps(cases), file=file, flush=True)
        while len(times) < len(cases):
            command = [python, __file__, "--work", file.name, str(len(times)), clock]
            output = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
            found = list(map(json.loads, re.findall(r"^ms (\S+)$", output, re.MULTILINE)))
            times += [*found, None]
    return dict(zip(cases, times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that selects cases by name")
    parser.add_argument("--mxnet", metavar="PYTHON", required=True, help="a Python that has real MXNet 1.9.1")
    parser.add_argument("--cpu-time", action="store_true", help="one thread's processor time, for a busy machine")
    parser.add_argument("--keep", metavar="FILE", type=Path, help="where MXNet's times are kept between runs")
    arguments = parser.parse_args()
    cases = {
        name: x for name, x in (dict.fromkeys(CASES) | table_samples()).items() if re.search(arguments.pattern, name)
    }
    threads, clock = (1, "process_time") if arguments.cpu_time else (os.cpu_count(), "perf_counter")

    theirs = json.loads(arguments.keep.read_text()) if arguments.keep and arguments.keep.exists() else {}
    missing = {name: sample for name, sample in cases.items() if name not in theirs}
    runs = [measure(arguments.mxnet, missing, count, clock) for count in {1, threads}]
    theirs |= {name: min(filter(None, (run[name] for run in runs)), default=None) for name in missing}
    if arguments.keep:
        arguments.keep.write_text(json.dumps(theirs))

    ours = measure(sys.executable, cases, threads, clock)
    ratios = {name: theirs[name] / ours[name] for name in cases if ours[name] and theirs[name]}
    for name in sorted(ratios, key=ratios.get):
        print(f"{name:58}{ours[name]:9.3f} ms   MXNet {theirs[name]:9.3f} ms {ratios[name]:8.2f}x")
    for name in sorted(cases.keys() - ratios.keys()):
        print(f"{name:58}" + (f"{ours[name]:9.3f} ms   MXNet does not run it" if ours[name] else "   regluon fails"))
    mean, behind = statistics.geometric_mean(ratios.values()), sum(ratio < 0.9 for ratio in ratios.values())
    print(f"{mean:.2f}x MXNet over {len(ratios)} cases, under 0.9x on {behind}")


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--work"] else main()
