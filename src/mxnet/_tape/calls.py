"""The one door from arrays to the engine: every operator and cached graph runs, and is recorded, through `call`."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mxnet._ops.schema import Operator
from mxnet._support.memory import out_of_memory
from mxnet._tape import views
from mxnet._tape.keys import stream
from mxnet._tape.nodes import Array, Gradients, Node, Source, Targets, in_place_error, modes, prepare_write
from mxnet.base import MXNetError
from mxnet.context import Context, backend_for, opened_gpus, resolve
from regluon.backend.evaluator import Interpreted
from regluon.backend.tracing import listeners
from regluon.ir import GraphError
from regluon.runtime import CachedGraph, Frame, Storage
from regluon.runtime.deferred import in_turn, must_defer, unfinished

Arrays = Sequence[Array]
_new = object.__new__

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
        kind, ctx = Array._result_type, resolve(ctx)
    if out is None and not (modes.recording or opened_gpus or observers or unfinished):
        try:
            arrays = graph.repeat(data, parameters, modes.training)
        except (GraphError, MemoryError) as error:
            raise _blamed(source, error) from error
        if arrays is not None:
            return [kind.wrap(arrays[0], ctx)] if len(arrays) == 1 else _wrapped(kind, arrays, ctx)
    if opened_gpus:
        graph, home = graph.on(backend_for(ctx)), first._ctx if data or parameters else ctx
        _require_one_device((*data, *parameters), home, source)
        _require_one_device(out or (), ctx, source)
        if home is not ctx and backend_for(home) is not graph.backend:
            data, parameters = [moved(x, ctx) for x in data], [moved(x, ctx) for x in parameters]
    start = time.perf_counter_ns() if observers else 0
    try:
        if unfinished or graph.meets:
            storages, targets = [x.storage for x in (*data, *parameters)], [x.storage for x in out or ()]
            if must_defer(storages, targets, graph.meets and modes.training):
                return _defer(graph, data, parameters, out, kind, ctx, source)
        if modes.recording:
            return _record(_Call((*data, *parameters), source), graph, data, parameters, out, kind, ctx)
        arrays = graph.run(data, parameters, modes.training, stream(ctx), out)
    except (GraphError, MemoryError) as error:
        raise _blamed(source, error) from error
    finally:
        if start:
            for observe in observers:
                observe(source, start)
    if out is not None:
        return list(out)
    return [kind.wrap(arrays[0], ctx)] if len(arrays) == 1 else _wrapped(kind, arrays, ctx)


def binary_method(
    find: Callable[[str], tuple[CachedGraph, Operator]], name: str, otherwise: Callable[[Any, Any], Any]
) -> Callable[[Any, Any], Any]:
    """A method that calls NumPy at once where `call` has found that to be all that the named operator does.

    On small arrays, each further Python call would add a twentieth to the time.
    """

    def method(self: Array, other: Array) -> Any:
        kind = type(self)
        if kind is type(other) is Array._result_type and not (
            modes.recording or modes.tracer or opened_gpus or observers or listeners or unfinished
        ):
            lhs, rhs = self.array, other.array
            routine = find(name)[0].shortcuts.get((modes.training, lhs.shape, lhs.dtype, rhs.shape, rhs.dtype))
            if type(routine) is Interpreted and routine.ufunc:
                result = _new(kind)
                result.array, result.storage = routine.quiet().run(routine.ufunc, lhs, rhs), Storage()
                result._ctx, result._entry = self._ctx, None
                return result
        return otherwise(self, other)

    return method


def _wrapped(kind: type[Array], arrays: Sequence[np.ndarray], ctx: Context) -> list[Array]:
    return [kind.wrap(array, ctx) for array in arrays]


def _blamed(source: Source, error: Exception) -> MXNetError:
    return MXNetError(f"{source.name}: {error}" if isinstance(source, Operator) else str(error))


def _require_one_device(arrays: Arrays, ctx: Context, source: Source) -> None:
    """A bare Array is exempt, since it is a setting of the operator's own."""
    for array in arrays:
        if array._ctx is not ctx and type(array) is not Array and array.backend is not backend_for(ctx):
            name = f"{source.name}: " if isinstance(source, Operator) else ""
            raise MXNetError(f"{name}the arrays must be on one device, not {ctx} and {array._ctx}; use as_in_context")


