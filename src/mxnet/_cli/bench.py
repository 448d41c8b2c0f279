"""Time a model's prediction. OMP_NUM_THREADS sets the number of threads."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

import numpy as np

from mxnet._cli.console import Report, add_device_argument, add_shape_arguments, note, positive, progress, table
from mxnet._cli.model import Model, locate
from mxnet._cli.shapes import chosen_shapes
from mxnet._explain import Network
from mxnet._explain.text import duration, scaled, shape_text
from mxnet.context import Context, backend_for
from mxnet.ndarray import waitall
from regluon.runtime import profile
from regluon.settings import thread_count

_SECONDS = 2.0
_WARM_UP = 2
_LEAST_RUNS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_shape_arguments(parser)
    add_device_argument(parser)
    parser.add_argument("--runs", type=positive, help="how many calls to time (default: as many as fit in 2 seconds)")
    parser.add_argument("--profile", action="store_true", help="also time each kernel")


def sample_network(model: Model, options: argparse.Namespace, ctx: Context | None = None) -> Network:
    """The model on made-up inputs. Time depends little on values, so made-up weights will do too."""
    shapes = chosen_shapes(model, options)
    if model.weight_names and not model.weights:
        note("there is no .params file, so the weights are random")
    return model.network(model.samples(shapes), ctx)


def timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    waitall()
    return time.perf_counter() - start


def execute(options: argparse.Namespace) -> Report:
    network = sample_network(Model(locate(options.model, options.epoch)), options, options.device)
    with progress("compiling"):
        first, *_ = [timed(network) for _ in range(1 + _WARM_UP)]
    with progress("timing"):
        times: list[float] = []
        deadline = time.perf_counter() + (0 if options.runs else _SECONDS)
        while len(times) < (options.runs or _LEAST_RUNS) or time.perf_counter() < deadline:
            times.append(timed(network))
    least, median, slow = np.percentile(times, [0, 50, 90]).tolist()
    shapes = {node.name: array.shape for node, array in zip(network.program.data, network.data)}
    flops = None if network.program.is_dynamic else sum(layer.flops for layer in network.layers())
    rate = next((shape[0] for shape in shapes.values()), 1) / median
    facts: dict[str, object] = {"inputs": shapes, "threads": thread_count(), "runs": len(times), "first_seconds": first}
    facts.update(median_seconds=median, min_seconds=least, p90_seconds=slow, samples_per_second=rate, flops=flops)
    facts.update(device=str(options.device))
    rows = [
        ("inputs", ", ".join(f"{name} {shape_text(shape)}" for name, shape in shapes.items())),
        ("device", str(options.device)) if options.device.device_type == "gpu" else ("threads", str(facts["threads"])),
        ("first call", f"{duration(first)}, with compiling"),
        (
            "median",
            f"{duration(median)} of {len(times)} calls (fastest {duration(least)}, 90% within {duration(slow)})",
        ),
        ("throughput", f"{rate:,.1f} samples/s" + (f", {scaled(flops / median, 'FLOP/s')}" if flops else "")),
    ]
    lines = table(rows, 2)
    if options.profile:
        with progress("profiling"):
            kernels = profile(network, backend=backend_for(options.device))
        facts.update(kernels=[row._asdict() for row in kernels.rows], peaks=kernels.peaks._asdict())
        lines += ["", *kernels.table().split("\n")]
    return Report(facts, lines)
