"""The one door from arrays to the engine: every operator and cached graph runs, and is recorded, through `call`."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from mxnet._ops.schema import Operator
from mxnet._tape.keys import stream
from mxnet._tape.nodes import Array, Gradients, Node, Source, Targets, in_place_error, modes, prepare_write
from mxnet.base import MXNetError
from mxnet.context import Context, resolve
from regluon.ir import GraphError
from regluon.runtime import CachedGraph, Frame

Arrays = Sequence[Array]

observers: list[Callable[[Source, int], None]] = []
"""Told of each call as it ends: what it was, and when it started on the clock of `time.perf_counter_ns`."""


def call(
    graph: CachedGraph,
    data: Arrays,
    parameters: Arrays = (),
    out: Arrays | None = None,
    ctx: Context | None = None,
    source: Source = None,
) -> list[Any]:
    """Run a graph under this thread's modes. Results take the class and, by default, the context of the first input."""
    if data or parameters:
        first = (data or parameters)[0]
        kind, ctx = first._result_type, ctx or first._ctx
    else:
        kind, ctx = Array._result_type, ctx or resolve(None)
    start = time.perf_counter_ns() if observers else 0
    try:
        if modes.recording:
            return _record(_Call((*data, *parameters), source), graph, data, parameters, out, kind, ctx)
        arrays = graph.run(data, parameters, modes.training, stream(ctx), out)
    except (GraphError, MemoryError) as error:
        raise MXNetError(f"{source.name}: {error}" if isinstance(source, Operator) else str(error)) from error
    finally:
        if start:
            for observe in observers:
                observe(source, start)
    if out is not None:
        return list(out)
    return [kind.wrap(arrays[0], ctx)] if len(arrays) == 1 else [kind.wrap(array, ctx) for array in arrays]


def _record(
    node: _Call, graph: CachedGraph, data: Arrays, weights: Arrays, out: Arrays | None, kind: type[Array], ctx: Context
) -> list[Array]:
    for target in out or ():
        prepare_write(target, node)
        if node.differentiable and any(target is array for array in node.inputs):
            raise in_place_error("write x = x + y instead")
    if node.differentiable:
        tensors, node.frame = graph.record(data, weights, modes.training, node.wanted, stream(ctx), out)
        outputs = [kind.sharing(x, ctx) for x in tensors] if out is None else list(out)
    else:  # Such a node serves only get_symbol.
        arrays = graph.run(data, weights, modes.training, stream(ctx), out)
        if out is not None:
            return list(out)
        outputs = [kind.wrap(array, ctx) for array in arrays]
    node.attach(outputs)
    return outputs


class _Call(Node):
    """A call of a cached graph, be it one operator or a whole network. Its frame holds the saved values."""

    __slots__ = ("frame",)

    frame: Frame

    def _frame_for_mode(self) -> Frame:
        return self.frame if modes.training else self.frame.as_at_inference()

    def backward(self, heads: Gradients, into: Targets, add: Sequence[bool]) -> Gradients:
        return self._frame_for_mode().backward(heads, into, add)

    def differentiate(self, heads: Sequence[Array | None]) -> Sequence[Array | None]:
        graph = self._frame_for_mode().gradient_graph(tuple(head is not None for head in heads))
        # The inputs as they stood then: they may have been written since, or moved on the tape by attach_grad.
        inputs = [x._result_type.sharing(saved, x._ctx) for x, saved in zip(self.inputs, self.frame.inputs)]
        for array, edge in zip(inputs, self.edges):
            array._entry = edge
        gradients = iter(call(graph, (*inputs, *(head for head in heads if head is not None))))
        return [next(gradients) if wanted else None for wanted in self.wanted]

    def release(self) -> None:
        super().release()
        if self.differentiable:
            del self.frame
