"""The graphs that a hybridized block keeps, and when they go stale."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

import mxnet
from mxnet import ndarray as nd
from mxnet._deferred_compute.tracer import NeedsValues, Tracer, UnknownType
from mxnet._graph.typing_rules import Type
from mxnet._tape.nodes import ModeScope, modes
from mxnet.context import Context
from mxnet.gluon._changes import clock, first_call_lock
from mxnet.gluon.block.arguments import TENSOR, Layout, Untraceable, as_kind, assemble, positional
from mxnet.gluon.block.tracing import Trace
from mxnet.gluon.utils import shape_is_known
from mxnet.ndarray import NDArray
from mxnet.symbol.like_arrays import broadcasting

MAX_GRAPHS = 32
"""Further ways of calling run eagerly. Evicting would instead compile without end for a number that keeps changing."""
MAX_TRACES = 1024
"""Code that reads shapes is traced for each. The oldest traces make room, and equal ones share their graph."""


class Way(NamedTuple):
    """All that a block's code can see while it is traced. Detectors, for one, return other results in training."""

    call: Layout
    numpy: tuple[bool, ...]
    """For each array, whether it is one of `mx.np`."""
    training: bool
    recording: bool
    types: tuple[Type, ...] | None = None
    """The arrays' shapes and dtypes, if the code looks at them."""

    @staticmethod
    def now(call: Layout, arrays: Sequence[NDArray]) -> Way:
        return Way(call, tuple([array._is_numpy for array in arrays]), modes.training, modes.recording)


def types_of(arrays: Sequence[NDArray]) -> tuple[Type, ...]:
    return tuple([(array.shape, np.dtype(array.dtype)) for array in arrays])


class Settings(NamedTuple):
    """How graphs are to be built."""

    flags: tuple[tuple[str, Any], ...] = ()
    backend: str | None = None
    backend_options: tuple[tuple[str, Any], ...] = ()
    op_hook: tuple[Any, bool] | None = None
    broadcasts: bool = False


class Replay:
    """A trace that is ready to run on one context."""

    __slots__ = ("arrays", "ctx", "is_simple", "kind", "op", "positions", "result", "retyped", "trace", "way")

    def __init__(self, way: Way, trace: Trace, ctx: Context, settings: Settings, op: nd.CachedOp | None) -> None:
        self.way, self.trace, self.ctx, self.result = way, trace, ctx, trace.result
        place = {variable.name: index for index, variable in enumerate(trace.inputs)}
        names = trace.output.list_inputs()
        data = [index for index, name in enumerate(names) if name in place]
        parameters = [index for index, name in enumerate(names) if name not in place]
        self.positions = [place[names[index]] for index in data]
        self.arrays = tuple(trace.parameters[names[index]]._held(ctx) for index in parameters)
        numpy = trace.numpy_results or way.numpy[:1] * len(trace.output)
        # A cached graph's results are like its first input, which is not always what the code returned.
        is_plain = bool(data) and len({*numpy, *way.numpy}) == 1
        is_plain &= all(node.op for node, _ in trace.output._graph.heads)
        self.retyped = None if is_plain else numpy
        self.kind = mxnet.np.ndarray if any(way.numpy) else NDArray
        self.is_simple = way.call == positional(1) and self.positions == [0] and self.result == TENSOR and is_plain
        self.op = op or nd.CachedOp(
            trace.output, [*settings.flags, ("data_indices", data), ("param_indices", parameters)]
        )
        if settings.op_hook:
            self.op._register_op_hook(*settings.op_hook)

    def run(self, arguments: Sequence[NDArray]) -> Any:
        outputs = self.op.run([arguments[position] for position in self.positions], self.arrays)
        if self.retyped:
            outputs = list(map(as_kind, outputs, self.retyped))
        return outputs[0] if self.result == TENSOR else assemble(self.result, iter(outputs), list)


