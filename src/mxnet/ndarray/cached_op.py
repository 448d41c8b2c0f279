"""CachedOp: a symbol as a function of arrays, compiled once for each way of calling it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet._graph.callable import CallableGraph
from mxnet._graph.node import Entry, Node, SourceGraph, blaming
from mxnet._graph.subgraph import CachedOpFlags, Subgraph
from mxnet._ops.python_steps import Custom, ReusedOperators
from mxnet.base import MXNetError
from mxnet.context import Context
from mxnet.ndarray.dispatch import call, invoke
from mxnet.ndarray.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

Monitor = Callable[[bytes, bytes, NDArray], object]


class CachedOp:
    """Call it with one array for each of the symbol's `list_inputs()`. `flags` are (name, value) pairs."""

    def __init__(self, sym: Symbol, flags: Iterable[tuple[str, object]] = (), thread_safe: bool = False) -> None:
        options = CachedOpFlags(**dict(flags))
        if options.static_shape and not options.static_alloc:
            raise MXNetError("CachedOp: static_shape requires static_alloc")
        graph = sym._graph
        count = len(graph.variables)
        self._parameter_indices = options.param_indices
        self._data_indices = options.data_indices if options.data_indices or options.param_indices else range(count)
        if sorted((*self._data_indices, *self._parameter_indices)) != list(range(count)):
            raise MXNetError(f"CachedOp: data_indices and param_indices must name each of the {count} inputs once")
        self._program = program = CallableGraph(
            graph,
            [graph.variables[i] for i in self._data_indices],
            [graph.variables[i] for i in self._parameter_indices],
            options.checkpoint,
        )
        self._passed_through = [
            (i, program.inputs.index(node)) for i, (node, _) in enumerate(graph.heads) if node.op is None
        ]
        self._monitor: tuple[Monitor, bool] | None = None
        self._engine = program.engine
        keeps_operators = options.static_shape and any(isinstance(node.op, Custom) for node in graph.nodes)
        self._operators = ReusedOperators().for_one_call if keeps_operators else contextlib.nullcontext
        self._is_plain = not (program.is_dynamic or program.makes_sparse or self._passed_through or keeps_operators)
        self._source = _Source(program, inlined=_is_inlined(graph, options))

    def run(self, data: Sequence[NDArray], parameters: tuple[NDArray, ...] = ()) -> list[NDArray]:
        """The short way in, with inputs in the order of `data_indices` and `param_indices`, and no checks.

        The parameters must be dense. Passing the same tuple each time spares the engine from looking at them again.
        """
        if self._is_plain:
            for array in data:
                if not array._is_dense:
                    break
            else:
                return call(self._engine, data, parameters, None, None, self._source)
        return self._run(data, parameters, None, None)

    def __call__(
        self,
        *args: NDArray | None,
        out: NDArray | Sequence[NDArray] | None = None,
        default_ctx: Context | None = None,
        default_device: Context | None = None,
    ) -> Any:
        """Returns one array, or a list of several. A default context is needed only by a graph without inputs."""
        arrays = self._checked(() if len(args) == 1 and args[0] is None else args)
        targets = None if out is None else [out] if isinstance(out, NDArray) else list(out)
        if targets is not None and len(targets) != len(self._program.graph.heads):
            raise MXNetError(f"CachedOp has {len(self._program.graph.heads)} outputs, but out has {len(targets)}")
        data = tuple(arrays[i] for i in self._data_indices)
        parameters = tuple(arrays[i] for i in self._parameter_indices)
        results = self._run(data, parameters, targets, None if arrays else default_ctx or default_device)
        return out if out is not None else results[0] if len(results) == 1 else results

    def _register_op_hook(self, callback: Monitor, monitor_all: bool = False) -> None:
        """After each call, pass `callback` the name, operator name and array of every result, and of inputs too."""
        self._monitor = callback, monitor_all
        self._is_plain = False

    def get_optimized_symbol(self) -> Symbol:
        from mxnet.symbol.symbol import Symbol  # That module needs this one.

        return Symbol(self._program.graph)

    def _checked(self, args: Sequence[Any]) -> Sequence[NDArray]:
        variables = self._program.graph.variables
        if len(args) != len(variables):
            names = ", ".join(variable.name for variable in variables)
            raise MXNetError(f"CachedOp takes {len(variables)} inputs ({names:.300}), but was given {len(args)}")
        for variable, array in zip(variables, args):
            if not isinstance(array, NDArray):
                raise TypeError(f"CachedOp: input {variable.name!r} must be an NDArray, not {type(array).__name__}")
            if array.context != args[0].context:
                raise MXNetError(f"CachedOp: {variable.name!r} is on {array.context}, not {args[0].context}")
        return args

    def _run(
        self, data: Sequence[NDArray], parameters: tuple[NDArray, ...], out: list[NDArray] | None, ctx: Context | None
    ) -> list[NDArray]:
        program, inputs = self._program, (*data, *parameters)
        if self._monitor is None and is_one_call(program, (*inputs, *(out or ()))):
            with self._operators():
                results = call(self._engine, data, parameters, out, ctx, self._source)
        else:
            with self._operators():
                results = call_program(program.watched if self._monitor else program, data, parameters, ctx)
            if self._monitor:
                callback, inputs_too = self._monitor
                for name, operator_name, array in sightings(program, inputs, results, inputs_too):
                    callback(name, operator_name, array)
            results = results[: len(program.graph.heads)]
            for result, target in zip(results, out or ()):
                if result.shape != target.shape:
                    raise MXNetError(f"CachedOp: out has shape {target.shape}, but the result has {result.shape}")
                result.copyto(target)
        if out is not None:
            return out
        for output, position in self._passed_through:
            results[output] = inputs[position]
        return results


