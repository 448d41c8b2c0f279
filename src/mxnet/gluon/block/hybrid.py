"""Blocks whose one definition runs on arrays, builds symbols, or is replayed as a cached graph."""

from __future__ import annotations

import contextlib
import inspect
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._deferred_compute.tracer import Tracer, Untraceable, first_call_lock, tracing
from mxnet._deferred_compute.watched import tell_readers
from mxnet._formats.files import PathLike
from mxnet._support.overrides import overrides
from mxnet._support.types import DTypeLike
from mxnet._support.user_code import Line, user_line
from mxnet._tape.nodes import modes
from mxnet.base import MXNetError
from mxnet.context import Context, current_context
from mxnet.gluon.block import exporting
from mxnet.gluon.block.arguments import Format, Signature, as_kind, only_arrays, require_one_kind, tensors_in
from mxnet.gluon.block.base import Block
from mxnet.gluon.block.graphs import Graphs
from mxnet.gluon.block.tracing import Trace, trace_code
from mxnet.gluon.parameter import ParameterDict
from mxnet.gluon.parameter.parameter import same_device
from mxnet.ndarray import NDArray
from mxnet.ndarray.cached_op import Monitor
from mxnet.ndarray.dispatch import not_an_array
from mxnet.symbol import Symbol
from mxnet.util import as_switched, call_with_np

Args = Sequence[Any]
Keywords = dict[str, object]