class Graphs:
    """One block's traces and replays. They are built under a lock and read without one."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self.traces: dict[Way, Trace | Exception] = {}
        self.replays: dict[tuple[Way, Context], Replay] = {}
        self.chosen: Way | None = None
        """The way to export: the first that was traced with the latest layout of arguments."""
        self.shortcut: Replay | None = None
        """The latest replay that maps one array to one array."""
        self.checked_at = -1
        self._reads_types = False
        self._shared: dict[Hashable, nd.CachedOp] = {}
        self._parts: list[int] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Graphs, (self.settings,)  # A copy of a block traces its own parameters.

    def run(self, block: Any, way: Way, arrays: Sequence[NDArray], ctx: Context) -> Any:
        """The result of a call, or None if the call has to run eagerly."""
        way = self._in_full(way, arrays)
        replay = self.replays.get((way, ctx)) if self.checked_at == clock.now else None
        if replay is None:
            with first_call_lock:
                trace = self.trace(block, way, arrays)
                if not isinstance(trace, Trace):
                    return None
                way = self._in_full(way, arrays)
                replay = self.replays.get((way, ctx)) or self._replay(way, trace, ctx)
                if replay is None:
                    return None
                self.replays[way, ctx] = replay
        if replay.is_simple and replay is not self.shortcut:
            with first_call_lock:  # Looked up again, in case another thread has just dropped it.
                self.shortcut = self.replays.get((way, ctx))
        return replay.run(arrays)

    def _in_full(self, way: Way, arrays: Sequence[NDArray] | None) -> Way:
        return Way(*way[:4], types_of(arrays)) if self._reads_types and arrays is not None else way

    def outcome(self, way: Way, arrays: Sequence[NDArray]) -> Trace | Exception | None:
        """What tracing has given for such a call."""
        return self.traces.get(self._in_full(way, arrays))

    def _replay(self, way: Way, trace: Trace, ctx: Context) -> Replay | None:
        if way.types is None:
            return Replay(way, trace, ctx, self.settings, None)
        key = trace.structure(), ctx
        if key not in self._shared and len(self._shared) >= MAX_GRAPHS:
            self.traces[way] = Untraceable(
                f"the shapes that it reads have led to {MAX_GRAPHS} different graphs already"
            )
            return None
        replay = Replay(way, trace, ctx, self.settings, self._shared.get(key))
        self._shared[key] = replay.op
        return replay

    def _has_room(self, way: Way) -> bool:
        if len(self.traces) >= MAX_TRACES:
            oldest = next(iter(self.traces))
            del self.traces[oldest]
            self.replays = {key: replay for key, replay in self.replays.items() if key[0] != oldest}
        return len({known[:4] for known in (way, *self.traces)}) <= MAX_GRAPHS

    def trace(self, block: Any, way: Way, arrays: Sequence[NDArray] | None) -> Trace | Exception | None:
        """The up-to-date trace for a way of calling, or why there is none. Given arrays, it initializes parameters."""
        with first_call_lock:
            self._drop_if_stale(block)
            way = self._in_full(way, arrays)
            if way not in self.traces and (arrays is None or self._has_room(way)):
                made = self._make_trace(block, way, arrays)
                way = self._in_full(way, arrays)
                # Whatever changed meanwhile, deferred initialization above all, is part of this trace.
                self._parts, self.checked_at = _parts(block)[0], clock.now
                if made is not None:
                    self.traces[way] = made
                if self.chosen is None or self.chosen.call != way.call:
                    self.chosen = way
            return self.traces.get(way)

    def _drop_if_stale(self, block: Any) -> None:
        now = clock.now
        if self.checked_at != now:
            parts, changed_at = _parts(block)
            if changed_at > self.checked_at or parts != self._parts:
                self.traces, self.replays, self._shared, self.shortcut = {}, {}, {}, None
            self._parts, self.checked_at = parts, now

    def _make_trace(self, block: Any, way: Way, arrays: Sequence[NDArray] | None) -> Trace | Exception | None:
        with (
            ModeScope(way.recording, way.training),
            broadcasting() if self.settings.broadcasts else contextlib.nullcontext(),
        ):
            tracer = Tracer(arrays[0].context if arrays else None)
            try:
                trace = block._trace(way, way.types if arrays is None else types_of(arrays), tracer)
            except Exception as error:  # The user's code may fail on symbols in any way, and still work on arrays.
                if isinstance(error, NeedsValues) and any(way.numpy):
                    raise  # With classic arrays it is a program for MXNet 1, which ran such code eagerly.
                some_wait = any(parameter._deferred_init for parameter in tracer.parameters.values())
                return None if some_wait and isinstance(error, UnknownType) else error
            finally:
                self._reads_types |= tracer.reads_types
        waiting = [parameter for parameter in trace.parameters.values() if parameter._deferred_init]
        if waiting:
            if arrays is None:
                return None
            trace.learn_shapes(arrays)
            if not all(shape_is_known(parameter.shape) for parameter in waiting):
                return None  # A shape depends on data, or comes from a layer's own `infer_shape`: run eagerly once.
            for parameter in waiting:
                parameter._finish_deferred_init()
        return self._partitioned(trace, self.settings.backend, arrays) if self.settings.backend else trace

    def _partitioned(self, trace: Trace, backend: str, arrays: Sequence[NDArray] | None) -> Trace:
        values = {variable.name: array for variable, array in zip(trace.inputs, arrays or ())}
        values |= {name: parameter.list_data()[0] for name, parameter in trace.parameters.items()}
        args, aux = (
            {name: values[name] for name in names if name in values}
            for names in (trace.output.list_arguments(), trace.output.list_auxiliary_states())
        )
        options = dict(self.settings.backend_options)
        output = trace.output.optimize_for(backend, args if arrays else None, aux, **options)
        return dataclasses.replace(trace, output=output)


def _parts(block: Any) -> tuple[list[int], int]:
    """The identities of the blocks and parameters in a network, and when the latest of them changed."""
    blocks = [part for _, part in block._walk()]
    parts = blocks + [value for part in blocks for value in (*part.params.values(), *part._reg_params.values())]
    return [id(part) for part in parts], max(part._changed_at for part in parts)