def is_one_call(program: CallableGraph, arrays: Iterable[NDArray]) -> bool:
    """Whether the engine can run all of a program on these arrays at once."""
    return not (program.is_dynamic or program.makes_sparse) and all(array._is_dense for array in arrays)


def call_program(
    program: CallableGraph, data: Sequence[NDArray], parameters: tuple[NDArray, ...], ctx: Context | None
) -> list[NDArray]:
    """Run a program under the current autograd modes, stage by stage where one call will not do."""
    if is_one_call(program, (*data, *parameters)):
        return call(program.engine, data, parameters, None, ctx, _Source(program, inlined=True))
    from mxnet.ndarray.sparse._dispatch import stand_ins  # Dense programs are spared its import.

    arrays = {(variable, 0): array for variable, array in zip(program.inputs, (*data, *parameters))}
    for step, inputs, outputs in program.stages(tuple(array.stype for array in arrays.values())):
        given = tuple(arrays[entry] for entry in inputs)
        if isinstance(step, CallableGraph):
            with stand_ins(given) as dense:
                results = call_program(step, dense[: len(step.data)], tuple(dense[len(step.data) :]), ctx)
        else:
            assert step.op is not None
            try:
                results = step.op.on_arrays(given) if hasattr(step.op, "on_arrays") else invoke(step.op, given)
            except MXNetError as error:
                raise blaming(step, error) from error.__cause__
        arrays.update(zip(outputs, [results] if isinstance(results, NDArray) else results))
    return [arrays[head] for head in program.flattened.heads]


def sightings(
    program: CallableGraph,
    inputs: Sequence[NDArray],
    results: Sequence[NDArray],
    inputs_too: bool,
    variables_too: bool = False,
) -> Iterable[tuple[bytes, bytes, NDArray]]:
    """What a monitor is shown of one call of `program.watched`: names, operator names and arrays."""
    arrays: dict[Entry, NDArray] = {(variable, 0): array for variable, array in zip(program.inputs, inputs)}
    arrays.update(zip(program.watched.graph.heads, results))
    for name, operator_name, entry in program.sightings(inputs_too, variables_too):
        yield name.encode(), operator_name.encode(), arrays[entry].detach()


def _is_inlined(graph: SourceGraph, flags: CachedOpFlags) -> bool:
    return not flags.static_alloc and len(graph.nodes) - len(graph.variables) <= flags.inline_limit


class _Source:
    """Shows a recorded call to `autograd.get_symbol`: as its operators if it is inlined, or else as one node."""

    def __init__(self, program: CallableGraph, inlined: bool) -> None:
        self.program, self.inlined = program, inlined
        self.prescribes_gradient = program.graph.prescribes_gradient

    def __call__(self, inputs: Sequence[Symbol]) -> list[Symbol]:
        from mxnet.symbol.symbol import Symbol  # That module needs this one.

        graph = self.program.graph
        given = {variable: symbol._graph.heads[0] for variable, symbol in zip(self.program.inputs, inputs)}
        entries = [given[variable] for variable in graph.variables]
        if self.inlined:
            heads: Sequence[Entry] = graph.applied_to(entries).heads
        else:
            heads = Node(Subgraph(subgraphs=(graph,)), "_cachedop", {}, entries).outputs
        return [Symbol(SourceGraph([head])) for head in heads]
