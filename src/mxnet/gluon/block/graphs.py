"""The graphs that a hybridized block keeps: finding the one for a call, making it, and dropping it when stale."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import mxnet
from mxnet import _release as release
from mxnet import ndarray as nd
from mxnet._deferred_compute.dependencies import Dependencies, Reads
from mxnet._deferred_compute.tracer import Purpose, Tracer, UnknownType, Untraceable, first_call_lock
from mxnet._ops.precision import automatic
from mxnet._support.overrides import overrides
from mxnet._tape.nodes import ModeScope
from mxnet.base import MXNetError, py_str
from mxnet.context import Context
from mxnet.gluon.block.arguments import ONE_TENSOR, Signature, as_kind, positional
from mxnet.gluon.block.tracing import Trace
from mxnet.gluon.utils import shape_is_known
from mxnet.ndarray import NDArray
from mxnet.ndarray.cached_op import Monitor

if TYPE_CHECKING:
    from mxnet.gluon.block.hybrid import HybridBlock

MAX_GRAPHS = 32
"""Further signatures run eagerly. Evicting would instead compile without end for a number that keeps changing."""
MAX_TRACES = 1024
"""Code that reads shapes is traced for each. The oldest traces make room, and equal ones share their graph."""
SPARE_GRAPHS = 4
"""So many compiled graphs outlive their traces, so that switching a setting back and forth compiles nothing."""
MAX_RETRIES = 3
"""A failed trace is tried again when what it read has changed, since a first call often sets things up; but not for
ever, since a counter changes at every call."""

_READERS = ("data", "_check_and_get")
"""The methods through which a parameter's value is read."""


class Settings(NamedTuple):
    """How graphs are to be built."""

    flags: tuple[tuple[str, object], ...] = ()
    backend: str | None = None
    backend_options: tuple[tuple[str, Any], ...] = ()
    op_hook: tuple[Monitor, bool] | None = None
    broadcasts: bool = False


class Replay:
    """A trace that is ready to run on one context."""

    __slots__ = ("arrays", "computed", "ctx", "is_simple", "kind", "op", "positions", "result", "retyped", "signature")

    def __init__(
        self, signature: Signature, trace: Trace, ctx: Context, compiled: Callable[[list[int], list[int]], nd.CachedOp]
    ) -> None:
        self.signature, self.ctx, self.result = signature, ctx, trace.result
        names = trace.output.list_inputs()
        # A parameter that computes its value, as weight dropout does, is asked at each call and passed as data.
        computed = {name: value for name, value in trace.parameters.items() if overrides(value, *_READERS)}
        place = {name: index for index, name in enumerate([*(variable.name for variable in trace.inputs), *computed])}
        data = [index for index, name in enumerate(names) if name in place]
        parameters = [index for index, name in enumerate(names) if name not in place]
        self.op = compiled(data, parameters)
        self.computed = list(computed.values())
        self.positions = [place[names[index]] for index in data]
        held = (trace.parameters[names[index]] for index in parameters)
        self.arrays = tuple(value._check_and_get(value.list_data(), ctx) for value in held)
        numpy = trace.numpy_results or signature.numpy[:1] * len(trace.output)
        # A cached graph's results are like its first input, which is not always what the code returned.
        is_plain = bool(data) and not computed and len({*numpy, *signature.numpy}) == 1
        is_plain &= all(node.op for node, _ in trace.output._graph.heads)
        self.retyped = None if is_plain else numpy
        self.kind = mxnet.np.ndarray if any(signature.numpy) else NDArray
        is_unary = signature.arguments == positional(1) and self.positions == [0] and self.result == ONE_TENSOR
        self.is_simple = is_plain and is_unary

    def run(self, arguments: Sequence[NDArray]) -> Any:
        if self.computed:
            arguments = [*arguments, *(parameter.data(self.ctx) for parameter in self.computed)]
        outputs = self.op.run([arguments[position] for position in self.positions], self.arrays)
        if self.retyped:
            outputs = list(map(as_kind, outputs, self.retyped))
        return outputs[0] if self.result == ONE_TENSOR else self.result.fill(outputs, list)


