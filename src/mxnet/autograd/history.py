"""The recorded history of an array, as a symbol."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from operator import attrgetter

from mxnet._ops.schema import Operator
from mxnet._tape.nodes import Array, Entry, Node
from mxnet.base import MXNetError
from mxnet.symbol import Symbol, var
from regluon.ir.graph import postorder


def get_symbol(x: Array) -> Symbol:
    """A Symbol that repeats the recorded calls behind `x`. Their inputs become the variables var0, var1 and so on."""
    symbols: dict[Entry | int, Symbol] = {}
    numbers = itertools.count()

    def symbol_of(array: Array, edge: Entry | None) -> Symbol:
        key = edge or id(array)
        if key not in symbols:
            symbols[key] = var(f"var{next(numbers)}")
        return symbols[key]

    for node in _history(x):
        # An eager operator's settings may follow its inputs.
        count = len(node.source.input_names()) if isinstance(node.source, Operator) else None
        inputs = list(map(symbol_of, node.inputs[:count], node.edges))
        for index, output in enumerate(_repeat(node, inputs)):
            symbols[node, index] = output
    return symbol_of(x, x._entry)


def _history(array: Array) -> list[Node]:
    def origins(entries: Iterable[Entry | None]) -> list[Node]:
        return [entry[0] for entry in entries if entry and isinstance(entry[0], Node) and not entry[0].released]

    return sorted(postorder(origins([array._entry]), (), lambda node: origins(node.edges)), key=attrgetter("time"))


def _repeat(node: Node, inputs: list[Symbol]) -> list[Symbol]:
    if node.source is None:
        raise MXNetError("no symbol can repeat a Function, an assignment, an index array or a gradient")
    if not isinstance(node.source, Operator):
        return list(node.source(inputs))
    given = {key: value for key, value in node.source.attributes().items() if value is not None}
    return list(Symbol._functions[node.source.name](*inputs, **given))
