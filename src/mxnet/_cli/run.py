"""Predict from arrays or images."""

from __future__ import annotations

import argparse
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mxnet._cli.console import Report, add_device_argument, positive, progress
from mxnet._cli.inputs import add_image_arguments, read_inputs
from mxnet._cli.model import Model, locate
from mxnet._explain.text import shape_text
from mxnet._formats import npz
from mxnet._formats.files import read_text
from mxnet.base import MXNetError

_MOST_VALUES = 1024
"""JSON holds the values of an output up to this size."""
_MOST_ROWS = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("inputs", nargs="+", metavar="[NAME=]INPUT", help=".npy, .npz or image files; several images form a batch")
    add("-o", "--output", metavar="OUT.npz", help="save the outputs, by name")
    add_image_arguments(parser)
    add_device_argument(parser)
    add("--labels", metavar="FILE", help="the names of the classes, one to a line")
    add("--top", type=positive, default=5, metavar="K", help="how many classes to show for each sample (default: 5)")


def execute(options: argparse.Namespace) -> Report:
    model = Model(locate(options.model, options.epoch))
    model.require_weights()
    labels = read_text(options.labels).rstrip("\n").split("\n") if options.labels else None
    network = model.network(read_inputs(model, options), options.device)
    with progress("compiling and running"):
        outputs = [output.asnumpy() for output in network()]
    names = [name if model.outputs.index(name) == at else f"{name}_{at}" for at, name in enumerate(model.outputs)]
    if labels and not any(_classes(output) == len(labels) for output in outputs):
        shapes = ", ".join(shape_text(output.shape) for output in outputs)
        raise MXNetError(f"{options.labels} names {len(labels)} classes, but the outputs have shapes {shapes}")
    facts = [_summary(name, output, labels, options.top) for name, output in zip(names, outputs)]
    lines = [line for summary in facts for line in _lines(summary)]
    if options.output:
        npz.save(options.output, dict(zip(names, outputs)))
        lines.append(f"wrote {options.output}")
    return Report({"outputs": facts}, lines)


def _classes(output: np.ndarray) -> int:
    """The length of each sample's vector of scores, or 0 if the output is not of that form."""
    return output.shape[1] if output.ndim > 1 and math.prod(output.shape[2:]) == 1 and output.shape[1] > 1 else 0


def _plain(values: ArrayLike) -> object:
    """As JSON has numbers: null for one that is not finite."""
    values = np.asarray(values)
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()


def _summary(name: str, output: np.ndarray, labels: list[str] | None, top: int) -> dict[str, Any]:
    summary: dict[str, Any] = {"name": name, "shape": output.shape, "dtype": output.dtype.name}
    if output.size:
        summary |= {"min": _plain(output.min()), "mean": _plain(output.mean(dtype=float)), "max": _plain(output.max())}
    if output.size <= _MOST_VALUES:
        summary["values"] = _plain(output)
    if count := _classes(output):
        named = labels if labels and len(labels) == count else [None] * count
        scores = output.reshape(-1, count).astype(float)
        best = np.argsort(-scores, axis=1, kind="stable")[:, :top]
        summary["top"] = [
            [{"index": i, "label": named[i], "score": _plain(row[i])} for i in indices]
            for row, indices in zip(scores, best.tolist())
        ]
    return summary


def _figure(number: float | None) -> str:
    return "not finite" if number is None else f"{number:.4g}"


def _lines(summary: dict[str, Any]) -> list[str]:
    figures = "".join(f", {key} {_figure(summary[key])}" for key in ("min", "mean", "max") if key in summary)
    lines, rows = (
        [f"{summary['name']}: {summary['dtype']} {shape_text(summary['shape'])}{figures}"],
        summary.get("top", []),
    )
    for number, row in enumerate(rows[:_MOST_ROWS]):
        best = ", ".join(f"{entry['label'] or entry['index']} ({_figure(entry['score'])})" for entry in row)
        lines.append(f"  sample {number}: {best}")
    return lines + [f"  and {len(rows) - _MOST_ROWS} more samples"] * (len(rows) > _MOST_ROWS)