def moved(array: Array, ctx: Context) -> Any:
    """A copy on a context. Its gradient is moved back."""
    kind, backend = Array if type(array) is Array else array._result_type, backend_for(ctx)
    try:
        if array.storage.writer:
            result = kind.wrap(backend.allocate(array.shape, array.element_type), ctx)
            in_turn(lambda: result.overwrite(array.values()), [array.storage], [result.storage])
        else:
            result = kind.wrap(backend.copy(array.array), ctx)
    except MemoryError as error:
        raise out_of_memory("copy", error) from error
    if modes.recording:
        _Move((array,), list).attach((result,))
    return result


class _Move(Node):
    __slots__ = ()

    def differentiate(self, heads: Sequence[Any]) -> Sequence[Array]:
        return [moved(heads[0], self.inputs[0]._ctx)]


def _check_targets(node: Node, out: Arrays) -> None:
    for target in out:
        bases = views.bases_of(target)
        prepare_write(target, node)
        if node.differentiable and any(target is array for array in node.inputs):
            raise in_place_error("write x = x + y instead")
        views.note_write(target, bases, node)


def _defer(
    graph: CachedGraph,
    data: Arrays,
    parameters: Arrays,
    out: Arrays | None,
    kind: type[Array],
    ctx: Context,
    source: Source,
) -> list[Array]:
    """Make a call into a job. Its results, its place on the tape and its random keys are settled now."""
    inputs, training = (*data, *parameters), modes.training
    node = (_Meeting if graph.meets and training else _Call)(inputs, source) if modes.recording else None
    if node:
        _check_targets(node, out or ())
    wanted = node.wanted if node and node.differentiable else None
    plan = graph.call_for(data, parameters, training, wanted)
    outputs = list(out or [kind.wrap(graph.backend.allocate(*result), ctx) for result in plan.output_types])
    keys = copy.copy(stream(ctx))
    stream(ctx).reserve(plan.draws)

    def run() -> None:
        try:
            if node and wanted:
                node.frame = graph.record(data, parameters, training, wanted, keys, outputs)[1]
            else:
                graph.run(data, parameters, training, keys, outputs)
        except (GraphError, MemoryError) as error:
            raise MXNetError(str(error)) from error

    written = [x.storage for x in (*outputs, *(inputs[at] for at in plan.updates))]
    in_turn(run, [x.storage for x in inputs], written, meets=True)
    if node and (wanted or out is None):
        node.attach(outputs)
    return outputs


def _record(
    node: _Call, graph: CachedGraph, data: Arrays, weights: Arrays, out: Arrays | None, kind: type[Array], ctx: Context
) -> list[Array]:
    if out:
        _check_targets(node, out)
    if node.differentiable:
        tensors, node.frame = graph.record(data, weights, modes.training, node.wanted, stream(ctx), out)
        outputs = [kind.sharing(x, ctx) for x in tensors] if out is None else list(out)
    else:  # Such a node serves only get_symbol.
        arrays = graph.run(data, weights, modes.training, stream(ctx), out)
        if out is not None:
            return list(out)
        outputs = _wrapped(kind, arrays, ctx)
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
        ctx = self.inputs[0]._ctx
        # The inputs as they stood then: they may have been written since, or moved on the tape by attach_grad.
        inputs = [x._result_type.sharing(saved, ctx) for x, saved in zip(self.inputs, self.frame.inputs)]
        for array, edge in zip(inputs, self.edges):
            array._entry = edge
        gradients = iter(call(graph, (*inputs, *(head for head in heads if head is not None))))
        return [next(gradients) if wanted else None for wanted in self.wanted]

    def release(self) -> None:
        super().release()
        if self.differentiable:
            del self.frame


class _Meeting(_Call):
    __slots__ = ()
    meets = True
