"""Turning one call of a hybrid block into a graph, by running its code on symbols."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mxnet import symbol as sym
from mxnet.base import MXNetError
from mxnet.gluon.block.arguments import Layout, Untraceable, assemble, take_apart
from mxnet.gluon.block.base import Block
from mxnet.gluon.parameter import Parameter
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol


@dataclass(frozen=True)
class Trace:
    """A block's graph for one layout of arguments."""

    inputs: list[Symbol]
    """A variable for each array among the arguments."""
    output: Symbol
    result: Layout
    parameters: dict[str, Parameter]
    """Those that the graph uses, by variable name."""

    @property
    def has_subgraphs(self) -> bool:
        return any(getattr(node.op, "subgraphs", None) for node in self.output._graph.nodes)

    def learn_shapes(self, arrays: Sequence[NDArray]) -> None:
        """Fill in whatever sizes of the parameters follow from the shapes of the arguments."""
        shapes = self._by_name([array.shape for array in arrays])
        shapes |= {name: value.shape for name, value in self.parameters.items() if value._data is not None}
        arguments, _, auxiliary = self.output.infer_shape_partial(**shapes)
        for parameter, shape in self._of_parameters(arguments, auxiliary):
            if shape:
                parameter.shape = shape

    def fits(self, arrays: Sequence[NDArray]) -> bool:
        """Whether the shapes of the arguments and parameters agree throughout the graph."""
        try:
            self.learn_shapes(arrays)
        except MXNetError:
            return False
        return True

    def learn_types(self, arrays: Sequence[NDArray]) -> None:
        """Give the parameters the dtypes that follow from those of the arguments."""
        untyped = self.output(**{name: sym.var(name) for name in self.parameters})
        arguments, _, auxiliary = untyped.infer_type_partial(**self._by_name([array.dtype for array in arrays]))
        for parameter, dtype in self._of_parameters(arguments, auxiliary):
            if dtype is not None:
                parameter.cast(dtype)

    def _by_name(self, facts: Sequence[Any]) -> dict[str, Any]:
        used = set(self.output.list_inputs())
        return {variable.name: fact for variable, fact in zip(self.inputs, facts) if variable.name in used}

    def _of_parameters(self, arguments: Any, auxiliary: Any) -> list[tuple[Parameter, Any]]:
        facts = [*zip(self.output.list_arguments(), arguments), *zip(self.output.list_auxiliary_states(), auxiliary)]
        return [(self.parameters[name], fact) for name, fact in facts if name in self.parameters]


def trace(block: Any, call: Layout, count: int) -> Trace:
    """Trace `block` on the positional and keyword arguments that `call` lays out, which hold `count` arrays."""
    inputs = [sym.var("data" if count == 1 else f"data{index}") for index in range(count)]
    args, kwargs = assemble(call, iter(inputs))
    outputs: list[Any] = []
    result = take_apart(block._forward_symbols(args, kwargs), outputs)
    if not outputs or not all(isinstance(output, Symbol) for output in outputs):
        raise Untraceable("its result is not made of symbols")
    output = outputs[0] if len(outputs) == 1 else sym.Group(outputs)
    return Trace(inputs, output, result, parameters_used(block, inputs, output))


def parameters_used(block: Block, inputs: Sequence[Symbol], output: Symbol) -> dict[str, Parameter]:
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
