"""The page for a Gluon block."""

from __future__ import annotations

from mxnet import autograd
from mxnet._explain.network import Network
from mxnet._explain.page import write_page
from mxnet._formats.files import PathLike
from mxnet.gluon import HybridBlock
from mxnet.ndarray import NDArray


def explain_block(block: HybridBlock, inputs: tuple[NDArray, ...], path: PathLike) -> None:
    if not isinstance(block, HybridBlock) or not block._active:
        raise ValueError(f"{type(block).__name__} has no graph: it should be a HybridBlock, after hybridize()")
    if not inputs or not all(isinstance(array, NDArray) for array in inputs):
        raise TypeError("explain takes the block, then its input arrays, and then path=")
    with autograd.pause():
        trace = block._trace_for(*inputs)
    data = {str(variable.name): array for variable, array in zip(trace.inputs, inputs)}
    weights = {name: parameter.data(inputs[0].context) for name, parameter in trace.parameters.items()}
    write_page(Network(trace.output.handle, data, weights), type(block).__name__, path)
