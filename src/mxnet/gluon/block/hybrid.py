"""Blocks whose one definition runs on arrays, builds symbols, or is replayed as a cached graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._deferred_compute.tracer import Tracer, current
from mxnet._graph.typing_rules import Type
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError
from mxnet.context import Context, current_context
from mxnet.gluon._changes import clock, first_call_lock
from mxnet.gluon.block import exporting, tracing
from mxnet.gluon.block.arguments import (
    Untraceable,
    as_format,
    as_kind,
    positional,
    require_one_kind,
    take_apart,
    tensors_in,
)
from mxnet.gluon.block.base import Block
from mxnet.gluon.block.graphs import Graphs, Way, types_of
from mxnet.gluon.block.recovery import recover, run_untraced
from mxnet.gluon.block.tracing import Trace
from mxnet.gluon.parameter import ParameterDict
from mxnet.gluon.parameter.parameter import same_device
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from mxnet.util import call_with_np


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, *inputs, **parameters)`, where `F` is `mx.nd` or `mx.sym`.

    After `hybridize()` it is traced once for each layout of arguments and autograd mode, and the compiled graph is
    replayed. It is traced again when a block or parameter within it is replaced, or a public setting is assigned.
    Code that works only on arrays still runs, eagerly, with a warning.

    As in MXNet 2.0, it may define only `forward(*inputs)` instead. That is traced on arrays that have shapes but no
    values, and, if it reads a shape, again for each new one.
    """

    _has_code = True
    """Whether there is Python code to trace anew, or to run instead of a graph."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        inherited = [
            inspect.unwrap(getattr(cls, name)) is vars(HybridBlock)[name] for name in ("forward", "hybrid_forward")
        ]
        cls._forward_only = cls._has_code and inherited == [False, True]

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._active = False
        self._graphs = Graphs()

    def hybrid_forward(self, F: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the result with the operators of `F`. The block's own parameters arrive as keyword arguments."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward or forward")

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ValueError(
                f"a HybridBlock's children must be hybrid too, and {type(block).__name__} is not "
                "(Sequential has the counterpart HybridSequential)"
            )
        super().register_child(block, name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run on arrays, eagerly or as a cached graph, or extend a graph of symbols."""
        graphs = self._graphs
        if (  # The usual call of a hybridized network, which must cost next to nothing.
            graphs.checked_at == clock.now
            and (replay := graphs.shortcut) is not None
            and len(args) == 1
            and not kwargs
            and type(args[0]) is replay.kind
            and args[0]._ctx is replay.ctx
            and modes.training is replay.way.training
            and modes.recording is replay.way.recording
            and (replay.way.types is None or replay.way.types[0] == (args[0].array.shape, args[0].array.dtype))
            and not modes.tracer
        ):
            try:
                return replay.op.run(args, replay.arrays)[0]
            except MXNetError as error:
                return recover(self, replay.way, args, replay.ctx, error)
        if tracer := modes.tracer:
            if self._forward_only:
                return self._forward_traced(tracer, *args, **kwargs)
            return tracer.on_symbols(self._forward_symbols, args, kwargs)
        if _only_arrays(args, kwargs):
            ctx = args[0]._ctx
        else:
            tensors = list(tensors_in((args, kwargs)))
            symbols = sum(isinstance(tensor, Symbol) for tensor in tensors)
            if not tensors or 0 < symbols < len(tensors):
                raise ValueError(f"{type(self).__name__} needs arrays or symbols as arguments, and not both at once")
            if symbols:
                return self._forward_symbols(args, kwargs)
            ctx = tensors[0]._ctx
        return self._forward_cached(ctx, args, kwargs) if self._active else self._forward_eagerly(ctx, args, kwargs)

    def _run_forward(self, *args: Any, **kwargs: Any) -> Any:
        """How a call reaches a `forward` that takes the place of this class's own."""
        first = _first_tensor(args, kwargs)
        if first is None:
            return self.forward(*args, **kwargs)
        if first._is_numpy:
            return call_with_np(HybridBlock.forward, self, *args, **kwargs)
        return HybridBlock.forward(self, *args, **kwargs)

    def _forward_traced(self, tracer: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        reads_types = tracer.reads_types
        self._finish_deferred_init(args, kwargs)
        tracer.reads_types = reads_types  # What `infer_shape` reads has no part in the graph.
        with self.name_scope():
            return self.forward(*args, **kwargs)

    def _forward_symbols(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        numpy = _first_tensor(args, kwargs)._is_numpy
        if self._forward_only:
            tracer = current.tracer or Tracer()
            if numpy:
                return call_with_np(tracer.on_arrays, self._forward_traced, tracer, *args, **kwargs)
            if current.tracer:
                return tracer.on_arrays(self._forward_traced, tracer, *args, **kwargs)
            return self.forward(*args, **kwargs)  # As in MXNet 1, whose programs may test for symbols.
        variables = {key: as_kind(parameter.var(), numpy) for key, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(sym, *args, **kwargs, **variables)

    def _forward_eagerly(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if ctx is not current_context() and ctx != current_context():
            with ctx:
                return self._forward_eagerly(ctx, args, kwargs)
        if self._forward_only:
            self._finish_deferred_init(args, kwargs)
            return self.forward(*args, **kwargs)
        arrays = {}
        if self._reg_params:
            self._finish_deferred_init(args, kwargs)
            numpy = _first_tensor(args, kwargs)._is_numpy
            arrays = {key: as_kind(parameter._held(ctx), numpy) for key, parameter in self._reg_params.items()}
        return require_one_kind(self.hybrid_forward(nd, *args, **kwargs, **arrays))

    def _finish_deferred_init(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        for parameter in self._reg_params.values():
            if parameter._deferred_init:
                with first_call_lock:
                    if not parameter._has_whole_shape:
                        self.infer_shape(*args, **kwargs)
                    parameter._finish_deferred_init()

    def _forward_cached(self, ctx: Context, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        try:
            way, arrays = _way_of_calling(args, kwargs)
        except Untraceable as reason:
            return run_untraced(self, ctx, args, kwargs, reason)
        for array in arrays:
            if array._ctx is not ctx and not same_device(array._ctx, ctx):
                raise ValueError(f"{type(self).__name__} got arrays on both {ctx} and {array._ctx}")
        try:
            result = self._graphs.run(self, way, arrays, ctx)
        except MXNetError as error:
            result = recover(self, way, arrays, ctx, error)
        return run_untraced(self, ctx, args, kwargs, self._graphs.outcome(way, arrays)) if result is None else result

    def _trace(self, way: Way, types: Sequence[Type] | None, tracer: Tracer) -> Trace:
        return tracing.trace(self, way.call, way.numpy, types, tracer)

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Fill in the parameters' unknown sizes from example arguments. Override it where a graph cannot tell them."""
        waiting = [key for key, parameter in self._reg_params.items() if not parameter._has_whole_shape]
        if self._forward_only and waiting:
            raise MXNetError(f"{type(self).__name__} must define infer_shape, to give a shape to {', '.join(waiting)}")
        way, arrays = _way_of_calling(args, kwargs)
        self._trace(way, types_of(arrays), Tracer()).learn_shapes(arrays)

    def infer_type(self, *args: Any, **kwargs: Any) -> None:
        """Give the parameters the dtypes that go with example arguments."""
        way, arrays = _way_of_calling(args, kwargs)
        self._trace(way, types_of(arrays), Tracer()).learn_types(arrays)

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        checkpoint: bool = False,
        **kwargs: Any,
    ) -> None:
        """Run as a cached graph from now on, or, with `active=False`, eagerly again.

        `backend` partitions the graph, with `kwargs` as its options. `clear=False` keeps the graphs that exist, if
        nothing else changes. `checkpoint` saves memory in training, by computing some values again in the backward
        pass. It and the other arguments are `CachedOp`'s flags, which never change a result.
        MXNet 2.0's `partition_if_dynamic`, which it takes in the place of `backend`, has no effect.
        """
        kwargs.pop("partition_if_dynamic", None)
        backend = None if isinstance(backend, bool) else backend
        flags = {"static_alloc": static_alloc, "static_shape": static_shape, "inline_limit": inline_limit}
        bulk_sizes = {"forward_bulk_size": forward_bulk_size, "backward_bulk_size": backward_bulk_size}
        flags |= {key: size for key, size in bulk_sizes.items() if size is not None}
        flags |= {"checkpoint": True} if checkpoint else {}
        old = self._graphs.settings
        settings = old._replace(flags=tuple(flags.items()))
        if backend is not None or clear:
            settings = settings._replace(backend=backend, backend_options=tuple(kwargs.items()))
        if clear or settings != old or active != self._active:
            self._graphs = Graphs(settings)
        self._active = active
        super().hybridize(active, **flags)

    def optimize_for(self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any) -> None:
        """Hybridize, and partition the graph for these arguments with `backend`, without running it.

        `kwargs` are as for `hybridize`. Afterwards `export` writes the partitioned graph.
        """
        if not backend:
            raise ValueError("optimize_for needs a backend")
        self.hybridize(True, backend, clear, **kwargs)
        way, arrays = _way_of_calling((x, *args), {})
        self._traced(way, arrays)

    def _traced(self, way: Way, arrays: Sequence[NDArray] | None = None) -> Trace:
        trace = self._graphs.trace(self, way, arrays)
        if not isinstance(trace, Trace):
            raise MXNetError(f"{type(self).__name__} has no graph: {trace or 'call it once first'}") from trace
        return trace

    def _clear_cached_op(self) -> None:
        """Trace this block, and those around it, again at their next call."""
        self._mark_changed()

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        chosen = self._graphs.chosen
        self._graphs = Graphs(self._graphs.settings._replace(op_hook=(callback, monitor_all)))
        self._graphs.chosen = chosen
        super().register_op_hook(callback, monitor_all)

    def export(self, path: Any, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str] | None:
        """Write `path-symbol.json` and `path-NNNN.params`, for `SymbolBlock.imports` or `Module.load`.

        The block must have been called once since `hybridize()`. One input is named `data`; several are `data0`,
        `data1` and so on. A network that is written for MXNet 2.0 saves its weights as npz, and returns both names.
        """
        trace = self._exported_trace()
        if trace is None:
            raise RuntimeError("there is no graph to export yet: call hybridize(), and then the block, once")
        follows_two = self._names_by_path()
        names = exporting.export(trace, path, epoch, remove_amp_cast, as_npz=follows_two)
        return names if follows_two else None

    def _exported_trace(self) -> Trace | None:
        way = self._graphs.chosen
        return None if way is None else self._traced(way)

    # Libraries read the next three to save a block's calling convention with its graph.

    @property
    def _cached_graph(self) -> tuple[Any, ...]:
        try:
            trace = self._exported_trace()
        except MXNetError:
            return ()
        return () if trace is None else (trace.inputs, trace.output)

    @property
    def _in_format(self) -> Any:
        way = self._graphs.chosen
        return None if way is None else as_format(way.call)[0]

    @property
    def _out_format(self) -> Any:
        trace = self._exported_trace()
        return None if trace is None else as_format(trace.result)


def _only_arrays(args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    for arg in args:
        if not isinstance(arg, NDArray):
            return False
    return bool(args) and not kwargs


def _first_tensor(args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return args[0] if args and isinstance(args[0], NDArray) else next(tensors_in((args, kwargs)), None)


def _way_of_calling(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Way, Sequence[NDArray]]:
    if _only_arrays(args, kwargs):
        return Way.now(positional(len(args)), args), args
    arrays: list[NDArray] = []
    call = take_apart((args, kwargs), arrays)
    return Way.now(call, arrays), arrays
