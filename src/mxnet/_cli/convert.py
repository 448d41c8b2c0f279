"""Convert a model to ONNX, or its weights to safetensors or npz."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mxnet._cli.console import Report, add_shape_arguments, progress
from mxnet._cli.model import Files, Model, Shapes, load_weights, locate
from mxnet._cli.shapes import channel_axis, chosen_shapes
from mxnet._explain.text import scaled, shape_text
from mxnet._formats import npz
from mxnet._formats.files import atomic_write
from mxnet.base import MXNetError, require
from mxnet.onnx.conversion import FixedSizeError, InputSpec, convert
from mxnet.onnx.exporting import serialize

if TYPE_CHECKING:
    from onnx import ModelProto

Axes = Mapping[str, Mapping[int, str]]
"""For each input, the names of the axes that vary."""

_TOLERANCE, _HALF_TOLERANCE, _INT8_TOLERANCE = 1e-3, 3e-2, 1e-1
"""Of an output's relative error, in the 2-norm."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT", help="a file ending in .onnx, .safetensors or .npz")
    add_shape_arguments(parser)
    parser.add_argument("--static", action="store_true", help="fix the batch and image sizes, which otherwise may vary")
    parser.add_argument("--no-check", action="store_true", help="do not compare the result in ONNX Runtime")


def execute(options: argparse.Namespace) -> Report:
    kind = Path(options.output).suffix.lower()
    if kind not in (".onnx", ".safetensors", ".npz"):
        raise MXNetError(f"{options.output} should end in .onnx, .safetensors or .npz")
    files = locate(options.model, options.epoch)
    return _to_onnx(Model(files), options) if kind == ".onnx" else _weights_to(options.output, kind, files)


def _weights_to(path: str, kind: str, files: Files) -> Report:
    if files.weights is None:
        raise MXNetError(f"there is no .params file for {files.graph}")
    arrays = {name: array.asnumpy() for name, array in load_weights(files.weights).items()}
    if kind == ".npz":
        npz.save(path, arrays)
    else:
        content = require("safetensors.numpy", extra="safetensors").save(arrays)
        with atomic_write(path) as file:
            file.write(content)
    count = sum(array.size for array in arrays.values())
    facts = {"path": path, "arrays": len(arrays), "parameters": count}
    return Report(facts, [f"wrote {path}: {len(arrays)} arrays, {count:,} parameters"])


def _to_onnx(model: Model, options: argparse.Namespace) -> Report:
    model.require_weights()
    shapes = chosen_shapes(model, options)
    with progress("exporting"):
        exported, axes = _export(model, shapes, [] if options.static else _freedoms(shapes))
        content = serialize(exported)
    error, verdict = None, "not checked"
    if importlib.util.find_spec("onnxruntime") is None:
        verdict += ", since onnxruntime is not installed"
    elif not options.no_check:
        trials = [shapes, _other_sizes(shapes, axes)] if axes else [shapes]
        sorts = any(node.op_type == "TopK" for node in exported.graph.node)
        with progress("checking in ONNX Runtime"):
            error = _largest_error(model, content, trials, sorts)
        verdict = f"agrees in ONNX Runtime{' at two sizes' * bool(axes)}, to a relative error of {error:.1e}"
    with atomic_write(options.output) as file:
        file.write(content)
    inputs = {name: [axes.get(name, {}).get(i, size) for i, size in enumerate(shape)] for name, shape in shapes.items()}
    outputs, nodes = [output.name for output in exported.graph.output], len(exported.graph.node)
    lines = [f"wrote {options.output}: {nodes} nodes, {scaled(len(content), 'B')}"]
    lines += [f"input {name}: ({', '.join(map(str, shape))})" for name, shape in inputs.items()]
    facts = {"path": options.output, "inputs": inputs, "outputs": outputs, "nodes": nodes, "relative_error": error}
    return Report(facts, [*lines, verdict])


