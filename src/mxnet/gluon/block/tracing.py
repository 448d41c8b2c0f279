"""Turning one call of a hybrid block into a graph, by running its code on symbols."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from mxnet import symbol as sym
from mxnet._deferred_compute.tracer import Tracer, Untraceable, first_call_lock, tracing
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import Type
from mxnet._support.user_code import boundary
from mxnet.base import MXNetError
from mxnet.gluon.block.arguments import Signature, Structure, as_kind, require_one_kind, take_apart
from mxnet.gluon.block.base import Block
from mxnet.gluon.parameter import Parameter
from mxnet.gluon.parameter.captured import Captured
from mxnet.symbol import Symbol
from regluon.collector import collector_paused

if TYPE_CHECKING:
    from mxnet.gluon.block.hybrid import HybridBlock

T = TypeVar("T")


@dataclass(frozen=True)
class Trace:
    """A block's graph for one signature."""

    inputs: list[Symbol]
    """A variable for each array among the arguments."""
    output: Symbol
    result: Structure
    parameters: dict[str, Parameter]
    """Those that the graph uses, by variable name."""
    numpy_results: tuple[bool, ...] | None = None
    """Which outputs are `mx.np` arrays. If None, all are like the first argument."""

    @property
    def has_subgraphs(self) -> bool:
        return any(getattr(node.op, "subgraphs", None) for node in self.output._graph.nodes)

    def computation(self) -> Hashable:
        """Equal for traces whose graphs compute the same from inputs of the same names."""
        return _outline(self.output._graph, lambda node: node.op or node.name)

    def resembles(self, other: Trace) -> bool:
        """Whether the code did the same twice. Subgraphs and Python functions are made anew, so go by their text."""

        def text(node: Node) -> Hashable:
            subgraphs = tuple(_outline(graph, text) for graph in getattr(node.op, "subgraphs", ()))
            return node.op and (node.op.name, tuple(node.attrs.items()), subgraphs)

        mine, theirs = ((each.result, [*each.parameters], _outline(each.output._graph, text)) for each in (self, other))
        return mine == theirs

    def learn_shapes(self, types: Sequence[Type]) -> None:
        """Fill in whatever sizes of the parameters follow from the shapes of the arguments."""
        shapes = self._by_name([shape for shape, _ in types])
        shapes |= {name: value.shape for name, value in self.parameters.items() if value._data is not None}
        arguments, _, auxiliary = self.output.infer_shape_partial(**shapes)
        for parameter, shape in self._of_parameters(arguments, auxiliary):
            if shape:
                parameter.shape = shape

    def fits(self, types: Sequence[Type]) -> bool:
        """Whether the shapes of the arguments and parameters agree throughout the graph."""
        try:
            self.learn_shapes(types)
        except MXNetError:
            return False
        return True

    def learn_dtypes(self, types: Sequence[Type]) -> None:
        """Give the parameters the dtypes that follow from those of the arguments."""
        untyped = self.output(**{name: sym.var(name) for name in self.parameters})
        arguments, _, auxiliary = untyped.infer_type_partial(**self._by_name([dtype for _, dtype in types]))
        for parameter, dtype in self._of_parameters(arguments, auxiliary):
            if dtype is not None:
                parameter.cast(dtype)

    def _by_name(self, facts: Sequence[T]) -> dict[str, T]:
        used = set(self.output.list_inputs())
        return {str(variable.name): fact for variable, fact in zip(self.inputs, facts) if variable.name in used}

    def _of_parameters(self, arguments: Any, auxiliary: Any) -> list[tuple[Parameter, Any]]:
        facts = [*zip(self.output.list_arguments(), arguments), *zip(self.output.list_auxiliary_states(), auxiliary)]
        return [(self.parameters[name], fact) for name, fact in facts if name in self.parameters]


def _outline(graph: SourceGraph, describe: Callable[[Node], Hashable]) -> Hashable:
    place = {node: index for index, node in enumerate(graph.nodes)}

    def numbered(entries: Sequence[Entry]) -> tuple[tuple[int, int], ...]:
        return tuple((place[node], output) for node, output in entries)

    return tuple((describe(node), numbered(node.inputs)) for node in graph.nodes), numbered(graph.heads)


@collector_paused()
@boundary
def trace_code(block: HybridBlock, signature: Signature, tracer: Tracer) -> Trace:
    """Run a block's code once, on symbols for the arrays of a typed signature."""
    count = len(signature.numpy)
    names = ["data"] if count == 1 else [f"data{index}" for index in range(count)]
    tracer.inputs = tracer.inputs or [sym.var(name)._graph.heads[0][0] for name in names]
    tracer.types.update(zip(((variable, 0) for variable in tracer.inputs), signature.types or ()))
    inputs, given = ([Symbol(SourceGraph(variable.outputs)) for variable in tracer.inputs] for _ in range(2))
    args, kwargs = signature.arguments.fill(map(as_kind, given, signature.numpy))
    with first_call_lock, tracer.reads.noting(Block), tracing(tracer), tracer.unedited((args, kwargs)):
        outputs, result = take_apart(require_one_kind(block._forward_symbols(args, kwargs)))
    if not outputs or not all(isinstance(output, Symbol) for output in outputs):
        raise Untraceable("its result is not made of symbols")
    output = sym.Group(outputs)
    numpy_results = tuple(symbol._is_numpy for symbol in outputs for _ in symbol._graph.heads)
    if tracer.captured or block._names_by_path():
        output, parameters = _named_by_path(block, inputs, output, tracer)
    else:
        parameters = _named_as_declared(block, inputs, output)
    return Trace(inputs, output, result, parameters, numpy_results)


def _named_by_path(
    block: Block, inputs: Sequence[Symbol], output: Symbol, tracer: Tracer
) -> tuple[Symbol, dict[str, Parameter]]:
    """Name each parameter's variable after its attribute path, since its own name need not be unique."""
    paths = {parameter: path for path, parameter in reversed(block._all_paths().items())}
    sources = tracer.parameters | {node: Captured(node.name, array) for node, array in tracer.captured.values()}
    given = {variable._graph.heads[0][0]: variable.name for variable in inputs}
    parameters: dict[str, Parameter] = {}
    renamed: dict[Node, list[Entry]] = {}
    for node in output._graph.variables:
        if node in sources:
            name = paths.get(sources[node], node.name)
            while name in parameters or name in given.values():
                name += "_"
            parameters[name], renamed[node] = sources[node], Node(None, name, node.attrs).outputs
        elif node not in given:
            raise Untraceable(f"the variable {node.name!r} is neither an input nor a parameter")
    return Symbol(output._graph.rewrite(lambda node, _: renamed.get(node))), parameters


def _named_as_declared(block: Block, inputs: Sequence[Symbol], output: Symbol) -> dict[str, Parameter]:
    known: dict[str, Parameter] = {}
    for _, part in block._walk():
        for parameter in (*part.params.values(), *part._reg_params.values()):
            if known.setdefault(parameter.name, parameter) is not parameter:
                raise Untraceable(f"two different parameters are named {parameter.name!r}")
    given = {variable.name for variable in inputs}
    needed = [name for name in output.list_inputs() if name not in given]
    for name in given & known.keys():
        raise Untraceable(f"{name!r} is the name of both an input and a parameter")
    for name in needed:
        if name not in known:
            raise Untraceable(f"the variable {name!r} is neither an input nor a parameter of a registered block")
    return {name: known[name] for name in needed}
