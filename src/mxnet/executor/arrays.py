"""Sizing and sharing an executor's arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from mxnet._graph.callable import inline_subgraphs
from mxnet._graph.node import Node, SourceGraph
from mxnet._graph.shapes import is_whole
from mxnet._graph.storage_types import StorageTypes, declared_stypes
from mxnet._support.types import Shape, ShapeLike
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray import empty
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.arguments import by_name, shapes_given


def whole_shapes(graph: SourceGraph, given: Mapping[str, ShapeLike]) -> dict[Node, Shape]:
    """The shape of every variable. Names that the graph lacks are ignored, such as a label's where it has no loss."""
    names = {variable.name for variable in graph.variables}
    shapes = dict(zip(graph.variables, shapes_given(graph, by_name(graph, given))[0]))
    if unknown := [variable.name for variable, shape in shapes.items() if not is_whole(shape)]:
        unused = f" (it has no input named {', '.join(sorted(given.keys() - names))})" if given.keys() - names else ""
        raise MXNetError(f"the symbol needs more shapes{unused}; these are undetermined: {', '.join(unknown):.500}")
    return shapes


def storage_types(graph: SourceGraph, given: Mapping[str, str]) -> tuple[dict[Node, str], dict[Node, str]]:
    """The storage type of each variable, and that of its gradient."""
    declared = declared_stypes(graph, given)
    return declared, StorageTypes(inline_subgraphs(graph), declared).of_gradients()


def zeros(shape: Shape, dtype: np.dtype, ctx: Context, stype: str = "default") -> NDArray:
    """The sizes are real ones, whatever np_shape says of 0 and ()."""
    try:
        array = empty(shape, ctx, dtype, stype)
    except ValueError as error:  # A shape that the storage type cannot have.
        raise MXNetError(str(error)) from None
    array._receive(None)
    return array


def reuse(array: NDArray | None, shape: Shape, dtype: np.dtype) -> NDArray | None:
    """The start of an array in another shape, if the array is large enough. A sparse one serves only as it is."""
    if array is not None and not array._is_dense:
        return array if (array.shape, array.dtype) == (shape, dtype) else None
    if array is None or array.element_type != dtype or array.size < math.prod(shape):
        return None
    return array if array.shape == shape else NDArray.sharing(array, array.context, shape)
