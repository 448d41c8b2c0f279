"""An ONNX file as plain data, in the operators that have a lowering."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mxnet._formats.files import PathLike, path_name
from mxnet._ops.onnx.registry import LOWERINGS, element_type
from mxnet._ops.onnx.table import Graph, Node
from mxnet.base import MXNetError, require
from regluon.ir import GraphError

if TYPE_CHECKING:
    from onnx import AttributeProto, GraphProto, ModelProto, NodeProto

OLDEST_OPSET = 13
"""Older models are converted to it."""
_MOST_LEVELS = 8
"""Of functions that are defined by other functions."""


class Model(NamedTuple):
    graph: Graph
    initializers: dict[str, np.ndarray]
    constants: dict[str, np.ndarray]
    """The results of the outermost Constant nodes, which are not in `graph`."""
    dtypes: dict[str, np.dtype]


def load(path: PathLike, weights: bool = True) -> ModelProto:
    onnx, protobuf = require("onnx", extra="onnx"), require("google.protobuf.message", extra="onnx")
    try:
        model = onnx.load(path_name(path), format="protobuf", load_external_data=weights)
    except protobuf.DecodeError:
        model = None
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise MXNetError(f"cannot read {path_name(path)}: {error}") from None
    if model is None or not model.graph.output:
        raise MXNetError(f"{path_name(path)} is not an ONNX model")
    return model


def read(path: PathLike) -> Model:
    onnx, model = require("onnx", extra="onnx"), load(path)
    tools_refusals = onnx.shape_inference.InferenceError, onnx.version_converter.ConvertError
    try:
        initializers = _set_aside_weights(model)
        graph = _expanded(model).graph
        if lacking := sorted({_name(node) for node in _all_nodes(graph)} - LOWERINGS.keys()):
            raise GraphError(f"these ONNX operators are not supported: {', '.join(lacking)}")
        initializers |= {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        constants = {node.output[0]: _constant(node) for node in graph.node if node.op_type == "Constant"}
        dtypes = {name: element_type(onnx.helper.np_dtype_to_tensor_dtype(x.dtype)) for name, x in initializers.items()}
        for info in (*graph.input, *graph.value_info, *graph.output):
            if not info.type.HasField("tensor_type"):
                raise GraphError(f"{info.name!r} is not a tensor")
            dtypes[info.name] = element_type(info.type.tensor_type.elem_type)
        plain = Graph(
            inputs=[info.name for info in graph.input if info.name not in initializers],
            outputs=[info.name for info in graph.output],
            nodes=[_node(node) for node in graph.node if node.op_type != "Constant"],
        )
    except (GraphError, RuntimeError, ValueError, *tools_refusals) as error:
        raise MXNetError(f"cannot import {path_name(path)}: {error}") from None
    return Model(plain, initializers, constants, dtypes)


def _set_aside_weights(model: ModelProto) -> dict[str, np.ndarray]:
    """Turn large initializers into inputs. Each of ONNX's tools copies the model, and none takes more than 2 GB."""
    onnx, graph, weights = require("onnx", extra="onnx"), model.graph, {}
    declared = {info.name for info in graph.input}
    for at, tensor in reversed(list(enumerate(graph.initializer))):
        if np.prod(tensor.dims) > 1024:
            weights[tensor.name] = onnx.numpy_helper.to_array(tensor)
            if tensor.name not in declared:
                graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[at]
    return weights


def _expanded(model: ModelProto) -> ModelProto:
    """With the type of every value, and with its definition in place of each operator that has no lowering."""
    onnx, inliner = require("onnx", extra="onnx"), require("onnx.inliner", extra="onnx")
    if any(entry.domain in ("", "ai.onnx") and entry.version < OLDEST_OPSET for entry in model.opset_import):
        model = onnx.version_converter.convert_version(model, OLDEST_OPSET)
    lacking: set[tuple[str, str]] = set()
    for _ in range(_MOST_LEVELS):
        model = onnx.shape_inference.infer_shapes(model)
        before, lacking = lacking, {(x.domain, x.op_type) for x in _all_nodes(model.graph) if _name(x) not in LOWERINGS}
        if not lacking or lacking == before:
            break
        model = inliner.inline_selected_functions(model, sorted(lacking), inline_schema_functions=True)
    return model


def _name(node: NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)


def _constant(node: NodeProto) -> np.ndarray:
    onnx, (attribute,) = require("onnx", extra="onnx"), node.attribute
    if attribute.name == "value":
        element_type(attribute.t.data_type)
        return onnx.numpy_helper.to_array(attribute.t)
    if not attribute.name.startswith(("value_int", "value_float")):
        raise GraphError(f"a Constant's {attribute.name} is not supported")
    return np.array(onnx.helper.get_attribute_value(attribute), np.int64 if "int" in attribute.name else np.float32)


def constant_node(name: str, array: np.ndarray) -> Node:
    return Node(op="Constant", inputs=[], outputs=[name], attributes={"value": _tensor(array)})


def _tensor(array: np.ndarray) -> dict[str, object]:
    return {"dtype": array.dtype.name, "shape": array.shape, "values": array.ravel().tolist()}


def _node(node: NodeProto) -> Node:
    if node.op_type == "Constant":
        return constant_node(node.output[0], _constant(node))
    attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
    return Node(op=node.op_type, inputs=list(node.input), outputs=list(node.output), attributes=attributes)


def _attribute(attribute: AttributeProto) -> object:
    onnx = require("onnx", extra="onnx")
    match attribute.type:
        case attribute.TENSOR:
            element_type(attribute.t.data_type)
            return _tensor(onnx.numpy_helper.to_array(attribute.t))
        case attribute.STRING:
            return attribute.s.decode()
        case attribute.STRINGS:
            return [text.decode() for text in attribute.strings]
        case attribute.GRAPH:
            graph = attribute.g
            constants = [constant_node(tensor.name, onnx.numpy_helper.to_array(tensor)) for tensor in graph.initializer]
            inputs, outputs = ([info.name for info in side] for side in (graph.input, graph.output))
            return Graph(inputs=inputs, outputs=outputs, nodes=[*constants, *map(_node, graph.node)])
    return onnx.helper.get_attribute_value(attribute)
