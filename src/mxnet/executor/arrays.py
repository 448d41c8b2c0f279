"""Sizing and sharing an executor's arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mxnet._graph.node import Node, SourceGraph
from mxnet._graph.shapes import is_whole
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.arguments import by_name, shapes_given
from regluon.runtime import allocate


def whole_shapes(graph: SourceGraph, given: Mapping[str, Any]) -> dict[Node, tuple[int, ...]]:
    """The shape of every variable. Names that the graph lacks are ignored, such as a label's where it has no loss."""
    names = {variable.name for variable in graph.variables}
    shapes = dict(zip(graph.variables, shapes_given(graph, by_name(graph, given))[0]))
    if unknown := [variable.name for variable, shape in shapes.items() if not is_whole(shape)]:
        unused = f" (it has no input named {', '.join(sorted(given.keys() - names))})" if given.keys() - names else ""
        raise MXNetError(f"the symbol needs more shapes{unused}; these are undetermined: {', '.join(unknown):.500}")
    return shapes


def zeros(shape: tuple[int, ...], dtype: np.dtype, ctx: Context) -> NDArray:
    try:
        array = allocate(shape, dtype)
    except (MemoryError, ValueError) as error:
        raise MXNetError(f"cannot allocate an array of shape {shape}: {error}") from None
    array.fill(0)
    return NDArray.wrap(array, ctx)


def reuse(array: NDArray | None, shape: tuple[int, ...], dtype: np.dtype) -> NDArray | None:
    """The start of an array in another shape, if the array is large enough."""
    size = math.prod(shape)
    if array is None or array.array.dtype != dtype or array.array.size < size:
        return None
    if array.shape == shape:
        return array
    return NDArray.wrap(array.array.reshape(-1)[:size].reshape(shape), array.context, array.storage)
