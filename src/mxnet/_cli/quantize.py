"""Convert a model to int8, and compare its error and speed with float32."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet._cli.bench import timed
from mxnet._cli.console import Report, positive, progress, table
from mxnet._cli.inputs import add_image_arguments, read_inputs
from mxnet._cli.model import Model, listed, locate
from mxnet._explain import Network
from mxnet._explain.text import duration
from mxnet.base import MXNetError

Batch = dict[str, np.ndarray]

_SECONDS = 1.0
_LEAST_RUNS = 5
_IMAGE_FILES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--calibrate",
        dest="inputs",
        nargs="+",
        required=True,
        metavar="[NAME=]DATA",
        help="typical inputs: .npy or .npz files with the samples on the first axis, images, or a folder of images",
    )
    add("-o", "--output", required=True, metavar="OUT", help="write OUT-symbol.json and OUT-0000.params")
    add("--method", choices=("naive", "entropy"), default="naive", help="how ranges are chosen (default: naive)")
    add("--exclude", nargs="+", default=[], metavar="LAYER", help="keep the layers of these names in float32")
    add("--per-channel", action="store_true", help="give each unit of a dense layer a scale, as each filter has")
    add("--batch", type=positive, default=8, help="how many samples to run at once (default: 8)")
    add_image_arguments(parser)


def _with_folders_listed(arguments: Sequence[str]) -> list[str]:
    found = []
    for argument in arguments:
        name, sign, path = ("", "", argument) if Path(argument).exists() else argument.rpartition("=")
        if not Path(path).is_dir():
            found.append(argument)
        elif images := sorted(file for file in Path(path).rglob("*") if file.suffix.lower() in _IMAGE_FILES):
            found += [f"{name}{sign}{image}" for image in images]
        else:
            raise MXNetError(f"{path} holds no images")
    return found


def _batches(model: Model, samples: Batch, size: int) -> list[Batch]:
    """The samples in parts, unless the model takes them only whole."""
    counts = {len(array) if array.ndim else 0 for array in samples.values()}
    if 0 in counts:
        raise MXNetError("there are no samples to calibrate on")
    parts = [{name: x[start : start + size] for name, x in samples.items()} for start in range(0, max(counts), size)]
    are_taken = all(model.fits({name: x.shape for name, x in part.items()}) for part in (parts[0], parts[-1]))
    return parts if len(counts) == 1 and are_taken else [samples]


def _save_quantized(model: Model, batches: Sequence[Batch], options: argparse.Namespace) -> tuple[int, int]:
    """Returns how many layers with weights are quantized, and how many there are."""
    from mxnet._graph.quantizing import is_quantized, parts_of
    from mxnet.contrib.quantization import quantize_model_mkldnn
    from mxnet.model import save_checkpoint

    whole = symbol.load(model.files.graph)
    if unknown := set(options.exclude) - {part.name for node in whole.handle.nodes for part in parts_of(node)}:
        raise MXNetError(f"the model has no layer {listed(sorted(unknown))}; `regluon inspect` lists them")
    states = {name: model.weights[name] for name in whole.list_auxiliary_states()}
    quantized, arguments, _ = quantize_model_mkldnn(
        whole,
        {name: array for name, array in model.weights.items() if name not in states},
        states,
        data_names=model.inputs,
        label_names=(),
        excluded_sym_names=options.exclude,
        calib_mode=options.method,
        calib_data=[[nd.array(batch[name], dtype=model.dtypes[name]) for name in model.inputs] for batch in batches],
        quantized_dtype="auto",
        quantize_granularity="channel-wise" if options.per_channel else "tensor-wise",
    )
    layers = [node for node in quantized.handle.nodes if node.op and "weight" in node.op.input_names()]
    if not any(map(is_quantized, layers)):
        raise MXNetError("the model has no Convolution or FullyConnected layer to quantize")
    save_checkpoint(options.output, 0, quantized, arguments, states)
    return sum(map(is_quantized, layers)), len(layers)


def _outputs(model: Model, batches: Sequence[Batch]) -> list[np.ndarray]:
    """Each output for all batches, as a vector."""
    results = [[output.asnumpy().ravel() for output in model.network(batch)()] for batch in batches]
    return [np.concatenate(parts, dtype=float) for parts in zip(*results)]


def _relative_error(got: np.ndarray, wanted: np.ndarray) -> float | None:
    """None for outputs that cannot be compared, such as lists of different lengths."""
    if got.shape != wanted.shape or not np.isfinite(difference := np.linalg.norm(got - wanted)):
        return None
    return float(difference / max(float(np.linalg.norm(wanted)), 1e-30))


def _median_times(*networks: Network) -> list[float]:
    """They take turns, so that a change in the machine's load falls on all alike."""
    rounds = [list(map(timed, networks))]
    deadline = time.perf_counter() + _SECONDS
    while len(rounds) <= _LEAST_RUNS or time.perf_counter() < deadline:
        rounds.append(list(map(timed, networks)))
    return list(map(statistics.median, zip(*rounds[1:])))


def execute(options: argparse.Namespace) -> Report:
    model = Model(locate(options.model, options.epoch))
    model.require_weights()
    graph_file = Path(f"{options.output}-symbol.json")
    if graph_file.resolve() == model.files.graph.resolve():
        raise MXNetError(f"{options.output} would replace the float32 model; choose another name")
    options.inputs = _with_folders_listed(options.inputs)
    samples = read_inputs(model, options)
    batches = _batches(model, samples, options.batch)
    model.all_shapes({name: array.shape for name, array in batches[0].items()})
    quantized, layers = _save_quantized(model, batches, options)
    result = Model(locate(str(graph_file), 0))
    with progress("comparing with float32"):
        errors = list(map(_relative_error, _outputs(result, batches), _outputs(model, batches)))
        before, after = _median_times(model.network(batches[0]), result.network(batches[0]))
    count, size = (len(next(iter(arrays.values()))) for arrays in (samples, batches[0]))
    facts = {"graph": str(graph_file), "weights": str(result.files.weights), "samples": count}
    facts |= {"layers": layers, "quantized_layers": quantized, "relative_errors": dict(zip(model.outputs, errors))}
    facts |= {"float32_seconds": before, "int8_seconds": after, "speed_up": before / after}
    shown = ("cannot be compared" if error is None else f"{error:.2%}" for error in errors)
    rows = [
        ("in int8", f"{quantized} of {layers} layers with weights, calibrated on {count} samples"),
        *(("error", f"{error} in {name}, on those samples") for name, error in zip(model.outputs, shown)),
        ("speed-up", f"{before / after:.2f}x: {duration(after)} against {duration(before)}, for a batch of {size}"),
    ]
    return Report(facts, [f"wrote {graph_file} and {result.files.weights}", *table(rows, 2)])
