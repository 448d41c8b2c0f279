"""MXNet 2.0's deferred compute: operators on arrays build a graph, and run only when a value is needed."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from mxnet._deferred_compute.arrays import Traced
from mxnet._deferred_compute.tracer import Tracer, symbol_like, tracing, user_line
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import Type
from mxnet._tape.nodes import ModeScope, modes
from mxnet.base import MXNetError, _as_list
from mxnet.ndarray.dispatch import invoke
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol

__all__ = ["clear", "context", "get_symbol", "is_deferred_compute", "set_deferred_compute", "set_variable"]

Arrays = NDArray | Sequence[NDArray]

_variables: dict[int, Node] = {}
"""What `set_variable` was told, by the identity of arrays that are still alive."""


class _Lazy(Tracer):
    """A trace that keeps its inputs, so that it can compute any value on demand."""

    def __init__(self) -> None:
        super().__init__("export")
        self.takes_arrays = True
        self.values: dict[Entry, NDArray] = {}

    def symbol_for(self, value: object) -> Any:
        if isinstance(value, Traced) and isinstance(value._tracer, _Lazy):
            if value._tracer is not self:
                self.values |= value._tracer.values
            return value._symbol
        if not isinstance(value, NDArray):
            return value
        symbol = (
            symbol_like(value, (_variables[id(value)], 0)) if id(value) in _variables else super().symbol_for(value)
        )
        self.values[symbol._graph.heads[0]] = value
        return symbol

    def write(self, target: Symbol, value: Symbol) -> NoReturn:
        raise MXNetError(f"{user_line()} writes into an array, which deferred compute does not allow")

    def value_of(self, symbol: Symbol) -> NDArray:
        head = symbol._graph.heads[0]
        if head not in self.values:
            with tracing(None), ModeScope(False, self.training):
                for node in symbol._graph.nodes:
                    if (node, 0) not in self.values:
                        self.values.update(zip(node.outputs, self._compute(node)))
        return self.values[head]

    def _compute(self, node: Node) -> list[NDArray]:
        if node.op is not None:
            return _as_list(invoke(node.op, [self.values[entry] for entry in node.inputs]))
        if node not in self.parameters:
            raise MXNetError(f"the variable {node.name!r} has no value")
        return [self.parameters[node].data()]

    def read_type(self, symbol: Symbol) -> Type:
        value = self.value_of(symbol)
        return value.shape, value.element_type


def is_deferred_compute() -> bool:
    """Whether, in this thread, operators on arrays are being traced."""
    return bool(modes.tracer and modes.tracer.takes_arrays)


def set_deferred_compute(state: bool) -> bool:
    """Start or stop tracing, and return whether it was on."""
    previous = is_deferred_compute()
    modes.tracer = (modes.tracer or _Lazy()) if state else None
    return previous


@contextlib.contextmanager
def context(state: bool = True) -> Iterator[None]:
    """A `with` scope in which operators are traced, or, with `state=False`, run."""
    with tracing((modes.tracer or _Lazy()) if state else None, arrays=True):
        yield


def set_variable(arrays: Arrays, variables: Symbol | Sequence[Symbol]) -> None:
    """Say which variable stands for each array in the graphs that `get_symbol` returns."""
    for array, variable in zip(_as_list(arrays), _as_list(variables), strict=True):
        if id(array) in _variables or isinstance(array, Traced):
            raise MXNetError(f"the array for {variable.name!r} has a place in a graph already")
        _variables[id(array)] = variable._graph.heads[0][0]
        weakref.finalize(array, _variables.pop, id(array), None)


def get_symbol(output_arrays: Arrays, *, sym_cls: type[Symbol] = Symbol) -> Symbol:
    """The graph that computes these arrays."""
    heads = []
    for array in _as_list(output_arrays):
        if not isinstance(array, Traced) and id(array) not in _variables:
            raise MXNetError("get_symbol takes arrays that were computed inside context(), or given to set_variable")
        heads.append(array._symbol._graph.heads[0] if isinstance(array, Traced) else (_variables[id(array)], 0))
    return sym_cls(SourceGraph(heads))


def clear(arrays: Arrays) -> None:
    """Undo `set_variable`."""
    for array in _as_list(arrays):
        _variables.pop(id(array), None)
