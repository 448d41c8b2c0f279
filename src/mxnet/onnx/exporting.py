"""MXNet's entry points: reading their arguments, and writing the file."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet._formats.files import PathLike, atomic_write
from mxnet._graph.layers import for_prediction
from mxnet._graph.node import SourceGraph
from mxnet.base import MXNetError, require
from mxnet.onnx.conversion import InputSpec, convert

if TYPE_CHECKING:
    from onnx import ModelProto

Arrays = Mapping[str, nd.NDArray | np.ndarray]
Pattern = Sequence[int | str | None]
"""A shape in which a name or None marks an axis that may vary."""

_LARGEST_FILE = 2**31 - 1
"""Protocol Buffers allow no more bytes."""
_EXAMPLE_SIZES = (2, 256)
"""For a dynamic axis without an example: the first, and any other."""


def export_model(
    sym: symbol.Symbol | PathLike,
    params: PathLike | Arrays | Sequence[Arrays],
    in_shapes: Sequence[Sequence[int]] | None = None,
    in_types: DTypeLike | Sequence[DTypeLike] = np.float32,
    onnx_file_path: PathLike = "model.onnx",
    verbose: bool = False,
    dynamic: bool = False,
    dynamic_input_shapes: Sequence[Pattern] | None = None,
    run_shape_inference: bool = False,
    input_type: DTypeLike | Sequence[DTypeLike] | None = None,
    input_shape: Sequence[Sequence[int]] | None = None,
) -> PathLike:
    """Write a model, as it predicts, to `onnx_file_path`, and return that path.

    `sym` is a Symbol or its file. `params` is a file, a dictionary of arrays, or a pair of dictionaries. The inputs are
    the variables that `params` lacks, in the order of `list_inputs`; labels may be left out. `in_shapes` and `in_types`
    describe them, and `input_shape` and `input_type` are older names for those.

    With `dynamic`, each None in `dynamic_input_shapes` lets that axis vary. A string does too, and names the axis.
    `run_shape_inference` stores the types of inner tensors, and `verbose` logs the graph.
    """
    onnx = require("onnx", extra="onnx")
    if not isinstance(sym, symbol.Symbol | str | os.PathLike):
        raise ValueError(f"sym should be a Symbol or the path of one, not {type(sym).__name__}")
    graph = (sym if isinstance(sym, symbol.Symbol) else symbol.load(sym)).handle
    weights = _weights(params)
    if dynamic and not dynamic_input_shapes:
        raise MXNetError("dynamic=True needs dynamic_input_shapes, with None for each axis that may vary")
    shapes, types = in_shapes if input_shape is None else input_shape, in_types if input_type is None else input_type
    model = convert(graph, weights, _inputs(graph, weights, shapes, types, dynamic_input_shapes if dynamic else None))
    if run_shape_inference:
        model = onnx.shape_inference.infer_shapes(model)
    if verbose:
        for node in model.graph.node:
            logging.info("%s = %s(%s)", ", ".join(node.output), node.op_type, ", ".join(node.input))
    content = serialize(model)
    with atomic_write(onnx_file_path) as file:
        file.write(content)
    return onnx_file_path


def serialize(model: ModelProto) -> bytes:
    size = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
    if size > _LARGEST_FILE:
        raise MXNetError(f"the weights take {size} bytes, and one ONNX file holds at most {_LARGEST_FILE}")
    return model.SerializeToString()


def _weights(params: PathLike | Arrays | Sequence[Arrays]) -> dict[str, np.ndarray]:
    loaded = nd.load(params) or {} if isinstance(params, str | os.PathLike) else params
    arrays: dict[str, nd.NDArray | np.ndarray] = {}
    for part in loaded if isinstance(loaded, list | tuple) else [loaded]:
        if not isinstance(part, Mapping):
            raise ValueError("params should be a file or a dictionary of named arrays, or a pair of such dictionaries")
        arrays |= {name.removeprefix("arg:").removeprefix("aux:"): x for name, x in part.items()}
    return {name: x.asnumpy() if isinstance(x, nd.NDArray) else np.asarray(x) for name, x in arrays.items()}


def _inputs(
    graph: SourceGraph,
    weights: Arrays,
    shapes: Sequence[Sequence[int]] | None,
    types: DTypeLike | Sequence[DTypeLike],
    patterns: Sequence[Pattern] | None,
) -> dict[str, InputSpec]:
    if shapes is None and patterns is not None:
        shapes = [[n if isinstance(n, int) else _EXAMPLE_SIZES[i > 0] for i, n in enumerate(x)] for x in patterns]
    if shapes is None or not all(isinstance(shape, Sequence) for shape in shapes):
        raise MXNetError(f"in_shapes should be a list with a shape for each input, not {shapes}")
    names = list(dict.fromkeys(node.name for node in graph.variables if node.name not in weights))
    if len(names) != len(shapes):
        needed = {node.name for node in for_prediction(graph).variables}
        names = [name for name in names if name in needed]
    dtypes: Sequence[Any] = types if isinstance(types, list | tuple) else [types] * len(shapes)
    patterns = patterns or shapes
    for what, entries in ("in_shapes", shapes), ("in_types", dtypes), ("dynamic_input_shapes", patterns):
        if len(entries) != len(names):
            listed = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
            raise MXNetError(f"{what} has {len(entries)} entries, but params leaves {len(names)} inputs: {listed}")
    return dict(zip(names, map(_input, names, shapes, dtypes, patterns)))


def _input(name: str, shape: Sequence[int], dtype: DTypeLike, pattern: Pattern) -> InputSpec:
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
        raise MXNetError(
            f"the shape of {name!r} should hold sizes, not {shape}; dynamic_input_shapes marks what varies"
        )
    axes = {i: x or f"{name}_{i}" for i, x in enumerate(pattern) if x is None or isinstance(x, str)}
    if len(pattern) != len(shape) or any(pattern[i] != size for i, size in enumerate(shape) if i not in axes):
        raise MXNetError(f"the dynamic shape {pattern} of {name!r} does not fit its shape {shape}")
    return InputSpec(tuple(map(int, shape)), np.dtype(dtype), axes)