class HybridBlock(Block):
    """A block that defines `hybrid_forward(F, *inputs, **parameters)`, where `F` is `mx.nd` or `mx.sym`.

    After `hybridize()` it is traced once for each structure of arguments and autograd mode, and the compiled graph is
    replayed. It is traced again when an attribute or parameter that the trace read is replaced. Code that works only
    on arrays still runs, eagerly, with a warning.

    It may define only `forward(*inputs)` instead. On classic arrays that runs at every call, as in MXNet 1. On those
    of `mx.np` it is traced, as in MXNet 2.0, on arrays that have shapes but no values.
    """

    _unwatched = Block._unwatched | {"_graphs", "_active"}
    _has_code = True
    """Whether there is Python code to trace anew, or to run instead of a graph."""
    _made_at: Line | None = None

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        inherited = [
            inspect.unwrap(getattr(cls, name)) is vars(HybridBlock)[name] for name in ("forward", "hybrid_forward")
        ]
        cls._forward_only = cls._has_code and inherited == [False, True]

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._active = False
        self._graphs = Graphs()
        self._made_at = user_line()

    def __getstate__(self) -> dict[str, object]:
        graphs = Graphs(self._graphs.settings)  # A shallow copy needs its own too.
        return super().__getstate__() | {"_graphs": graphs, "_made_at": None}

    def hybrid_forward(self, F: ModuleType, *args: Any, **kwargs: Any) -> Any:
        """Compute the result with the operators of `F`. The block's own parameters arrive as keyword arguments."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward or forward")

    def register_child(self, block: Block, name: str | None = None) -> None:
        if not isinstance(block, HybridBlock):
            raise ValueError(
                f"a HybridBlock's children must be hybrid too, and {type(block).__name__} is not "
                "(Sequential has the counterpart HybridSequential)"
            )
        super().register_child(block, name)

    # A call goes down one of three paths: it replays a graph, runs the code on arrays, or extends a graph of symbols.

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run on arrays, eagerly or as a cached graph, or extend a graph of symbols."""
        graphs = self._graphs
        if (  # The usual call of a hybridized network, which must cost next to nothing.
            (replay := graphs.shortcut) is not None
            and len(args) == 1
            and not kwargs
            and type(x := args[0]) is replay.kind
            and x._ctx is replay.ctx
            and modes.training is (signature := replay.signature).training
            and modes.recording is signature.recording
            and (signature.types is None or signature.types[0] == (x.shape, x.element_type))
            and not modes.tracer
            and (graphs.dependencies.surely_hold or graphs.dependencies.hold())
        ):
            try:
                return replay.op.run(args, replay.arrays)[0]
            except MXNetError as error:
                return self._recover(error, replay.ctx, args, kwargs)
        tracer = modes.tracer
        if tracer and tracer.takes_arrays:
            if self._forward_only:
                return self._forward_traced(tracer, *args, **kwargs)
            return tracer.on_symbols(lambda *given, **named: self._forward_symbols(given, named), *args, **kwargs)
        if only_arrays(args, kwargs):
            ctx = args[0]._ctx
        else:
            tensors = tensors_in((args, kwargs))
            symbols = sum(isinstance(tensor, Symbol) for tensor in tensors)
            if not tensors:
                given = next(iter((*args, *kwargs.values())), None)
                raise ValueError(f"{type(self).__name__} takes MXNet's arrays or symbols, not {not_an_array(given)}")
            if 0 < symbols < len(tensors):
                raise ValueError(f"{type(self).__name__} takes arrays or symbols as arguments, but not both at once")
            if symbols:
                return self._forward_symbols(args, kwargs)
            ctx = tensors[0]._ctx
        if tracer:  # Code that is traced on symbols computes something on the side.
            with tracing(None):
                return HybridBlock.forward(self, *args, **kwargs)
        return self._forward_cached(ctx, args, kwargs) if self._active else self._forward_eagerly(ctx, args, kwargs)

    def _run_forward(self, *args: object, **kwargs: object) -> object:
        """How a call reaches a `forward` that takes the place of this class's own."""
        first = _first_tensor(args, kwargs)
        if first is None:
            return self.forward(*args, **kwargs)
        if first._is_numpy:
            return call_with_np(HybridBlock.forward, self, *args, **kwargs)
        return HybridBlock.forward(self, *args, **kwargs)

    def _forward_cached(self, ctx: Context, args: Args, kwargs: Keywords) -> object:
        """Flatten the arguments, find or make the graph, and call it."""
        try:
            signature, arrays = Signature.of_call(args, kwargs)
            for array in arrays:
                if array._ctx is not ctx and not same_device(array._ctx, ctx):
                    raise ValueError(f"{type(self).__name__} got arrays on both {ctx} and {array._ctx}")
            if self._graphs.chosen is None:
                self._infer_shapes_as_told(args, kwargs)
            return self._graphs.replay(self, signature, arrays, ctx).run(arrays)
        except Untraceable as refusal:
            reason = str(refusal)
        except MXNetError as error:
            return self._recover(error, ctx, args, kwargs)
        return self._forward_untraced(reason, ctx, args, kwargs)

    def _recover(self, error: MXNetError, ctx: Context, args: Args, kwargs: Keywords) -> object:
        """A graph has refused a call that the code, run on arrays, might accept."""
        signature, arrays = Signature.of_call(args, kwargs)
        signature = signature.typed(arrays)
        if self._has_code and self._graphs.try_broadcasting(self, signature):
            return self._forward_cached(ctx, args, kwargs)
        # In a graph, the branches of a condition, and a loop's states from step to step, must agree in shape.
        if self._has_code and self._graphs.has_subgraphs(signature):
            with contextlib.suppress(MXNetError):
                return self._forward_untraced(str(error), ctx, args, kwargs)
        raise _located(self, error) from error.__cause__

    def _forward_untraced(self, reason: str, ctx: Context, args: Args, kwargs: Keywords) -> object:
        """Run eagerly, and warn only if that works: otherwise its own error says more."""
        result = self._forward_eagerly(ctx, args, kwargs)
        if reason and not self._graphs.will_retry:
            warnings.warn(f"{type(self).__name__} runs eagerly, because it cannot be traced ({reason})", stacklevel=2)
        return result

    def _forward_eagerly(self, ctx: Context, args: Args, kwargs: Keywords) -> object:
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
            arrays = {key: as_kind(parameter.data(ctx), numpy) for key, parameter in self._reg_params.items()}
        try:
            return require_one_kind(self.hybrid_forward(nd, *args, **kwargs, **arrays))
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next is None:  # The arguments did not fit.
                given = f"F, then {len(args)} of the caller's arguments" + f", then {', '.join(arrays)}" * bool(arrays)
                error.args = (f"{error}; it is given {given}",)
            raise

    def _forward_symbols(self, args: Args, kwargs: Keywords) -> object:
        numpy, tracer = _first_tensor(args, kwargs)._is_numpy, modes.tracer
        if not self._forward_only:
            variables = {key: as_kind(parameter.var(), numpy) for key, parameter in self._reg_params.items()}
            with self.name_scope():
                return self.hybrid_forward(sym, *args, **kwargs, **variables)
        if numpy:
            tracer = tracer or Tracer("export")
            return call_with_np(tracer.on_arrays, self._forward_traced, tracer, *args, **kwargs)
        if tracer:
            return tracer.on_arrays(self._forward_traced, tracer, *args, **kwargs)
        return self.forward(*args, **kwargs)  # As in MXNet 1, whose programs may test for symbols.

    def _forward_traced(self, tracer: Tracer, /, *args: object, **kwargs: object) -> object:
        if tracer.purpose == "replay" and not _first_tensor(args, kwargs)._is_numpy:
            raise Untraceable  # It was written for MXNet 1, which ran it at every call.
        reads_types = tracer.reads_types
        self._finish_deferred_init(args, kwargs)
        tracer.reads_types = reads_types  # What `infer_shape` reads has no part in the graph.
        with self.name_scope():
            return self.forward(*args, **kwargs)

    def _trace(self, signature: Signature, tracer: Tracer) -> Trace:
        return trace_code(self, signature, tracer)

    # Shapes and dtypes of parameters.

    def _finish_deferred_init(self, args: Args, kwargs: Keywords) -> None:
        for parameter in self._reg_params.values():
            if parameter._deferred_init:
                with first_call_lock:
                    if not parameter._has_whole_shape:
                        self.infer_shape(*args, **kwargs)
                    parameter._finish_deferred_init()

    def _infer_shapes_as_told(self, args: Args, kwargs: Keywords) -> None:
        """A graph finds shapes by itself, but the block's own `infer_shape` comes first."""
        if self._forward_only or not overrides(self, "infer_shape"):
            return
        if any(value._deferred_init and not value._has_whole_shape for value in self.collect_params().values()):
            self.infer_shape(*args, **kwargs)

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Fill in the parameters' unknown sizes from example arguments. Override it where a graph cannot tell them."""
        waiting = [key for key, parameter in self._reg_params.items() if not parameter._has_whole_shape]
        if self._forward_only and waiting:
            raise MXNetError(f"{type(self).__name__} must define infer_shape, to give a shape to {', '.join(waiting)}")
        signature = _typed_signature(args, kwargs)
        self._inferring_trace(signature).learn_shapes(signature.types or ())

    def infer_type(self, *args: Any, **kwargs: Any) -> None:
        """Give the parameters the dtypes that go with example arguments."""
        signature = _typed_signature(args, kwargs)
        self._inferring_trace(signature).learn_dtypes(signature.types or ())

    def _inferring_trace(self, signature: Signature) -> Trace:
        trace = self._trace(signature, Tracer("inference"))
        self._graphs.chosen = self._graphs.chosen or signature  # As in MXNet, the block can be exported from now on.
        return trace

    # Settings.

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
        **kwargs: object,
    ) -> None:
        """Run as a cached graph from now on, or, with `active=False`, eagerly again.

        `backend` partitions the graph, with `kwargs` as its options. `clear=False` keeps the graphs that exist, if
        nothing else changes. `checkpoint` saves memory in training, by computing some values again in the backward
        pass. It and the other arguments are `CachedOp`'s flags.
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
            self._clear_cached_op()
            self._graphs.reset(settings)
        self._active = active
        super().hybridize(active, **flags)

    def optimize_for(
        self, x: NDArray, *args: object, backend: str | None = None, clear: bool = False, **kwargs: Any
    ) -> None:
        """Hybridize, and partition the graph for these arguments with `backend`, without running it.

        `kwargs` are as for `hybridize`. Afterwards `export` writes the partitioned graph.
        """
        if not backend:
            raise ValueError("optimize_for needs a backend")
        self.hybridize(True, backend, clear, **kwargs)
        self._trace_for(x, *args)

    def _trace_for(self, *args: object) -> Trace:
        """The graph for these arguments, whether or not calls can use it."""
        signature = _typed_signature(args, {})
        with contextlib.suppress(Untraceable):
            return self._graphs.trace(self, signature)
        return self._graphs.frozen_trace(self, signature)

    def cast(self, dtype: DTypeLike) -> None:
        self._clear_cached_op()
        super().cast(dtype)

    def _clear_cached_op(self) -> None:
        """Trace this block, and those around it, again at their next call."""
        tell_readers(self)

    def register_op_hook(self, callback: Monitor, monitor_all: bool = False) -> None:
        self._graphs.reset(self._graphs.settings._replace(op_hook=(callback, monitor_all)), self._graphs.chosen)
        super().register_op_hook(callback, monitor_all)

    # Exporting.

    def export(
        self, path: PathLike | None, epoch: int = 0, remove_amp_cast: bool = True
    ) -> tuple[str, str] | tuple[Symbol, dict[str, NDArray]] | None:
        """Write `path-symbol.json` and `path-NNNN.params`, for `SymbolBlock.imports` or `Module.load`.

        The block must have been called once since `hybridize()`. One input is named `data`; several are `data0`,
        `data1` and so on. A network that is written for MXNet 2.0 saves its weights as npz, and returns both names.
        Without a path, nothing is written, and the graph and the weights are returned.
        """
        trace = self._exported_trace()
        if trace is None:
            raise RuntimeError("there is no graph to export yet: call hybridize(), and then the block, once")
        if path is None:
            graph, weights = exporting.in_memory(trace)
            return graph, {name: as_switched(array) for name, array in weights.items()}
        follows_two = self._names_by_path()
        names = exporting.export(trace, path, int(epoch), remove_amp_cast, as_npz=follows_two)
        return names if follows_two else None

    def _exported_trace(self) -> Trace | None:
        signature = self._graphs.chosen
        return None if signature is None else self._graphs.frozen_trace(self, signature)

    # MXNet's private names, which libraries use to save a block's calling convention, or to get at its graph.

    @property
    def _cached_graph(self) -> tuple[list[Symbol], Symbol] | tuple[()]:
        try:
            trace = self._exported_trace()
        except MXNetError:
            return ()
        return () if trace is None else (trace.inputs, trace.output)

    @_cached_graph.setter
    def _cached_graph(self, graph: object) -> None:
        self._forget_graph(graph)

    @property
    def _cached_op(self) -> nd.CachedOp | None:
        return self._graphs.latest_op

    @_cached_op.setter
    def _cached_op(self, op: object) -> None:
        self._forget_graph(op)

    def _forget_graph(self, replacement: object) -> None:
        if replacement:
            raise MXNetError("a block's graph comes from its code; to run another graph, make a SymbolBlock of it")
        tell_readers(self)
        self._graphs.reset(self._graphs.settings)

    @property
    def _flags(self) -> list[tuple[str, object]]:
        return list(self._graphs.settings.flags)

    @_flags.setter
    def _flags(self, flags: Sequence[tuple[str, object]]) -> None:
        self._graphs.reset(self._graphs.settings._replace(flags=tuple(flags)), self._graphs.chosen)

    def _get_graph(self, *args: object) -> tuple[list[Symbol], Symbol]:
        trace = self._inferring_trace(_typed_signature(args, {}))
        return trace.inputs, trace.output

    def _build_cache(self, *args: object) -> None:
        self._trace_for(*args)

    def _call_cached_op(self, *args: object) -> object:
        return self._forward_cached(_first_tensor(args, {}).context, args, {})

    def _deferred_infer_shape(self, *args: object) -> None:
        self.infer_shape(*args)

    @property
    def _in_format(self) -> Format | None:
        signature = self._graphs.chosen
        return None if signature is None else signature.arguments.as_format()[0]

    @property
    def _out_format(self) -> Format | None:
        trace = self._exported_trace()
        return None if trace is None else trace.result.as_format()


def _first_tensor(args: Args, kwargs: Keywords) -> Any:
    return args[0] if args and isinstance(args[0], NDArray) else next(iter(tensors_in((args, kwargs))), None)


def _typed_signature(args: Args, kwargs: Keywords) -> Signature:
    signature, arrays = Signature.of_call(args, kwargs)
    return signature.typed(arrays)


def _located(block: Block, error: MXNetError) -> MXNetError:
    """Add to an error, which names a node, the path of the innermost block whose prefix starts that name."""
    message = str(error)
    named = [(path, part) for path, part in block._walk() if part.prefix and part.prefix in message]
    path, part = max(named, key=lambda found: len(found[1].prefix), default=("", block))
    place = f"{block.name or type(block).__name__}.{path}".rstrip(".")
    message += f"\n  in block {place} ({type(part).__name__})"
    if isinstance(part, HybridBlock) and part._made_at and "\n  made at " not in message:  # No user's code ran it.
        message += f"\n  made at {part._made_at}"
    error.args = (message,)
    return error
