"""ONNX models as symbols and blocks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet._formats.files import PathLike, path_name
from mxnet._ops.onnx.table import Graph, Node
from mxnet._support.types import Attributes, Shape
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.onnx.reading import Model, constant_node, load, read
from mxnet.symbol import Symbol

if TYPE_CHECKING:
    from mxnet.gluon import SymbolBlock

MOST_EMBEDDED = 256
"""Constants of more elements are stored with the weights."""
_SETTINGS = {"Resize": 1, "Range": 0, "OneHot": 1, "Pad": 1, "Dropout": 1, "Clip": 1}
"""From this position on, an operator's inputs are settings, even where they are stored as weights."""


def import_model(model_file: PathLike) -> tuple[Symbol, dict[str, NDArray], dict[str, NDArray]]:
    """The symbol of an ONNX file, its weights, and its auxiliary states. Variables keep their names."""
    model = read(model_file)
    try:
        graph = _Importer(model).result
    except KeyError as error:
        raise MXNetError(f"cannot import {path_name(model_file)}: {error} is not defined, or has no type") from None
    stored = model.initializers | model.constants
    arguments, states = (
        {name: nd.array(stored[name], dtype=stored[name].dtype) for name in names if name in stored}
        for names in (graph.list_arguments(), graph.list_auxiliary_states())
    )
    return graph, arguments, states


def import_to_gluon(model_file: PathLike, ctx: Context | list[Context] | None = None) -> SymbolBlock:
    """A block that takes the model's inputs in the file's order."""
    from mxnet.gluon import SymbolBlock

    graph, arguments, states = import_model(model_file)
    stored = arguments | states
    inputs = [symbol.var(name) for name, _ in get_model_metadata(model_file)["input_tensor_data"]]
    block = SymbolBlock(graph, inputs)
    block.collect_params().load_dict(stored, ctx, cast_dtype=True, dtype_source="saved")
    return block


def get_model_metadata(model_file: PathLike) -> dict[str, list[tuple[str, tuple[int, ...]]]]:
    """The names and shapes of an ONNX file's inputs and outputs. A dynamic axis has size 0."""
    graph = load(model_file, weights=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return {
        key: [
            (x.name, tuple(dim.dim_value for dim in x.type.tensor_type.shape.dim))
            for x in side
            if x.name not in weights
        ]
        for key, side in (("input_tensor_data", graph.input), ("output_tensor_data", graph.output))
    }


def _reads(node: Node) -> Iterator[str]:
    """Its inputs, and the outer values that its subgraphs use."""
    yield from filter(None, node["inputs"])
    for attribute in node["attributes"].values():
        if isinstance(attribute, dict) and "nodes" in attribute:
            own = {*attribute["inputs"], *(name for inner in attribute["nodes"] for name in inner["outputs"])}
            used = [*(name for inner in attribute["nodes"] for name in _reads(inner)), *attribute["outputs"]]
            yield from (name for name in used if name not in own)


class _Importer:
    """Each node on tensors becomes an operator. A node on constants and shapes is copied into each one that uses it."""

    def __init__(self, model: Model) -> None:
        self._model, nodes = model, model.graph["nodes"]
        self._symbols = {name: symbol.var(name, dtype=model.dtypes[name]) for name in model.graph["inputs"]}
        self._embedded: dict[str, tuple[int, Node]] = {}
        """For each value of a node that is copied: that node, and its place in the order."""
        self._untrained: set[str] = set()
        settings = {
            name for node in nodes if node["op"] in _SETTINGS for name in node["inputs"][_SETTINGS[node["op"]] :]
        }
        for name, array in (model.initializers | model.constants).items():
            is_weight = name in model.initializers and array.dtype.kind == "f" and array.ndim and name not in settings
            if not is_weight and array.size <= MOST_EMBEDDED:
                self._embedded[name] = -1, constant_node(name, array)
                continue
            self._symbols[name] = symbol.var(name, shape=array.shape, dtype=array.dtype)
            if not is_weight:
                self._untrained.add(name)
        for place, node in enumerate(nodes):
            if node["op"] in ("Shape", "Size") or all(name in self._embedded for name in _reads(node)):
                self._embedded.update(dict.fromkeys(node["outputs"], (place, node)))
            elif (layer := self._layer(node)) is not None:
                self._symbols[node["outputs"][0]] = layer
            else:
                self._add(node)
        for name in model.graph["outputs"]:
            if name in self._embedded:
                self._add(self._embedded[name][1])
        self.result = symbol.Group([self._symbols[name] for name in model.graph["outputs"]])

    def _add(self, node: Node) -> None:
        copied: dict[str, tuple[int, Node]] = {}
        inputs: dict[str, None] = {}
        pending = list(_reads(node))
        for name in pending:
            if name not in self._embedded:
                inputs[name] = None
            elif (first := (entry := self._embedded[name])[1]["outputs"][0]) not in copied:
                copied[first] = entry
                pending += _reads(entry[1])
        outputs = list(filter(None, node["outputs"]))
        nodes = [each for _, each in sorted(copied.values(), key=lambda entry: entry[0])]
        result = symbol._internal._onnx(
            *[self._symbols[name] for name in inputs],
            num_args=len(inputs),
            graph=json.dumps(Graph(inputs=list(inputs), outputs=outputs, nodes=[*nodes, node]), separators=(",", ":")),
            dtypes=[self._model.dtypes[name] for name in outputs],
            constants=[at for at, name in enumerate(inputs) if name in self._untrained],
            name=outputs[0],
        )
        self._symbols.update(zip(outputs, result if len(outputs) > 1 else [result]))

    def _layer(self, node: Node) -> Symbol | None:
        """MXNet's own operator for a usual layer, which tools recognise, and which has a training mode."""
        weights = [self._model.initializers.get(name) for name in node["inputs"][1:] if name not in self._untrained]
        shapes = [weight.shape for weight in weights if weight is not None and weight.size]
        has_weights = 0 < len(shapes) == len(node["inputs"]) - 1 and set(node["inputs"]) <= self._symbols.keys()
        if not has_weights or any(node["outputs"][1:]) or not (layer := _own_layer(node, shapes)):
            return None
        operator, attributes = layer
        inputs = [self._symbols[name] for name in node["inputs"]]
        return getattr(symbol, operator)(*inputs, **attributes, name=node["outputs"][0])


def _own_layer(node: Node, shapes: list[Shape]) -> tuple[str, Attributes] | None:
    op, given, (weight, *bias) = node["op"], node["attributes"].get, shapes
    if op == "BatchNormalization":
        return "BatchNorm", {"eps": given("epsilon", 1e-5), "momentum": given("momentum", 0.9), "fix_gamma": False}
    if bias not in ([], [weight[:1]]):
        return None
    if op == "Gemm" and (given("alpha", 1), given("beta", 1), given("transA", 0), given("transB")) == (1, 1, 0, 1):
        return "FullyConnected", {"num_hidden": weight[0], "no_bias": not bias, "flatten": False}
    if op == "Conv" and given("auto_pad", "NOTSET") == "NOTSET" and len(weight) <= 5:
        before, after = np.array(given("pads", ()), int).reshape(2, -1).tolist()
        window = {"kernel": weight[2:], "stride": given("strides", ()), "dilate": given("dilations", ()), "pad": before}
        channels = {"num_filter": weight[0], "num_group": given("group", 1), "no_bias": not bias}
        return ("Convolution", window | channels) if before == after else None
    return None