class Graphs:
    """One block's traces and replays. They are built under a lock and read without one."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.dependencies = Dependencies()
        self.reset(settings or Settings())

    def __reduce__(self) -> tuple[type[Graphs], tuple[Settings]]:
        return Graphs, (self.settings,)  # A copy of a block traces its own parameters.

    def reset(self, settings: Settings, chosen: Signature | None = None) -> None:
        self.settings = settings
        self.chosen = chosen
        """The typed signature to export: the first that was traced with the latest structure of arguments."""
        self._reads_types = False
        self._retries = 0
        self._compiled: dict[Hashable, nd.CachedOp] = {}
        self._refusals: dict[Signature, str] = {}
        """Why there is no trace for a signature."""
        self._drop_traces()

    def _drop_traces(self) -> None:
        self.shortcut: Replay | None = None
        """The latest replay that maps one array to one array."""
        self._traces: dict[Signature, Trace] = {}
        self._replays: dict[tuple[Signature, Context], Replay] = {}
        self._compiled = dict(list(self._compiled.items())[-SPARE_GRAPHS:])
        if self._refusals and self._retries < MAX_RETRIES:
            self._refusals, self._retries = {}, self._retries + 1
        self.dependencies.clear()

    def _key(self, signature: Signature) -> Signature:
        return signature if self._reads_types else signature._replace(types=None)

    def replay(self, block: HybridBlock, signature: Signature, arrays: Sequence[NDArray], ctx: Context) -> Replay:
        """The replay for a call. Raises Untraceable if the call has to run eagerly."""
        key = signature.typed(arrays) if self._reads_types else signature
        replay = self._replays.get((key, ctx))
        if replay is None or not (self.dependencies.surely_hold or self.dependencies.hold()):
            signature = signature.typed(arrays)
            with first_call_lock:
                trace, key = self.trace(block, signature, ctx), self._key(signature)
                if (key, ctx) not in self._replays:
                    self._replays[key, ctx] = Replay(key, trace, ctx, functools.partial(self._compile, trace, ctx))
                replay = self._replays[key, ctx]
        if replay.is_simple and replay is not self.shortcut:
            with first_call_lock:  # Looked up again, in case another thread has just dropped it.
                self.shortcut = self._replays.get((key, ctx))
        return replay

    def _compile(self, trace: Trace, ctx: Context, data: list[int], parameters: list[int]) -> nd.CachedOp:
        key = trace.computation(), tuple(data), ctx
        op = self._compiled.pop(key, None)
        if op is None:
            if self._reads_types and len(self._compiled) >= MAX_GRAPHS:
                raise Untraceable(f"the shapes that it reads have led to {MAX_GRAPHS} different graphs already")
            op = nd.CachedOp(
                trace.output, [*self.settings.flags, ("data_indices", data), ("param_indices", parameters)]
            )
            if self.settings.op_hook:
                hook, monitor_all = self.settings.op_hook
                op._register_op_hook(_given_text(hook) if release.HOOK_NAMES_ARE_TEXT else hook, monitor_all)
        self._compiled[key] = op
        return op

    def trace(self, block: HybridBlock, signature: Signature, ctx: Context | None = None) -> Trace:
        """The up-to-date trace for a typed signature, with its parameters initialized. Raises Untraceable if none."""
        with first_call_lock:
            if not self.dependencies.hold():
                self._drop_traces()
            key = self._key(signature)
            if key in self._traces:
                return self._traces[key]
            if key in self._refusals:
                raise Untraceable(self._refusals[key])
            if len({known[:4] for known in (key, *self._traces, *self._refusals)}) > MAX_GRAPHS:
                raise Untraceable
            if self.chosen is None or self.chosen.arguments != signature.arguments:
                self.chosen = signature
            self._make_room()
            trace = self._repeatable_trace(block, signature, ctx)
            self._initialize(trace, signature)
            self._traces[self._key(signature)] = trace = self._partitioned(trace)
            return trace

    def _make_room(self) -> None:
        for known in self._traces, self._refusals:
            if len(known) >= MAX_TRACES:
                oldest = next(iter(known))
                del known[oldest]
                self._replays = {key: replay for key, replay in self._replays.items() if key[0] != oldest}

    def _repeatable_trace(self, block: HybridBlock, signature: Signature, ctx: Context | None) -> Trace:
        """Trace a call, and check that later ones would do the same. If not, leave the block as it was found."""
        first, second = (self._tracer("replay", signature, ctx) for _ in range(2))
        try:
            trace = _run(block, signature, first)
            changed = first.reads.changed()
            if first.reads.drew_numbers() or any(overrides(owner, "forward") for owner in changed):
                raise Untraceable("its forward draws random numbers in Python, or keeps state between calls")
            if changed:  # A counter may only name nodes, and an attribute may be filled in once.
                second.inputs = first.inputs
                if not trace.resembles(_run(block, signature, second, undo=True)):
                    raise Untraceable("it carries attributes over from one call to the next")
            return trace
        except Exception as error:  # The user's code may fail on symbols in any way, and still work on arrays.
            first.undo()
            if isinstance(error, UnknownType) and any(value._deferred_init for value in first.parameters.values()):
                raise Untraceable from error
            reason = str(error) if isinstance(error, Untraceable) else f"{type(error).__name__}: {error}"
            self._reads_types |= first.reads_types
            self._refusals[self._key(signature)] = reason
            raise Untraceable(reason) from error
        finally:
            self._reads_types |= first.reads_types
            self.dependencies.add(first.reads)
            self.dependencies.add(second.reads)

    def _tracer(self, purpose: Purpose, signature: Signature, ctx: Context | None = None) -> Tracer:
        with ModeScope(signature.recording, signature.training):
            tracer = Tracer(purpose, ctx, self.settings.broadcasts)
        tracer.reads = Reads(self.dependencies)
        return tracer

    def _initialize(self, trace: Trace, signature: Signature) -> None:
        """Finish deferred initializations, and from then on depend on the parameters' arrays."""
        if waiting := [parameter for parameter in trace.parameters.values() if parameter._deferred_init]:
            trace.learn_shapes(signature.types or ())
            if not all(shape_is_known(parameter.shape) for parameter in waiting):
                raise Untraceable  # A shape depends on data, or on a layer's own `infer_shape`: run eagerly once.
            for parameter in waiting:
                parameter._finish_deferred_init()
        self.dependencies.watch(automatic, ("policy",))
        for parameter in trace.parameters.values():
            self.dependencies.watch(parameter, ("_data", "_dtype", *_READERS))
        lists = (parameter._data for parameter in trace.parameters.values() if parameter._data is not None)
        self.dependencies.watch_containers({id(arrays): arrays for arrays in lists})

    def _partitioned(self, trace: Trace) -> Trace:
        backend, options = self.settings.backend, dict(self.settings.backend_options)
        return dataclasses.replace(trace, output=trace.output.optimize_for(backend, **options)) if backend else trace

    def frozen_trace(self, block: HybridBlock, signature: Signature) -> Trace:
        """A graph to export or show, for a typed signature. Calls need not use it, so it may freeze their Python."""
        with first_call_lock:
            if self.dependencies.hold() and (trace := self._traces.get(self._key(signature))):
                return trace
            try:
                trace = _run(block, signature, self._tracer("export", signature), undo=True)
            except Exception as error:
                raise MXNetError(f"{type(block).__name__} has no graph: {error}") from error
            self._initialize(trace, signature)
            return self._partitioned(trace)

    def try_broadcasting(self, block: HybridBlock, signature: Signature) -> bool:
        """Make `a + b` broadcast as it does on arrays, if that is what keeps these shapes from fitting."""
        types, tracer = signature.types or (), self._tracer("replay", signature)
        trace = self._traces.get(self._key(signature))
        if self.settings.broadcasts or (trace and trace.fits(types)):
            return False
        tracer.broadcasts = True
        with first_call_lock:
            try:
                if not _run(block, signature, tracer, undo=True).fits(types):
                    return False
            except Untraceable:
                return False
            self.reset(self.settings._replace(broadcasts=True), self.chosen)
        return True

    @property
    def latest_op(self) -> nd.CachedOp | None:
        replays = list(self._replays.values())
        return replays[-1].op if replays and self.dependencies.hold() else None

    @property
    def will_retry(self) -> bool:
        """Whether what kept a call from being traced may have passed."""
        return self._retries < MAX_RETRIES and not self.dependencies.hold()

    def has_subgraphs(self, signature: Signature) -> bool:
        trace = self._traces.get(self._key(signature))
        return trace is not None and trace.has_subgraphs


def _given_text(hook: Callable[..., object]) -> Monitor:
    return lambda name, operator, array: hook(py_str(name), py_str(operator), array)


def _run(block: HybridBlock, signature: Signature, tracer: Tracer, undo: bool = False) -> Trace:
    try:
        with ModeScope(signature.recording, signature.training):
            return block._trace(signature, tracer)
    finally:
        if undo:
            tracer.undo()
