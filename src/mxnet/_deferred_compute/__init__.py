"""MXNet 2.0's deferred compute: operators on arrays build a graph, and run only when a value is needed."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

from mxnet._deferred_compute.arrays import Traced
from mxnet._deferred_compute.tracer import Tracer, intercepting
from mxnet._graph.node import Entry, Node, SourceGraph
from mxnet._graph.typing_rules import Type
from mxnet._tape.nodes import ModeScope, modes
from mxnet.base import MXNetError, _as_list
from mxnet.ndarray.dispatch import invoke
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol

__all__ = ["clear", "context", "get_symbol", "is_deferred_compute", "set_deferred_compute", "set_variable"]

_variables: dict[int, Node] = {}
"""What `set_variable` was told, by the identity of arrays that are still alive."""


class _Lazy(Tracer):
    """A trace that keeps its inputs, so that it can compute any value on demand."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Entry, NDArray] = {}

    def _head_of(self, array: NDArray) -> Entry:
        if isinstance(array, Traced) and isinstance(array._tracer, _Lazy):
            if array._tracer is not self:
                self.values |= array._tracer.values
            return array._head
        head = (_variables[id(array)], 0) if id(array) in _variables else super()._head_of(array)
        self.values[head] = array
        return head

    def value_of(self, head: Entry) -> NDArray:
        if head not in self.values:
            with intercepting(None), ModeScope(False, self.training):
                for node in SourceGraph([head]).nodes:
                    if (node, 0) not in self.values:
                        self.values.update(zip(node.outputs, self._compute(node)))
        return self.values[head]

    def _compute(self, node: Node) -> list[NDArray]:
        if node.op is not None:
            return _as_list(invoke(node.op, [self.values[entry] for entry in node.inputs]))
        if node not in self.parameters:
            raise MXNetError(f"the variable {node.name!r} has no value")
        return [self.parameters[node].data()]

    def read_type(self, head: Entry) -> Type:
        values = self.value_of(head).array
        return values.shape, values.dtype


def is_deferred_compute() -> bool:
    """Whether, in this thread, operators on arrays are being traced."""
    return modes.tracer is not None


def set_deferred_compute(state: bool) -> bool:
    """Start or stop tracing, and return whether it was on."""
    previous = is_deferred_compute()
    modes.tracer = (modes.tracer or _Lazy()) if state else None
    return previous


@contextlib.contextmanager
def context(state: bool = True) -> Iterator[None]:
    """A `with` scope in which operators are traced, or, with `state=False`, run."""
    with intercepting((modes.tracer or _Lazy()) if state else None):
        yield


def set_variable(arrays: Any, variables: Any) -> None:
    """Say which variable stands for each array in the graphs that `get_symbol` returns."""
    for array, variable in zip(_as_list(arrays), _as_list(variables), strict=True):
        if id(array) in _variables or isinstance(array, Traced):
            raise MXNetError(f"the array for {variable.name!r} has a place in a graph already")
        _variables[id(array)] = variable._graph.heads[0][0]
        weakref.finalize(array, _variables.pop, id(array), None)


def get_symbol(output_arrays: Any, *, sym_cls: type[Symbol] = Symbol) -> Symbol:
    """The graph that computes these arrays."""
    heads = []
    for array in _as_list(output_arrays):
        if not isinstance(array, Traced) and id(array) not in _variables:
            raise MXNetError("get_symbol takes arrays that were computed inside context(), or given to set_variable")
        heads.append(array._head if isinstance(array, Traced) else (_variables[id(array)], 0))
    return sym_cls(SourceGraph(heads))


def clear(arrays: Any) -> None:
    """Undo `set_variable`."""
    for array in _as_list(arrays):
        _variables.pop(id(array), None)
