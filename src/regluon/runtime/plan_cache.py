"""Finding or making the program for a call.

A graph is first built for the sizes that it meets. When others come, the dimensions that changed become symbols, and it
is built once more, for all sizes. After that a new size costs only its offsets and kernel arguments.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from regluon.backend import Backend
from regluon.backend.building import building
from regluon.ir import Dim, Expr, Graph, Sizes, Symbols, TensorType, Value, hint
from regluon.ir.records import unique_record
from regluon.ir.rewrite import subgraphs
from regluon.primitives.constants import Full
from regluon.primitives.control import Scan
from regluon.primitives.elementwise import log
from regluon.runtime.bounded import BoundedCache
from regluon.runtime.call import Call
from regluon.runtime.derived import Makers
from regluon.runtime.program import Build, Mode, Program, Source

MOST_CALLS = 64
MOST_PROGRAMS = 16
TUNING_RANGE = 8
"""A program is tuned for the sizes at which it is built, and serves those up to this many times larger or smaller."""


@unique_record
class _Candidate:
    program: Program
    dims: list[Dim]
    """The dimensions of all inputs in a row: integers and symbols."""

    def sizes_for(self, dims: Sequence[int]) -> Sizes | None:
        values: dict[int, int] = {}
        for mine, given in zip(self.dims, dims):
            if not isinstance(mine, Expr):
                if mine != given:
                    return None
            elif (
                values.setdefault(mine.symbol, given) != given
                or not mine.hint / TUNING_RANGE <= given <= mine.hint * TUNING_RANGE
            ):
                return None
        return self.program.symbols.bind(values[at] for at in range(len(values)))


class PlanCache:
    def __init__(self, build: Build, backend: Backend, eager: bool, checkpoint: bool) -> None:
        self._build, self._backend, self._eager, self._checkpoint = build, backend, eager, checkpoint
        self._calls: BoundedCache[Hashable, Call] = BoundedCache(MOST_CALLS)
        self._candidates: BoundedCache[_Candidate, Hashable] = BoundedCache(MOST_PROGRAMS)
        self._makers: Makers = weakref.WeakValueDictionary()

    def lookup(self, key: tuple[Any, ...]) -> Call:
        """`key` is the fields of a Mode, and then the shape and dtype of each input."""
        call = self._calls.get(key)
        if call is None:
            with building():
                mode, types = Mode(*key[:3]), [TensorType(*entry) for entry in key[3:]]
                call = self._calls.get(key) or self._calls.put(key, Call(*self._program(mode, types), types))
        return call

    def _program(self, mode: Mode, types: list[TensorType]) -> tuple[Program, Sizes]:
        source = Source(self._build, types, mode) if self._eager else None
        if source and (delegate := self._backend.delegate(source.graph, True, bool(mode.wanted))) is not self._backend:
            return Program(source, Symbols(()), delegate, self._makers), []
        data_count = len(types) - mode.parameters
        family = mode, *[(len(shape), dtype) for shape, dtype in types[:data_count]], *types[data_count:]
        dims = [dim for shape, _ in types for dim in shape]
        relatives = [candidate for candidate, key in self._candidates.items() if key == family]
        for candidate in reversed(relatives):
            sizes = candidate.sizes_for(dims)
            if sizes is not None:
                self._candidates.get(candidate)
                return candidate.program, sizes
        pattern, symbols = _generalize(dims, [relative.dims for relative in relatives])
        while symbols.count or source is None:  # Where building pins a symbol, build again with a plain number.
            listed = iter(pattern)
            source = Source(
                self._build, [TensorType(tuple(next(listed) for _ in x.shape), x.dtype) for x in types], mode
            )
            pinned = symbols.pinned()
            if not pinned:
                break
            pattern, symbols = _renumber([hint(dim) if _number(dim) in pinned else dim for dim in pattern])
            source = None
        backend = self._backend.delegate(source.graph)
        if self._keeps_subnormals(source.graph):
            backend = backend.keeping_subnormals()
        candidate = _Candidate(Program(source, symbols, backend, self._makers, self._checkpoint), pattern)
        self._candidates.put(candidate, family)
        return candidate.program, symbols.hints[:]

    def _keeps_subnormals(self, graph: Graph) -> bool:
        if self._eager:  # As NumPy does with small work. In a recurrence they cost too much.
            return not any(isinstance(node.op, Scan) for node in graph.nodes)
        return any(map(_shows_subnormals, graph.nodes))


def _shows_subnormals(node: Value) -> bool:
    """Whether flushing could make an infinity or a NaN here: at a logarithm, or an epsilon that is itself subnormal."""
    if node.is_tuple:
        return any(_shows_subnormals(part) for graph in subgraphs(node.op).values() for part in graph.nodes)
    if isinstance(node.op, Full) and node.dtype.kind == "f" and node.dtype.itemsize > 2:
        return bool(0 < abs(node.op.scalar) < np.finfo(node.dtype).tiny)
    return node.op is log


def _number(dim: Dim) -> int | None:
    return dim.symbol if isinstance(dim, Expr) else None


def _generalize(dims: list[int], earlier: list[list[Dim]]) -> tuple[list[Dim], Symbols]:
    """A symbol for each dimension that has changed, shared by those that have always been equal. 0 and 1 stay."""
    histories = [(dim, tuple((hint(past[at]), _number(past[at])) for past in earlier)) for at, dim in enumerate(dims)]
    changed = [x for x in histories if x[0] > 1 and any(past != (x[0], None) for past in x[1])]
    numbers = {history: at for at, history in enumerate(dict.fromkeys(changed))}
    symbols = Symbols(history[0] for history in numbers)
    return [symbols[numbers[history]] if history in numbers else history[0] for history in histories], symbols


def _renumber(pattern: list[Dim]) -> tuple[list[Dim], Symbols]:
    """The same pattern over fresh symbols, without guards."""
    hints = {_number(dim): dim.hint for dim in pattern if isinstance(dim, Expr)}
    symbols, order = Symbols(hints.values()), list(hints)
    return [symbols[order.index(_number(dim))] if isinstance(dim, Expr) else dim for dim in pattern], symbols
