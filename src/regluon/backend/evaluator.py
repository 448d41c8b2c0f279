"""The back end that runs a graph straight on NumPy, as it stands."""

from __future__ import annotations

import contextvars
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from operator import is_, itemgetter
from typing import NamedTuple, TypeVar

import numpy as np

from regluon.backend import tracing
from regluon.backend.memory import HostBackend, is_pooled
from regluon.ir import Graph, Output, Sizes, Value, hint, resolve
from regluon.ir.rewrite import subgraphs
from regluon.primitives.constants import Full
from regluon.primitives.convolution import Conv, ConvData
from regluon.primitives.elementwise import Elementwise, Pointwise
from regluon.primitives.host import Host
from regluon.primitives.indexing import Gather
from regluon.primitives.matmul import MatMul
from regluon.primitives.normalization import Softmax
from regluon.primitives.procedures import Procedure
from regluon.primitives.views import Broadcast, View, viewed

Function = Callable[..., np.ndarray]
Result = TypeVar("Result")
SMALL_WORK, SMALL_RECORDED_WORK = 1 << 16, 1 << 9
_SLOWER = {"erf": 64, "where": 16, "exp": 8, "softmax": 16, "normalize": 16, "pool": 8, "relu": 4, "argsort": 16}
"""How many simple operations NumPy could do in the time that it takes over one of these."""


def work(graph: Graph) -> float:
    """Roughly how many simple element operations NumPy would need, in steps that could be compiled."""
    return sum(map(_node_work, graph.nodes))


def is_small(graph: Graph, recorded: bool) -> bool:
    """Whether compiling would not repay. In training it does sooner, unless NumPy needs just a call or two each way."""
    is_awkward = recorded and any(isinstance(node.op, Gather | MatMul | Softmax) for node in graph.nodes)
    return work(graph) < (SMALL_RECORDED_WORK if is_awkward else SMALL_WORK)


def _node_work(node: Value) -> float:
    op = node.op
    if isinstance(op, Host | Output) or (isinstance(op, View | Full) and node.size < 16 * SMALL_WORK):
        return 0
    if subgraphs(op):
        return hint(getattr(op, "length", 1)) * sum(
            work(inner) + 500 * len(inner.nodes) for inner in subgraphs(op).values()
        )
    size = max((value.size for value in (node, *node.inputs) if not value.is_tuple), default=0)
    if isinstance(op, Procedure):  # Its evaluation loops in Python.
        return 256 * size
    if isinstance(op, MatMul):
        return size + node.size * node.inputs[0].shape[-1] / 4
    if isinstance(op, Conv | ConvData):
        return size * math.prod(node.inputs[1].shape[:-2]) * (1 + node.inputs[1].shape[-2] / 4)
    return size * _SLOWER.get(op.name, 1)


class _Errstate:
    """Runs a function in the caller's context, with NumPy's floating-point warnings off."""

    def run(self, function: Callable[..., Result], *arguments: object) -> Result:
        with np.errstate(all="ignore"):
            return function(*arguments)


_quiet: Callable[[], _Errstate | contextvars.Context] = _Errstate
if not np.__version__.startswith("1."):  # NumPy 2 keeps the setting in a context, which is far cheaper to enter.
    _context = contextvars.Context()
    _context.run(np.seterr, all="ignore")
    _quiet = _context.copy


