"""Show a model's inputs, outputs, layers, parameters and FLOPs, and anything unsupported."""

from __future__ import annotations

import argparse
import contextlib
import json
from collections import Counter
from typing import Any

import numpy as np

from mxnet._cli.console import Report, add_shape_arguments, note, table
from mxnet._cli.model import Files, Model, Shapes, locate
from mxnet._cli.shapes import chosen_shapes
from mxnet._explain import describe_layers
from mxnet._explain.text import scaled, shape_text
from mxnet._formats.files import read_text
from mxnet._graph.layers import Layers
from mxnet._ops import OPERATORS
from mxnet.base import MXNetError
from mxnet.onnx.conversion import obstacles
from regluon.ir import placeholder

add_arguments = add_shape_arguments


def execute(options: argparse.Namespace) -> Report:
    files = locate(options.model, options.epoch)
    try:
        model = Model(files)
    except MXNetError as error:
        if unsupported := _unknown_operators(files):
            return Report({"unsupported": unsupported}, [f"unsupported: {x}" for x in unsupported], str(error))
        raise
    try:
        shapes = model.all_shapes(chosen_shapes(model, options))
    except MXNetError as error:
        if options.shape:
            raise
        note(str(error))
        shapes = {}
    facts = _facts(model, shapes)
    return Report(facts, _lines(facts))


def _unknown_operators(files: Files) -> list[str]:
    """Each node whose operator is not in the table, if the file can be read that far."""
    with contextlib.suppress(MXNetError, ValueError, TypeError, KeyError, RecursionError):
        nodes = json.loads(read_text(files.graph))["nodes"]
        return [
            f"{node['name']} ({node['op']})" for node in nodes if node["op"] != "null" and node["op"] not in OPERATORS
        ]
    return []


def _facts(model: Model, shapes: Shapes) -> dict[str, Any]:
    """Whatever needs shapes is None if there are none, or if they depend on the data."""
    graph = model.graph
    facts: dict[str, Any] = {
        "graph": str(model.files.graph),
        "weights": model.files.weights and str(model.files.weights),
        "inputs": [_tensor(name, shapes.get(name), model.dtypes[name]) for name in model.inputs],
        "outputs": [_tensor(name, None, None) for name in model.outputs],
        "layers": [{"name": node.name, "operator": node.op.name} for node in graph.nodes if node.op],
        "parameters": sum(array.size for array in model.weights.values()) if model.weights else None,
        "flops": None,
        "unsupported": [],
        "not_exportable": obstacles(graph, None),
    }
    if shapes and not facts["not_exportable"]:
        layers = Layers(graph, [placeholder(shapes[node.name], model.dtypes[node.name]) for node in graph.variables])
        described = describe_layers(layers, model.weight_names)
        for entry, layer in zip(facts["layers"], described):
            entry.update(shapes=layer.shapes, parameters=layer.parameters, flops=layer.flops)
        facts.update(
            outputs=[_tensor(name, *value.type) for name, value in zip(model.outputs, layers.outputs)],
            parameters=sum(layer.parameters for layer in described),
            flops=sum(layer.flops for layer in described),
            not_exportable=obstacles(graph, layers),
        )
    return facts


def _tensor(name: str, shape: tuple[int, ...] | None, dtype: np.dtype | None) -> dict[str, object]:
    return {"name": name, "shape": shape, "dtype": None if dtype is None else dtype.name}


def _lines(facts: dict[str, Any]) -> list[str]:
    rows: list[tuple[str, ...]] = [("layer", "operator", "output", "parameters", "FLOPs")]
    for layer in facts["layers"]:
        counts = (f"{layer[key]:,}" if layer.get(key) else "" for key in ("parameters", "flops"))
        rows.append((layer["name"], layer["operator"], ", ".join(map(shape_text, layer.get("shapes", ()))), *counts))
    summary = [("graph", facts["graph"]), ("weights", facts["weights"] or "none")]
    for side in ("input", "output"):
        for x in facts[f"{side}s"]:
            summary.append(
                (side, x["name"] if x["shape"] is None else f"{x['name']}: {x['dtype']} {shape_text(x['shape'])}")
            )
    kinds = Counter(layer["operator"] for layer in facts["layers"]).most_common()
    summary += [
        ("layers", f"{len(facts['layers'])}: " + ", ".join(f"{count} {name}" for name, count in kinds)),
        ("parameters", "unknown" if facts["parameters"] is None else f"{facts['parameters']:,}"),
        ("FLOPs", "unknown" if facts["flops"] is None else f"{scaled(facts['flops'])} in products and convolutions"),
        ("unsupported", "nothing"),
        *(("not in ONNX", obstacle) for obstacle in facts["not_exportable"]),
    ]
    return [*table(rows, 3), "", *table(summary, 2)]