def _freedoms(shapes: Shapes) -> list[Axes]:
    """Choices of dynamic axes, the freest first. Images of different sizes vary apart."""
    first = next(iter(shapes.values()), ())[:1]
    batch = {name: {0: "batch"} for name, shape in shapes.items() if shape[:1] == first}
    both = dict(batch)
    sizes: dict[tuple[int, ...], str] = {}
    for name, shape in shapes.items():
        if axis := channel_axis(shape):
            rows = 2 if axis == 1 else 1
            suffix = sizes.setdefault(shape[rows : rows + 2], str(len(sizes) or ""))
            both[name] = batch.get(name, {}) | {rows: f"height{suffix}", rows + 1: f"width{suffix}"}
    return [both, batch] if sizes else [batch]


def _other_sizes(shapes: Shapes, axes: Axes) -> Shapes:
    """Another batch size, and images that keep their divisibility but not their proportions."""

    def changed(size: int, name: str) -> int:
        return size + 2 if name == "batch" else size + 64 if name.startswith("height") else size + 128 if name else size

    return {key: tuple(changed(n, axes.get(key, {}).get(i, "")) for i, n in enumerate(x)) for key, x in shapes.items()}


def _export(model: Model, shapes: Shapes, freedoms: Sequence[Axes]) -> tuple[ModelProto, Axes]:
    """The model with the first choice of dynamic axes that it allows, or with none."""
    weights = {name: array.asnumpy() for name, array in model.weights.items()}

    def export(axes: Axes) -> tuple[ModelProto, Axes]:
        inputs = {name: InputSpec(x, np.dtype(model.dtypes[name]), axes.get(name, {})) for name, x in shapes.items()}
        others = _other_sizes(shapes, axes)
        sizes = {name: others[key][axis] for key, named in axes.items() for axis, name in named.items()}
        return convert(model.graph, weights, inputs, sizes), axes

    for axes in freedoms:
        if model.fits(_other_sizes(shapes, axes)):
            with contextlib.suppress(FixedSizeError):
                return export(axes)
    return export({})


def _largest_error(model: Model, content: bytes, trials: Sequence[Shapes], sorts: bool) -> float:
    """If the model `sorts`, rounding may swap detections that all but tie, so a sample's rows may be in any order."""
    runtime, largest = require("onnxruntime", extra="onnx"), 0.0
    settings = runtime.SessionOptions()
    settings.log_severity_level = 4  # Its errors are raised too.
    samples = list(map(model.samples, trials))
    try:
        session = runtime.InferenceSession(content, settings, providers=["CPUExecutionProvider"])
        answers = [session.run(None, inputs) for inputs in samples]
    except Exception as error:  # Its exceptions have no narrower base in common.
        raise MXNetError(f"ONNX Runtime cannot run the result (--no-check writes it anyway): {error}") from error
    tolerance = _HALF_TOLERANCE if np.float16 in model.dtypes.values() else _TOLERANCE
    if b"QuantizeLinear" in content:  # A value that rounds the other way changes what follows as much as rounding does.
        tolerance = _INT8_TOLERANCE
    for inputs, results in zip(samples, answers):
        for name, ours, theirs in zip(model.outputs, model.network(inputs)(), results):
            pair = [ours.asnumpy().astype(float), theirs.astype(float)]
            difference = _relative_error(*[np.sort(x, 1) if sorts and x.ndim == 3 else x for x in pair])
            if not difference <= tolerance:
                sizes = ", ".join(shape_text(array.shape) for array in inputs.values())
                raise MXNetError(
                    f"{name} is off by {difference:.1e} in ONNX Runtime at size {sizes} (--no-check writes it anyway)"
                )
            largest = max(largest, difference)
    return largest


def _relative_error(ours: np.ndarray, theirs: np.ndarray) -> float:
    finite = np.isfinite(ours)
    if ours.shape != theirs.shape or not np.array_equal(ours[~finite], theirs[~finite], equal_nan=True):
        return np.inf
    return float(np.linalg.norm(ours[finite] - theirs[finite]) / max(float(np.linalg.norm(ours[finite])), 1e-30))