class Interpreted:
    """A graph with fixed sizes, as a list of NumPy calls."""

    def __init__(self, graph: Graph) -> None:
        self._name = "numpy " + "+".join(
            dict.fromkeys(n.op.name for n in graph.nodes if not isinstance(n.op, View | Full))
        )
        self._literals: list[np.ndarray] = []
        calls: dict[Value, tuple[Function, list[Value | np.ndarray]]] = {}
        needed = set(graph.outputs)
        for node in reversed(graph.nodes):
            if node in needed:
                calls[node] = _function(node), _operands(node)
                needed.update(operand for operand in calls[node][1] if isinstance(operand, Value))
        # While running, values are listed as inputs, results in order, and then literals counted from the end.
        place = {value: index for index, value in enumerate((*graph.inputs, *reversed(calls)))}
        self._steps = [
            (function, _picker([place[x] if isinstance(x, Value) else self._literal(x) for x in operands]))
            for function, operands in reversed(calls.values())
        ]
        self._padding = [None] * len(self._steps) + self._literals[::-1]
        self._first_result = len(graph.inputs)
        uses = Counter(graph.outputs)
        self._results = [(place[x], isinstance(x.op, Elementwise | MatMul) and uses[x] == 1) for x in graph.outputs]
        needs_context = any(isinstance(x.op, Host) or subgraphs(x.op) for x in calls)
        self.quiet = _Errstate if needs_context else _quiet
        """Gives what runs a function with NumPy's warnings off."""
        self.ufunc = _lone_ufunc(graph, *calls[graph.outputs[0]]) if len(calls) == len(graph.outputs) == 1 else None
        """The whole graph, if it is one ufunc of its inputs."""

    def _literal(self, scalar: np.ndarray) -> int:
        self._literals.append(scalar)
        return -len(self._literals)

    def run(self, inputs: list[np.ndarray], outputs: Sequence[np.ndarray | None] | None) -> list[np.ndarray]:
        if self.ufunc and not outputs and not tracing.listeners:
            return [self.quiet().run(self.ufunc, *inputs)]
        start = time.perf_counter_ns() if tracing.listeners else 0
        values, results = inputs + self._padding, []
        self.quiet().run(self._compute, values)
        for at, is_fresh in self._results:
            results.append(np.asarray(values[at], order="C") if is_fresh else _copy(values[at]))
        for at, target in enumerate(outputs or ()):
            if target is not None:
                target[...], results[at] = results[at], target
        if start:
            tracing.report([tracing.Event(self._name, start, time.perf_counter_ns() - start)])
        return results

    def _compute(self, values: list[np.ndarray | None]) -> None:
        for at, (function, pick) in enumerate(self._steps, self._first_result):
            values[at] = function(*pick(values))

    def view(self) -> None:
        return None


class Interpretation(NamedTuple):
    """Both the Executable and its Routine."""

    graph: Graph

    def load(self) -> Interpretation:
        return self

    def at(self, sizes: Sizes) -> Interpreted:
        return Interpreted(resolve(self.graph, sizes) if sizes else self.graph)


class Evaluator(HostBackend):
    def choose_saved(self, forward: Graph, read: list[Value], checkpoint: bool) -> list[Value]:
        return [value for value in map(viewed, read) if not isinstance(value.op, Full)]

    def compile(self, graph: Graph, overwrites: dict[int, int], sizes: Sizes) -> Interpretation:
        return Interpretation(graph)


EVALUATOR = Evaluator()


def _copy(values: np.ndarray | None) -> np.ndarray:
    assert values is not None
    return EVALUATOR.copy(values) if is_pooled(values.size) else np.array(values, order="C")


def _lone_ufunc(graph: Graph, function: Function, operands: list[Value | np.ndarray]) -> np.ufunc | None:
    """The function of a graph's only step, if it is a ufunc that takes the inputs as they come."""
    takes_inputs = len(operands) == len(graph.inputs) and all(map(is_, operands, graph.inputs))
    return function if isinstance(function, np.ufunc) and takes_inputs else None


def _picker(places: list[int]) -> Callable[[Sequence[object]], Sequence[object]]:
    return (
        itemgetter(*places)
        if len(places) > 1
        else itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))
    )


def _function(node: Value) -> Function:
    function = node.op.function if isinstance(node.op, Pointwise) else node.op.evaluate
    if node.inputs and node.inputs[0].is_tuple:
        return itemgetter(vars(node.op)["index"])
    if not node.is_tuple and node.ndim == 0:
        return lambda *arrays: np.asarray(function(*arrays))
    return function


def _operands(node: Value) -> list[Value | np.ndarray]:
    """NumPy broadcasts faster by itself, as long as one operand is there to give the result its shape."""
    if not isinstance(node.op, Pointwise) or all(isinstance(x.op, Full | Broadcast) for x in node.inputs):
        return list(node.inputs)
    return [
        x.op.scalar if isinstance(x.op, Full) else x.inputs[0] if isinstance(x.op, Broadcast) else x
        for x in node.inputs
    ]
